// Drawing random arrays and options, choosing a case, and damaging it.
#include "generator.h"

#include <array>
#include <cstring>
#include <limits>

namespace jaxops::fuzz {
namespace {

template <class T, class Draw>
void fill(Buffer& buffer, Draw draw) {
  for (size_t at = 0; at < buffer.bytes.size(); at += sizeof(T)) {
    const auto value = static_cast<T>(draw());
    std::memcpy(&buffer.bytes[at], &value, sizeof value);
  }
}

// By name, so that a seed's case does not depend on the order of linking.
std::multimap<std::string, Maker>& makers() {
  static std::multimap<std::string, Maker> by_name;
  return by_name;
}

}  // namespace

Shape with_rows(int64_t rows, Shape features) {
  features.insert(features.begin(), rows);
  return features;
}

bool register_maker(const char* name, int weight, Maker maker) noexcept {
  for (int i = 0; i < weight; ++i) makers().emplace(name, maker);
  return true;
}

Call Case::as_call(const Pool& pool) {
  Call call = {{}, {}, options, pool};
  for (Buffer& each : inputs) call.inputs.push_back({each.bytes.data(), each.dtype, each.shape});
  for (Buffer& each : outputs) call.outputs.push_back({each.bytes.data(), each.dtype, each.shape});
  return call;
}

int64_t Generator::up_to(int64_t max) { return static_cast<int64_t>(engine_() % (max + 1)); }

std::string Generator::any_of(const std::vector<std::string>& names) {
  return names[engine_() % names.size()];
}

int64_t Generator::size(int64_t max) {
  if (one_in(16)) return 0;
  return 1 + up_to(std::max<int64_t>(max - 1, 0) >> (one_in(2) ? 0 : up_to(12)));
}

Buffer Generator::zeros(DType dtype, const Shape& shape) {
  const int64_t elements = Array{nullptr, dtype, shape}.elements();
  return {dtype, shape, std::vector<char>(elements * bytes_of(dtype))};
}

Buffer Generator::random_bytes(DType dtype, const Shape& shape) {
  Buffer buffer = zeros(dtype, shape);
  fill<char>(buffer, [&] { return engine_(); });
  return buffer;
}

Buffer Generator::flags(const Shape& shape) {
  Buffer buffer = random_bytes(DType::kBool, shape);
  // A quarter of the bytes become 0. A kernel must read any other byte as true, not only 1.
  for (char& flag : buffer.bytes) flag &= 0x41;
  return buffer;
}

Buffer Generator::floats(const Shape& shape) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr std::array kCorners = {0.0,       -0.0,       1e-30,
                                   1e-42,     3e38,       -3e38,
                                   kInfinity, -kInfinity, std::numeric_limits<double>::quiet_NaN()};
  const int64_t corner_every = one_in(2) ? 0 : 1 + size(1000);
  const bool has_ties = one_in(3);
  const auto draw = [&] {
    if (corner_every != 0 && one_in(corner_every)) return kCorners[engine_() % kCorners.size()];
    return has_ties ? static_cast<double>(up_to(2)) : static_cast<double>(up_to(9999)) / 997 - 5;
  };
  Buffer buffer = zeros(float_type_, shape);
  float_type_ == DType::kFloat32 ? fill<float>(buffer, draw) : fill<double>(buffer, draw);
  return buffer;
}

Buffer Generator::indices(const Shape& shape, int64_t count) {
  const std::array<int64_t, 6> bad = {-1, -2, count, count + 1, INT32_MIN, INT32_MAX};
  const int64_t bad_every = 1 + size(1000);
  const int64_t hot_index = one_in(2) ? up_to(count) : -1;
  Buffer buffer = zeros(DType::kInt32, shape);
  fill<int32_t>(buffer, [&] {
    if (count == 0 || one_in(bad_every)) return bad[engine_() % bad.size()];
    return hot_index >= 0 && one_in(2) ? hot_index : up_to(count - 1);
  });
  return buffer;
}

Buffer Generator::scalar(double value) {
  Buffer buffer = zeros(float_type_, {});
  const auto draw = [value] { return value; };
  float_type_ == DType::kFloat32 ? fill<float>(buffer, draw) : fill<double>(buffer, draw);
  return buffer;
}

std::vector<Buffer> Generator::cloud(int64_t items, int64_t count, int64_t features) {
  Buffer ids = zeros(DType::kInt32, {items, count});
  if (one_in(2)) ids = indices(ids.shape, size(4));
  return {floats({items, count, features}), ids};
}

void Generator::add_mapped_axis(Case& mapped) {
  const int64_t items = up_to(2);
  const auto repeat = [](Buffer& buffer, int64_t times) {
    Buffer longer = zeros(buffer.dtype, with_rows(times, buffer.shape));
    for (auto to = longer.bytes.begin(); to != longer.bytes.end();) {
      to = std::copy(buffer.bytes.begin(), buffer.bytes.end(), to);
    }
    buffer = std::move(longer);
  };
  for (Buffer& input : mapped.inputs) repeat(input, one_in(2) ? 1 : items);
  for (Buffer& output : mapped.outputs) repeat(output, items);
}

Case Generator::valid_case() {
  float_type_ = one_in(3) ? DType::kFloat64 : DType::kFloat32;
  const auto chosen = static_cast<int64_t>(engine_() % makers().size());
  Case result = std::next(makers().begin(), chosen)->second(*this);
  result.options["rank"] = static_cast<int64_t>(result.outputs[0].shape.size());
  while (one_in(10)) add_mapped_axis(result);
  return result;
}

Option Generator::any_option() {
  if (one_in(2)) return std::array<int64_t, 4>{-1, 0, 5, int64_t{1} << 32}[up_to(3)];
  if (one_in(4)) return one_in(2) ? Option(one_in(2)) : Option(-1.5);
  return any_of({"", "none", "edge", "owner", "upper", "sddmm", "spmm_csr", "distances", "factor",
                 "extremes"});
}

void Generator::mutate(Case& mutated) {
  std::vector<Buffer>& buffers = one_in(3) ? mutated.outputs : mutated.inputs;
  Buffer& buffer = buffers[engine_() % buffers.size()];
  Shape shape = buffer.shape;
  DType dtype = buffer.dtype;
  const auto option =
      std::next(mutated.options.begin(), static_cast<int64_t>(engine_() % mutated.options.size()));
  switch (up_to(7)) {
    case 0:
      buffers.pop_back();
      return;
    case 1:
      mutated.options.erase(option);
      return;
    case 2:
      option->second = any_option();
      return;
    case 3:
      if (dtype == DType::kInt32) buffer = indices(shape, size(1000));
      return;
    case 4:
      dtype = static_cast<DType>(up_to(static_cast<int>(DType::kOther)));
      break;
    case 5:
      !shape.empty() && one_in(2) ? shape.pop_back() : shape.push_back(1);
      break;
    default:
      if (shape.empty()) return;
      int64_t& length = shape[engine_() % shape.size()];
      length = std::array<int64_t, 4>{0, 1, length / 2, length + 1}[up_to(3)];
  }
  Buffer changed = zeros(dtype, shape);
  std::copy_n(buffer.bytes.begin(), std::min(buffer.bytes.size(), changed.bytes.size()),
              changed.bytes.begin());
  buffer = std::move(changed);
}

}  // namespace jaxops::fuzz
