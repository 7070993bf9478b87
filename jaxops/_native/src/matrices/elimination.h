// Gaussian elimination with one matrix in each SIMD lane. Lanes choose different pivots, so rows
// are swapped by masked selects.
#pragma once

#include "matrices/groups.h"

namespace jaxops {

// In each lane, swaps row `k` with `pivot_row`, if that lies between `first` and the last row.
template <class T, class Height, class Width>
JAXOPS_INLINE void swap_rows(const Matrices<T, Height, Width>& a, int64_t k, Vec<T> pivot_row,
                             int64_t first) {
  using V = Vec<T>;
  // In a tall matrix, most rows are no lane's pivot row, so it is faster to test and skip them.
  const bool is_tall = a.height > kLanes<T>;
  for (int64_t i = first; i < a.height; ++i) {
    const auto is_pivot_row = pivot_row == static_cast<T>(i);
    if (i == k || (is_tall && !any(is_pivot_row))) continue;
    for (int64_t j = 0; j < a.width; ++j) {
      const V upper = a(k, j);
      const V lower = a(i, j);
      a(k, j) = is_pivot_row ? lower : upper;
      a(i, j) = is_pivot_row ? upper : lower;
    }
  }
}

// Applies the row swaps of `steps` pivots, or undoes them. A pivot out of range does nothing.
template <class M>
JAXOPS_INLINE void permute(const M& a, const typename M::V* pivots, int64_t steps, bool undo) {
  for (int64_t step = 0; step < steps; ++step) {
    const int64_t k = undo ? steps - 1 - step : step;
    swap_rows(a, k, pivots[k], 0);
  }
}

// Overwrites `a` with its packed LU factors, using the pivots that LAPACK's getrf chooses.
template <class T, class Height, class Width>
JAXOPS_INLINE void eliminate(const Matrices<T, Height, Width>& a, Vec<T>* pivots, bool pivoting) {
  using V = Vec<T>;
  for (int64_t k = 0; k < std::min<int64_t>(a.height, a.width); ++k) {
    V pivot_row = splat<V>(static_cast<T>(k));
    if (pivoting) {
      V largest = magnitude(a(k, k));
      for (int64_t i = k + 1; i < a.height; ++i) {
        const V size = magnitude(a(i, k));
        pivot_row = size > largest ? splat<V>(static_cast<T>(i)) : pivot_row;
        largest = size > largest ? size : largest;
      }
      swap_rows(a, k, pivot_row, k + 1);
    }
    pivots[k] = pivot_row;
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

// Solves A x = b or its transpose in place. A is the permutation, if there are pivots, times the
// chosen triangles of `lu`.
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
