// Gathering rows of a table, with prefetches. XLA's own gather stalls on each row's cache miss.
#include <array>

#include "indexing/indexed_rows.h"
#include "kernels.h"

namespace jaxops {
namespace {

template <class T, int64_t kWidth = kNarrow>
void gather_narrow(const IndexedRows<T> view, Range range, T fill) {
  if constexpr (kWidth > 1) {
    if (view.width < kWidth) return gather_narrow<T, kWidth - 1>(view, range, fill);
  }
  std::array<T, kWidth> missing;
  missing.fill(fill);
  for (int64_t i = range.begin; i < range.end; ++i) {
    const T* from = view.is_in_range(i) ? view.table + view.indices[i] * kWidth : missing.data();
    std::memcpy(view.rows + i * kWidth, from, sizeof(missing));
  }
}

template <class T>
void gather(const IndexedRows<T> view, Range range, T fill) {
  if (view.width == 1 || (view.width <= kNarrow && view.size * view.width <= kCachedElements)) {
    return gather_narrow(view, range, fill);
  }
  for (int64_t i = range.begin; i < range.end; ++i) {
    if (i + kLookAhead < view.count && view.is_in_range(i + kLookAhead)) {
      view.prefetch(view.table_row(i + kLookAhead));
    }
    if (view.is_in_range(i)) {
      std::copy_n(view.table_row(i), view.width, view.row(i));
    } else {
      std::fill_n(view.row(i), view.width, fill);
    }
  }
}

template <class T>
void gather(const Call& call) {
  const IndexedBatch<T> batch(call, call.input(0), call.input(1), call.output(0));
  const T fill = *call.input(2).as<T>({});
  const int64_t length = ceil_div(kElementsPerTask, batch[0].width + 1);
  const int64_t runs = ceil_div(batch[0].count, length);
  const int64_t tasks = ceil_div(batch.items, batch.items_per_task()) * runs;
  for_each_task(call.pool, tasks, batch.cycles(), [&](int64_t task) {
    const Range items = nth_range(task / runs, batch.items_per_task(), batch.items);
    for (int64_t item = items.begin; item < items.end; ++item) {
      if (runs == 1) batch[item].prefetch_table();
      gather(batch[item], nth_range(task % runs, length, batch[0].count), fill);
    }
  });
}

}  // namespace

// (table, indices, fill) -> those rows, with `fill` for an index out of range.
// It only copies, so it takes integers and half types too.
JAXOPS_KERNEL(gather_rows) {
  call.output(0).for_type<int32_t, int64_t, Float16, BFloat16, float, double>(
      [&](auto zero) { gather<decltype(zero)>(call); });
}

}  // namespace jaxops
