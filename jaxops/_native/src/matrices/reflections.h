// Householder reflections with one matrix in each SIMD lane, as in LAPACK's geqr2 and org2r.
#pragma once

#include "matrices/scaling.h"

namespace jaxops {

// Multiplies `a` by I - tau v vᵀ, where `v` is a column whose first entry counts as 1.
template <class T>
[[gnu::noinline]] void reflect(View<T> a, View<T> v, Vec<T> tau) {
  in_blocks(0, a.width, [&](int64_t first, auto count) JAXOPS_INLINE_LAMBDA {
    constexpr int64_t kCount = decltype(count)::value;
    Vec<T> sums[kCount];
    JAXOPS_UNROLL
    for (int64_t j = 0; j < kCount; ++j) sums[j] = a(0, first + j);
    for (int64_t i = 1; i < a.height; ++i) {
      JAXOPS_UNROLL
      for (int64_t j = 0; j < kCount; ++j) sums[j] += v(i, 0) * a(i, first + j);
    }
    JAXOPS_UNROLL
    for (int64_t j = 0; j < kCount; ++j) {
      sums[j] *= tau;
      a(0, first + j) -= sums[j];
    }
    for (int64_t i = 1; i < a.height; ++i) {
      const Vec<T> weight = v(i, 0);
      JAXOPS_UNROLL
      for (int64_t j = 0; j < kCount; ++j) a(i, first + j) -= weight * sums[j];
    }
  });
}

// Finds the reflection that leaves `x` only its first entry. Overwrites `x` with that entry and
// the rest of v, and returns tau. As in LAPACK, tau is 0 if there is nothing to remove.
template <class T>
JAXOPS_INLINE Vec<T> make_reflection(View<T> x) {
  using V = Vec<T>;
  const V largest_below = largest_in_column(x.rows(1, x.height), 0);
  const auto is_needed = largest_below > 0;
  const V unit = power_below<T>(larger(largest_below, magnitude(x(0, 0))));
  const V scale = 1 / unit;
  V squares{};
  for (int64_t i = 0; i < x.height; ++i) squares += (x(i, 0) * scale) * (x(i, 0) * scale);
  const V alpha = x(0, 0) * scale;
  const V beta = from_bits<V>(bits_of(square_root(squares)) | (~bits_of(alpha) & bits_of(-V{})));
  const V weight = is_needed ? 1 / (alpha - beta) : V{};
  for (int64_t i = 1; i < x.height; ++i) x(i, 0) = x(i, 0) * scale * weight;
  x(0, 0) = is_needed ? beta * unit : x(0, 0);
  return is_needed ? (beta - alpha) / beta : V{};
}

// Overwrites the upper triangle of `a` with R, and the rest with the reflections' vectors.
// `q` starts as the columns of an identity, and becomes the reduced or the complete Q. It has no
// columns if it is not wanted.
template <class T>
[[gnu::noinline]] void triangularise(View<T> a, View<T> q) {
  const int64_t steps = std::min(a.height - 1, a.width);
  Vec<T> taus[kMaxSmallSide];
  for (int64_t k = 0; k < steps; ++k) {
    const View<T> rest = a.rows(k, a.height);
    taus[k] = make_reflection(rest.columns(k, k + 1));
    reflect(rest.columns(k + 1, a.width), rest.columns(k, k + 1), taus[k]);
  }
  if (q.width == 0) return;
  for (int64_t k = steps; k-- > 0;) {
    const View<T> v = a.rows(k, a.height).columns(k, k + 1);
    reflect(q.rows(k, q.height).columns(k, q.width), v, taus[k]);
  }
}

}  // namespace jaxops
