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
  // Points into the buffers.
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
  void damage(Case& damaged);

 private:
  int64_t up_to(int64_t most);
  bool one_in(int64_t times) { return up_to(times - 1) == 0; }
  std::string any_of(const std::vector<std::string>& names);
  Option any_option();
  // Often 0 or tiny, else at any scale up to `most`.
  int64_t size(int64_t most);

  static Buffer blank(DType dtype, const Shape& shape);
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
