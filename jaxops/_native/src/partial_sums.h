// Adding up the partial sums of a kernel's tasks, in an order that does not depend on the threads.
#pragma once

#include "call.h"

namespace jaxops {

// `partial` holds `parts` arrays of `size` elements. Calls `write(i, sum)` with each element's sum
// over the parts, in double precision. A task takes `kRun` elements.
template <int64_t kRun, class T, class Write>
void add_parts(const Pool& pool, const T* partial, int64_t parts, int64_t size, Write write) {
  for_each_task(pool, ceil_div(size, kRun), parts * size / 2, [&](int64_t task) {
    const Range range = nth_range(task, kRun, size);
    double sums[kRun] = {};
    for (int64_t part = 0; part < parts; ++part) {
      for (int64_t i = 0; i < range.size(); ++i) sums[i] += partial[part * size + range.begin + i];
    }
    for (int64_t i = 0; i < range.size(); ++i) write(range.begin + i, sums[i]);
  });
}

}  // namespace jaxops
