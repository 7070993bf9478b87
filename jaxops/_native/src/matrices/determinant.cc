// Determinants and cofactor matrices of small matrices, including singular ones.
#include "kernels.h"
#include "matrices/elimination.h"

namespace jaxops {
namespace {

template <class T>
JAXOPS_INLINE Vec<T> parity(const Vec<T>* pivots, int64_t size) {
  Vec<T> sign = Vec<T>{} + 1;
  for (int64_t k = 0; k < size; ++k) sign = pivots[k] == static_cast<T>(k) ? sign : -sign;
  return sign;
}

// The product of one lane's pivots, with the exponents summed separately. It is the fallback for a
// plain product that may have overflowed, underflowed or met a zero.
template <class T>
[[gnu::noinline]] T scaled_product(const Matrices<T, int64_t, int64_t> lu, int lane) {
  for (int64_t i = 0; i < lu.size(); ++i) {
    if (is_nan(lu.entries[i][lane]))
      return lu.entries[i][lane];  // A zero pivot may have hidden it.
  }
  T fraction = 1;
  int exponent = 0;
  for (int64_t k = 0; k < lu.height; ++k) {
    if (lu(k, k)[lane] == 0) return 0;
    int pivot_exponent = 0;
    fraction *= std::frexp(lu(k, k)[lane], &pivot_exponent);  // Stays above 2 ** -kMaxSide.
    exponent += pivot_exponent;
  }
  return std::ldexp(fraction, exponent);
}

template <class T, class Size>
JAXOPS_INLINE Vec<T> determinant_of(const Matrices<T, Size, Size>& lu, const Vec<T>* pivots) {
  const Vec<T> sign = parity<T>(pivots, lu.height);
  Vec<T> product = sign;
  for (int64_t k = 0; k < lu.height; ++k) product *= lu(k, k);
  const auto needs_scaling = (product == 0) | is_nan(product * 0);
  if (!any(needs_scaling)) return product;
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if (needs_scaling[lane] == 0) continue;
    product[lane] = sign[lane] * scaled_product<T>({lu.entries, lu.height, lu.width}, lane) + 0;
  }
  return product;
}

// The cofactors without division, for singular matrices. U grows by one row and column at a time:
// adding a column c and a corner u turns its adjugate into [[u adj, -adj c], [0, det]]. `result`
// holds the transpose of that.
template <class T>
[[gnu::noinline]] void cofactors_by_bordering(const Matrices<T, int64_t, int64_t> lu,
                                              const Vec<T>* pivots, Vec<T>* entries) {
  const int64_t size = lu.height;
  const auto result = matrices_at<T>(entries, size, size);
  std::fill_n(entries, result.size(), Vec<T>{});
  Vec<T> det = parity<T>(pivots, size);
  for (int64_t k = 0; k < size; ++k) {
    for (int64_t j = 0; j < k; ++j) {
      for (int64_t i = 0; i <= j; ++i) {
        result(k, i) -= result(j, i) * lu(j, k);
        result(j, i) *= lu(k, k);
      }
    }
    result(k, k) = det;
    det *= lu(k, k);
  }
  solve(lu, pivots, result, Triangles::kLower, true);
}

Batch square_batch(const Call& call) {
  const Batch batch(call.input(0));
  require(batch.height == batch.width, "square matrices");
  return batch;
}

}  // namespace

// (a) -> determinants
JAXOPS_KERNEL(determinant) {
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const Batch batch = square_batch(call);
    const T* input = call.input(0).as<T>(batch.shape());
    T* determinants = call.output(0).as<T>({batch.items});
    const int64_t vectors = batch.height * (batch.height + 1);
    for_each_group<T>(call.pool, batch, vectors, [&](auto group, auto n, auto, Vec<T>* pivots) {
      const auto a = matrices_at<T>(pivots + n, n, n);
      group.read(input, a.size(), a.entries);
      eliminate(a, pivots, true);
      const Vec<T> det = determinant_of(a, pivots);
      group.write(&det, 1, determinants);
    });
  });
}

// (a) -> cofactor matrices
JAXOPS_KERNEL(cofactors) {
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    using V = Vec<T>;
    const Batch batch = square_batch(call);
    const T* input = call.input(0).as<T>(batch.shape());
    T* results = call.output(0).as<T>(batch.shape());
    const int64_t vectors = batch.height * (3 * batch.height + 1);
    for_each_group<T>(call.pool, batch, vectors, [&](auto group, auto n, auto, V* pivots) {
      const auto a = matrices_at<T>(pivots + n, n, n);
      const auto result = matrices_at<T>(a.entries + a.size(), n, n);
      group.read(input, a.size(), a.entries);
      eliminate(a, pivots, true);
      // det(A) times the inverse's transpose is accurate if both come from the same factors.
      const V det = determinant_of(a, pivots);
      std::fill_n(result.entries, result.size(), V{});
      for (int64_t k = 0; k < n; ++k) result(k, k) = V{} + 1;
      solve(a, pivots, result, Triangles::kBoth, true);
      auto is_unusable = det == 0;
      for (int64_t i = 0; i < result.size(); ++i) {
        result.entries[i] *= det;
        is_unusable |= is_nan(result.entries[i] * 0);
      }
      if (any(is_unusable)) {
        V* bordered = result.entries + result.size();
        cofactors_by_bordering<T>({a.entries, n, n}, pivots, bordered);
        for (int64_t i = 0; i < result.size(); ++i) {
          result.entries[i] = is_unusable ? bordered[i] : result.entries[i];
        }
      }
      group.write(result.entries, result.size(), results);
    });
  });
}

}  // namespace jaxops
