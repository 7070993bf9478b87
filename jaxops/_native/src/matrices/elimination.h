// Gaussian elimination in every lane at once. Lanes pivot differently, so rows move by selection.
#pragma once

#include "matrices/groups.h"

namespace jaxops {

// Exchanges row `k` with each lane's `partner`, if that lies from `first` to the last row.
template <class T, class Height, class Width>
JAXOPS_INLINE void exchange(const Matrices<T, Height, Width>& a, int64_t k, Vec<T> partner,
                            int64_t first) {
  using V = Vec<T>;
  // Of many rows, few are any lane's partner.
  const bool is_tall = a.height > kLanes<T>;
  for (int64_t i = first; i < a.height; ++i) {
    const auto is_partner = partner == static_cast<T>(i);
    if (i == k || (is_tall && !any(is_partner))) continue;
    for (int64_t j = 0; j < a.width; ++j) {
      const V upper = a(k, j);
      const V lower = a(i, j);
      a(k, j) = is_partner ? lower : upper;
      a(i, j) = is_partner ? upper : lower;
    }
  }
}

// Makes the exchanges of `steps` pivots, or takes them back. A pivot out of range does nothing.
template <class M>
JAXOPS_INLINE void permute(const M& a, const typename M::V* pivots, int64_t steps, bool undo) {
  for (int64_t step = 0; step < steps; ++step) {
    const int64_t k = undo ? steps - 1 - step : step;
    exchange(a, k, pivots[k], 0);
  }
}

// Packed factors in place, with the pivots that LAPACK's getrf chooses.
template <class T, class Height, class Width>
JAXOPS_INLINE void eliminate(const Matrices<T, Height, Width>& a, Vec<T>* pivots, bool pivoting) {
  using V = Vec<T>;
  for (int64_t k = 0; k < std::min<int64_t>(a.height, a.width); ++k) {
    V partner = splat<V>(static_cast<T>(k));
    if (pivoting) {
      V largest = magnitude(a(k, k));
      for (int64_t i = k + 1; i < a.height; ++i) {
        const V size = magnitude(a(i, k));
        partner = size > largest ? splat<V>(static_cast<T>(i)) : partner;
        largest = size > largest ? size : largest;
      }
      exchange(a, k, partner, k + 1);
    }
    pivots[k] = partner;
    const V pivot = a(k, k);
    for (int64_t i = k + 1; i < a.height; ++i) {
      // A true division, so that equal rows cancel exactly.
      const V ratio = a(i, k) == 0 ? V{} : a(i, k) / pivot;
      a(i, k) = ratio;
      for (int64_t j = k + 1; j < a.width; ++j) a(i, j) -= ratio * a(k, j);
    }
  }
}

// Solves in place by the unit lower or the upper triangle of `lu`, or by its transpose.
template <class Factors, class Columns>
JAXOPS_INLINE void solve_triangle(const Factors& lu, const Columns& b, bool lower,
                                  bool transposed) {
  const int64_t size = lu.height;
  const bool is_downward = lower != transposed;
  for (int64_t step = 0; step < size; ++step) {
    const int64_t i = is_downward ? step : size - 1 - step;
    for (int64_t j = 0; j < b.width; ++j) {
      auto x = b(i, j);
      for (int64_t done = 0; done < step; ++done) {
        const int64_t k = is_downward ? done : size - 1 - done;
        x -= (transposed ? lu(k, i) : lu(i, k)) * b(k, j);
      }
      b(i, j) = lower ? x : x / lu(i, i);
    }
  }
}

enum class Triangles : uint8_t { kLower, kUpper, kBoth };

// Solves A x = b or its transpose in place, for A the exchanges, if any, times the triangles.
template <class Factors, class Columns>
JAXOPS_INLINE void solve(const Factors& lu, const typename Factors::V* pivots, const Columns& b,
                         Triangles triangles, bool transposed) {
  if (transposed) {
    if (triangles != Triangles::kLower) solve_triangle(lu, b, false, true);
    if (triangles != Triangles::kUpper) solve_triangle(lu, b, true, true);
    if (pivots != nullptr) permute(b, pivots, lu.height, true);
  } else {
    if (pivots != nullptr) permute(b, pivots, lu.height, false);
    if (triangles != Triangles::kUpper) solve_triangle(lu, b, true, false);
    if (triangles != Triangles::kLower) solve_triangle(lu, b, false, false);
  }
}

}  // namespace jaxops
