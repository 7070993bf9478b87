// Random calls of the kernel for products of small matrices.
#include "cases.h"

namespace jaxops::fuzz {

JAXOPS_CASES(batched_product, 1) {
  const int64_t rows = size(16);
  const int64_t depth = size(16);
  const int64_t columns = size(20);
  const int64_t items = one_in(2) ? up_to(kMaxWork / 8 / (rows + 1) / (depth + 4)) : size(20);
  return {{floats({items, rows, depth}), floats({items, depth, columns})},
          {zeros(float_type_, {items, rows, columns})},
          {{"kernel", "batched_product"s}}};
}

}  // namespace jaxops::fuzz
