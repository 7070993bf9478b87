// The arguments of a kernel call: arrays, options and a thread pool. Independent of XLA.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "parallel.h"

namespace jaxops {

using Shape = std::vector<int64_t>;

// Throws std::invalid_argument unless `condition` holds. The Python caller sees it as an error.
void require(bool condition, std::string_view expectation);

enum class DType : uint8_t {
  kBool,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kOther
};

// Storage for the half-precision types, which C++17 lacks.
enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

template <class T>
constexpr DType kDTypeOf = std::is_same_v<T, bool>       ? DType::kBool
                           : std::is_same_v<T, int32_t>  ? DType::kInt32
                           : std::is_same_v<T, int64_t>  ? DType::kInt64
                           : std::is_same_v<T, Float16>  ? DType::kFloat16
                           : std::is_same_v<T, BFloat16> ? DType::kBFloat16
                           : std::is_same_v<T, float>    ? DType::kFloat32
                           : std::is_same_v<T, double>   ? DType::kFloat64
                                                         : DType::kOther;

int64_t bytes_of(DType dtype);

// A dense, row-major array that someone else owns.
struct Array {
  void* data;
  DType dtype;
  Shape shape;

  // The size of an axis, which must exist.
  [[nodiscard]] int64_t size(size_t axis) const;
  // How many elements the axes from `first` on hold.
  [[nodiscard]] int64_t elements(size_t first = 0) const;

  // The typed data pointer. Throws unless the dtype and shape are as expected.
  template <class T>
  [[nodiscard]] T* as(const Shape& expected) const {
    check(kDTypeOf<T>, expected);
    return static_cast<T*>(data);
  }

  // Calls `run(T{})` for the one of `Types` that the elements have.
  template <class... Types, class Run>
  void for_type(Run run) const {
    check_among({kDTypeOf<Types>...});
    ((dtype == kDTypeOf<Types> ? run(Types{}) : void()), ...);
  }

  template <class Run>
  void for_float_type(Run run) const {
    for_type<float, double>(run);
  }

 private:
  void check_among(std::initializer_list<DType> dtypes) const;
  void check(DType expected_dtype, const Shape& expected) const;
};

// A static argument: a Python bool, int, float or str.
using Option = std::variant<bool, int64_t, double, std::string>;

struct Call {
  std::vector<Array> inputs;
  std::vector<Array> outputs;
  std::map<std::string, Option> options;
  Pool pool;

  [[nodiscard]] const Array& input(size_t index) const;
  [[nodiscard]] const Array& output(size_t index) const;

  // Options by name. One that is missing, or has another type, is an error.
  [[nodiscard]] bool flag(std::string_view name) const;
  [[nodiscard]] int64_t count(std::string_view name) const;  // An int, from 0 to the largest int32.
  [[nodiscard]] double number(std::string_view name) const;
  [[nodiscard]] const std::string& text(std::string_view name) const;

  // A string option as an enum, whose values must be in the order of `choices`.
  template <class Choice>
  [[nodiscard]] Choice choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) const {
    return static_cast<Choice>(choice_index(name, choices));
  }

  // Calls `run(float{})` or `run(double{})`, by the dtype of the first output.
  template <class Run>
  void for_float_type(Run run) const {
    output(0).for_float_type(run);
  }

 private:
  [[nodiscard]] int choice_index(std::string_view name,
                                 std::initializer_list<std::string_view> choices) const;
};

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

// The length, at most `limit`, that cuts a positive `total` into the fewest and most even parts.
constexpr int64_t even_part(int64_t total, int64_t limit) {
  return ceil_div(total, ceil_div(total, std::max<int64_t>(limit, 1)));
}

struct Range {
  [[nodiscard]] int64_t size() const { return end - begin; }

  int64_t begin;
  int64_t end;
};

// Splits [0, total) into ranges of at most `length`, and returns the one with this number.
inline Range nth_range(int64_t number, int64_t length, int64_t total) {
  return {number * length, std::min((number + 1) * length, total)};
}

}  // namespace jaxops
