// What one pair adds to a point's gradient in one feature.
//
// `weight` is computed once per pair. Where it `is_doubtful`, the tile takes `careful` terms.
#pragma once

#include "simd.h"

namespace jaxops {

struct EuclideanSlope {
  // The term is a product, so a sum of terms can be taken apart.
  static constexpr bool kIsLinear = true;
  // Weights are in this unit, so that none underflows for a norm below its inverse.
  static constexpr float kUnit = 0x1p-20F;

  template <class V>
  static JAXOPS_INLINE V weight(V g, V norm) {
    return norm == 0 ? V{} : g * (1 / kUnit) / norm;
  }

  // The weight or its products may have overflowed, or it may have underflowed.
  template <class V>
  static JAXOPS_INLINE auto is_doubtful(V weight, V norm) {
    return ~(magnitude(weight) < 0x1p80F) | ~(norm < 1 / kUnit);
  }

  template <class V, class T>
  static JAXOPS_INLINE V term(V point, T other, V weight) {
    return (point - other) * weight;
  }

  template <class V, class T>
  static JAXOPS_INLINE V careful(V point, T other, V g, V norm) {
    return ((norm == 0) | (norm == kInfinity<T>)) ? V{} : (point - other) / norm * g;
  }
};

struct ManhattanSlope {
  static constexpr bool kIsLinear = false;
  static constexpr float kUnit = 1;

  template <class V>
  static JAXOPS_INLINE V weight(V g, V /*norm*/) {
    return g;
  }

  // A difference may be NaN.
  template <class V>
  static JAXOPS_INLINE auto is_doubtful(V /*weight*/, V norm) {
    return is_nan(norm);
  }

  template <class V, class T>
  static JAXOPS_INLINE V term(V point, T other, V weight) {
    const V others = splat<V>(other);
    if constexpr (sizeof(T) == sizeof(int32_t)) {  // A true comparison is -1.
      return converted<V>((point < others) - (point > others)) * weight;
    } else {  // Few processors can convert 64-bit integers.
      return (point > others ? weight : V{}) - (point < others ? weight : V{});
    }
  }

  template <class V, class T>
  static JAXOPS_INLINE V careful(V point, T other, V g, V /*norm*/) {
    return is_nan(point - other) ? point - other : term(point, other, g);
  }
};

}  // namespace jaxops
