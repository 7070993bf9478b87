// The operands that gather and scatter-add share: a table, indices into it, and one row for each
// index.
//
// Indices have the shape (items or 1, count). Whatever their own shapes, the rows are read as
// (items, count, width) and the table as (items, size, width), with the options "items" and
// "width".
#pragma once

#include "call.h"
#include "simd.h"

namespace jaxops {

constexpr int64_t kLookAhead = 12;  // How many indices ahead a row is prefetched.
constexpr int64_t kMaxPrefetchedBytes = 512;
constexpr int64_t kElementsPerTask = 1 << 14;
constexpr int64_t kSmallTableBytes = 1 << 15;  // Such a table fits the L1 cache.
constexpr int64_t kCachedElements = 1 << 17;   // Such a table stays in cache without prefetches.
constexpr int kNarrow = 4;  // Rows of up to this width, such as coordinates, get unrolled loops.

// One batch item: its table, its indices, and the rows that are gathered or added at them.
template <class T>
struct IndexedRows {
  [[nodiscard]] bool is_in_range(int64_t i) const {
    return static_cast<uint64_t>(int64_t{indices[i]}) < static_cast<uint64_t>(size);
  }
  [[nodiscard]] T* table_row(int64_t i) const { return table + indices[i] * width; }
  [[nodiscard]] T* row(int64_t i) const { return rows + i * width; }

  JAXOPS_INLINE void prefetch(const T* start) const {
    const int64_t length = std::min<int64_t>(width, kMaxPrefetchedBytes / sizeof(T));
    for (int64_t k = 0; k < length; k += kPerCacheLine<T>) __builtin_prefetch(start + k);
  }

  [[nodiscard]] bool is_small() const {
    return size * width <= kSmallTableBytes / static_cast<int64_t>(sizeof(T));
  }

  // The processor cannot foresee reads at random places. So if they will touch most of a small
  // table, it is fetched in order first.
  JAXOPS_INLINE void prefetch_table() const {
    if (!is_small() || count * std::max(width, kPerCacheLine<T>) < size * width) return;
    for (int64_t k = 0; k < size * width; k += kPerCacheLine<T>) __builtin_prefetch(table + k);
  }

  int64_t size;
  int64_t width;
  int64_t count;
  T* table;
  const int32_t* indices;
  T* rows;
};

// The operands of a call, checked. `batch[item]` gives one item's.
template <class T>
class IndexedBatch {
 public:
  IndexedBatch(const Call& call, const Array& table, const Array& index, const Array& rows)
      : items(call.count("items")), shares_indices_(index.size(0) == 1) {
    const int64_t width = call.count("width");
    require(items > 0 && width > 0 && width <= table.elements() / items, "a row for each item");
    const int64_t size = table.elements() / (items * width);
    require(items * size * width == table.elements(), "a table of whole rows for each item");
    const int64_t count = index.size(1);
    require(rows.elements() % (items * width) == 0 && count == rows.elements() / (items * width),
            "a row for each index");
    first_ = {size,
              width,
              count,
              table.as<T>(table.shape),
              index.as<int32_t>({shares_indices_ ? 1 : items, count}),
              rows.as<T>(rows.shape)};
  }

  IndexedRows<T> operator[](int64_t item) const {
    IndexedRows<T> view = first_;
    view.table += item * view.size * view.width;
    view.indices += shares_indices_ ? 0 : item * view.count;
    view.rows += item * view.count * view.width;
    return view;
  }

  [[nodiscard]] int64_t cycles() const { return items * first_.count * (first_.width + 4); }
  [[nodiscard]] int64_t items_per_task() const {
    return ceil_div(kElementsPerTask, first_.count * first_.width + 1);
  }

  const int64_t items;

 private:
  bool shares_indices_;
  IndexedRows<T> first_;
};

}  // namespace jaxops
