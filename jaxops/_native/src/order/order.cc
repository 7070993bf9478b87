// Sorting, top-k and selection. Each finds the elements at some ranks of a stable sort of each row.
#include "kernels.h"
#include "order/selector.h"

namespace jaxops {
namespace {

constexpr int64_t kElementsPerTask = 1 << 13;

template <class Key>
void find_order(const Call& call) {
  const Array& x = call.input(0);
  const int64_t rows = x.size(0);
  const int64_t length = x.size(1);
  const int64_t count = call.output(0).size(1);
  require(x.shape.size() == 2 && length <= std::numeric_limits<int32_t>::max(),
          "a matrix whose rows an int32 can index");
  const Keys<Key> keys(x, call.flag("descending"), call.flag("flushes"));
  auto* found = call.output(0).as<int32_t>({rows, count});
  const bool has_ranks = call.inputs.size() > 1;
  const bool shares_ranks = has_ranks && call.input(1).size(0) == 1;
  const int32_t* ranks =
      has_ranks ? call.input(1).as<int32_t>({shares_ranks ? 1 : rows, count}) : nullptr;
  require(has_ranks || count <= length, "no more places than a row has");
  if (count == 0) return;

  const int64_t rows_per_task = ceil_div(kElementsPerTask, length + count);
  const int64_t cycles = rows * (2 * length + 20 * count);
  run_workers(call.pool, ceil_div(rows, rows_per_task), cycles, [&](Tasks& queue) {
    Selector<Key> selector(keys, length, call.pool);
    queue.for_each([&](int64_t task) {
      const Range own = nth_range(task, rows_per_task, rows);
      for (int64_t i = own.begin; i < own.end; ++i) {
        const Range row = {i * length, (i + 1) * length};
        if (has_ranks) {
          selector.find_ranks(row, ranks + (shares_ranks ? 0 : i * count), count,
                              found + i * count);
        } else {
          selector.find_first(row, count, found + i * count);
        }
      }
    });
  });
}

}  // namespace

// (x, optional ranks; "descending", "flushes") -> for each row of x, the indices of the elements
// that a stable sort puts at `ranks`. Ranks have one row, or one for each row of x. Without them,
// it gives as many of the first ranks as the output has columns. With "flushes", subnormal numbers
// tie with 0.
JAXOPS_KERNEL(order) {
  if (bytes_of(call.input(0).dtype) == sizeof(int64_t)) {
    find_order<int64_t>(call);
  } else {
    find_order<int32_t>(call);
  }
}

}  // namespace jaxops
