// Running sums along the middle axis of an array of shape (items, length, width).
//
// Floats are added one by one in double precision, and each sum is rounded once. Rounding keeps
// order, so a sum never falls at a term that is not negative, and stays level at a 0. To keep long
// sums of doubles accurate, a sum is that of its own block of terms plus the earlier blocks' total,
// which is exactly the value at which the last block ended.
#include "kernels.h"
#include "simd.h"

namespace jaxops {
namespace {

constexpr int64_t kBlock = 512;
constexpr int64_t kColumns = 512;  // Their sums stay in the L1 cache.
constexpr int64_t kElementsPerTask = 1 << 14;
constexpr int kRowsAtOnce = 2;  // Independent sums, which hide the latency of an addition.

// Integers wrap.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

template <class T>
struct Terms {
  const T* x;
  T* sums;
  int64_t length;
  int64_t stride;  // From a term to the next. It is negative in a reversed sum.
};

// Sums `count` sequences, which start `gap` elements apart from element `start` on.
template <int kMaxCount, class T>
JAXOPS_INLINE void sum_together(const Terms<T> terms, int64_t start, int64_t count, int64_t gap) {
  Total<T> before[kMaxCount];
  Total<T> within[kMaxCount];
  for (int64_t k = 0; k < count; ++k) before[k] = within[k] = 0;
  for (int64_t first = 0; first < terms.length; first += kBlock) {
    const int64_t end = std::min(first + kBlock, terms.length);
    for (int64_t i = first; i < end; ++i) {
      const T* x = terms.x + (start + i * terms.stride);
      T* sums = terms.sums + (start + i * terms.stride);
      // All reads come first, since a read stalls behind a write whose address has the same low
      // bits.
      for (int64_t k = 0; k < count; ++k) within[k] += static_cast<Total<T>>(x[k * gap]);
      for (int64_t k = 0; k < count; ++k) sums[k * gap] = static_cast<T>(before[k] + within[k]);
    }
    for (int64_t k = 0; k < count; ++k) {
      before[k] += within[k];
      within[k] = 0;
    }
  }
}

template <class T>
void running_sum(const Call& call) {
  const Array& x = call.input(0);
  const int64_t items = x.size(0);
  const int64_t length = x.size(1);
  const int64_t width = x.size(2);
  const bool reverse = call.flag("reverse");
  const Terms<T> terms = {x.as<T>({items, length, width}), call.output(0).as<T>(x.shape), length,
                          reverse ? -width : width};
  if (x.elements() == 0) return;
  const auto start_of = [&](int64_t item) {
    return (item * length + (reverse ? length - 1 : 0)) * width;
  };
  const int64_t bands = ceil_div(width, kColumns);
  const int64_t together = width == 1 ? kRowsAtOnce : 1;
  const int64_t items_per_task = together * ceil_div(kElementsPerTask, together * length * width);
  const int64_t tasks = ceil_div(items, items_per_task) * bands;
  for_each_task(call.pool, tasks, 2 * x.elements(), [&](int64_t task) {
    const Range own = nth_range(task / bands, items_per_task, items);
    int64_t item = own.begin;
    if (width == 1) {
      for (; item + kRowsAtOnce <= own.end; item += kRowsAtOnce) {
        sum_together<kRowsAtOnce>(terms, start_of(item), kRowsAtOnce, length);
      }
      for (; item < own.end; ++item) sum_together<1>(terms, start_of(item), 1, length);
    } else {
      const Range band = nth_range(task % bands, kColumns, width);
      for (; item < own.end; ++item) {
        sum_together<kColumns>(terms, start_of(item) + band.begin, band.size(), 1);
      }
    }
  });
}

}  // namespace

// (x; "reverse") -> the running sums along the second of three axes, from its end if "reverse".
JAXOPS_KERNEL(running_sum) {
  call.output(0).for_type<int32_t, int64_t, float, double>(
      [&](auto zero) { running_sum<decltype(zero)>(call); });
}

}  // namespace jaxops
