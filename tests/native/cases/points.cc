// Random calls of the kernels for distances and neighbour searches.
#include <array>
#include <cmath>
#include <limits>

#include "../generator.h"
#include "kernels.h"

namespace jaxops::fuzz {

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
  result.inputs.push_back(flags({lattices, periods}));
  if (one_in(3)) result.inputs.push_back(floats({result.inputs[1].shape[1]}));
  return result;
}

}  // namespace jaxops::fuzz
