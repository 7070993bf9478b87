// The matrix product inside convolutions, attention, recurrent layers and the gradient of
// distances. A "term" is one index of the contracted axis, and the "depth" is their number.
//
// Element (i, k) of the left matrix lies at `left_rows[i] + terms[k]`. With those two tables of
// offsets, one loop reads a matrix, its transpose, or the windows of an image, without a copy. The
// right matrix comes in panels, each as wide as a tile of sums that stays in registers.
#pragma once

#include <cstdint>

#include "scratch.h"
#include "simd.h"

namespace jaxops {

// The sums take 12 of AVX2's 16 registers, or 24 of AVX-512's 32.
constexpr int kTileRows = 6;
constexpr int kPanelVectors = JAXOPS_VECTOR_BYTES == 64 ? 4 : 2;

template <class T>
constexpr int64_t kPanelWidth = int64_t{kPanelVectors} * kLanes<T>;

using Offsets = ScratchVector<int64_t>;

// The offsets of `count` rows that are `pitch` apart.
Offsets evenly_spaced(int64_t count, int64_t pitch);

// At most `kPanelWidth` columns of the product.
struct Panel {
  int64_t column;  // The first of them in the result.
  int64_t width;
  int64_t right;     // Where they start in the right matrix, which is padded to whole vectors.
  int64_t left = 0;  // An offset into the left matrix, which differs between groups.
};

using Panels = ScratchVector<Panel>;

// The panels of a matrix that `pack_panels` has packed.
template <class T>
Panels panels_of(int64_t depth, int64_t columns);

// Copies a matrix so that each panel is contiguous. `term_pitch` or `column_pitch` must be 1.
template <class T>
void pack_panels(const T* matrix, int64_t depth, int64_t term_pitch, int64_t columns,
                 int64_t column_pitch, T* packed);

// What the lanes of a vector hold.
enum class Lanes : uint8_t {
  kColumns,  // Adjacent columns, which all read one element of the left matrix.
  kGroups,   // The same, but each reads its own, as in a depthwise convolution.
  // Adjacent terms, for a product with few columns. Each entry of `terms` then stands for a vector
  // of them, and a panel has a vector for each column.
  kTerms,
};

enum class Activation : uint8_t { kNone, kRelu, kRelu6, kHardswish, kSilu };

// Turns a sum into `activation(sum * scale + shift + residual)`. Any of the arrays may be null.
template <class T>
struct Epilogue {
  const T* scale = nullptr;  // These two have an element for each column.
  const T* shift = nullptr;
  const T* residual = nullptr;  // It is laid out as the result is.
  Activation activation = Activation::kNone;
};

template <class T>
struct Product {
  const T* left;
  const int64_t* left_rows;
  const int64_t* terms;
  int64_t depth;  // The number of terms.

  const T* right;
  const Panels& panels;

  T* result;
  const int64_t* result_rows;
  int64_t rows;

  bool accumulates = false;  // Whether the sums start from what `result` holds.
  Lanes lanes = Lanes::kColumns;
  Epilogue<T> epilogue = {};
};

// Computes the product. Each sum adds its terms one by one, so for accuracy a long contraction
// should be cut into several calls.
template <class T>
void multiply(const Product<T>& given);

}  // namespace jaxops
