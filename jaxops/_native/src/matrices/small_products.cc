// Matrix products and sums of arrays that fit the cache, where set-up dominates XLA's libraries.
#include <numeric>

#include "kernels.h"
#include "scratch.h"
#include "simd.h"

namespace jaxops {
namespace {

// A tile of kRows by kMaxVectors accumulators fills three quarters of the registers.
constexpr int kRows = 6;
constexpr int kMaxVectors = JAXOPS_VECTOR_BYTES == 64 ? 4 : 2;
constexpr int64_t kRowsPerTask = int64_t{16} * kRows;
// A weight's gradient has few rows and a long contraction, so tasks also split the contracted axis,
// into parts that stay in cache.
constexpr int64_t kDepthPerTask = 256;

template <class T>
struct Product {
  template <class V>
  static constexpr int64_t kWidthOf = std::is_same_v<V, T> ? 1 : kLanes<T>;

  // Fills the columns from `column` on with the widest tiles that fit, then with narrower ones. A
  // tile that overhangs the last row repeats that row.
  template <class V, int kVectors>
  void fill(Range rows, int64_t column) const {
    constexpr int64_t kWidth = kVectors * kWidthOf<V>;
    for (; column + kWidth <= columns; column += kWidth) {
      for (int64_t row = rows.begin; row < rows.end; row += kRows) {
        compute_tile<V, kVectors>(row, rows.end, column);
      }
    }
    if constexpr (kVectors > 1) {
      fill<V, kVectors / 2>(rows, column);
    } else if constexpr (!std::is_same_v<V, T>) {
      fill<T, 1>(rows, column);
    }
  }

  template <class V, int kVectors>
  [[gnu::noinline]] void compute_tile(int64_t row, int64_t end, int64_t column) const {
    constexpr int64_t kStep = kWidthOf<V>;
    const T* left[kRows];
    JAXOPS_UNROLL
    for (int i = 0; i < kRows; ++i) left[i] = a + std::min(row + i, end - 1) * row_stride;
    V sums[kRows][kVectors] = {};
    const T* right = b + column;
    for (int64_t k = 0, at = 0; k < depth; ++k, at += depth_stride, right += columns) {
      JAXOPS_UNROLL
      for (int i = 0; i < kRows; ++i) {
        JAXOPS_UNROLL
        for (int j = 0; j < kVectors; ++j) sums[i][j] += left[i][at] * load<V>(right + j * kStep);
      }
    }
    JAXOPS_UNROLL
    for (int i = 0; i < kRows; ++i) {
      T* to = result + std::min(row + i, end - 1) * columns + column;
      JAXOPS_UNROLL
      for (int j = 0; j < kVectors; ++j) store(to + j * kStep, sums[i][j]);
    }
  }

  int64_t depth;
  int64_t columns;
  int64_t row_stride;  // Of a.
  int64_t depth_stride;
  const T* a;
  const T* b;
  T* result;
};

template <class T>
T sum_of(const T* terms, int64_t count) {
  Vec<T> sums{};
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) sums += load<Vec<T>>(terms + i);
  T sum = sum_of_lanes(sums);
  for (; i < count; ++i) sum += terms[i];
  return sum;
}

template <class T>
void sum_rows(const T* rows, int64_t count, int64_t width, T* sums) {
  std::fill_n(sums, width, T{0});
  for (int64_t i = 0; i < count; ++i) add_row(sums, rows + i * width, width);
}

}  // namespace

// (a, b; "transposed": whether a is) -> the product of two matrices
JAXOPS_KERNEL(small_product) {
  call.for_float_type([&](auto number) {
    using T = decltype(number);
    const bool is_transposed = call.flag("transposed");
    const int64_t rows = call.output(0).size(0);
    const int64_t depth = call.input(1).size(0);
    const int64_t columns = call.input(1).size(1);
    const T* a = call.input(0).as<T>(is_transposed ? Shape{depth, rows} : Shape{rows, depth});
    const T* b = call.input(1).as<T>({depth, columns});
    T* result = call.output(0).as<T>({rows, columns});
    const int64_t row_stride = is_transposed ? 1 : depth;
    const int64_t depth_stride = is_transposed ? rows : 1;
    const int64_t parts = std::max<int64_t>(ceil_div(depth, kDepthPerTask), 1);
    const Scratch<T> partial_products((parts - 1) * rows * columns);
    const int64_t tasks = parts * ceil_div(rows, kRowsPerTask);
    const int64_t cycles = rows * (depth + 1) * columns / kLanes<T> / 2;
    for_each_task(call.pool, tasks, cycles, [&](int64_t task) {
      const int64_t part = task % parts;
      const Range terms = nth_range(part, kDepthPerTask, depth);
      const Product<T> product = {
          terms.size(),
          columns,
          row_stride,
          depth_stride,
          a + terms.begin * depth_stride,
          b + terms.begin * columns,
          part == 0 ? result : &partial_products[(part - 1) * rows * columns]};
      product.template fill<Vec<T>, kMaxVectors>(nth_range(task / parts, kRowsPerTask, rows), 0);
    });
    for (int64_t part = 1; part < parts; ++part) {
      add_row(result, &partial_products[(part - 1) * rows * columns], rows * columns);
    }
  });
}

// (x; "first", "end") -> the sums over that range of axes
JAXOPS_KERNEL(small_sum) {
  call.for_float_type([&](auto number) {
    using T = decltype(number);
    const Array& x = call.input(0);
    const int64_t first = call.count("first");
    const int64_t end = call.count("end");
    require(first <= end && end <= static_cast<int64_t>(x.shape.size()), "axes of x");
    Shape kept = x.shape;
    kept.erase(kept.begin() + first, kept.begin() + end);
    const T* terms = x.as<T>(x.shape);
    T* sums = call.output(0).as<T>(kept);
    const auto elements_of = [&](int64_t from, int64_t to) {
      return std::accumulate(x.shape.begin() + from, x.shape.begin() + to, int64_t{1},
                             std::multiplies<>());
    };
    const int64_t outer = elements_of(0, first);
    const int64_t length = elements_of(first, end);
    const int64_t inner = x.elements(end);
    for (int64_t i = 0; i < outer; ++i) {
      if (inner == 1 && length == 3) {  // Coordinates.
        sums[i] = terms[3 * i] + terms[3 * i + 1] + terms[3 * i + 2];
      } else if (inner == 1) {
        sums[i] = sum_of(terms + i * length, length);
      } else {
        sum_rows(terms + i * length * inner, length, inner, sums + i * inner);
      }
    }
  });
}

}  // namespace jaxops
