// The exponential function on vectors.
#pragma once

#include "simd.h"

namespace jaxops {

// exp(x) for x of at most 0. What would be subnormal is 0, as in XLA.
template <class T>
JAXOPS_INLINE Vec<T> exponential(Vec<T> x) {
  using V = Vec<T>;
  using Limits = std::numeric_limits<T>;
  constexpr bool kIsSingle = sizeof(T) == 4;
  constexpr T kLowest = kIsSingle ? -87.33 : -708.39;
  // Adding this rounds to a whole number, and leaves that as a biased exponent in the last bits.
  constexpr T kShifter = (kIsSingle ? 0x1.8p23 : 0x1.8p52) + (Limits::max_exponent - 1);
  // log(2) in two parts, of which the first has an exact product with an exponent.
  constexpr T kLogHigh = 355.0 / 512;
  constexpr T kLogLow = -2.1219444005469058e-4;
  const V bounded = x < kLowest ? splat<V>(kLowest) : x;
  const V shifted = bounded * static_cast<T>(1.4426950408889634) + kShifter;
  const V whole = shifted - kShifter;
  const V rest = bounded - whole * kLogHigh - whole * kLogLow;
  // Taylor's series, to the last digit for |rest| < log(2) / 2.
  T coefficient = kIsSingle ? 1.0 / 5040 : 1.0 / 6227020800;
  V series = splat<V>(coefficient);
  JAXOPS_UNROLL
  for (int order = kIsSingle ? 7 : 13; order > 0; --order) {
    coefficient = order <= 2 ? 1 : coefficient * static_cast<T>(order);
    series = series * rest + coefficient;
  }
  const Mask<V> exponent = bits_of(shifted) & (2 * Limits::max_exponent - 1);
  return x < kLowest ? V{} : series * from_bits<V>(exponent << (Limits::digits - 1));
}

}  // namespace jaxops
