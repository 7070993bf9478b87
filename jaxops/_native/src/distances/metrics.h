// The metrics, as sums over a pair's features. They use differences rather than dot products, so
// nearby points lose no accuracy.
//
// `add` takes the differences of `kSets` sets of points: the points, and for a JVP their tangents.
// `finish` turns a sum into the pair's value. A metric that multiplies differences (`kMultiplies`)
// has a `fallback`, which recomputes the value where those products overflow or underflow.
#pragma once

#include <algorithm>
#include <array>

#include "simd.h"

namespace jaxops {

template <class T, int kSets>
using PairOf = std::array<std::array<const T*, 2>, kSets>;

struct Manhattan {
  static constexpr int kSets = 1;
  static constexpr bool kMultiplies = false;

  template <class V>
  static JAXOPS_INLINE V add(V sum, const V* differences) {
    return sum + magnitude(differences[0]);
  }

  template <class V>
  static JAXOPS_INLINE V finish(V sum, V /*norm*/) {
    return sum;
  }
};

struct Euclidean {
  static constexpr int kSets = 1;
  static constexpr bool kMultiplies = true;

  template <class V>
  static JAXOPS_INLINE V add(V sum, const V* differences) {
    return sum + differences[0] * differences[0];
  }

  template <class V>
  static JAXOPS_INLINE V finish(V sum, V /*norm*/) {
    return square_root(sum);
  }

  template <class T>
  static T fallback(const PairOf<T, 1>& pair, int64_t features, T /*norm*/) {
    const auto [x, y] = pair[0];
    T largest = 0;
    for (int64_t i = 0; i < features; ++i) largest = maximum(largest, std::abs(x[i] - y[i]));
    if (largest == 0 || !std::isfinite(largest)) return largest;
    double sum = 0;
    for (int64_t i = 0; i < features; ++i) {
      const double ratio = static_cast<double>(x[i] - y[i]) / largest;
      sum += ratio * ratio;
    }
    return static_cast<T>(std::sqrt(sum) * largest);
  }
};

// This needs no fallback, since its products overflow or underflow only where the result does.
struct SquaredEuclidean : Manhattan {
  template <class V>
  static JAXOPS_INLINE V add(V sum, const V* differences) {
    return Euclidean::add(sum, differences);
  }
};

// The tangent of a Euclidean distance. It is 0 where the distance is 0 or infinite.
struct EuclideanJvp {
  static constexpr int kSets = 2;
  static constexpr bool kMultiplies = true;

  template <class V>
  static JAXOPS_INLINE V add(V sum, const V* differences) {
    return sum + differences[0] * differences[1];
  }

  template <class V>
  static JAXOPS_INLINE V finish(V sum, V norm) {
    return norm == 0 ? V{} : sum / norm;
  }

  template <class T>
  static T fallback(const PairOf<T, 2>& pair, int64_t features, T norm) {
    if (norm == 0 || std::isinf(norm)) return 0;
    double sum = 0;
    for (int64_t i = 0; i < features; ++i) {
      const double direction = static_cast<double>(pair[0][0][i] - pair[0][1][i]) / norm;
      sum += direction * (pair[1][0][i] - pair[1][1][i]);
    }
    return static_cast<T>(sum);
  }
};

// Whether differences of these numbers can be multiplied and summed without overflow or underflow.
template <class T>
bool are_safe_to_multiply(const T* numbers, int64_t count) {
  using Limits = std::numeric_limits<T>;
  const T lower = std::sqrt(Limits::min()) / Limits::epsilon();
  const T upper = std::sqrt(Limits::max()) / (1 << 20);
  int are_extreme = 0;
  for (int64_t i = 0; i < count; ++i) {
    const T size = std::abs(numbers[i]);
    are_extreme |=
        static_cast<int>(!(size <= upper)) | (static_cast<int>(size < lower) & (size > 0));
  }
  return are_extreme == 0;
}

// A smaller sum of products may have lost accuracy to underflow.
template <class T>
constexpr T kMinAccurateSum = std::numeric_limits<T>::min() / std::numeric_limits<T>::epsilon() /
                              std::numeric_limits<T>::epsilon();

// Whether a sum of products has neither overflowed nor lost accuracy to underflow.
template <class T>
bool is_in_range(T sum) {
  return std::isfinite(sum) && std::abs(sum) > kMinAccurateSum<T>;
}

}  // namespace jaxops
