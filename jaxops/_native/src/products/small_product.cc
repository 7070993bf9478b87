// The product of two matrices that fit the cache, as in a message of `send_recv` on a chunk of
// edges. At that size, set-up takes most of the time of XLA's libraries.
//
// The tile has the shape of that in product.cc, but a loop of its own: it reads both matrices where
// they are, with no packed panels and no tables of offsets to build.
#include "kernels.h"
#include "products/product.h"

namespace jaxops {
namespace {

constexpr int64_t kRowsPerTask = int64_t{16} * kTileRows;
// A weight's gradient has few rows and a long contraction, so tasks also split the contracted axis,
// into parts that stay in cache.
constexpr int64_t kDepthPerTask = 256;

template <class T>
struct UnpackedProduct {
  template <class V>
  static constexpr int64_t kWidthOf = std::is_same_v<V, T> ? 1 : kLanes<T>;

  // Fills the columns from `column` on with the widest tiles that fit, then with narrower ones. A
  // tile that overhangs the last row repeats that row.
  template <class V, int kVectors>
  void fill(Range rows, int64_t column) const {
    constexpr int64_t kWidth = kVectors * kWidthOf<V>;
    for (; column + kWidth <= columns; column += kWidth) {
      for (int64_t row = rows.begin; row < rows.end; row += kTileRows) {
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
    const T* left[kTileRows];
    JAXOPS_UNROLL
    for (int i = 0; i < kTileRows; ++i) left[i] = a + std::min(row + i, end - 1) * row_stride;
    V sums[kTileRows][kVectors] = {};
    const T* right = b + column;
    for (int64_t k = 0, at = 0; k < depth; ++k, at += depth_stride, right += columns) {
      JAXOPS_UNROLL
      for (int i = 0; i < kTileRows; ++i) {
        JAXOPS_UNROLL
        for (int j = 0; j < kVectors; ++j) sums[i][j] += left[i][at] * load<V>(right + j * kStep);
      }
    }
    JAXOPS_UNROLL
    for (int i = 0; i < kTileRows; ++i) {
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

}  // namespace

// (a, b; "transposed": whether a is) -> the product of two matrices
JAXOPS_KERNEL(small_product) {
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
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
      const UnpackedProduct<T> product = {
          terms.size(),
          columns,
          row_stride,
          depth_stride,
          a + terms.begin * depth_stride,
          b + terms.begin * columns,
          part == 0 ? result : &partial_products[(part - 1) * rows * columns]};
      product.template fill<Vec<T>, kPanelVectors>(nth_range(task / parts, kRowsPerTask, rows), 0);
    });
    for (int64_t part = 1; part < parts; ++part) {
      add_row(result, &partial_products[(part - 1) * rows * columns], rows * columns);
    }
  });
}

}  // namespace jaxops
