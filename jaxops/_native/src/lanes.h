// Transposing rows into SIMD lanes and back: vector i holds element i of every row.
#pragma once

#include <algorithm>
#include <array>

#include "simd.h"

namespace jaxops {

// A row for each lane.
template <class T, int kCount = kLanes<std::remove_const_t<T>>>
using Rows = std::array<T*, kCount>;

// The pointers `row(first)`, `row(first + 1)` and so on. Lanes from `end` on repeat the last row.
template <int kCount, class Row>
JAXOPS_INLINE auto rows_from(int64_t first, int64_t end, Row row) {
  std::array<decltype(row(first)), kCount> rows;
  JAXOPS_UNROLL
  for (int lane = 0; lane < kCount; ++lane) rows[lane] = row(std::min(first + lane, end - 1));
  return rows;
}

// Selects four of the eight lanes of `a` and `b`.
template <int... kIndices, class V>
JAXOPS_INLINE V shuffle(V a, V b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, kIndices...);
#else
  return __builtin_shuffle(a, b, Mask<V>{kIndices...});
#endif
}

template <class V>
JAXOPS_INLINE void transpose(V (&v)[4]) {
  const V low01 = shuffle<0, 4, 1, 5>(v[0], v[1]);
  const V low23 = shuffle<0, 4, 1, 5>(v[2], v[3]);
  const V high01 = shuffle<2, 6, 3, 7>(v[0], v[1]);
  const V high23 = shuffle<2, 6, 3, 7>(v[2], v[3]);
  v[0] = shuffle<0, 1, 4, 5>(low01, low23);
  v[1] = shuffle<2, 3, 6, 7>(low01, low23);
  v[2] = shuffle<0, 1, 4, 5>(high01, high23);
  v[3] = shuffle<2, 3, 6, 7>(high01, high23);
}

// Writes element j of `row(i)` to `to[j * pitch + i]`, for any number of rows. `to_lanes` is the
// special case of one row for each lane, in which the loop over the rows is unrolled.
template <class T, class Row>
JAXOPS_INLINE void transpose_rows(Row row, int64_t rows, int64_t length, T* to, int64_t pitch) {
  int64_t i = 0;
  for (; i + 4 <= rows; i += 4) {
    const T* from[4] = {row(i), row(i + 1), row(i + 2), row(i + 3)};
    int64_t j = 0;
    for (; j + 4 <= length; j += 4) {
      Vec<T, 4> block[4];
      JAXOPS_UNROLL
      for (int k = 0; k < 4; ++k) block[k] = load<Vec<T, 4>>(from[k] + j);
      transpose(block);
      JAXOPS_UNROLL
      for (int k = 0; k < 4; ++k) store(to + (j + k) * pitch + i, block[k]);
    }
    for (; j < length; ++j) {
      store(to + j * pitch + i, Vec<T, 4>{from[0][j], from[1][j], from[2][j], from[3][j]});
    }
  }
  for (; i < rows; ++i) {
    const T* from = row(i);
    for (int64_t j = 0; j < length; ++j) to[j * pitch + i] = from[j];
  }
}

// Gathers element i of every row into `vectors[i * step]`.
template <class T, size_t kCount, class V>
JAXOPS_INLINE void to_lanes(const std::array<const T*, kCount>& rows, int64_t length, V* vectors,
                            int64_t step = 1) {
  const auto lanes_of = [&](int64_t i) { return reinterpret_cast<T*>(vectors + i * step); };
  const int64_t in_blocks = kCount % 4 == 0 ? length / 4 * 4 : 0;
  for (int64_t i = 0; i < in_blocks; i += 4) {
    JAXOPS_UNROLL
    for (size_t lane = 0; lane + 4 <= kCount; lane += 4) {
      Vec<T, 4> block[4];
      JAXOPS_UNROLL
      for (int k = 0; k < 4; ++k) block[k] = load<Vec<T, 4>>(rows[lane + k] + i);
      transpose(block);
      JAXOPS_UNROLL
      for (int k = 0; k < 4; ++k) store(lanes_of(i + k) + lane, block[k]);
    }
  }
  for (int64_t i = in_blocks; i < length; ++i) {
    V v{};
    JAXOPS_UNROLL
    for (size_t lane = 0; lane < kCount; ++lane) v[lane] = rows[lane][i];
    vectors[i * step] = v;
  }
}

// The inverse of `to_lanes`: lane k of `vectors[i]` goes to `rows[k][i]`.
template <class T, size_t kCount, class V>
JAXOPS_INLINE void from_lanes(const V* vectors, int64_t length,
                              const std::array<T*, kCount>& rows) {
  const auto lanes_of = [&](int64_t i) { return reinterpret_cast<const T*>(vectors + i); };
  const int64_t in_blocks = kCount % 4 == 0 ? length / 4 * 4 : 0;
  for (int64_t i = 0; i < in_blocks; i += 4) {
    JAXOPS_UNROLL
    for (size_t lane = 0; lane + 4 <= kCount; lane += 4) {
      Vec<T, 4> block[4];
      JAXOPS_UNROLL
      for (int k = 0; k < 4; ++k) block[k] = load<Vec<T, 4>>(lanes_of(i + k) + lane);
      transpose(block);
      JAXOPS_UNROLL
      for (int k = 0; k < 4; ++k) store(rows[lane + k] + i, block[k]);
    }
  }
  for (int64_t i = in_blocks; i < length; ++i) {
    JAXOPS_UNROLL
    for (size_t lane = 0; lane < kCount; ++lane) rows[lane][i] = vectors[i][lane];
  }
}

}  // namespace jaxops
