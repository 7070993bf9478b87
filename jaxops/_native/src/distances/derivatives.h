// The derivatives of the distances: what one pair adds to one feature of a point's gradient.
//
// `weight` is computed once per pair, from its cotangent `g` and its distance `norm`, and `term`
// uses it for each feature. If any pair of a tile `needs_fallback`, the whole tile uses the slower
// `fallback` terms instead.
#pragma once

#include "simd.h"

namespace jaxops {

struct EuclideanDerivative {
  // The term is linear in both points, so a sum of terms can be expanded into two sums.
  static constexpr bool kIsLinear = true;
  // Weights are stored divided by this, so that none underflows for a norm below 1 / kScale.
  static constexpr float kScale = 0x1p-20F;

  template <class V>
  static JAXOPS_INLINE V weight(V g, V norm) {
    return norm == 0 ? V{} : g * (1 / kScale) / norm;
  }

  // The weight or its products may have overflowed, or it may have underflowed.
  template <class V>
  static JAXOPS_INLINE auto needs_fallback(V weight, V norm) {
    return ~(magnitude(weight) < 0x1p80F) | ~(norm < 1 / kScale);
  }

  template <class V, class T>
  static JAXOPS_INLINE V term(V point, T other, V weight) {
    return (point - other) * weight;
  }

  template <class V, class T>
  static JAXOPS_INLINE V fallback(V point, T other, V g, V norm) {
    return ((norm == 0) | (norm == kInfinity<T>)) ? V{} : (point - other) / norm * g;
  }
};

struct ManhattanDerivative {
  static constexpr bool kIsLinear = false;
  static constexpr float kScale = 1;

  template <class V>
  static JAXOPS_INLINE V weight(V g, V /*norm*/) {
    return g;
  }

  // A difference may be NaN.
  template <class V>
  static JAXOPS_INLINE auto needs_fallback(V /*weight*/, V norm) {
    return is_nan(norm);
  }

  template <class V, class T>
  static JAXOPS_INLINE V term(V point, T other, V weight) {
    const V others = splat<V>(other);
    if constexpr (sizeof(T) == sizeof(int32_t)) {  // A true comparison is -1.
      return convert<V>((point < others) - (point > others)) * weight;
    } else {  // Few processors can convert 64-bit integers.
      return (point > others ? weight : V{}) - (point < others ? weight : V{});
    }
  }

  template <class V, class T>
  static JAXOPS_INLINE V fallback(V point, T other, V g, V /*norm*/) {
    return is_nan(point - other) ? point - other : term(point, other, g);
  }
};

}  // namespace jaxops
