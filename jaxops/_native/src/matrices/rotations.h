// Jacobi's method with one matrix in each SIMD lane: rotations of pairs, until none is needed.
#pragma once

#include "matrices/scaling.h"

namespace jaxops {

// Most matrices need under 10 sweeps. A column that holds only rounding error can take 20 more.
constexpr int kMaxSweeps = 64;

// The symmetric 2 x 2 matrix of a pair, and the lanes in which it is not yet diagonal enough.
template <class T>
struct Pair {
  Vec<T> first;
  Vec<T> second;
  Vec<T> coupling;
  Mask<Vec<T>> is_coupled;
};

// The rotation that makes a pair's matrix diagonal. In other lanes its angle is exactly 0, so that
// a matrix that has converged keeps its value while its neighbours go on.
template <class T>
struct Rotation {
  using V = Vec<T>;

  JAXOPS_INLINE static Rotation of(int64_t p, int64_t q, const Pair<T>& pair) {
    const V cotangent = (pair.second - pair.first) / (2 * pair.coupling);  // Of twice the angle.
    const V size = magnitude(cotangent);
    const V sum = size + (size > 1 / kEpsilon<T> ? size : square_root(1 + size * size));
    const V tangent = pair.is_coupled ? 1 / (cotangent < 0 ? -sum : sum) : V{};
    const V secant = square_root(1 + tangent * tangent);
    return {tangent, tangent / secant, tangent / (1 + secant), pair.is_coupled, p, q};
  }

  // Rutishauser's form, in which a small angle makes only a small rounding error.
  JAXOPS_INLINE void turn(V& x, V& y) const {
    const V old_x = x;
    const V old_y = y;
    x = old_x - sine * (old_y + half_tangent * old_x);
    y = old_y + sine * (old_x - half_tangent * old_y);
  }

  JAXOPS_INLINE void turn_columns(View<T> a) const {
    for (int64_t i = 0; i < a.height; ++i) turn(a(i, p), a(i, q));
  }

  V tangent;
  V sine;
  V half_tangent;  // The tangent of half the angle.
  Mask<V> is_coupled;
  int64_t p;
  int64_t q;
};

// Sweeps over all pairs p < q below `size`, and calls `apply(rotation)` for those that
// `measure(p, q, sweep)` finds coupled. Returns the lanes that have not converged.
template <class T, class Measure, class Apply>
JAXOPS_INLINE Mask<Vec<T>> rotate_until_diagonal(int64_t size, Measure measure, Apply apply) {
  Mask<Vec<T>> has_moved{};
  for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
    has_moved = Mask<Vec<T>>{};
    // The pairs with one sum, modulo `size`, are disjoint. So the processor can overlap the long
    // chains of divisions and roots that give their angles.
    for (int64_t sum = 1; sum <= size; ++sum) {
      Rotation<T> rotations[kMaxSmallSide / 2];
      int count = 0;
      for (int64_t p = 0; p < size; ++p) {
        const int64_t q = p <= sum ? sum - p : sum - p + size;
        if (q <= p || q == size) continue;
        const Pair<T> pair = measure(p, q, sweep);
        if (!any(pair.is_coupled)) continue;
        has_moved |= pair.is_coupled;
        rotations[count++] = Rotation<T>::of(p, q, pair);
      }
      for (int i = 0; i < count; ++i) apply(rotations[i]);
    }
    if (!any(has_moved)) break;
  }
  return has_moved;
}

// Rounding lets the lengths of rotated unit columns drift. One step of Newton's method restores
// them.
template <class T>
void restore_lengths(View<T> basis) {
  for (int64_t j = 0; j < basis.width; ++j) {
    Vec<T> squares{};
    for (int64_t i = 0; i < basis.height; ++i) squares += basis(i, j) * basis(i, j);
    const Vec<T> excess = (squares - 1) / 2;
    for (int64_t i = 0; i < basis.height; ++i) basis(i, j) -= excess * basis(i, j);
  }
}

}  // namespace jaxops
