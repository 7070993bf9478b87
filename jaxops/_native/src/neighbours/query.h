// One query of a neighbour search. It scans vectors of points, and computes from differences the
// distance of each point that may be near enough.
#pragma once

#include "distances/metrics.h"
#include "simd.h"

namespace jaxops {

// A metric reduces the differences to a cheap sum for each point. For a point within `distance`,
// that sum is at most `bound_for(distance)`. If `gives_distance(sum, p)`, the point's distance is
// `distance_of(sum)`; otherwise it must be recomputed.
struct L2Metric {
  template <class V>
  static JAXOPS_INLINE V add(V sum, V difference) {
    return sum + difference * difference;
  }

  template <class V>
  static JAXOPS_INLINE V combine(V a, V b) {
    return a + b;
  }

  // The bound has a floor, since smaller sums are unreliable after underflow.
  template <class T>
  static T bound_for(T distance) {
    return std::max(distance * distance, kMinAccurateSum<T>);
  }

  template <class T>
  static bool gives_distance(T sum, T /*p*/) {
    return is_in_range(sum);
  }

  template <class T>
  static T distance_of(T sum) {
    return std::sqrt(sum);
  }
};

struct L1Metric {
  template <class V>
  static JAXOPS_INLINE V add(V sum, V difference) {
    return sum + magnitude(difference);
  }

  template <class V>
  static JAXOPS_INLINE V combine(V a, V b) {
    return a + b;
  }

  template <class T>
  static T bound_for(T distance) {
    return distance;
  }

  template <class T>
  static bool gives_distance(T /*sum*/, T /*p*/) {
    return true;
  }

  template <class T>
  static T distance_of(T sum) {
    return sum;
  }
};

// The largest difference is a lower bound on every p-norm, so it also prunes for any other p.
struct LinfMetric : L1Metric {
  template <class V>
  static JAXOPS_INLINE V add(V sum, V difference) {
    return combine(sum, magnitude(difference));
  }

  template <class V>
  static JAXOPS_INLINE V combine(V a, V b) {
    return a > b ? a : b;
  }

  template <class T>
  static bool gives_distance(T /*sum*/, T p) {
    return std::isinf(p);
  }
};

// A `Sink` collects the results. It has `offer(distance, index)`, and a `limit()`: the distance
// beyond which it accepts no point.
template <class T, class MetricType, class Sink>
class Query {
 public:
  using Metric = MetricType;

  // The point `skipped` is left out.
  Query(const T* query, int64_t features, T p, int32_t skipped, Sink given)
      : sink(given), query_(query), features_(features), p_(p), skipped_(skipped) {
    update_bound();
  }

  [[nodiscard]] const T* point() const { return query_; }
  // A point with a larger sum is beyond the sink's limit, however that sum was rounded.
  [[nodiscard]] T bound() const { return bound_; }

  // Offers the sink the first `count` points of a vector. A point's features are `stride` apart.
  JAXOPS_INLINE void scan(const T* points, int64_t stride, const int32_t* indices, int64_t count) {
    const V sums = sums_of(points, stride);
    for (uint32_t bits = lane_bits(sums <= bound_, count); bits != 0; bits &= bits - 1) {
      const int lane = __builtin_ctz(bits);
      const T sum = sums[lane];
      if (sum > bound_ || indices[lane] == skipped_) continue;
      sink.offer(Metric::gives_distance(sum, p_) ? Metric::distance_of(sum)
                                                 : scaled_distance(points + lane, stride),
                 indices[lane]);
      update_bound();
    }
  }

  Sink sink;

 private:
  using V = Vec<T>;
  // A longer sum is taken in parts, which keeps it accurate.
  static constexpr int64_t kFeaturesAtOnce = 512;
  static constexpr T kSlack = 1 + 32 * std::numeric_limits<T>::epsilon();

  void update_bound() { bound_ = Metric::bound_for(sink.limit()) * kSlack; }

  [[nodiscard]] JAXOPS_INLINE V sums_of(const T* points, int64_t stride) const {
    const auto add = [&](V sum, int64_t k) JAXOPS_INLINE_LAMBDA {
      return Metric::add(sum, load<V>(points + k * stride) - query_[k]);
    };
    V total{};
    int64_t k = 0;
    for (; k < features_ % 4; ++k) total = add(total, k);
    while (k < features_) {
      V sums[4] = {};
      for (const int64_t end = std::min(k + kFeaturesAtOnce, features_); k < end; k += 4) {
        JAXOPS_UNROLL
        for (int i = 0; i < 4; ++i) sums[i] = add(sums[i], k + i);
      }
      const V part =
          Metric::combine(Metric::combine(sums[0], sums[1]), Metric::combine(sums[2], sums[3]));
      total = Metric::combine(total, part);
    }
    return total;
  }

  // Divides by the largest difference first, so that no power overflows or underflows.
  [[nodiscard, gnu::noinline]] T scaled_distance(const T* point, int64_t stride) const {
    const auto difference = [&](int64_t k) { return std::abs(point[k * stride] - query_[k]); };
    T largest = 0;
    for (int64_t k = 0; k < features_; ++k) largest = std::max(largest, difference(k));
    if (largest == 0 || std::isinf(largest)) return largest;
    double sum = 0;
    for (int64_t k = 0; k < features_; ++k) {
      const double ratio = static_cast<double>(difference(k)) / largest;
      sum += p_ == 2 ? ratio * ratio : std::pow(ratio, p_);
    }
    return static_cast<T>(largest * (p_ == 2 ? std::sqrt(sum) : std::pow(sum, 1.0 / p_)));
  }

  const T* query_;
  int64_t features_;
  T p_;
  int32_t skipped_;
  T bound_ = 0;
};

}  // namespace jaxops
