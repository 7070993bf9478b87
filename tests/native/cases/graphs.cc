// Random calls of the kernels for graphs, gathers and scatters.
#include <array>
#include <cstring>

#include "../generator.h"
#include "kernels.h"

namespace jaxops::fuzz {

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
  const bool has_best = one_in(3);
  const bool has_dots = kernel == "spmm_csr" && one_in(3);
  add_any_table("first", !one_in(6));
  one_in(2) ? add_table("second", true, "edge", single) : add_any_table("second", one_in(2));
  add_any_table("divisor", one_in(6));
  add_any_table("x", has_best);
  add_any_table("y", has_best && one_in(2));
  add_any_table("best", has_best);
  add_table("partner", has_dots, "owner", features);
  add_table("counts", kernel != "sddmm" && one_in(4), "owner", single);
  result.outputs = {zeros(float_type_, kernel == "sddmm" ? with_rows(edges, some_features())
                                                         : with_rows(owners, features))};
  if (has_dots) result.outputs.push_back(zeros(float_type_, with_rows(edges, single)));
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
               {"strict", one_in(4)},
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

JAXOPS_CASES(coordinates, 1) {
  const int64_t count = size(kMaxWork / 8);
  const int64_t depth = 1 + up_to(3);
  Buffer sizes = zeros(DType::kInt32, {depth});
  for (int64_t axis = 0; axis < depth; ++axis) {
    const auto length = static_cast<int32_t>(1 + size(200));
    std::memcpy(sizes.bytes.data() + axis * sizeof(length), &length, sizeof(length));
  }
  return {{indices({count, depth}, 1 + size(200)), sizes},
          {zeros(DType::kInt32, {count}), zeros(DType::kBool, {})},
          {{"kernel", "flat_index"s}, {"truncates", one_in(2)}}};
}

}  // namespace jaxops::fuzz
