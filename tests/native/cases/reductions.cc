// Random calls of the kernels for extremes, softmaxes, sorts and running sums.
#include "../generator.h"

namespace jaxops::fuzz {

JAXOPS_CASES(extremes, 1) {
  const int64_t inner = one_in(2) ? 1 : size(1200);
  const int64_t length = size(500);
  const Shape shape = {size(kMaxWork / 2 / (length * inner + 16)), length, inner};
  Case result = {{floats(shape)},
                 {zeros(float_type_, {shape[0], 1, inner})},
                 {{"kernel", "extremes"s}, {"kind", any_of({"min", "max"})}}};
  if (one_in(2)) result.outputs.push_back(zeros(DType::kBool, shape));
  return result;
}

JAXOPS_CASES(softmax, 1) {
  const int64_t length = size(3000);
  const Shape shape = {size(kMaxWork / 4 / (length + 16)), length};
  Case result = {{floats(shape)},
                 {zeros(float_type_, shape)},
                 {{"kernel", any_of({"softmax", "softmax_vjp"})}, {"log", one_in(2)}}};
  if (result.kernel() != "softmax") result.inputs.push_back(floats(shape));
  return result;
}

JAXOPS_CASES(order, 1) {
  const int64_t length = size(one_in(6) ? 100000 : 3000);
  const Shape shape = {size(1 + kMaxWork / 64 / (length + 16)), length};
  const DType integer = one_in(2) ? DType::kInt32 : DType::kInt64;
  Case result = {{one_in(3) ? random_bytes(integer, shape) : floats(shape)},
                 {},
                 {{"kernel", "order"s}, {"descending", one_in(2)}, {"flushes", one_in(2)}}};
  int64_t count = one_in(3) ? length : std::min(size(length), length);
  if (one_in(3)) {
    count = size(one_in(2) ? 4 : 200);
    result.inputs.push_back(indices({one_in(2) ? 1 : shape[0], count}, length));
  }
  result.outputs.push_back(zeros(DType::kInt32, {shape[0], count}));
  return result;
}

JAXOPS_CASES(running_sums, 1) {
  const int64_t width = one_in(2) ? 1 : size(1200);
  const int64_t length = size(std::min<int64_t>(kMaxWork / 16 / (width + 1), 3000));
  const Shape shape = {size(kMaxWork / 16 / (length * width + 16)), length, width};
  const DType integer = one_in(2) ? DType::kInt32 : DType::kInt64;
  const Buffer x = one_in(4) ? random_bytes(integer, shape) : floats(shape);
  return {{x}, {zeros(x.dtype, shape)}, {{"kernel", "running_sum"s}, {"reverse", one_in(2)}}};
}

}  // namespace jaxops::fuzz
