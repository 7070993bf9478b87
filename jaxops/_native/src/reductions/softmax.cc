// The softmax of each row, or its logarithm, and their gradients.
#include <algorithm>

#include "kernels.h"
#include "simd.h"

namespace jaxops {
namespace {

// exp(x) for x of at most 0. What would be subnormal is 0, as in XLA.
template <class T>
JAXOPS_INLINE Vec<T> exponential(Vec<T> x) {
  using V = Vec<T>;
  using Limits = std::numeric_limits<T>;
  constexpr bool kIsSingle = sizeof(T) == 4;
  constexpr T kLowest = kIsSingle ? -87.33 : -708.39;
  // Adding this rounds to a whole number, and leaves that as a biased exponent in the last bits.
  constexpr T kShifter = (kIsSingle ? 0x1.8p23 : 0x1.8p52) + (Limits::max_exponent - 1);
  // log(2) in two parts, of which the first has an exact product with an exponent.
  constexpr T kLogHigh = 355.0 / 512;
  constexpr T kLogLow = -2.1219444005469058e-4;
  const V bounded = x < kLowest ? splat<V>(kLowest) : x;
  const V shifted = bounded * static_cast<T>(1.4426950408889634) + kShifter;
  const V whole = shifted - kShifter;
  const V rest = bounded - whole * kLogHigh - whole * kLogLow;
  // Taylor's series, to the last digit for |rest| < log(2) / 2.
  T coefficient = kIsSingle ? 1.0 / 5040 : 1.0 / 6227020800;
  V series = splat<V>(coefficient);
  JAXOPS_UNROLL
  for (int order = kIsSingle ? 7 : 13; order > 0; --order) {
    coefficient = order <= 2 ? 1 : coefficient * static_cast<T>(order);
    series = series * rest + coefficient;
  }
  const Mask<V> exponent = bits_of(shifted) & (2 * Limits::max_exponent - 1);
  return x < kLowest ? V{} : series * from_bits<V>(exponent << (Limits::digits - 1));
}

// One vector of a row. The last may reach beyond its end.
template <class T, bool kIsWhole>
struct Piece {
  JAXOPS_INLINE Vec<T> read(const T* row, T beyond) const {
    if constexpr (kIsWhole) return load<Vec<T>>(row + start);
    auto v = splat<Vec<T>>(beyond);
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
class Rows {
 public:
  using V = Vec<T>;

  explicit Rows(int64_t length) : length_(length) {}

  void normalise(const T* x, T* y, bool is_log) const {
    V peaks = splat<V>(-kInfinity<T>);
    each([&](auto piece) JAXOPS_INLINE_LAMBDA {
      const V v = piece.read(x, -kInfinity<T>);
      peaks = v > peaks ? v : peaks;  // A NaN reaches the sum instead.
    });
    const T top = fold_lanes(peaks, [](auto a, auto b) { return a > b ? a : b; });
    const T peak = top == -kInfinity<T> ? 0 : top;
    const auto below = [&](auto piece) JAXOPS_INLINE_LAMBDA {
      const V v = piece.read(x, -kInfinity<T>);
      return v == peak ? V{} : v - peak;
    };
    if (!is_log) {
      const T total = sum([&](auto piece) JAXOPS_INLINE_LAMBDA {
        const V weights = exponential<T>(below(piece));
        piece.write(y, weights);
        return weights;
      });
      const T divisor = total == 0 ? 1 : total;
      each([&](auto piece) JAXOPS_INLINE_LAMBDA { piece.write(y, piece.read(y, 0) / divisor); });
      return;
    }
    // The peak's own 1 would round the other terms away, so it is left to log1p.
    Mask<V> ties{};
    const T others = sum([&](auto piece) JAXOPS_INLINE_LAMBDA {
      const V shifted = below(piece);
      ties -= shifted == 0;
      return shifted == 0 ? V{} : exponential<T>(shifted);
    });
    const T excess = std::log1p(others + std::max<T>(sum_of_lanes(converted<V>(ties)) - 1, 0));
    each([&](auto piece) JAXOPS_INLINE_LAMBDA { piece.write(y, below(piece) - excess); });
  }

  // The cotangent is taken relative to that of a class that is all but certain, lest it cancel.
  void pull_back(const T* g, const T* p, T* gradient) const {
    const T base = sum([&](auto piece) JAXOPS_INLINE_LAMBDA {
      return piece.read(p, 0) > T{0.75} ? piece.read(g, 0) : V{};
    });
    const T mean = sum([&](auto piece) JAXOPS_INLINE_LAMBDA {
      return (piece.read(g, 0) - base) * piece.read(p, 0);
    });
    each([&](auto piece) JAXOPS_INLINE_LAMBDA {
      piece.write(gradient, piece.read(p, 0) * (piece.read(g, 0) - base - mean));
    });
  }

  void pull_back_logs(const T* g, const T* logs, T* gradient) const {
    constexpr T kCertain = -0.5;
    V tops = splat<V>(-kInfinity<T>);
    V own{};
    const T rest = sum([&](auto piece) JAXOPS_INLINE_LAMBDA {
      const V v = piece.read(logs, -kInfinity<T>);
      tops = v <= tops ? tops : v;  // A row holds no NaN, or nothing else.
      own += v > kCertain ? piece.read(g, 0) : V{};
      return v > kCertain ? V{} : piece.read(g, 0);
    });
    const T top = fold_lanes(tops, [](auto a, auto b) { return larger(a, b); });
    if (!(top > -kInfinity<T>)) {
      std::fill_n(gradient, length_, is_nan(top) ? top : 0);
      return;
    }
    const T total = rest + sum_of_lanes(own);
    const V certain = splat<V>(-rest - std::expm1(top) * total);
    each([&](auto piece) JAXOPS_INLINE_LAMBDA {
      const V v = piece.read(logs, -kInfinity<T>);
      piece.write(gradient, v > kCertain ? certain : piece.read(g, 0) - exponential<T>(v) * total);
    });
  }

 private:
  template <class Visit>
  JAXOPS_INLINE void each_in(Range range, Visit visit) const {
    int64_t start = range.begin;
    for (; start + kLanes<T> <= range.end; start += kLanes<T>) visit(Piece<T, true>{start, 0});
    if (start < range.end) visit(Piece<T, false>{start, range.end - start});
  }

  template <class Visit>
  JAXOPS_INLINE void each(Visit visit) const {
    each_in({0, length_}, visit);
  }

  // Short runs are added in their own type, and those sums in double precision.
  template <class Term>
  [[nodiscard]] JAXOPS_INLINE T sum(Term term) const {
    constexpr int64_t kRun = 64 * kLanes<T>;
    double total = 0;
    for (int64_t run = 0; run < ceil_div(length_, kRun); ++run) {
      V totals{};
      each_in(nth_range(run, kRun, length_),
              [&](auto piece) JAXOPS_INLINE_LAMBDA { totals += term(piece); });
      total += sum_of_lanes(totals);
    }
    return static_cast<T>(total);
  }

  int64_t length_;
};

// `run(rows, start)` for the start of each row.
template <class T, class Run>
void for_each_row(const Pool& pool, const Shape& shape, Run run) {
  const Rows<T> rows(shape[1]);
  const int64_t together = ceil_div(1 << 14, shape[1] + 1);
  for_each_task(pool, ceil_div(shape[0], together), shape[0] * shape[1], [&](int64_t task) {
    const Range range = nth_range(task, together, shape[0]);
    for (int64_t row = range.begin; row < range.end; ++row) run(rows, row * shape[1]);
  });
}

}  // namespace

// (x; "log") -> the softmax of each row of a matrix, or its logarithm
JAXOPS_KERNEL(softmax) {
  const bool is_log = call.flag("log");
  const Shape shape = {call.input(0).size(0), call.input(0).size(1)};
  call.for_float_type([&](auto number) {
    using T = decltype(number);
    const T* x = call.input(0).as<T>(shape);
    T* y = call.output(0).as<T>(shape);
    for_each_row<T>(call.pool, shape, [&](const Rows<T>& rows, int64_t start) {
      rows.normalise(x + start, y + start, is_log);
    });
  });
}

// (cotangent, the result of `softmax`; "log") -> the gradient of x
JAXOPS_KERNEL(softmax_vjp) {
  const bool is_log = call.flag("log");
  const Shape shape = {call.input(0).size(0), call.input(0).size(1)};
  call.for_float_type([&](auto number) {
    using T = decltype(number);
    const T* g = call.input(0).as<T>(shape);
    const T* y = call.input(1).as<T>(shape);
    T* gradient = call.output(0).as<T>(shape);
    for_each_row<T>(call.pool, shape, [&](const Rows<T>& rows, int64_t start) {
      is_log ? rows.pull_back_logs(g + start, y + start, gradient + start)
             : rows.pull_back(g + start, y + start, gradient + start);
    });
  });
}

}  // namespace jaxops
