// Brute-force neighbour search, for points with many features. A strip of a few vectors of points
// stays in cache while a block of queries scans it.
//
// For Euclidean distances, a matrix product rules out most points. With the query a and the point b
// taken relative to a common centre, |a|² + |b|² - 2 a·b is off by less than
// `error_` (|a|² + |b|²). Points that this cannot rule out are measured by differences, so the
// product's rounding never affects a result.
#pragma once

#include "lanes.h"
#include "neighbours/clouds.h"
#include "neighbours/query.h"

namespace jaxops {

// How many queries one task should take: enough to amortise transposing the points.
inline int64_t queries_per_block(int64_t queries, const Pool& pool) {
  return std::clamp<int64_t>(ceil_div(queries, 2 * std::max<int64_t>(pool.threads, 1)), 48, 512);
}

template <class T>
class BruteForce {
 public:
  explicit BruteForce(int64_t features)
      : features_(features),
        error_(static_cast<T>(2 * features + 16) * std::numeric_limits<T>::epsilon()),
        strip_(kVectors * features),
        centred_strip_(kVectors * features),
        centre_(features) {}

  // Each query sees the points in the order of their indices.
  template <class QueryType>
  void search(const Cloud<T>& points, ScratchVector<QueryType>& queries) {
    constexpr bool kByProduct = std::is_same_v<typename QueryType::Metric, L2Metric>;
    if constexpr (kByProduct) centre_queries(queries);
    for (int64_t first = 0; first < points.size; first += kStrip) {
      pack(points, first);
      const auto scan = [&](QueryType& query, int64_t vector) {
        const int64_t start = first + vector * kLanes<T>;
        // With a limit of 0, only a tie at a lower index could enter, and those have been seen.
        if (start >= points.size || query.sink.limit() == 0) return;
        query.scan(reinterpret_cast<const T*>(&strip_[vector * features_]), kLanes<T>,
                   points.members + start, points.size - start);
      };
      if constexpr (kByProduct) {
        scan_candidates(queries, scan);
      } else {
        for (QueryType& query : queries) {
          for (int vector = 0; vector < kVectors; ++vector) scan(query, vector);
        }
      }
    }
  }

 private:
  using V = Vec<T>;
  // A tile of kRows by kVectors dot products fills three quarters of the registers.
  static constexpr int kRows = 6;
  static constexpr int kVectors = JAXOPS_VECTOR_BYTES == 64 ? 4 : 2;
  static constexpr int64_t kStrip = int64_t{kVectors} * kLanes<T>;

  // Half of a lower bound on a squared length, allowing for rounding. Near overflow it is NaN,
  // which rules out no point.
  template <class Squares>
  [[nodiscard]] Squares half_square_bound(Squares squares) const {
    using Limits = std::numeric_limits<T>;
    return squares < Limits::max() / 16 ? squares * ((1 - error_) / 2)
                                        : splat<Squares>(Limits::quiet_NaN());
  }

  // Centres the queries on their mean, and packs them with each tile's rows interleaved.
  template <class QueryType>
  void centre_queries(const ScratchVector<QueryType>& queries) {
    const auto count = static_cast<int64_t>(queries.size());
    std::fill_n(centre_.data(), features_, T{0});
    for (const QueryType& query : queries) {
      for (int64_t k = 0; k < features_; ++k)
        centre_[k] += query.point()[k] / static_cast<T>(count);
    }
    queries_.assign(round_up(count, kRows) * features_, 0);
    half_squares_.resize(count);
    for (int64_t i = 0; i < count; ++i) {
      T* row = queries_.data() + i / kRows * kRows * features_ + i % kRows;
      T squares = 0;
      for (int64_t k = 0; k < features_; ++k) {
        row[k * kRows] = queries[i].point()[k] - centre_[k];
        squares += row[k * kRows] * row[k * kRows];
      }
      half_squares_[i] = half_square_bound(squares);
    }
  }

  void pack(const Cloud<T>& points, int64_t first) {
    for (int64_t vector = 0; vector < kVectors; ++vector) {
      const auto rows =
          rows_from<kLanes<T>>(first + vector * kLanes<T>, points.size,
                               [&](int64_t i) { return points.point(points.members[i]); });
      to_lanes(rows, features_, strip_.data() + vector * features_);
    }
  }

  template <class QueryType, class Scan>
  void scan_candidates(ScratchVector<QueryType>& queries, Scan scan) {
    V half_squares[kVectors] = {};
    for (int64_t k = 0; k < features_; ++k) {
      JAXOPS_UNROLL
      for (int j = 0; j < kVectors; ++j) {
        const V centred = centred_strip_[k * kVectors + j] = strip_[j * features_ + k] - centre_[k];
        half_squares[j] += centred * centred;
      }
    }
    for (V& half : half_squares) half = half_square_bound(half);
    const auto count = static_cast<int64_t>(queries.size());
    for (int64_t first = 0; first < count; first += kRows) {
      V scores[kRows][kVectors];
      multiply(queries_.data() + first * features_, half_squares, scores);
      for (int64_t i = first; i < std::min(first + kRows, count); ++i) {
        const T min_score = half_squares_[i] - queries[i].bound() / 2;
        Mask<V> is_candidate[kVectors];
        Mask<V> some{};
        JAXOPS_UNROLL
        for (int j = 0; j < kVectors; ++j)
          some |= is_candidate[j] = ~(scores[i - first][j] < min_score);
        if (!any(some)) continue;
        for (int j = 0; j < kVectors; ++j) {
          if (any(is_candidate[j])) scan(queries[i], j);
        }
      }
    }
  }

  // Computes the scores a·b - |b|² / 2. If this were inlined, its sums would not all get a
  // register.
  [[gnu::noinline]] void multiply(const T* rows, const V* half_squares,
                                  V (&scores)[kRows][kVectors]) const {
    V sums[kRows][kVectors];
    JAXOPS_UNROLL
    for (auto& row : sums) {
      JAXOPS_UNROLL
      for (int j = 0; j < kVectors; ++j) row[j] = -half_squares[j];
    }
    const V* columns = centred_strip_.data();
    for (int64_t k = 0; k < features_; ++k, rows += kRows, columns += kVectors) {
      JAXOPS_UNROLL
      for (int i = 0; i < kRows; ++i) {
        JAXOPS_UNROLL
        for (int j = 0; j < kVectors; ++j) sums[i][j] += rows[i] * columns[j];
      }
    }
    JAXOPS_UNROLL
    for (int i = 0; i < kRows; ++i) {
      JAXOPS_UNROLL
      for (int j = 0; j < kVectors; ++j) scores[i][j] = sums[i][j];
    }
  }

  int64_t features_;
  T error_;
  Scratch<V> strip_;          // By vector, then feature.
  Scratch<V> centred_strip_;  // By feature, then vector.
  Scratch<T> centre_;
  ScratchVector<T> queries_;
  ScratchVector<T> half_squares_;
};

}  // namespace jaxops
