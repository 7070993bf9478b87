// Every kernel. Each checks its call, and throws std::invalid_argument if that is malformed.
// No value of any element makes it touch memory outside its arrays.
#pragma once

#include "call.h"

namespace jaxops {

// Runs the kernel that the option "kernel" names. The first output's axes before its last "rank"
// ones are those of a vmap: every array has them, of that size or 1, and the kernel runs per item.
void run_kernel(const Call& call);

// Graphs. An edge has an owner and a neighbour, and is padding if either is out of range.
// `graphs/tables.h` describes the tables and their options.

// (owners, neighbours; "neighbours": their count) -> each owner's number of edges
void count_edges(const Call& call);
// The same -> (offsets, entries): each owner's run of (neighbour, place) pairs, in stable order
void group_edges(const Call& call);
// (offsets, entries, tables; "kind") -> the terms reduced at each owner, and perhaps dot products
void reduce_edges(const Call& call);
// (owners, neighbours, tables; "kind", "neighbours") -> the same for narrow rows, without dots
void scatter_edges(const Call& call);
// (owners, neighbours, tables; "owners", "neighbours": their counts) -> each edge's term
void map_edges(const Call& call);

// Indexing. Tables are (batch, size, width), and indices (batch or 1, count).

// Rows are (items, count, width). A table is read as (items, size, width), whatever its shape.
// (table, indices, fill) -> those rows; `fill` for an index out of range
void gather_rows(const Call& call);
// (table, indices, rows; "longest": the most terms that one row of the table gets one by one)
// -> the table with the rows added there, in place if it is the output
void add_rows(const Call& call);
// (ids) -> for each, the place where its value first occurs
void first_places(const Call& call);

// Distances. Points are (batch, count, features). Values for "pairs" are (batch, count, count) if
// that is "all"; if it is "upper", both sets of points are one, and they are (batch, pairs i < j).

// (x, y; "p": 1, 2 or "squared") -> norms
void distances(const Call& call);
// (x, y, x's tangent, y's tangent, norms) -> the tangent of Euclidean norms
void distance_tangents(const Call& call);
// (x, y, norms, cotangent; "p", "by": "x", "y" or "both") -> those gradients
void distance_gradient(const Call& call);

// Searches. Points are (batch, count, features), and their int32 ids (batch, count). Only points of
// one id are neighbours. One with a negative id, or that is not finite, takes no part.

// (queries, ids, points, ids, p; "skips_self") -> (distances, indices), padded with inf and -1
void nearest_points(const Call& call);
// (points, ids, radius, lattices), for a batch of one -> (sources, targets, shifts, their count).
// Lattices are (1 or ids, periodic vectors, features). `radius_graph` documents the results.
void points_within(const Call& call);
// (points, ids, starts) -> indices, padded with -1
void farthest_points(const Call& call);

// (x; "kind") -> the extremes along the middle of three axes, or (how many tie, the winners)
void extremes(const Call& call);

// (x; "log") -> the softmax of each row of a matrix, or its logarithm
void softmax(const Call& call);
// (cotangent, that result; "log") -> the gradient of x
void softmax_gradient(const Call& call);

// (x, places and weights by row, the same by column) -> x with its two middle axes resized
void resample(const Call& call);
// (places, two of planes, weights and samples; "wanted") -> the third, as `images/blend.cc` says
void blend(const Call& call);

// (a, b; "transposed": whether a is) -> the product of two matrices
void small_product(const Call& call);
// (x; "first", "end") -> the sums over that range of axes
void small_sum(const Call& call);

// Matrices are (batch, rows, columns), and pivots are 0-based.

// (a; "pivot") -> (packed factors, pivots)
void factor(const Call& call);
// (factors, cotangent, perhaps pivots) -> the gradient of a
void factor_gradient(const Call& call);
// (factors, b, perhaps pivots; "triangles", "transpose") -> x
void substitute(const Call& call);
// (a) -> determinants
void determinant(const Call& call);
// (a) -> cofactor matrices
void cofactors(const Call& call);

}  // namespace jaxops
