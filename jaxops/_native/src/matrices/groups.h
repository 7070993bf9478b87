// A batch of small matrices, processed in groups with one matrix in each SIMD lane.
#pragma once

#include <algorithm>

#include "call.h"
#include "lanes.h"
#include "scratch.h"

namespace jaxops {

// A group must stay in cache. Beyond this, LAPACK's blocked algorithms are the better ones.
constexpr int64_t kMaxSide = 64;

// One matrix in each lane. A size is an int64_t, or an integral_constant that unrolls the loops.
template <class T, class Height, class Width>
struct Matrices {
  using V = Vec<T>;

  JAXOPS_INLINE V& operator()(int64_t row, int64_t column) const {
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.UndefReturn): scratch is never null.
    return entries[row * width + column];
  }

  [[nodiscard]] JAXOPS_INLINE int64_t size() const { return height * width; }

  V* entries;
  Height height;
  Width width;
};

template <class T, class Height, class Width>
JAXOPS_INLINE Matrices<T, Height, Width> matrices_at(Vec<T>* entries, Height height, Width width) {
  return {entries, height, width};
}

// The items of one group. Lanes beyond the batch repeat its last item.
template <class T>
struct Group {
  using V = Vec<T>;
  using Integers = Vec<int32_t, kLanes<T>>;

  template <class E>
  [[nodiscard]] JAXOPS_INLINE auto items_of(E* batch, int64_t size) const {
    return rows_from<kLanes<T>>(first, end, [&](int64_t item) { return batch + item * size; });
  }

  JAXOPS_INLINE void read(const T* batch, int64_t size, V* to) const {
    to_lanes(items_of(batch, size), size, to);
  }

  JAXOPS_INLINE void write(const V* from, int64_t size, T* batch) const {
    from_lanes(from, size, items_of(batch, size));
  }

  // Pivots are held as floats, so that comparing them gives a mask as wide as the entries.
  JAXOPS_INLINE void read_pivots(const int32_t* batch, int64_t size, V* to) const {
    Integers pivots[kMaxSide];
    to_lanes(items_of(batch, size), size, pivots);
    for (int64_t k = 0; k < size; ++k) to[k] = __builtin_convertvector(pivots[k], V);
  }

  JAXOPS_INLINE void write_pivots(const V* from, int64_t size, int32_t* batch) const {
    Integers pivots[kMaxSide];
    for (int64_t k = 0; k < size; ++k) pivots[k] = __builtin_convertvector(from[k], Integers);
    from_lanes(pivots, size, items_of(batch, size));
  }

  int64_t first;
  int64_t end;
};

// The sizes of an array of matrices.
struct Batch {
  explicit Batch(const Array& array)
      : items(array.size(0)), height(array.size(1)), width(array.size(2)) {
    require(height <= kMaxSide && width <= kMaxSide, "matrices of at most 64 x 64");
  }

  [[nodiscard]] Shape shape() const { return {items, height, width}; }
  [[nodiscard]] int64_t steps() const { return std::min(height, width); }

  // The pivots in this input, or null if the call has no such input.
  [[nodiscard]] const int32_t* pivots(const Call& call, size_t input) const {
    return input < call.inputs.size() ? call.input(input).as<int32_t>({items, steps()}) : nullptr;
  }

  int64_t items;
  int64_t height;
  int64_t width;
};

template <int64_t kSize>
using Fixed = std::integral_constant<int64_t, kSize>;

// Calls `run(group, height, width, scratch)` for every group. `scratch` holds `vectors` vectors.
template <class T, class Run>
void for_each_group(const Pool& pool, const Batch& batch, int64_t vectors, Run run) {
  const int64_t cycles_per_group = (vectors + 16) * (batch.steps() + 4);
  const int64_t per_task = ceil_div(50'000, cycles_per_group) * kLanes<T>;
  const int64_t cycles = ceil_div(batch.items, kLanes<T>) * cycles_per_group;
  const auto with_sizes = [&](auto height, auto width) {
    run_workers(pool, ceil_div(batch.items, per_task), cycles, [&](Tasks& tasks) {
      const Scratch<Vec<T>> scratch(vectors);
      tasks.for_each([&](int64_t task) {
        const int64_t end = std::min((task + 1) * per_task, batch.items);
        for (int64_t first = task * per_task; first < end; first += kLanes<T>) {
          run(Group<T>{first, end}, height, width, scratch.data());
        }
      });
    });
  };
  if constexpr (std::is_same_v<T, float>) {
    if (batch.height == 3 && batch.width == 3) return with_sizes(Fixed<3>{}, Fixed<3>{});
    if (batch.height == 4 && batch.width == 4) return with_sizes(Fixed<4>{}, Fixed<4>{});
    if (batch.height == 8 && batch.width == 8) return with_sizes(Fixed<8>{}, Fixed<8>{});
  }
  with_sizes(batch.height, batch.width);
}

}  // namespace jaxops
