// Random calls of the kernels for norms, attention and recurrent layers.
#include "../generator.h"

namespace jaxops::fuzz {

JAXOPS_CASES(norms, 3) {
  float_type_ = DType::kFloat32;
  const int64_t groups = 1 + size(5);
  const int64_t channels = groups * (1 + size(70));
  const int64_t after = one_in(2) ? 1 : 1 + size(100);
  const int64_t most = kMaxWork / 4 / channels / after;
  const int64_t before = one_in(3) ? 1 : 1 + size(most / 2);
  const int64_t items = 1 + (one_in(2) ? up_to(most / before) : size(2));
  const Shape flat = {items * before * channels * after};
  Case result = {{floats(flat)},
                 {zeros(float_type_, flat)},
                 {{"items", items},
                  {"before", before},
                  {"channels", channels},
                  {"after", after},
                  {"groups", groups},
                  {"epsilon", one_in(3) ? 0 : 1e-5},
                  {"centred", !one_in(3)}}};
  const bool is_forward = one_in(2);
  result.options["kernel"] = is_forward ? "normalise"s : "normalise_vjp"s;
  if (is_forward) {
    if (after == 1 && !one_in(3)) {
      result.options["kernel"] = "column_moments"s;
      result.outputs.clear();
    } else {
      for (int i = 0; i < 2; ++i) result.inputs.push_back(floats({channels}));
    }
    for (int i = 0; i < 4; ++i) result.outputs.push_back(zeros(float_type_, {items, groups}));
    return result;
  }
  result.inputs.push_back(floats(flat));
  result.inputs.push_back(floats({channels}));
  for (int i = 0; i < 4; ++i) result.inputs.push_back(floats({items, groups}));
  for (int i = 0; i < 2; ++i) result.outputs.push_back(zeros(float_type_, {channels}));
  return result;
}

JAXOPS_CASES(attention, 3) {
  const int64_t batch = 1 + up_to(1);
  const int64_t groups = 1 + up_to(1);
  const int64_t heads = groups * (1 + up_to(2));
  const int64_t width = 1 + size(70);
  const int64_t value_width = one_in(2) ? width : 1 + size(70);
  const int64_t keys = 1 + size(600);
  const int64_t most = 2 * kMaxWork / (batch * heads * keys * (width + value_width + 16));
  const int64_t queries = 1 + (one_in(2) ? up_to(std::min<int64_t>(most, 400)) : size(6));
  const std::vector<Shape> operands = {{batch, queries, heads, width},
                                       {batch, keys, groups, width},
                                       {batch, keys, groups, value_width}};
  const Shape mixed = {batch, queries, heads, value_width};
  const Shape statistics = {batch, heads, queries};
  const bool is_masked = !one_in(3);
  Case result = {{}, {}, {{"causal", one_in(2)}, {"masked", is_masked}, {"scale", 0.25}}};
  for (const Shape& shape : operands) result.inputs.push_back(floats(shape));
  if (is_masked) {
    Shape shape = {batch, heads, queries, keys};
    for (int64_t& length : shape) length = one_in(2) ? 1 : length;
    result.inputs.push_back(one_in(2) ? floats(shape) : flags(shape));
  }
  const bool is_forward = one_in(2);
  result.options["kernel"] = is_forward ? "attend"s : "attend_vjp"s;
  const std::vector<Shape> results = {mixed, statistics, statistics};
  if (!is_forward) {
    result.inputs.push_back(floats(mixed));
    for (const Shape& shape : results) result.inputs.push_back(floats(shape));
  }
  for (const Shape& shape : is_forward ? results : operands) {
    result.outputs.push_back(zeros(float_type_, shape));
  }
  return result;
}

JAXOPS_CASES(recurrent_layers, 3) {
  float_type_ = DType::kFloat32;
  const std::string cell = any_of({"lstm", "gru", "tanh", "relu"});
  const int64_t width = 1 + size(one_in(8) ? 200 : 40);
  const int64_t gated = width * (cell == "lstm" ? 4 : cell == "gru" ? 3 : 1);
  const int64_t batch = 1 + size(60);
  const int64_t most = 2 * kMaxWork / (batch * gated * (width + 32));
  const int64_t time = 1 + (one_in(2) ? up_to(std::min<int64_t>(most, 200)) : size(3));
  const std::vector<Shape> states(cell == "lstm" ? 2 : 1, {batch, width});
  const std::vector<Shape> histories(states.size(), {time, batch, width});
  const std::vector<Shape> terms(cell == "gru" ? 2 : 1, {time, batch, gated});
  const Buffer is_valid = flags({time, batch});
  const bool is_forward = one_in(2);
  Case result = {{floats({gated, width}), is_valid},
                 {},
                 {{"kernel", is_forward ? "recurrence"s : "recurrence_vjp"s},
                  {"cell", cell},
                  {"reverse", one_in(2)}}};
  using Arrays = std::vector<std::vector<Shape>>;
  const Arrays inputs = is_forward ? Arrays{{terms[0]}, {Shape{gated}}, states}
                                   : Arrays{{histories[0]}, states, histories, terms};
  const Arrays outputs =
      is_forward ? Arrays{{histories[0]}, states, histories, terms} : Arrays{terms, states};
  for (const auto& shapes : inputs) {
    for (const Shape& shape : shapes) result.inputs.push_back(floats(shape));
  }
  for (const auto& shapes : outputs) {
    for (const Shape& shape : shapes) result.outputs.push_back(zeros(float_type_, shape));
  }
  return result;
}

}  // namespace jaxops::fuzz
