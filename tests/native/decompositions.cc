// Random calls of the kernels for small SVDs, eigendecompositions and QR factorisations.
#include "cases.h"

namespace jaxops::fuzz {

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
  if (name != "svd") result.inputs.push_back(floats(matrices));
  for (const auto& factor : factors.at(name)) result.inputs.push_back(floats(factor.second));
  for (const auto& [flag, shape] : factors.at(name)) {
    const bool is_given = !one_in(3);
    result.options[flag] = is_given;
    if (is_given) result.inputs.push_back(floats(shape));
  }
  return result;
}

}  // namespace jaxops::fuzz
