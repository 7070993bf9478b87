// Moving rows into the lanes of vectors and back: element i of each row becomes vector i.
#pragma once

#include <algorithm>
#include <array>

#include "simd.h"

namespace jaxops {

// A row for each lane.
template <class T, int kCount = kLanes<std::remove_const_t<T>>>
using Rows = std::array<T*, kCount>;

// `row(i)` from `first` on. Lanes beyond `end` repeat the last row.
template <int kCount, class Row>
JAXOPS_INLINE auto rows_from(int64_t first, int64_t end, Row row) {
  std::array<decltype(row(first)), kCount> rows;
  JAXOPS_UNROLL
  for (int lane = 0; lane < kCount; ++lane) rows[lane] = row(std::min(first + lane, end - 1));
  return rows;
}

template <class V>
JAXOPS_INLINE void transpose(V (&v)[4]) {
  const V low01 = {v[0][0], v[1][0], v[0][1], v[1][1]};
  const V low23 = {v[2][0], v[3][0], v[2][1], v[3][1]};
  const V high01 = {v[0][2], v[1][2], v[0][3], v[1][3]};
  const V high23 = {v[2][2], v[3][2], v[2][3], v[3][3]};
  v[0] = V{low01[0], low01[1], low23[0], low23[1]};
  v[1] = V{low01[2], low01[3], low23[2], low23[3]};
  v[2] = V{high01[0], high01[1], high23[0], high23[1]};
  v[3] = V{high01[2], high01[3], high23[2], high23[3]};
}

// Vector i goes to `vectors[i * step]`.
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

template <class T, size_t kCount, class V>
JAXOPS_INLINE void from_lanes(const V* vectors, int64_t length, const std::array<T*, kCount>& rows) {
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
