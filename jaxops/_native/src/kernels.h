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

// Distances. Points are (batch, count, features). Values for "pairs" are (batch, count, count) if
// that is "all"; if it is "upper", both sets of points are one, and they are (batch, pairs i < j).

// (x, y; "p") -> norms
void distances(const Call& call);
// (x, y, x's tangent, y's tangent, norms) -> the tangent of Euclidean norms
void distance_tangents(const Call& call);
// (x, y, norms, cotangent; "p", "by": "x", "y" or "both") -> those gradients
void distance_gradient(const Call& call);

// (x; "kind") -> the extremes along the middle of three axes, or (how many tie, the winners)
void extremes(const Call& call);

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
