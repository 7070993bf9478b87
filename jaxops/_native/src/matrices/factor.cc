// The LU factorisation and its gradient.
#include "kernels.h"
#include "matrices/elimination.h"

namespace jaxops {
namespace {

// Backpropagates the cotangent `g` through the elimination, in place. A zero pivot counts as 1.
template <class M>
JAXOPS_INLINE void eliminate_vjp(const M& lu, const M& g) {
  using V = typename M::V;
  for (int64_t k = std::min<int64_t>(lu.height, lu.width) - 1; k >= 0; --k) {
    const V pivot = lu(k, k) == 0 ? V{} + 1 : lu(k, k);
    for (int64_t i = k + 1; i < lu.height; ++i) {
      const V ratio = lu(i, k);
      V ratio_gradient = g(i, k);
      for (int64_t j = k + 1; j < lu.width; ++j) {
        const V below = g(i, j);
        ratio_gradient -= below * lu(k, j);
        g(k, j) -= ratio * below;
      }
      g(i, k) = ratio_gradient / pivot;
      g(k, k) -= ratio * g(i, k);
    }
  }
}

// Sets factors that hold a NaN to all NaN. Otherwise the pivots would decide how far it propagates.
template <class M>
JAXOPS_INLINE void poison_if_nan(const M& lu) {
  using V = typename M::V;
  Mask<V> has_nan{};
  for (int64_t i = 0; i < lu.size(); ++i) has_nan |= is_nan(lu.entries[i]);
  if (!any(has_nan)) return;
  for (int64_t i = 0; i < lu.size(); ++i) lu.entries[i] = has_nan ? splat<V>(NAN) : lu.entries[i];
}

}  // namespace

// (a; "pivot") -> (packed LU factors, 0-based pivots)
JAXOPS_KERNEL(factor) {
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const Batch batch(call.input(0));
    const bool pivoting = call.flag("pivot");
    const T* input = call.input(0).as<T>(batch.shape());
    T* factors = call.output(0).as<T>(batch.shape());
    auto* pivots = call.output(1).as<int32_t>({batch.items, batch.steps()});
    const int64_t vectors = batch.height * batch.width + batch.steps();
    for_each_group<T>(call.pool, batch, vectors, [&](auto group, auto m, auto n, Vec<T>* scratch) {
      const auto a = matrices_at<T>(scratch, m, n);
      group.read(input, a.size(), a.entries);
      eliminate(a, scratch + a.size(), pivoting);
      if (pivoting) poison_if_nan(a);
      group.write(a.entries, a.size(), factors);
      group.write_pivots(scratch + a.size(), std::min<int64_t>(m, n), pivots);
    });
  });
}

// (LU factors, cotangent, perhaps pivots) -> the gradient of the factored matrices
JAXOPS_KERNEL(lu_vjp) {
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const Batch batch(call.input(0));
    const T* factors = call.input(0).as<T>(batch.shape());
    const T* cotangent = call.input(1).as<T>(batch.shape());
    const int32_t* pivots = batch.pivots(call, 2);
    T* gradient = call.output(0).as<T>(batch.shape());
    const int64_t vectors = 2 * batch.height * batch.width + batch.steps();
    for_each_group<T>(call.pool, batch, vectors, [&](auto group, auto m, auto n, Vec<T>* scratch) {
      const auto lu = matrices_at<T>(scratch, m, n);
      const auto g = matrices_at<T>(scratch + lu.size(), m, n);
      group.read(factors, lu.size(), lu.entries);
      group.read(cotangent, g.size(), g.entries);
      eliminate_vjp(lu, g);
      if (pivots != nullptr) {
        const int64_t steps = std::min<int64_t>(m, n);
        group.read_pivots(pivots, steps, scratch + 2 * lu.size());
        permute(g, scratch + 2 * lu.size(), steps, true);
      }
      group.write(g.entries, g.size(), gradient);
    });
  });
}

}  // namespace jaxops
