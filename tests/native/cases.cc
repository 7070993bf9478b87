// The fuzzer's generators of random calls, one for each family of kernels.
#include "cases.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "kernels.h"

namespace jaxops::fuzz {
namespace {

Shape with_rows(int64_t rows, Shape features) {
  features.insert(features.begin(), rows);
  return features;
}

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

JAXOPS_CASES(sorting, 1) {
  const int64_t owners = size(3000);
  const int64_t neighbours = size(3000);
  const int64_t edges = size(60'000);
  Case result = {{indices({edges}, owners), indices({edges}, neighbours)},
                 {zeros(DType::kInt32, {owners})},
                 {{"kernel", "count_edges"s}, {"neighbours", neighbours}}};
  if (one_in(3)) return result;
  result.outputs = {zeros(DType::kInt32, {owners + 1}), zeros(DType::kInt32, {edges, 2})};
  result.options["kernel"] = "build_csr"s;
  return result;
}

JAXOPS_CASES(graph, 3) {
  Shape features = {size(150)};
  while (features.size() < 3 && one_in(3)) features.push_back(size(4));
  if (one_in(2)) std::reverse(features.begin(), features.end());
  const int64_t width = Array{nullptr, float_type_, features}.elements();
  const std::map<std::string, int64_t> rows = {
      {"owner", size(300)}, {"neighbour", size(300)}, {"edge", size(kMaxWork / 2 / (width + 24))}};
  const int64_t owners = rows.at("owner");
  const int64_t edges = rows.at("edge");
  const std::string kernel = any_of({"spmm_csr", "spmm_csr", "spmm_coo", "sddmm"});
  Case result = {{indices({edges}, owners), indices({edges}, rows.at("neighbour"))},
                 {},
                 {{"kernel", "build_csr"s},
                  {"owners", owners},
                  {"neighbours", rows.at("neighbour")},
                  {"kind", any_of({"sum", "sum", "max", "min"})},
                  {"op", any_of({"mul", "mul", "mul", "add", "sub", "div"})},
                  {"compared_op", any_of({"mul", "mul", "mul", "add", "sub", "div"})}}};
  if (kernel == "spmm_csr") {
    result.outputs = {zeros(DType::kInt32, {owners + 1}), zeros(DType::kInt32, {edges, 2})};
    kernels().at("build_csr")(result.as_call({}));
    result.inputs = result.outputs;
  }
  result.options["kernel"] = kernel;

  const auto some_features = [&] {
    Shape some = features;
    for (int64_t& length : some) length = one_in(4) ? 1 : length;
    return some;
  };
  const auto add_table = [&](const char* name, bool exists, const std::string& role, Shape shape) {
    result.options[name] = exists ? role : "none";
    if (exists) result.inputs.push_back(floats(with_rows(rows.at(role), std::move(shape))));
  };
  const auto add_any_table = [&](const char* name, bool exists) {
    add_table(name, exists, any_of({"owner", "neighbour", "neighbour", "edge"}), some_features());
  };
  const Shape single(features.size(), 1);
  const bool has_contest = one_in(3);
  const bool has_dots = kernel == "spmm_csr" && one_in(3);
  add_any_table("first", !one_in(6));
  one_in(2) ? add_table("second", true, "edge", single) : add_any_table("second", one_in(2));
  add_any_table("divisor", one_in(6));
  add_any_table("x", has_contest);
  add_any_table("y", has_contest && one_in(2));
  add_any_table("best", has_contest);
  add_table("partner", has_dots, "owner", features);
  add_table("counts", kernel != "sddmm" && one_in(4), "owner", single);
  result.outputs = {zeros(float_type_, kernel == "sddmm" ? with_rows(edges, some_features())
                                                         : with_rows(owners, features))};
  if (has_dots) result.outputs.push_back(zeros(float_type_, with_rows(edges, single)));
  return result;
}

JAXOPS_CASES(distance, 2) {
  const bool is_upper = one_in(3);
  const int64_t items = size(3);
  const int64_t features = size(one_in(4) ? 1100 : 40);
  const int64_t pairs = kMaxWork / (items + 1) / (features + 8);
  const int64_t rows = size(is_upper ? static_cast<int64_t>(std::sqrt(2 * pairs)) : 600);
  const int64_t columns = is_upper ? rows : size(std::min<int64_t>(pairs / (rows + 1), 1200));
  const Shape x = {items, rows, features};
  const Shape y = {items, columns, features};
  const Shape values = is_upper ? Shape{items, rows * (rows - 1) / 2} : Shape{items, rows, columns};
  const std::string kernel = any_of({"distances", "cdist_jvp", "cdist_vjp"});
  const std::string by = any_of({"x", "y", "both"});
  const int64_t p = one_in(3) ? 1 : 2;
  Case result = {{floats(x), floats(y)},
                 {zeros(float_type_, values)},
                 {{"kernel", kernel},
                  {"pairs", is_upper ? "upper"s : "all"s},
                  {"p", p},
                  {"squared", kernel == "distances" && p == 2 && one_in(3)},
                  {"by", by}}};
  if (kernel == "distances") return result;
  kernels().at("distances")(result.as_call({}));
  const Buffer norms = one_in(4) ? floats(values) : result.outputs[0];
  if (kernel == "cdist_jvp") {
    result.inputs.insert(result.inputs.end(), {floats(x), floats(y), norms});
  } else {
    result.inputs.insert(result.inputs.end(), {norms, floats(values)});
    result.outputs.clear();
    if (by != "y") result.outputs.push_back(zeros(float_type_, x));
    if (by != "x") result.outputs.push_back(zeros(float_type_, y));
  }
  return result;
}

JAXOPS_CASES(matrix, 2) {
  const std::string kernel = any_of({"factor", "lu_vjp", "substitute", "determinant", "cofactors"});
  const int64_t height = size(one_in(3) ? 64 : 8);
  const bool takes_rectangles = kernel == "factor" || kernel == "lu_vjp";
  const int64_t width = takes_rectangles && one_in(2) ? size(64) : height;
  const int64_t steps = std::min(height, width);
  const int64_t items = size(kMaxWork / 2 / (height * width + 16) / (steps + 4));
  const Shape shape = {items, height, width};
  Case result = {{floats(shape)},
                 {zeros(float_type_, kernel == "determinant" ? Shape{items} : shape)},
                 {{"kernel", kernel},
                  {"pivot", one_in(2)},
                  {"transpose", one_in(2)},
                  {"triangles", any_of({"L", "U", "LU"})}}};
  if (kernel == "factor") result.outputs.push_back(zeros(DType::kInt32, {items, steps}));
  if (kernel == "substitute") result.outputs = {zeros(float_type_, {items, height, size(9)})};
  if (kernel == "substitute" || kernel == "lu_vjp") {
    result.inputs.push_back(floats(result.outputs[0].shape));
    if (!one_in(3)) result.inputs.push_back(indices({items, steps}, height));
  }
  return result;
}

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

JAXOPS_CASES(resampling, 1) {
  const int64_t inner = one_in(2) ? 1 : size(12);
  const Shape old = {size(8), size(150), size(90), inner};
  Case result = {{floats(old)}, {}, {{"kernel", "resample"s}}};
  Shape resized = old;
  for (const size_t axis : {1, 2}) {
    resized[axis] = size(150);
    const Shape table = {resized[axis], size(4)};
    result.inputs.push_back(indices(table, old[axis]));
    result.inputs.push_back(floats(table));
  }
  result.outputs.push_back(zeros(float_type_, resized));
  return result;
}

JAXOPS_CASES(blending, 2) {
  const Shape planes = {size(3), size(11), size(900)};
  const Shape corners = {planes[0], size(8), size(5000)};
  const std::array<Shape, 3> parts = {planes, corners, Shape{planes[0], planes[1], corners[2]}};
  const auto wanted = static_cast<size_t>(up_to(2));
  Case result = {
      {indices(corners, planes[2])},
      {zeros(float_type_, parts[wanted])},
      {{"kernel", "blend"s}, {"wanted", std::array{"planes"s, "weights"s, "samples"s}[wanted]}}};
  for (size_t part = 0; part < parts.size(); ++part) {
    if (part != wanted) result.inputs.push_back(floats(parts[part]));
  }
  return result;
}

JAXOPS_CASES(search, 2) {
  const int64_t items = size(3);
  const int64_t features = size(one_in(2) ? 4 : 40);
  const int64_t count = size(400);
  Case result = {cloud(items, count, features), {}, {{"kernel", "farthest_points"s}}};
  if (one_in(3)) {
    result.inputs.push_back(indices({items}, count));
    result.outputs = {zeros(DType::kInt32, {items, size(50)})};
    return result;
  }
  for (const Buffer& part : cloud(items, size(5000 / (features + 6)), features)) {
    result.inputs.push_back(part);
  }
  constexpr std::array kOrders = {2.0, 2.0, 2.0, 1.0, 0.5, std::numeric_limits<double>::infinity()};
  const Shape shape = {items, count, size(one_in(8) ? 200 : 8)};
  result.outputs = {zeros(float_type_, shape), zeros(DType::kInt32, shape)};
  result.options = {{"kernel", "nearest_points"s},
                    {"skips_self", one_in(2)},
                    {"p", kOrders[engine_() % kOrders.size()]}};
  return result;
}

JAXOPS_CASES(radius, 1) {
  const int64_t features = size(one_in(3) ? 30 : 3);
  const int64_t periods = features <= 3 ? up_to(features) : 0;
  const int64_t capacity = size(20'000);
  Case result = {
      cloud(1, size(periods > 1 ? 100 : 600), features),
      {zeros(DType::kInt32, {capacity}), zeros(DType::kInt32, {capacity}),
       zeros(DType::kInt32, {capacity, periods}), zeros(DType::kInt32, {})},
      {{"kernel", "points_within"s},
       {"loop", one_in(2)},
       {"half", one_in(3)},
       {"max_neighbors", one_in(3) ? size(20) : int64_t{std::numeric_limits<int32_t>::max()}}}};
  const double usual = static_cast<double>(up_to(20) * features) / 40;
  result.inputs.push_back(one_in(8) ? floats({}) : scalar(usual));
  const int64_t lattices = one_in(2) ? 1 : size(5);
  result.inputs.push_back(floats({lattices, periods, features}));
  result.inputs.push_back(random_bytes(DType::kBool, {lattices, periods}));
  for (char& flag : result.inputs.back().bytes) flag &= 0x41;  // A quarter of them are 0.
  if (one_in(3)) result.inputs.push_back(floats({result.inputs[1].shape[1]}));
  return result;
}

JAXOPS_CASES(rows, 1) {
  const int64_t items = one_in(2) ? 1 : 1 + size(20);
  const Shape table = {items, 1 + size(3000 / (items + 1)), one_in(3) ? 1 : 1 + size(100)};
  const Shape rows = {items, size(40000 / (items + 1)), table[2]};
  const Buffer index = indices({one_in(2) ? 1 : items, rows[1]}, table[1]);
  const bool fills = one_in(2);
  switch (up_to(3)) {
    case 0:
      return {{indices({rows[1]}, table[1])},
              {zeros(DType::kInt32, {rows[1]})},
              {{"kernel", "first_occurrences"s}}};
    case 1:
      return {{floats(fills ? Shape{items} : table), index, floats(rows)},
              {zeros(float_type_, table)},
              {{"kernel", "add_rows"s},
               {"fills", fills},
               {"items", items},
               {"width", table[2]},
               {"longest", std::array<int64_t, 3>{1, 20, 1024}[up_to(2)]}}};
    default:
      const auto dtype = static_cast<DType>(1 + up_to(5));  // Any but bool.
      return {{random_bytes(dtype, table), index, random_bytes(dtype, {})},
              {zeros(dtype, rows)},
              {{"kernel", "gather_rows"s}, {"items", items}, {"width", table[2]}}};
  }
}

JAXOPS_CASES(small, 1) {
  const int64_t rows = size(600);
  const int64_t depth = size(rows < 100 ? 900 : 150);
  const int64_t columns = size(200);
  if (one_in(4)) {
    const int64_t inner = one_in(2) ? 1 : columns;
    return {{floats({rows / 30, depth, inner})},
            {zeros(float_type_, {rows / 30, inner})},
            {{"kernel", "small_sum"s}, {"first", int64_t{1}}, {"end", int64_t{2}}}};
  }
  const bool is_transposed = one_in(2);
  return {
      {floats(is_transposed ? Shape{depth, rows} : Shape{rows, depth}), floats({depth, columns})},
      {zeros(float_type_, {rows, columns})},
      {{"kernel", "small_product"s}, {"transposed", is_transposed}}};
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
