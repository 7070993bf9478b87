// Checked access to a call's arrays and options.
#include "call.h"

#include <algorithm>
#include <array>
#include <limits>
#include <stdexcept>

namespace jaxops {
namespace {

std::string name_of(DType dtype) {
  constexpr std::array kNames = {"bool",     "int32",   "int64",   "float16",
                                 "bfloat16", "float32", "float64", "another dtype"};
  return kNames[static_cast<size_t>(dtype)];
}

template <class T>
const T& option(const Call& call, std::string_view name, const char* type) {
  const auto found = call.options.find(std::string(name));
  if (found == call.options.end() || !std::holds_alternative<T>(found->second)) {
    require(false, type + (" for the option " + std::string(name)));
  }
  return std::get<T>(found->second);
}

std::string describe(DType dtype, const Shape& shape) {
  std::string text = name_of(dtype) + "[";
  for (const int64_t size : shape) text += (text.back() == '[' ? "" : ",") + std::to_string(size);
  return text + "]";
}

}  // namespace

void require(bool condition, std::string_view expectation) {
  if (!condition) throw std::invalid_argument("expected " + std::string(expectation));
}

int64_t bytes_of(DType dtype) {
  constexpr std::array kBytes = {1, 4, 8, 2, 2, 4, 8, 1};
  return kBytes[static_cast<size_t>(dtype)];
}

int64_t Array::size(size_t axis) const {
  require(axis < shape.size(), "an array of higher rank");
  return shape[axis];
}

int64_t Array::elements(size_t first) const {
  int64_t product = 1;
  for (size_t axis = first; axis < shape.size(); ++axis) product *= shape[axis];
  return product;
}

void Array::check_among(std::initializer_list<DType> dtypes) const {
  if (std::find(dtypes.begin(), dtypes.end(), dtype) != dtypes.end()) return;
  std::string names;
  for (const DType each : dtypes) names += (names.empty() ? "" : " or ") + name_of(each);
  require(false, names + ", got " + name_of(dtype));
}

void Array::check(DType expected_dtype, const Shape& expected) const {
  if (dtype == expected_dtype && shape == expected) return;
  require(false, describe(expected_dtype, expected) + ", got " + describe(dtype, shape));
}

const Array& Call::input(size_t index) const {
  require(index < inputs.size(), "more inputs");
  return inputs[index];
}

const Array& Call::output(size_t index) const {
  require(index < outputs.size(), "more outputs");
  return outputs[index];
}

bool Call::flag(std::string_view name) const { return option<bool>(*this, name, "a bool"); }

int64_t Call::count(std::string_view name) const {
  const int64_t value = option<int64_t>(*this, name, "an int");
  if (value < 0 || value > std::numeric_limits<int32_t>::max()) {
    require(false, "a count for " + std::string(name) + ", got " + std::to_string(value));
  }
  return value;
}

double Call::number(std::string_view name) const { return option<double>(*this, name, "a float"); }

const std::string& Call::text(std::string_view name) const {
  return option<std::string>(*this, name, "a str");
}

int Call::choice_index(std::string_view name,
                       std::initializer_list<std::string_view> choices) const {
  const auto* found = std::find(choices.begin(), choices.end(), text(name));
  if (found == choices.end())
    require(false, "another " + std::string(name) + " than " + text(name));
  return static_cast<int>(found - choices.begin());
}

}  // namespace jaxops
