// Random calls of kernels: valid in shape, and arbitrary in value. `cases/` defines them.
#pragma once

#include <random>

#include "call.h"

// Starts a function that makes a random valid call, with the methods of `Generator` in scope.
// `weight` is how often the fuzzer takes it, relative to the others.
#define JAXOPS_CASES(name, weight)                                                        \
  namespace {                                                                             \
  struct name##_cases : Generator {                                                       \
    Case make();                                                                          \
  };                                                                                      \
  const bool name##_is_registered = register_maker(#name, weight, made_by<name##_cases>); \
  }                                                                                       \
  Case name##_cases::make()

namespace jaxops::fuzz {

// As an `Option`, a plain literal would be a bool.
using std::string_literals::operator""s;

// Bounds the arithmetic of one call, yet lets it wake several threads.
constexpr int64_t kMaxWork = 1 << 21;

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

// The shape `features`, with an axis of `rows` before it.
Shape with_rows(int64_t rows, Shape features);

class Generator {
 public:
  explicit Generator(uint64_t seed) : engine_(seed) {}

  Case valid_case();
  // Changes one size, rank, dtype, option or index. The call may still be valid.
  void mutate(Case& mutated);

 protected:
  int64_t up_to(int64_t max);
  bool one_in(int64_t times) { return up_to(times - 1) == 0; }
  std::string any_of(const std::vector<std::string>& names);
  Option any_option();
  // A random size: often 0 or tiny, and otherwise at any scale up to `max`.
  int64_t size(int64_t max);

  static Buffer zeros(DType dtype, const Shape& shape);
  Buffer random_bytes(DType dtype, const Shape& shape);
  Buffer flags(const Shape& shape);
  // Often with ties, zeros, huge values, infinities and NaN.
  Buffer floats(const Shape& shape);
  Buffer scalar(double value);
  // Points and their ids.
  std::vector<Buffer> cloud(int64_t items, int64_t count, int64_t features);
  // Indices below `count`, with a few out of range, and often one that is very common.
  Buffer indices(const Shape& shape, int64_t count);

  void add_mapped_axis(Case& mapped);

  std::mt19937_64 engine_;
  DType float_type_ = DType::kFloat32;
};

using Maker = Case (*)(Generator&);

bool register_maker(const char* name, int weight, Maker maker) noexcept;

template <class Cases>
Case made_by(Generator& generator) {
  Cases cases{generator};
  Case made = cases.make();
  generator = static_cast<const Generator&>(cases);
  return made;
}

}  // namespace jaxops::fuzz
