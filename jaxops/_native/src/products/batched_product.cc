// Products of many small matrices. Each row of a result is a sum of whole vectors.
#include "kernels.h"
#include "simd.h"

namespace jaxops {
namespace {

constexpr int64_t kMaxSize = 16;
constexpr int64_t kItemsPerTask = 256;

template <class T>
void multiply_item(const T* a, const T* b, int64_t rows, int64_t depth, int64_t columns,
                   T* result) {
  for (int64_t column = 0; column < columns; column += kLanes<T>) {
    Vec<T> factors[kMaxSize];
    for (int64_t k = 0; k < depth; ++k) {
      factors[k] = load_part(b + k * columns + column, columns - column);
    }
    for (int64_t i = 0; i < rows; ++i) {
      Vec<T> sum{};
      for (int64_t k = 0; k < depth; ++k) sum += a[i * depth + k] * factors[k];
      store_part(result + i * columns + column, sum, columns - column);
    }
  }
}

}  // namespace

// (a, b) -> the product of each pair of matrices
JAXOPS_KERNEL(batched_product) {
  const int64_t items = call.input(0).size(0);
  const int64_t rows = call.input(0).size(1);
  const int64_t depth = call.input(0).size(2);
  const int64_t columns = call.input(1).size(2);
  require(depth <= kMaxSize, "at most 16 terms");
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const T* a = call.input(0).as<T>({items, rows, depth});
    const T* b = call.input(1).as<T>({items, depth, columns});
    T* result = call.output(0).as<T>({items, rows, columns});
    for_each_task(call.pool, ceil_div(items, kItemsPerTask), items * rows * (depth + 4),
                  [&](int64_t task) {
                    const Range range = nth_range(task, kItemsPerTask, items);
                    for (int64_t i = range.begin; i < range.end; ++i) {
                      multiply_item(a + i * rows * depth, b + i * depth * columns, rows, depth,
                                    columns, result + i * rows * columns);
                    }
                  });
  });
}

}  // namespace jaxops
