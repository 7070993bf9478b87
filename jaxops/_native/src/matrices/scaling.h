// Scaling by powers of two, which keeps a factorisation clear of overflow and underflow.
#pragma once

#include "matrices/views.h"

namespace jaxops {

template <class T>
constexpr T kEpsilon = std::numeric_limits<T>::epsilon();

template <class T>
constexpr T kLeastNormal = std::numeric_limits<T>::min();

// Sums of a small matrix's entries cannot overflow if each is below twice this power of two.
template <class T>
constexpr T kSafeToAdd = 1 / kLeastNormal<T> / 64;

// Unlike `maximum`, a single instruction. It ignores a NaN in `b`.
template <class V>
JAXOPS_INLINE V larger(V a, V b) {
  return b > a ? b : a;
}

// The power of two at or below `x`, and at least the least normal number.
template <class T>
JAXOPS_INLINE Vec<T> power_below(Vec<T> x) {
  using V = Vec<T>;
  const V power = from_bits<V>(bits_of(x) & bits_of(splat<V>(kInfinity<T>)));
  return larger(power, splat<V>(kLeastNormal<T>));
}

template <class T>
JAXOPS_INLINE Vec<T> largest_in_column(View<T> a, int64_t column) {
  Vec<T> largest{};
  for (int64_t i = 0; i < a.height; ++i) largest = larger(largest, magnitude(a(i, column)));
  return largest;
}

template <class T>
struct Scaling {
  Vec<T> inverse;
  Mask<Vec<T>> has_failed;
};

// Scales each matrix so that its largest entry is near `target`, a power of two. A high target
// leaves the most room for small entries. A matrix that is not finite fails, and becomes 0.
template <class T>
[[gnu::noinline]] Scaling<T> scale_to(View<T> a, T target) {
  using V = Vec<T>;
  V largest{};
  Mask<V> is_finite = ~Mask<V>{};
  a.for_each([&](const V& entry) {
    largest = larger(largest, magnitude(entry));
    is_finite &= magnitude(entry) < kInfinity<T>;
  });
  const V inverse = larger(power_below<T>(largest) / target, splat<V>(kLeastNormal<T>));
  const V factor = 1 / inverse;
  a.for_each([&](V& entry) { entry = is_finite ? entry * factor : V{}; });
  return {inverse, ~is_finite};
}

// Writes `factor * result`, or NaN for a matrix that has failed. Adding 0 turns -0 into 0.
// Otherwise the sign of a zero could depend on how many sweeps the other lanes needed.
template <class T>
[[gnu::noinline]] void write_result(const Workspace<T>& workspace, View<T> result, Vec<T> factor,
                                    Mask<Vec<T>> has_failed, T* batch) {
  using V = Vec<T>;
  factor = has_failed ? splat<V>(static_cast<T>(NAN)) : factor;
  result.for_each([&](V& entry) { entry = entry * factor + 0; });
  workspace.write(result, batch);
}

}  // namespace jaxops
