// The order, the signs and the gradients of orthonormal columns. See `linalg/steps/bases.py`,
// whose constants and formulas these follow.
#pragma once

#include <optional>

#include "matrices/scaling.h"

namespace jaxops {

template <class T>
JAXOPS_INLINE void swap_with_previous(View<T> a, int64_t column, Mask<Vec<T>> where) {
  for (int64_t i = 0; i < a.height; ++i) {
    const Vec<T> left = a(i, column - 1);
    const Vec<T> right = a(i, column);
    a(i, column - 1) = where ? right : left;
    a(i, column) = where ? left : right;
  }
}

// Sorts the row `values`, and the columns of each of `bases` with it. Ties keep their order.
template <class T>
[[gnu::noinline]] void sort_columns(View<T> values, bool descending,
                                    std::initializer_list<View<T>> bases) {
  for (int64_t end = 1; end < values.width; ++end) {
    for (int64_t j = end; j > 0; --j) {
      const auto swaps =
          descending ? values(0, j - 1) < values(0, j) : values(0, j) < values(0, j - 1);
      if (!any(swaps)) break;
      swap_with_previous(values, j, swaps);
      for (const View<T>& basis : bases) swap_with_previous(basis, j, swaps);
    }
  }
}

template <class T>
JAXOPS_INLINE void negate_column(View<T> a, int64_t column, Mask<Vec<T>> where) {
  for (int64_t i = 0; i < a.height; ++i) a(i, column) = where ? -a(i, column) : a(i, column);
}

// Makes the first nearly largest entry of each column positive. The columns of `partner`, as far
// as it has any, change sign with them.
template <class T>
[[gnu::noinline]] void orient(View<T> basis, View<T> partner) {
  for (int64_t j = 0; j < basis.width; ++j) {
    const Vec<T> least = static_cast<T>(0.93) * largest_in_column(basis, j);
    Vec<T> leader{};
    for (int64_t i = basis.height - 1; i >= 0; --i) {
      leader = magnitude(basis(i, j)) >= least ? basis(i, j) : leader;
    }
    negate_column(basis, j, leader < 0);
    if (j < partner.width) negate_column(partner, j, leader < 0);
  }
}

// The magnitude below which an entry of the row `values` may be only rounding error.
template <class T>
JAXOPS_INLINE Vec<T> noise_level(View<T> values) {
  return 8 * kEpsilon<T> * largest_in_column(values.transposed(), 0);
}

// For each of the sorted `values`, how far rounding may have moved it. `noise_levels` in `bases.py`
// explains the bound. `matrix()` is called only if two values are close enough for it to matter.
template <class T, class Matrix>
View<T> noise_levels(Workspace<T>& workspace, Matrix matrix, View<T> left, View<T> values,
                     View<T> right) {
  using V = Vec<T>;
  const V most = noise_level(values);
  const View<T> noise = workspace.uninitialised(1, values.width);
  Mask<V> has_close{};
  for (int64_t k = 0; k < values.width; ++k) {
    noise(0, k) = most;
    if (k > 0) has_close |= magnitude(values(0, k) - values(0, k - 1)) <= 2 * most;
  }
  if (!any(has_close)) return noise;
  const View<T> a = matrix();
  for (int64_t k = 0; k < values.width; ++k) {
    V quotient{};
    V terms{};
    for (int64_t i = 0; i < a.height; ++i) {
      V sum{};
      V sizes{};
      for (int64_t j = 0; j < a.width; ++j) {
        sum += a(i, j) * right(j, k);
        sizes += magnitude(a(i, j) * right(j, k));
      }
      quotient += left(i, k) * sum;
      terms += magnitude(left(i, k)) * sizes;
    }
    const V own = 8 * kEpsilon<T> * terms + 4 * magnitude(quotient - values(0, k));
    noise(0, k) = own < most ? own : most;
  }
  return noise;
}

// The smallest difference of numbers like `x` that keeps a quarter of its digits.
template <class T>
JAXOPS_INLINE Vec<T> least_divisor(Vec<T> x) {
  return static_cast<T>(std::pow(double{kEpsilon<T>}, 0.75)) * magnitude(x);
}

// x / (2 * (to - from)), and 0 where the two values tie.
template <class T>
JAXOPS_INLINE Vec<T> over_gap(Vec<T> x, Vec<T> from, Vec<T> to, Vec<T> noise) {
  const Vec<T> gap = to / 2 - from / 2;
  const Vec<T> least = larger(least_divisor<T>(larger(magnitude(from), magnitude(to))), noise) / 2;
  return magnitude(gap) <= least ? Vec<T>{} : x / 4 / gap;
}

// The cotangent of an orthonormal basis, in two parts. `within(i, j)` belongs to the rotation of
// columns i and j into each other. `outside` belongs to the motion of the columns out of their
// span, and is absent if they span the whole space or have no cotangent.
template <class T>
struct Turns {
  [[nodiscard]] JAXOPS_INLINE Vec<T> within(int64_t i, int64_t j) const {
    return overlaps(i, j) - overlaps(j, i);
  }

  View<T> overlaps;
  std::optional<View<T>> outside;
};

// Splits the cotangent `g` of `basis` into those two parts, for the first `size` columns. It may
// overwrite `g`.
template <class T>
[[gnu::noinline]] Turns<T> turns(Workspace<T>& workspace, View<T> basis, std::optional<View<T>> g,
                                 int64_t size) {
  if (!g) return {workspace.zeros(size, size), std::nullopt};
  const View<T> own = basis.columns(0, size);
  const View<T> overlaps = product(workspace, basis.transposed(), g->columns(0, size));
  if (basis.height == size) return {overlaps, std::nullopt};
  if (basis.width == size) {
    add_product<T>(*g, own, overlaps, -1);
    return {overlaps, g};
  }
  const View<T> across = overlaps.rows(size, basis.width);
  add_product<T>(across, g->columns(size, basis.width).transposed(), own, -1);
  return {overlaps.rows(0, size), product(workspace, basis.columns(size, basis.width), across)};
}

// The inputs of a gradient's kernel that hold cotangents. A flag says whether each is there.
class Cotangents {
 public:
  Cotangents(const Call& call, size_t first) : call_(call), next_(first) {}

  // The next cotangent, or null if it is left out.
  template <class T>
  const T* take(std::string_view flag, const Shape& shape) {
    return call_.flag(flag) ? call_.input(next_++).as<T>(shape) : nullptr;
  }

 private:
  const Call& call_;
  size_t next_;
};

template <class T>
std::optional<View<T>> read_if_given(Workspace<T>& workspace, const T* batch, int64_t height,
                                     int64_t width) {
  if (batch == nullptr) return std::nullopt;
  return workspace.read(batch, height, width);
}

}  // namespace jaxops
