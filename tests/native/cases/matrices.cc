// Random calls of the kernels for matrix products, factorisations and solves.
#include "../generator.h"

namespace jaxops::fuzz {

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

JAXOPS_CASES(decompositions, 3) {
  const std::string name = any_of({"svd", "eigh", "qr"});
  const int64_t height = 1 + up_to(one_in(3) ? 15 : 4);
  const int64_t width = name == "eigh" || one_in(2) ? height : 1 + up_to(15);
  const int64_t side = std::max(height, width);
  const int64_t steps = std::min(height, width);
  const int64_t most = kMaxWork / 4 / (side * side + 1) / (steps + 4);
  const int64_t items = one_in(2) ? up_to(most) : size(20);
  const bool is_full = one_in(2);
  const auto kind = is_full ? std::pair("full"s, "complete"s) : std::pair("reduced"s, "reduced"s);
  const Shape matrices = {items, height, width};
  const Shape values = {items, steps};
  const Shape left = {items, height, is_full ? height : steps};
  const Shape right = {items, is_full ? width : steps, width};
  const Shape r = {items, left[2], width};

  if (one_in(2)) {
    Case result = {
        {floats(matrices)},
        {zeros(float_type_, name == "qr" ? r : values)},
        {{"kernel", name}, {"upper", one_in(2)}, {"vectors", kind.first}, {"mode", kind.second}}};
    if (name != "eigh" && !is_full && one_in(2)) {
      result.options["vectors"] = "none"s;
      result.options["mode"] = "r"s;
      return result;
    }
    result.outputs.push_back(zeros(float_type_, left));
    if (name == "svd") result.outputs.push_back(zeros(float_type_, right));
    return result;
  }

  using Factors = std::vector<std::pair<std::string, Shape>>;
  const std::map<std::string, Factors> factors = {
      {"svd", {{"has_u", left}, {"has_values", values}, {"has_vh", right}}},
      {"eigh", {{"has_values", values}, {"has_vectors", left}}},
      {"qr", {{"has_q", left}, {"has_r", r}}}};
  Case result = {{},
                 {zeros(float_type_, matrices)},
                 {{"kernel", name + "_vjp"}, {"upper", one_in(2)}, {"is_full", is_full}}};
  result.inputs.push_back(floats(matrices));
  for (const auto& factor : factors.at(name)) result.inputs.push_back(floats(factor.second));
  for (const auto& [flag, shape] : factors.at(name)) {
    const bool is_given = !one_in(3);
    result.options[flag] = is_given;
    if (is_given) result.inputs.push_back(floats(shape));
  }
  return result;
}

JAXOPS_CASES(batched_product, 1) {
  const int64_t rows = size(16);
  const int64_t depth = size(16);
  const int64_t columns = size(20);
  const int64_t items = one_in(2) ? up_to(kMaxWork / 8 / (rows + 1) / (depth + 4)) : size(20);
  return {{floats({items, rows, depth}), floats({items, depth, columns})},
          {zeros(float_type_, {items, rows, columns})},
          {{"kernel", "batched_product"s}}};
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

}  // namespace jaxops::fuzz
