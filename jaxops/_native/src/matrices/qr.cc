// The QR factorisation of small matrices by Householder reflections, and its gradient.
#include "kernels.h"
#include "matrices/bases.h"
#include "matrices/reflections.h"

namespace jaxops {
namespace {

enum class Mode : uint8_t { kReduced, kComplete, kOnlyR };

template <class T>
JAXOPS_INLINE void clear_below_diagonal(View<T> a, Mask<Vec<T>> where) {
  for (int64_t i = 1; i < a.height; ++i) {
    for (int64_t j = 0; j < std::min(i, a.width); ++j) a(i, j) = where ? Vec<T>{} : a(i, j);
  }
}

// Whether column `k` of `a` depends on those before it, so that R's diagonal holds only rounding
// error. `r` has been multiplied by `scale`, and `a` has not.
template <class T>
Mask<Vec<T>> is_dependent(View<T> a, View<T> q, View<T> r, Vec<T> scale, int64_t k) {
  using V = Vec<T>;
  const V entry = magnitude(r(k, k));
  const auto is_small = entry <= least_divisor<T>(largest_in_column(r.rows(0, k + 1), k));
  if (!any(is_small)) return is_small;
  V sum{};
  V sum_of_sizes{};
  for (int64_t i = 0; i < a.height; ++i) {
    const V term = q(i, k) * (a(i, k) * scale);
    sum += term;
    sum_of_sizes += magnitude(term);
  }
  return is_small & (entry <= 2 * magnitude(sum - r(k, k)) + least_divisor<T>(sum_of_sizes));
}

// Overwrites `x` with x R⁻ᵀ, in which the columns that are flagged are 0.
template <class T>
void divide_by_r(View<T> x, View<T> r, const Mask<Vec<T>>* is_dropped) {
  for (int64_t k = x.width - 1; k >= 0; --k) {
    const View<T> row = r.rows(k, k + 1).columns(k + 1, x.width);
    add_product<T>(x.columns(k, k + 1).transposed(), row, x.columns(k + 1, x.width).transposed(),
                   -1);
    for (int64_t i = 0; i < x.height; ++i) x(i, k) = is_dropped[k] ? Vec<T>{} : x(i, k) / r(k, k);
  }
}

// The rule of `linalg/steps/qr.py`, which explains it. Overwrites `r` and the cotangents.
template <class T>
View<T> gradient_of(Workspace<T>& workspace, View<T> a, View<T> q, View<T> r,
                    std::optional<View<T>> dq, std::optional<View<T>> dr) {
  using V = Vec<T>;
  const int64_t size = r.height;
  Mask<V> is_huge{};
  r.for_each([&](const V& x) { is_huge |= magnitude(x) > std::numeric_limits<T>::max() / 256; });
  const V scale = is_huge ? V{} + T{1} / 256 : V{} + 1;
  if (any(is_huge)) {
    r.for_each([&](V& x) { x *= scale; });
    if (dq) dq->for_each([&](V& x) { x *= scale; });
  }
  Mask<V> dependent[kMaxSmallSide];
  Mask<V> has_low_rank{};
  for (int64_t k = 0; k < size; ++k) has_low_rank |= dependent[k] = is_dependent(a, q, r, scale, k);

  const Turns<T> turning = turns(workspace, q, dq, size);
  const View<T> g = workspace.zeros(a.height, a.width);
  const View<T> turn = g.columns(0, size);
  if (turning.outside) {
    for (int64_t i = 0; i < a.height; ++i) {
      for (int64_t j = 0; j < size; ++j) turn(i, j) = (*turning.outside)(i, j);
    }
  }
  if (dr) {
    clear_below_diagonal(*dr, ~has_low_rank);
    const View<T> overlaps = product(workspace, *dr, r.transposed());
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t j = 0; j < size; ++j) turning.overlaps(i, j) -= overlaps(i, j);
    }
    if (q.width > size) {
      add_product<T>(turn, q.columns(size, q.width), overlaps.rows(size, q.width), -1);
    }
  }
  const View<T> lower = workspace.zeros(size, size);
  for (int64_t i = 1; i < size; ++i) {
    for (int64_t j = 0; j < i; ++j) lower(i, j) = turning.within(i, j);
  }
  add_product(turn, q.columns(0, size), lower);
  divide_by_r(turn, r, dependent);
  if (dr) add_product(g, q, *dr);
  return g;
}

}  // namespace

// (a; "mode") -> (R, and unless "mode" is "r", Q), with the signs of LAPACK's geqrf
JAXOPS_KERNEL(qr) {
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const Batch batch(call.input(0));
    const auto mode = call.choice<Mode>("mode", {"reduced", "complete", "r"});
    const bool has_q = mode != Mode::kOnlyR;
    const int64_t inner = mode == Mode::kComplete ? batch.height : batch.steps();
    const T* input = call.input(0).as<T>(batch.shape());
    T* all_r = call.output(0).as<T>({batch.items, inner, batch.width});
    T* all_q = has_q ? call.output(1).as<T>({batch.items, batch.height, inner}) : nullptr;
    for_each_workspace<T>(call.pool, batch, [&](Workspace<T>& workspace) {
      const View<T> a = workspace.read(input, batch.height, batch.width);
      const Scaling<T> scaling = scale_to(a, kSafeToAdd<T>);
      const View<T> q = workspace.identity(batch.height, has_q ? inner : 0);
      triangularise(a, q);
      clear_below_diagonal(a.rows(0, inner), ~Mask<Vec<T>>{});
      write_result(workspace, a.rows(0, inner), scaling.inverse, scaling.has_failed, all_r);
      if (has_q) write_result(workspace, q, Vec<T>{} + 1, scaling.has_failed, all_q);
    });
  });
}

// (a, Q, R, cotangents; "has_q", "has_r") -> the gradient of `a`
JAXOPS_KERNEL(qr_vjp) {
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const Batch batch(call.input(0));
    const int64_t inner = call.input(1).size(2);
    require(inner == batch.steps() || inner == batch.height, "a reduced or a complete Q");
    const Shape q_shape = {batch.items, batch.height, inner};
    const Shape r_shape = {batch.items, inner, batch.width};
    const T* input = call.input(0).as<T>(batch.shape());
    const T* all_q = call.input(1).as<T>(q_shape);
    const T* all_r = call.input(2).as<T>(r_shape);
    Cotangents cotangents(call, 3);
    const T* all_dq = cotangents.take<T>("has_q", q_shape);
    const T* all_dr = cotangents.take<T>("has_r", r_shape);
    T* gradients = call.output(0).as<T>(batch.shape());
    for_each_workspace<T>(call.pool, batch, [&](Workspace<T>& workspace) {
      const View<T> a = workspace.read(input, batch.height, batch.width);
      const View<T> q = workspace.read(all_q, batch.height, inner);
      const View<T> r = workspace.read(all_r, inner, batch.width).rows(0, batch.steps());
      const auto dq = read_if_given(workspace, all_dq, batch.height, inner);
      const auto dr = read_if_given(workspace, all_dr, inner, batch.width);
      workspace.write(gradient_of(workspace, a, q, r, dq, dr), gradients);
    });
  });
}

}  // namespace jaxops
