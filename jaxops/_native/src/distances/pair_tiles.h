// Loading tiles of a per-pair array (distances or their cotangent), with one set of points along
// the SIMD lanes. That set is called `points`, and the opposite set `others`. A strip is one
// vector's worth of points.
#pragma once

#include <algorithm>

#include "distances/pairs.h"
#include "lanes.h"

namespace jaxops {

// The pairs between a range of points and a range of others, in one batch item.
class PairTile {
 public:
  // For the upper triangle, the two ranges must be equal or disjoint.
  PairTile(const Pairs& pairs, bool points_are_columns, int64_t item, Range points, Range others)
      : pairs_(&pairs),
        item_(item),
        is_diagonal_(pairs.is_upper && points.begin == others.begin),
        points_are_columns_(pairs.is_upper ? points.begin > others.begin : points_are_columns),
        rows_(points_are_columns_ ? others : points),
        columns_(points_are_columns_ ? points : others) {}

  // Fills `tile[strip * pitch + other]`. Lanes beyond the last point repeat it. The pitch must
  // leave room for the others rounded up to a multiple of 4.
  template <class T>
  void load_into(const T* values, int64_t strips, int64_t pitch, Vec<T>* tile) const {
    if (is_diagonal_) return load_diagonal(values, strips, pitch, tile);
    if (points_are_columns_) return load_columns(values, strips, pitch, tile);
    for (int64_t strip = 0; strip < strips; ++strip) {
      const auto rows = rows_from<kLanes<T>>(rows_.begin + strip * kLanes<T>, rows_.end,
                                             [&](int64_t row) { return values + start_of(row); });
      to_lanes(rows, columns_.size(), tile + strip * pitch);
    }
  }

  // Prefetches the next row of both arrays. The hardware prefetcher does not follow such short
  // runs.
  template <class T>
  JAXOPS_INLINE void prefetch_a_row(const T* first, const T* second) {
    if (is_diagonal_ || prefetched_ >= rows_.size() || columns_.size() <= 0) return;
    const int64_t start = start_of(rows_.begin + prefetched_++);
    for (int64_t i = start; i < start + columns_.size(); i += kPerCacheLine<T>) {
      __builtin_prefetch(first + i, 0, 2);
      __builtin_prefetch(second + i, 0, 2);
    }
  }

 private:
  [[nodiscard]] int64_t start_of(int64_t row) const {
    return pairs_->index(item_, row, columns_.begin);
  }

  template <class T>
  void load_columns(const T* values, int64_t strips, int64_t pitch, Vec<T>* tile) const {
    const int64_t whole = columns_.size() / kLanes<T>;
    // Several rows at a time, so that whole cache lines of the tile are written at once.
    constexpr int kTogether = 4;
    for (int64_t j = 0; j < rows_.size(); j += kTogether) {
      const auto rows = rows_from<kTogether>(rows_.begin + j, rows_.end,
                                             [&](int64_t row) { return values + start_of(row); });
      for (int64_t strip = 0; strip < whole; ++strip) {
        JAXOPS_UNROLL
        for (int i = 0; i < kTogether; ++i) {
          tile[strip * pitch + j + i] = load<Vec<T>>(rows[i] + strip * kLanes<T>);
        }
      }
    }
    for (int64_t j = 0; j < rows_.size(); ++j) {
      const T* row = values + start_of(rows_.begin + j);
      for (int64_t i = whole * kLanes<T>; i < strips * kLanes<T>; ++i) {
        tile[i / kLanes<T> * pitch + j][i % kLanes<T>] = row[std::min(i, columns_.size() - 1)];
      }
    }
  }

  template <class T>
  void load_diagonal(const T* values, int64_t strips, int64_t pitch, Vec<T>* tile) const {
    for (int64_t i = 0; i < strips * kLanes<T>; ++i) {
      const int64_t point = std::min(rows_.begin + i, rows_.end - 1);
      for (int64_t other = rows_.begin; other < rows_.end; ++other) {
        const auto [row, column] = std::minmax(point, other);
        tile[i / kLanes<T> * pitch + other - rows_.begin][i % kLanes<T>] =
            row == column ? 0 : values[pairs_->index(item_, row, column)];
      }
    }
  }

  const Pairs* pairs_;
  int64_t item_;
  bool is_diagonal_;
  bool points_are_columns_;
  Range rows_;
  Range columns_;
  int64_t prefetched_ = 0;
};

}  // namespace jaxops
