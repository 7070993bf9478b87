#include "call.h"

#include <algorithm>
#include <charconv>
#include <stdexcept>

namespace jaxops {
namespace {

std::string described(DType dtype, const Shape& shape) {
  const std::vector<std::string> names = {"float32", "float64", "int32", "bool", "another dtype"};
  std::string text = names[static_cast<size_t>(dtype)] + "[";
  for (const int64_t size : shape) text += (text.back() == '[' ? "" : ",") + std::to_string(size);
  return text + "]";
}

}  // namespace

void require(bool condition, std::string_view expectation) {
  if (!condition) throw std::invalid_argument("expected " + std::string(expectation));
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

void Array::check(DType expected_dtype, const Shape& expected) const {
  if (dtype == expected_dtype && shape == expected) return;
  require(false, described(expected_dtype, expected) + ", got " + described(dtype, shape));
}

const Array& Call::input(size_t place) const {
  require(place < inputs.size(), "more inputs");
  return inputs[place];
}

const Array& Call::output(size_t place) const {
  require(place < outputs.size(), "more outputs");
  return outputs[place];
}

const std::string& Call::option(const std::string& name) const {
  const auto found = options.find(name);
  if (found == options.end()) require(false, "the option " + name);
  return found->second;
}

int64_t Call::count(const std::string& name) const {
  const std::string& text = option(name);
  int32_t value = -1;
  std::from_chars(text.data(), text.data() + text.size(), value);
  if (value < 0) require(false, "a count for " + name + ", got " + text);
  return value;
}

int Call::place_among(const std::string& name,
                      std::initializer_list<std::string_view> choices) const {
  const auto* found = std::find(choices.begin(), choices.end(), option(name));
  if (found == choices.end()) require(false, "another " + name + " than " + option(name));
  return static_cast<int>(found - choices.begin());
}

}  // namespace jaxops
