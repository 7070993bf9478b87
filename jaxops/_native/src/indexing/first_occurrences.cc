// The kernel that finds repeated ids, with which a sample of a graph renumbers its nodes.
#include "indexing/first_occurrences.h"

#include "kernels.h"

namespace jaxops {

// (ids) -> for each, the index at which its value first occurs
JAXOPS_KERNEL(first_occurrences) {
  const int64_t count = call.input(0).size(0);
  find_first_occurrences(call.input(0).as<int32_t>({count}), count,
                         call.output(0).as<int32_t>({count}));
}

}  // namespace jaxops
