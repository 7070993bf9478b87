// Random calls of every kernel: valid in shape, and arbitrary in value.
#pragma once

#include <random>

#include "call.h"

namespace jaxops::fuzz {

// An array that owns exactly its bytes, so that the sanitizer sees any step outside them.
struct Buffer {
  DType dtype;
  Shape shape;
  std::vector<char> bytes;
};

struct Case {
  // The call points into this case's buffers.
  Call as_call(const Pool& pool);
  [[nodiscard]] std::string kernel() const { return std::get<std::string>(options.at("kernel")); }

  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  std::map<std::string, Option> options;
};

class Generator {
 public:
  explicit Generator(uint64_t seed) : engine_(seed) {}

  Case valid_case();
  // Changes one size, rank, dtype, option or index. The call may still be valid.
  void mutate(Case& mutated);

 private:
  int64_t up_to(int64_t max);
  bool one_in(int64_t times) { return up_to(times - 1) == 0; }
  std::string any_of(const std::vector<std::string>& names);
  Option any_option();
  // A random size: often 0 or tiny, and otherwise at any scale up to `max`.
  int64_t size(int64_t max);

  static Buffer zeros(DType dtype, const Shape& shape);
  Buffer random_bytes(DType dtype, const Shape& shape);
  Buffer floats(const Shape& shape);
  Buffer scalar(double value);
  // Points and their ids.
  std::vector<Buffer> cloud(int64_t items, int64_t count, int64_t features);
  Buffer indices(const Shape& shape, int64_t count);

  Case sorting_case();
  Case graph_case();
  Case distance_case();
  Case matrix_case();
  Case extremes_case();
  Case softmax_case();
  Case resampling_case();
  Case blending_case();
  Case search_case();
  Case radius_case();
  Case rows_case();
  Case small_case();
  void add_mapped_axis(Case& mapped);

  std::mt19937_64 engine_;
  DType float_type_ = DType::kFloat32;
};

}  // namespace jaxops::fuzz
