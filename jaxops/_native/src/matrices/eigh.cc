// Eigenvalues and eigenvectors of small symmetric matrices by Jacobi's method, and their gradient.
#include "kernels.h"
#include "matrices/bases.h"
#include "matrices/rotations.h"

namespace jaxops {
namespace {

// Rotates the symmetric `a` to a diagonal matrix, and the columns of `vectors` with it. Returns the
// lanes that have not converged.
template <class T>
Mask<Vec<T>> diagonalise(View<T> a, View<T> vectors) {
  using V = Vec<T>;
  const auto measure = [&](int64_t p, int64_t q, int /*sweep*/) JAXOPS_INLINE_LAMBDA {
    // Comparing with the pair's own entries, not the norm, keeps small eigenvalues accurate.
    const V coupling = magnitude(a(p, q));
    const auto is_coupled = (coupling > kEpsilon<T> / 2 * magnitude(a(p, p))) |
                            (coupling > kEpsilon<T> / 2 * magnitude(a(q, q)));
    return Pair<T>{a(p, p), a(q, q), a(p, q), is_coupled};
  };
  const auto apply = [&](const Rotation<T> rotation) JAXOPS_INLINE_LAMBDA {
    const int64_t p = rotation.p;
    const int64_t q = rotation.q;
    const V coupling = a(p, q);
    const V first = a(p, p) - rotation.tangent * coupling;
    const V second = a(q, q) + rotation.tangent * coupling;
    for (int64_t k = 0; k < a.width; ++k) {
      V x = a(p, k);
      V y = a(q, k);
      rotation.turn(x, y);
      a(p, k) = a(k, p) = x;
      a(q, k) = a(k, q) = y;
      rotation.turn(vectors(k, p), vectors(k, q));
    }
    a(p, p) = first;
    a(q, q) = second;
    a(p, q) = a(q, p) = rotation.is_coupled ? V{} : coupling;
  };
  return rotate_until_diagonal<T>(a.width, measure, apply);
}

// Turns the gradient `g` of the mirrored lower triangle of `a` into that of `a`. It lies in that
// triangle, unless `a` is exactly symmetric.
template <class T>
void fold_into_triangle(View<T> g, View<T> a) {
  using V = Vec<T>;
  Mask<V> is_symmetric = ~Mask<V>{};
  for (int64_t i = 0; i < a.height; ++i) {
    for (int64_t j = 0; j <= i; ++j) is_symmetric &= a(i, j) == a(j, i);
  }
  for (int64_t i = 0; i < a.height; ++i) {
    for (int64_t j = 0; j < i; ++j) {
      const V mean = g(i, j) / 2 + g(j, i) / 2;
      g(i, j) = is_symmetric ? mean : 2 * mean;
      g(j, i) = is_symmetric ? mean : V{};
    }
  }
}

// The symmetric matrices that one triangle of `batch` describes.
template <class T>
View<T> read_symmetric(Workspace<T>& workspace, const T* batch, int64_t size, bool upper) {
  const View<T> a = workspace.read(batch, size, size);
  const View<T> lower = upper ? a.transposed() : a;
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t j = 0; j < i; ++j) lower(j, i) = lower(i, j);
  }
  return a;
}

}  // namespace

// (a; "upper") -> (ascending eigenvalues, eigenvectors as columns), of one triangle of `a`
JAXOPS_KERNEL(eigh) {
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const Batch batch(call.input(0));
    const int64_t size = batch.height;
    const bool upper = call.flag("upper");
    const T* input = call.input(0).as<T>({batch.items, size, size});
    T* all_values = call.output(0).as<T>({batch.items, size});
    T* all_vectors = call.output(1).as<T>(batch.shape());
    for_each_workspace<T>(call.pool, batch, [&](Workspace<T>& workspace) {
      const View<T> a = read_symmetric(workspace, input, size, upper);
      const Scaling<T> scaling = scale_to(a, kSafeToAdd<T>);
      const View<T> vectors = workspace.identity(size, size);
      const auto has_failed = scaling.has_failed | diagonalise(a, vectors);
      restore_lengths(vectors);
      const View<T> values = workspace.uninitialised(1, size);
      for (int64_t k = 0; k < size; ++k) values(0, k) = a(k, k);
      sort_columns(values, false, {vectors});
      orient(vectors, vectors.columns(0, 0));
      write_result(workspace, values, scaling.inverse, has_failed, all_values);
      write_result(workspace, vectors, Vec<T>{} + 1, has_failed, all_vectors);
    });
  });
}

// (a, values, vectors, cotangents; "upper", "has_values", "has_vectors") -> the gradient of `a`
JAXOPS_KERNEL(eigh_vjp) {
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const Batch batch(call.input(0));
    const int64_t size = batch.height;
    const bool upper = call.flag("upper");
    const T* input = call.input(0).as<T>({batch.items, size, size});
    const T* all_values = call.input(1).as<T>({batch.items, size});
    const T* all_vectors = call.input(2).as<T>(batch.shape());
    Cotangents cotangents(call, 3);
    const T* d_values = cotangents.take<T>("has_values", {batch.items, size});
    const T* d_vectors = cotangents.take<T>("has_vectors", batch.shape());
    T* gradients = call.output(0).as<T>(batch.shape());
    for_each_workspace<T>(call.pool, batch, [&](Workspace<T>& workspace) {
      const View<T> values = workspace.read(all_values, 1, size);
      const View<T> vectors = workspace.read(all_vectors, size, size);
      const auto values_cotangent = read_if_given(workspace, d_values, 1, size);
      const Turns<T> turning =
          turns(workspace, vectors, read_if_given(workspace, d_vectors, size, size), size);
      const auto symmetric = [&] { return read_symmetric(workspace, input, size, upper); };
      const View<T> noise = noise_levels(workspace, symmetric, vectors, values, vectors);
      const View<T> core = workspace.uninitialised(size, size);
      for (int64_t i = 0; i < size; ++i) {
        core(i, i) = values_cotangent ? (*values_cotangent)(0, i) : Vec<T>{};
        for (int64_t j = 0; j < i; ++j) {
          core(i, j) = over_gap<T>(turning.within(i, j), values(0, i), values(0, j),
                                   larger(noise(0, i), noise(0, j)));
          core(j, i) = core(i, j);
        }
      }
      const View<T> g = product(workspace, product(workspace, vectors, core), vectors.transposed());
      fold_into_triangle(upper ? g.transposed() : g, workspace.read(input, size, size));
      workspace.write(g, gradients);
    });
  });
}

}  // namespace jaxops
