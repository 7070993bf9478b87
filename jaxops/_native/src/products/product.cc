// The register tile of the matrix product, and the packing of its panels.
#include "products/product.h"

#include <array>

#include "call.h"
#include "exponential.h"
#include "lanes.h"

namespace jaxops {
namespace {

// With fewer terms than this, a tile is finished before a prefetch of its results could arrive.
constexpr int64_t kPrefetchingDepth = 32;
// How many terms of each row are packed at a time, so that both sides stay in the L1 cache.
constexpr int64_t kPackedTerms = 64;

using TileOffsets = std::array<int64_t, kTileRows>;

// Every comparison is false for NaN, so NaN propagates.
template <class T>
JAXOPS_INLINE Vec<T> activated(Vec<T> x, Activation activation) {
  using V = Vec<T>;
  const auto between = [](V v, T low, T high) JAXOPS_INLINE_LAMBDA {
    v = low > v ? splat<V>(low) : v;
    return high < v ? splat<V>(high) : v;
  };
  switch (activation) {
    case Activation::kRelu:
      return 0 > x ? V{} : x;
    case Activation::kRelu6:
      return between(x, 0, 6);
    case Activation::kHardswish:
      return (-3 > x ? V{} : x) * between((x + 3) * (T{1} / 6), 0, 1);
    case Activation::kSilu: {
      const V small = exponential<T>(-magnitude(x));
      return (x < 0 ? (small == 0 ? V{} : x * small) : x) / (1 + small);
    }
    default:
      return x;
  }
}

// Does the same as `Tile::finish`, for any width and activation, with the sums in memory.
template <class T>
void finish_slowly(const Product<T>& product, const TileOffsets& rows, const Panel& panel,
                   Vec<T>* sums) {
  const auto& [scale, shift, residual, activation] = product.epilogue;
  for (int64_t first = 0; first < panel.width; first += kLanes<T>, sums += kTileRows) {
    const int64_t column = panel.column + first;
    const int64_t count = panel.width - first;
    const auto add = [&](const T* matrix) {
      for (int i = 0; i < kTileRows; ++i) sums[i] += load_part(matrix + rows[i] + column, count);
    };
    if (product.accumulates) add(product.result);
    if (scale != nullptr) {
      const Vec<T> factors = load_part(scale + column, count);
      for (int i = 0; i < kTileRows; ++i) sums[i] *= factors;
    }
    if (shift != nullptr) {
      const Vec<T> offsets = load_part(shift + column, count);
      for (int i = 0; i < kTileRows; ++i) sums[i] += offsets;
    }
    if (residual != nullptr) add(residual);
    for (int i = 0; i < kTileRows; ++i) {
      store_part(product.result + rows[i] + column, activated<T>(sums[i], activation), count);
    }
  }
}

// The sums of `kTileRows` rows and `kVectors` vectors of columns.
template <class T, int kVectors>
class Tile {
 public:
  using V = Vec<T>;

  template <Lanes kKind>
  JAXOPS_INLINE void add_terms(const Product<T>& product, const TileOffsets& rows,
                               const Panel& panel) {
    const T* left[kTileRows];
    JAXOPS_UNROLL
    for (int i = 0; i < kTileRows; ++i) {
      left[i] = product.left + panel.left + rows[i];
      // Hides the pointer's origin. Otherwise the compiler keeps offsets, and adds them for each
      // term.
      asm("" : "+r"(left[i]));  // NOLINT(portability-no-assembler)
    }
    const T* right = product.right + panel.right;
    const int64_t* end = product.terms + product.depth;
#pragma GCC unroll 2
    for (const int64_t* term = product.terms; term != end; ++term, right += kPanelWidth<T>) {
      V factors[kVectors];
      JAXOPS_UNROLL
      for (int j = 0; j < kVectors; ++j) factors[j] = load<V>(right + j * kLanes<T>);
      each([&](V& sum, int i, int j) JAXOPS_INLINE_LAMBDA {
        const T* at = left[i] + *term;
        at += kKind == Lanes::kGroups ? j * kLanes<T> : 0;
        sum += (kKind == Lanes::kColumns ? splat<V>(*at) : load<V>(at)) * factors[j];
      });
    }
  }

  JAXOPS_INLINE void finish_lanes(const Product<T>& product, const TileOffsets& rows,
                                  const Panel& panel) {
    V totals[kTileRows] = {};
    each([&](V& sum, int i, int j) JAXOPS_INLINE_LAMBDA { totals[i][j] = sum_of_lanes(sum); });
    finish_slowly(product, rows, panel, totals);
  }

  JAXOPS_INLINE void finish(const Product<T>& product, const TileOffsets& rows,
                            const Panel& panel) {
    const Epilogue<T>& epilogue = product.epilogue;
    if (panel.width != kVectors * kLanes<T> || epilogue.activation == Activation::kSilu) {
      V spilled[kVectors * kTileRows];
      each([&](V& sum, int i, int j) JAXOPS_INLINE_LAMBDA { spilled[j * kTileRows + i] = sum; });
      return finish_slowly(product, rows, panel, spilled);
    }
    const auto read = [&](const T* row, int j) JAXOPS_INLINE_LAMBDA {
      return load<V>(row + panel.column + j * kLanes<T>);
    };
    const auto add = [&](const T* matrix) JAXOPS_INLINE_LAMBDA {
      each([&](V& sum, int i, int j) JAXOPS_INLINE_LAMBDA { sum += read(matrix + rows[i], j); });
    };
    const auto apply = [&](Activation activation) JAXOPS_INLINE_LAMBDA {
      if (activation != epilogue.activation) return;
      each([&](V& sum, int, int) JAXOPS_INLINE_LAMBDA { sum = activated<T>(sum, activation); });
    };
    if (product.accumulates) add(product.result);
    if (epilogue.scale != nullptr) {
      each([&](V& sum, int, int j) JAXOPS_INLINE_LAMBDA { sum *= read(epilogue.scale, j); });
    }
    if (epilogue.shift != nullptr) {
      each([&](V& sum, int, int j) JAXOPS_INLINE_LAMBDA { sum += read(epilogue.shift, j); });
    }
    if (epilogue.residual != nullptr) add(epilogue.residual);
    apply(Activation::kRelu);
    apply(Activation::kRelu6);
    apply(Activation::kHardswish);
    T* result = product.result + panel.column;
    each([&](V& sum, int i, int j)
             JAXOPS_INLINE_LAMBDA { store(result + rows[i] + j * kLanes<T>, sum); });
  }

 private:
  template <class Visit>
  JAXOPS_INLINE void each(Visit visit) {
    JAXOPS_UNROLL
    for (int i = 0; i < kTileRows; ++i) {
      JAXOPS_UNROLL
      for (int j = 0; j < kVectors; ++j) visit(sums_[i][j], i, j);
    }
  }

  V sums_[kTileRows][kVectors] = {};
};

template <class T, int kVectors = kPanelVectors>
JAXOPS_INLINE void multiply_tile(const Product<T>& product, const TileOffsets& left_rows,
                                 const TileOffsets& result_rows, const Panel& panel) {
  if constexpr (kVectors > 1) {
    if (panel.width <= (kVectors - 1) * (product.lanes == Lanes::kTerms ? 1 : kLanes<T>)) {
      return multiply_tile<T, kVectors - 1>(product, left_rows, result_rows, panel);
    }
  }
  Tile<T, kVectors> tile;
  if (product.lanes == Lanes::kTerms) {
    tile.template add_terms<Lanes::kTerms>(product, left_rows, panel);
    return tile.finish_lanes(product, result_rows, panel);
  }
  product.lanes == Lanes::kGroups
      ? tile.template add_terms<Lanes::kGroups>(product, left_rows, panel)
      : tile.template add_terms<Lanes::kColumns>(product, left_rows, panel);
  tile.finish(product, result_rows, panel);
}

template <class T>
JAXOPS_INLINE void prefetch(const T* matrix, const TileOffsets& rows, const Panel& panel) {
  JAXOPS_UNROLL
  for (const int64_t row : rows) {
    JAXOPS_UNROLL
    for (int64_t at = 0; at < kPanelWidth<T>; at += kPerCacheLine<T>) {
      __builtin_prefetch(matrix + row + panel.column + std::min(at, panel.width));
    }
  }
}

}  // namespace

Offsets evenly_spaced(int64_t count, int64_t pitch) {
  Offsets offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = i * pitch;
  return offsets;
}

template <class T>
Panels panels_of(int64_t depth, int64_t columns) {
  Panels panels;
  for (int64_t column = 0; column < columns; column += kPanelWidth<T>) {
    panels.push_back({column, std::min(columns - column, kPanelWidth<T>), column * depth});
  }
  return panels;
}

template <class T>
void pack_panels(const T* matrix, int64_t depth, int64_t term_pitch, int64_t columns,
                 int64_t column_pitch, T* packed) {
  constexpr int64_t kWidth = kPanelWidth<T>;
  const int64_t whole = columns / kWidth * kWidth;
  if (whole < columns) std::fill_n(packed + whole * depth, depth * kWidth, 0);
  if (column_pitch == 1) {
    for (int64_t k = 0; k < depth; ++k, matrix += term_pitch, packed += kWidth) {
      if (k + kRowsAhead < depth) prefetch_row(matrix + kRowsAhead * term_pitch, columns);
      for (int64_t column = 0; column < whole; column += kWidth) {
        std::memcpy(packed + column * depth, matrix + column, kWidth * sizeof(T));
      }
      if (whole < columns) copy_row(matrix + whole, columns - whole, packed + whole * depth);
    }
    return;
  }
  for (int64_t column = 0; column < columns; column += kWidth) {
    for (int64_t k = 0; k < depth; k += kPackedTerms) {
      transpose_rows([&](int64_t i) { return matrix + (column + i) * column_pitch + k; },
                     std::min(columns - column, kWidth), std::min(depth - k, kPackedTerms),
                     packed + column * depth + k * kWidth, kWidth);
    }
  }
}

template <class T>
void multiply(const Product<T>& given) {
  const Product<T> product = given;  // No store can change a copy, so it is not read again.
  const bool prefetches = product.depth >= kPrefetchingDepth;
  for (int64_t first = 0; first < product.rows; first += kTileRows) {
    TileOffsets left_rows;
    TileOffsets result_rows;
    JAXOPS_UNROLL
    for (int i = 0; i < kTileRows; ++i) {  // The last tile repeats the last row.
      left_rows[i] = product.left_rows[std::min(first + i, product.rows - 1)];
      result_rows[i] = product.result_rows[std::min(first + i, product.rows - 1)];
    }
    for (const Panel& panel : product.panels) {
      if (prefetches) prefetch(product.result, result_rows, panel);
      if (prefetches && product.epilogue.residual != nullptr) {
        prefetch(product.epilogue.residual, result_rows, panel);
      }
      multiply_tile(product, left_rows, result_rows, panel);
    }
  }
}

template Panels panels_of<float>(int64_t, int64_t);
template Panels panels_of<double>(int64_t, int64_t);
template void pack_panels(const float*, int64_t, int64_t, int64_t, int64_t, float*);
template void pack_panels(const double*, int64_t, int64_t, int64_t, int64_t, double*);
template void multiply(const Product<float>&);
template void multiply(const Product<double>&);

}  // namespace jaxops
