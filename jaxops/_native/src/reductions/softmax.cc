// The softmax of each row, or its logarithm, and their gradients.
#include <algorithm>

#include "exponential.h"
#include "kernels.h"
#include "simd.h"

namespace jaxops {
namespace {

// One vector's worth of a row. The last chunk may be partial, and is then padded when read.
template <class T, bool kIsWhole>
struct Chunk {
  JAXOPS_INLINE Vec<T> read(const T* row, T padding) const {
    if constexpr (kIsWhole) return load<Vec<T>>(row + start);
    auto v = splat<Vec<T>>(padding);
    for (int64_t lane = 0; lane < count; ++lane) v[lane] = row[start + lane];
    return v;
  }

  JAXOPS_INLINE void write(T* row, Vec<T> v) const {
    if constexpr (kIsWhole) store(row + start, v);
    for (int64_t lane = 0; !kIsWhole && lane < count; ++lane) row[start + lane] = v[lane];
  }

  int64_t start;
  int64_t count;
};

template <class T>
class RowSoftmax {
 public:
  using V = Vec<T>;

  explicit RowSoftmax(int64_t length) : length_(length) {}

  void normalise(const T* x, T* y, bool is_log) const {
    V maxima = splat<V>(-kInfinity<T>);
    each([&](auto chunk) JAXOPS_INLINE_LAMBDA {
      const V v = chunk.read(x, -kInfinity<T>);
      maxima = v > maxima ? v : maxima;  // Skips NaN, which propagates through the sum.
    });
    const T top = fold_lanes(maxima, [](auto a, auto b) { return a > b ? a : b; });
    const T shift = top == -kInfinity<T> ? 0 : top;
    const auto shifted_logits = [&](auto chunk) JAXOPS_INLINE_LAMBDA {
      const V v = chunk.read(x, -kInfinity<T>);
      return v == shift ? V{} : v - shift;
    };
    if (!is_log) {
      const T total = sum([&](auto chunk) JAXOPS_INLINE_LAMBDA {
        const V weights = exponential<T>(shifted_logits(chunk));
        chunk.write(y, weights);
        return weights;
      });
      const T divisor = total == 0 ? 1 : total;
      each([&](auto chunk) JAXOPS_INLINE_LAMBDA { chunk.write(y, chunk.read(y, 0) / divisor); });
      return;
    }
    // The maximum's own term, 1, would round the other terms away, so log1p adds it instead.
    Mask<V> ties{};
    const T others = sum([&](auto chunk) JAXOPS_INLINE_LAMBDA {
      const V shifted = shifted_logits(chunk);
      ties -= shifted == 0;
      return shifted == 0 ? V{} : exponential<T>(shifted);
    });
    const T log_total = std::log1p(others + std::max<T>(sum_of_lanes(convert<V>(ties)) - 1, 0));
    each([&](auto chunk)
             JAXOPS_INLINE_LAMBDA { chunk.write(y, shifted_logits(chunk) - log_total); });
  }

  // Computes p * (g - sum(g * p)). If one class has a probability near 1, that would cancel, so its
  // cotangent is first subtracted from all of g, which changes nothing mathematically.
  void vjp(const T* g, const T* p, T* gradient) const {
    const T base = sum([&](auto chunk) JAXOPS_INLINE_LAMBDA {
      return chunk.read(p, 0) > T{0.75} ? chunk.read(g, 0) : V{};
    });
    const T mean = sum([&](auto chunk) JAXOPS_INLINE_LAMBDA {
      return (chunk.read(g, 0) - base) * chunk.read(p, 0);
    });
    each([&](auto chunk) JAXOPS_INLINE_LAMBDA {
      chunk.write(gradient, chunk.read(p, 0) * (chunk.read(g, 0) - base - mean));
    });
  }

  // Computes g - exp(logs) * sum(g). That would cancel for a dominant class, one whose
  // log-probability is above `kDominant`, so its gradient is computed with expm1.
  void log_vjp(const T* g, const T* logs, T* gradient) const {
    constexpr T kDominant = -0.5;
    V tops = splat<V>(-kInfinity<T>);
    V dominant_cotangent{};
    const T rest = sum([&](auto chunk) JAXOPS_INLINE_LAMBDA {
      const V v = chunk.read(logs, -kInfinity<T>);
      tops = v <= tops ? tops : v;  // A row is either all NaN or free of NaN.
      dominant_cotangent += v > kDominant ? chunk.read(g, 0) : V{};
      return v > kDominant ? V{} : chunk.read(g, 0);
    });
    const T top = fold_lanes(tops, [](auto a, auto b) { return maximum(a, b); });
    if (!(top > -kInfinity<T>)) {
      std::fill_n(gradient, length_, is_nan(top) ? top : 0);
      return;
    }
    const T total = rest + sum_of_lanes(dominant_cotangent);
    const V dominant_gradient = splat<V>(-rest - std::expm1(top) * total);
    each([&](auto chunk) JAXOPS_INLINE_LAMBDA {
      const V v = chunk.read(logs, -kInfinity<T>);
      chunk.write(gradient,
                  v > kDominant ? dominant_gradient : chunk.read(g, 0) - exponential<T>(v) * total);
    });
  }

 private:
  template <class Visit>
  JAXOPS_INLINE void each_in(Range range, Visit visit) const {
    int64_t start = range.begin;
    for (; start + kLanes<T> <= range.end; start += kLanes<T>) visit(Chunk<T, true>{start, 0});
    if (start < range.end) visit(Chunk<T, false>{start, range.end - start});
  }

  template <class Visit>
  JAXOPS_INLINE void each(Visit visit) const {
    each_in({0, length_}, visit);
  }

  // Short runs are summed in T, and the runs' sums in double precision.
  template <class Term>
  [[nodiscard]] JAXOPS_INLINE T sum(Term term) const {
    constexpr int64_t kRun = 64 * kLanes<T>;
    double total = 0;
    for (int64_t run = 0; run < ceil_div(length_, kRun); ++run) {
      V totals{};
      each_in(nth_range(run, kRun, length_),
              [&](auto chunk) JAXOPS_INLINE_LAMBDA { totals += term(chunk); });
      total += sum_of_lanes(totals);
    }
    return static_cast<T>(total);
  }

  int64_t length_;
};

// Calls `run(rows, start)` with the offset of each row.
template <class T, class Run>
void for_each_row(const Pool& pool, const Shape& shape, Run run) {
  const RowSoftmax<T> rows(shape[1]);
  const int64_t rows_per_task = ceil_div(1 << 14, shape[1] + 1);
  for_each_task(pool, ceil_div(shape[0], rows_per_task), shape[0] * shape[1], [&](int64_t task) {
    const Range range = nth_range(task, rows_per_task, shape[0]);
    for (int64_t row = range.begin; row < range.end; ++row) run(rows, row * shape[1]);
  });
}

}  // namespace

// (x; "log") -> the softmax of each row of a matrix, or its logarithm
JAXOPS_KERNEL(softmax) {
  const bool is_log = call.flag("log");
  const Shape shape = {call.input(0).size(0), call.input(0).size(1)};
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const T* x = call.input(0).as<T>(shape);
    T* y = call.output(0).as<T>(shape);
    for_each_row<T>(call.pool, shape, [&](const RowSoftmax<T>& rows, int64_t start) {
      rows.normalise(x + start, y + start, is_log);
    });
  });
}

// (cotangent, the result of `softmax`; "log") -> the gradient of x
JAXOPS_KERNEL(softmax_vjp) {
  const bool is_log = call.flag("log");
  const Shape shape = {call.input(0).size(0), call.input(0).size(1)};
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const T* g = call.input(0).as<T>(shape);
    const T* y = call.input(1).as<T>(shape);
    T* gradient = call.output(0).as<T>(shape);
    for_each_row<T>(call.pool, shape, [&](const RowSoftmax<T>& rows, int64_t start) {
      is_log ? rows.log_vjp(g + start, y + start, gradient + start)
             : rows.vjp(g + start, y + start, gradient + start);
    });
  });
}

}  // namespace jaxops
