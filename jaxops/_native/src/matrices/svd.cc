// The singular value decomposition of small matrices by one-sided Jacobi, and its gradient.
#include "kernels.h"
#include "matrices/bases.h"
#include "matrices/reflections.h"
#include "matrices/rotations.h"

namespace jaxops {
namespace {

enum class Vectors : uint8_t { kNone, kReduced, kFull };

// The sum of a small matrix's squares cannot overflow if each entry is below twice this.
template <class T>
constexpr T kSafeToSquare = static_cast<T>(std::is_same_v<T, float> ? 0x1p58 : 0x1p506);

// A column with a lesser squared length is far below the rounding error of a scaled matrix.
template <class T>
constexpr T kNegligible = 1 / kSafeToSquare<T>;

// Rotates the columns of `a` until they are orthogonal, and those of `v` with them. Returns the
// lanes that have not converged.
template <class T>
Mask<Vec<T>> orthogonalise(View<T> a, View<T> v) {
  const auto measure = [&](int64_t p, int64_t q, int sweep) JAXOPS_INLINE_LAMBDA {
    Pair<T> pair{};
    for (int64_t i = 0; i < a.height; ++i) {
      pair.first += a(i, p) * a(i, p);
      pair.second += a(i, q) * a(i, q);
      pair.coupling += a(i, p) * a(i, q);
    }
    // The tolerance grows slowly, so that the rounding error of these sums cannot keep it going.
    const int roundings = 2 + sweep / 8;
    const Vec<T> lengths = square_root(pair.first) * square_root(pair.second);
    pair.is_coupled =
        (magnitude(pair.coupling) > static_cast<T>(roundings) * kEpsilon<T> * lengths) &
        (pair.first > kNegligible<T>)&(pair.second > kNegligible<T>);
    return pair;
  };
  const auto apply = [&](const Rotation<T> rotation) JAXOPS_INLINE_LAMBDA {
    rotation.turn_columns(a);
    rotation.turn_columns(v);
  };
  return rotate_until_diagonal<T>(a.width, measure, apply);
}

template <class T>
Vec<T> column_length(View<T> a, int64_t column) {
  const Vec<T> unit = power_below<T>(largest_in_column(a, column));
  const Vec<T> scale = 1 / unit;
  Vec<T> squares{};
  for (int64_t i = 0; i < a.height; ++i) squares += (a(i, column) * scale) * (a(i, column) * scale);
  return square_root(squares) * unit;
}

// Decomposes `a`, which is not wide, and overwrites it. `u` and `v` start as identities, or have no
// entries if they are not wanted. Returns the lanes that have not converged.
template <class T>
Mask<Vec<T>> decompose(View<T> a, View<T> u, View<T> values, View<T> v) {
  const auto has_failed = orthogonalise(a, v);
  restore_lengths(v);
  for (int64_t k = 0; k < a.width; ++k) values(0, k) = column_length(a, k);
  sort_columns(values, true, {a, v});
  if (u.width == 0) return has_failed;
  // Dividing the columns by their lengths would give no basis at low rank. Reflections always do.
  triangularise(a, u);
  for (int64_t k = 0; k < a.width; ++k) negate_column(u, k, a(k, k) < 0);
  return has_failed;
}

// The sizes of U, which is height x left, and of Vᵀ, which is right x width.
struct Factors : Batch {
  Factors(const Batch& batch, Vectors vectors)
      : Batch(batch), left(count(vectors, height)), right(count(vectors, width)) {}

  [[nodiscard]] int64_t count(Vectors vectors, int64_t side) const {
    if (vectors == Vectors::kNone) return 0;
    return vectors == Vectors::kFull ? side : steps();
  }

  [[nodiscard]] Shape u_shape() const { return {items, height, left}; }
  [[nodiscard]] Shape vh_shape() const { return {items, right, width}; }

  int64_t left;
  int64_t right;
};

// The gradient in the bases of U and V.
template <class T>
View<T> core_of(Workspace<T>& workspace, View<T> values, View<T> noises,
                std::optional<View<T>> values_cotangent, const Turns<T>& left,
                const Turns<T>& right) {
  using V = Vec<T>;
  const int64_t size = values.width;
  const View<T> core = workspace.uninitialised(size, size);
  for (int64_t i = 0; i < size; ++i) {
    core(i, i) = values_cotangent ? (*values_cotangent)(0, i) : V{};
    for (int64_t j = 0; j < i; ++j) {
      const V of_u = left.within(i, j);
      const V of_v = right.within(i, j);
      const V noise = larger(noises(0, i), noises(0, j));
      const V mean = values(0, i) / 2 + values(0, j) / 2;
      const V together = over_gap<T>(of_u + of_v, values(0, i), values(0, j), noise);
      const V against = mean <= noise ? V{} : (of_u - of_v) / 4 / mean;
      core(i, j) = together + against;
      core(j, i) = together - against;
    }
  }
  return core;
}

// Divides each column by its singular value, or clears it if that is at most `least`.
template <class T>
View<T> over_values(View<T> a, View<T> values, Vec<T> least) {
  for (int64_t i = 0; i < a.height; ++i) {
    for (int64_t j = 0; j < a.width; ++j) {
      a(i, j) = values(0, j) <= least ? Vec<T>{} : a(i, j) / values(0, j);
    }
  }
  return a;
}

}  // namespace

// (a; "vectors") -> (descending singular values, and unless "vectors" is "none", U and Vᵀ)
JAXOPS_KERNEL(svd) {
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const auto vectors = call.choice<Vectors>("vectors", {"none", "reduced", "full"});
    const bool has_vectors = vectors != Vectors::kNone;
    const Factors batch(Batch(call.input(0)), vectors);
    const int64_t size = batch.steps();
    const T* input = call.input(0).as<T>(batch.shape());
    T* all_values = call.output(0).as<T>({batch.items, size});
    T* all_u = has_vectors ? call.output(1).as<T>(batch.u_shape()) : nullptr;
    T* all_vh = has_vectors ? call.output(2).as<T>(batch.vh_shape()) : nullptr;
    for_each_workspace<T>(call.pool, batch, [&](Workspace<T>& workspace) {
      const View<T> a = workspace.read(input, batch.height, batch.width);
      const Scaling<T> scaling = scale_to(a, kSafeToSquare<T>);
      const View<T> values = workspace.uninitialised(1, size);
      const View<T> u = workspace.identity(has_vectors ? batch.height : 0, batch.left);
      const View<T> vh = workspace.identity(batch.right, has_vectors ? batch.width : 0);
      const View<T> v = vh.transposed();
      const auto has_failed =
          scaling.has_failed | (batch.height < batch.width ? decompose(a.transposed(), v, values, u)
                                                           : decompose(a, u, values, v));
      write_result(workspace, values, scaling.inverse, has_failed, all_values);
      if (!has_vectors) return;
      orient(v, u.columns(0, size));
      orient(u.columns(size, u.width), v.columns(0, 0));
      write_result(workspace, u, Vec<T>{} + 1, has_failed, all_u);
      write_result(workspace, vh, Vec<T>{} + 1, has_failed, all_vh);
    });
  });
}

// (a, U, values, Vᵀ, cotangents; "is_full", "has_u", "has_values", "has_vh") -> the gradient
JAXOPS_KERNEL(svd_vjp) {
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const bool is_full = call.flag("is_full");
    const Factors batch(Batch(call.output(0)), is_full ? Vectors::kFull : Vectors::kReduced);
    const int64_t size = batch.steps();
    const T* input = call.input(0).as<T>(batch.shape());
    const T* all_u = call.input(1).as<T>(batch.u_shape());
    const T* all_values = call.input(2).as<T>({batch.items, size});
    const T* all_vh = call.input(3).as<T>(batch.vh_shape());
    Cotangents cotangents(call, 4);
    const T* du = cotangents.take<T>("has_u", batch.u_shape());
    const T* d_values = cotangents.take<T>("has_values", {batch.items, size});
    const T* dvh = cotangents.take<T>("has_vh", batch.vh_shape());
    T* gradients = call.output(0).as<T>(batch.shape());
    for_each_workspace<T>(call.pool, batch, [&](Workspace<T>& workspace) {
      const View<T> u = workspace.read(all_u, batch.height, batch.left);
      const View<T> values = workspace.read(all_values, 1, size);
      const View<T> vh = workspace.read(all_vh, batch.right, batch.width);
      const auto values_cotangent = read_if_given(workspace, d_values, 1, size);
      auto dv = read_if_given(workspace, dvh, vh.height, vh.width);
      if (dv) dv = dv->transposed();
      const Turns<T> left =
          turns(workspace, u, read_if_given(workspace, du, u.height, u.width), size);
      const Turns<T> right = turns(workspace, vh.transposed(), dv, size);

      const auto matrix = [&] { return workspace.read(input, batch.height, batch.width); };
      const View<T> noise = noise_levels(workspace, matrix, u, values, vh.transposed());
      const View<T> core = core_of(workspace, values, noise, values_cotangent, left, right);
      const Vec<T> least = noise_level(values) * (is_full ? 1 : kEpsilon<T>);
      const View<T> own_u = u.columns(0, size);
      const View<T> moved_u = left.outside ? over_values(*left.outside, values, least)
                                           : workspace.zeros(batch.height, size);
      add_product(moved_u, own_u, core);
      const View<T> g = product(workspace, moved_u, vh.rows(0, size));
      if (right.outside) {
        add_product(g, own_u, over_values(*right.outside, values, least).transposed());
      }
      workspace.write(g, gradients);
    });
  });
}

}  // namespace jaxops
