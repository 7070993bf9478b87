// The kernel registry, and the loop over vmap's axes.
#include "kernels.h"

namespace jaxops {
namespace {

std::map<std::string, Kernel>& table() {
  static std::map<std::string, Kernel> by_name;
  return by_name;
}

Array item_of(const Array& array, int64_t item, int64_t items) {
  require(array.dtype != DType::kOther, "a dtype that kernels take");
  require(array.size(0) == items || array.size(0) == 1, "mapped axes that broadcast");
  const int64_t bytes = array.elements(1) * bytes_of(array.dtype);
  char* data = static_cast<char*>(array.data) + (array.size(0) == 1 ? 0 : item * bytes);
  return {data, array.dtype, Shape(array.shape.begin() + 1, array.shape.end())};
}

void run_mapped(Kernel kernel, const Call& call, size_t rank) {
  if (call.output(0).shape.size() <= rank) {
    kernel(call);
    return;
  }
  const int64_t items = call.output(0).size(0);
  Call part = call;
  for (int64_t item = 0; item < items; ++item) {
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      part.inputs[i] = item_of(call.inputs[i], item, items);
    }
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      part.outputs[i] = item_of(call.outputs[i], item, items);
    }
    run_mapped(kernel, part, rank);
  }
}

}  // namespace

bool register_kernel(const char* name, Kernel kernel) noexcept {
  return table().emplace(name, kernel).second;
}

const std::map<std::string, Kernel>& kernels() { return table(); }

void run_kernel(const Call& call) {
  const auto found = table().find(call.text("kernel"));
  require(found != table().end(), "the name of a kernel");
  run_mapped(found->second, call, call.count("rank"));
}

}  // namespace jaxops
