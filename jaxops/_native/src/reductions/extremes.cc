// Maxima and minima along the middle axis of (outer, length, inner), and masks of where they occur.
#include <algorithm>

#include "kernels.h"
#include "simd.h"

namespace jaxops {
namespace {

// Columns that a task takes together, when the reduced axis is not the last.
constexpr int64_t kColumns = 512;

template <class T, bool kIsMax>
class Extremes {
 public:
  explicit Extremes(const Call& call)
      : outer_(call.input(0).size(0)),
        length_(call.input(0).size(1)),
        inner_(call.input(0).size(2)),
        x_(call.input(0).as<T>({outer_, length_, inner_})),
        results_(call.output(0).as<T>({outer_, 1, inner_})),
        mask_(call.outputs.size() > 1 ? call.output(1).as<bool>({outer_, length_, inner_})
                                      : nullptr) {}

  void run(const Pool& pool) const {
    const int64_t across = ceil_div(inner_, kColumns);
    const int64_t rows = ceil_div(1 << 15, length_ * std::min(inner_, kColumns) + 1);
    const int64_t cycles = outer_ * length_ * inner_ / 4;
    for_each_task(pool, ceil_div(outer_, rows) * across, cycles, [&](int64_t task) {
      const Range range = nth_range(task / across, rows, outer_);
      for (int64_t row = range.begin; row < range.end; ++row) {
        inner_ == 1 ? along_row(row)
                    : down_columns(row, nth_range(task % across, kColumns, inner_));
      }
    });
  }

 private:
  static constexpr T kIdentity = kIsMax ? -kInfinity<T> : kInfinity<T>;

  template <class V>
  static JAXOPS_INLINE V extreme_of(V a, V b) {
    return kIsMax ? maximum(a, b) : minimum(a, b);
  }

  // A NaN is the extreme of any slice that holds one.
  static JAXOPS_INLINE bool attains(T x, T best) { return (x == best) | is_nan(x); }

  void along_row(int64_t row) const {
    using V = Vec<T>;
    constexpr int64_t kStep = 4 * kLanes<T>;
    const int64_t length = length_;
    const T* __restrict x = x_ + row * length;
    V bests[4] = {splat<V>(kIdentity), splat<V>(kIdentity), splat<V>(kIdentity),
                  splat<V>(kIdentity)};
    for (int64_t i = 0; i + kStep <= length; i += kStep) {
      JAXOPS_UNROLL
      for (int64_t k = 0; k < 4; ++k)
        bests[k] = extreme_of(bests[k], load<V>(x + i + k * kLanes<T>));
    }
    T best = length < kStep
                 ? kIdentity
                 : fold_lanes(
                       extreme_of(extreme_of(bests[0], bests[1]), extreme_of(bests[2], bests[3])),
                       [](auto a, auto b) JAXOPS_INLINE_LAMBDA { return extreme_of(a, b); });
    for (int64_t i = length / kStep * kStep; i < length; ++i) best = extreme_of(best, x[i]);
    results_[row] = best;
    if (mask_ == nullptr) return;
    bool* __restrict mask = mask_ + row * length;
    uint32_t ties = 0;
    for (int64_t i = 0; i < length; ++i) {
      mask[i] = attains(x[i], best);
      ties += mask[i] ? 1 : 0;
    }
    results_[row] = static_cast<T>(ties);
  }

  void down_columns(int64_t row, Range columns) const {
    const int64_t count = columns.size();
    const int64_t start = row * length_ * inner_ + columns.begin;
    T* __restrict best = results_ + row * inner_ + columns.begin;
    std::fill_n(best, count, kIdentity);
    for (int64_t i = 0; i < length_; ++i) {
      const T* __restrict x = x_ + start + i * inner_;
      for (int64_t j = 0; j < count; ++j) best[j] = extreme_of(best[j], x[j]);
    }
    if (mask_ == nullptr) return;
    uint32_t ties[kColumns];
    std::fill_n(ties, count, 0);
    for (int64_t i = 0; i < length_; ++i) {
      const T* __restrict x = x_ + start + i * inner_;
      bool* __restrict mask = mask_ + start + i * inner_;
      for (int64_t j = 0; j < count; ++j) {
        mask[j] = attains(x[j], best[j]);
        ties[j] += mask[j] ? 1 : 0;
      }
    }
    std::copy_n(ties, count, best);
  }

  int64_t outer_;
  int64_t length_;
  int64_t inner_;
  const T* x_;
  T* results_;
  bool* mask_;
};

}  // namespace

// (x; "kind") -> the extremes along the middle of three axes. With two outputs, it gives instead
// (how many elements attain each extreme, a mask of those elements).
JAXOPS_KERNEL(extremes) {
  const bool is_max = call.choice<bool>("kind", {"min", "max"});
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    is_max ? Extremes<T, true>(call).run(call.pool) : Extremes<T, false>(call).run(call.pool);
  });
}

}  // namespace jaxops
