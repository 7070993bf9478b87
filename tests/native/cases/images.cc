// Random calls of the kernels for convolutions, pools, resizing and sampling.
#include <array>
#include <cmath>

#include "../generator.h"
#include "products/product.h"

namespace jaxops::fuzz {
namespace {

// The kernels must be safe for any options, so the counts of windows need not fit the images.
struct Windows {
  [[nodiscard]] Shape images(int64_t channels) const {
    return {items, sizes[0], sizes[1], sizes[2], channels};
  }
  [[nodiscard]] Shape responses(int64_t channels) const {
    return {items, counts[0], counts[1], counts[2], channels};
  }

  int64_t items = 1;
  int64_t taps = 1;
  std::array<int64_t, 3> sizes = {1, 1, 1};
  std::array<int64_t, 3> counts = {1, 1, 1};
  std::map<std::string, Option> options;
};

struct WindowGenerator : Generator {
  int64_t positive(int64_t max) { return std::max<int64_t>(size(max), 1); }
  int64_t step() { return one_in(40) ? INT32_MAX - up_to(1) : one_in(2) ? 1 : 1 + up_to(3); }

  // The taps of all windows number about `budget` at most, and so do the pixels.
  Windows windows(int64_t budget, bool dilates) {
    Windows made;
    const int64_t rank = 1 + up_to(2);
    const bool is_pointwise = one_in(5);
    for (int64_t axis = 0; axis < 3; ++axis) {
      const double share = std::pow(budget, 1 / static_cast<double>(3 - axis));
      const int64_t room = axis < 3 - rank ? 1 : std::llround(share);
      const bool slides = axis >= 3 - rank && !is_pointwise;
      const int64_t kernel =
          slides ? 1 + up_to(std::min<int64_t>(room - 1, one_in(9) ? 40 : 2)) : 1;
      const int64_t stride = slides || one_in(8) ? step() : 1;
      const int64_t dilation = slides && dilates ? step() : 1;
      const int64_t before = slides ? step() - 1 : 0;
      const int64_t most = std::max<int64_t>(room / kernel, 1);
      const int64_t length = one_in(4) ? positive(most) : most - up_to(most / 2);
      const int64_t fitting = (length + 2 * before - (kernel - 1) * dilation - 1) / stride + 1;
      made.sizes[axis] = length;
      made.counts[axis] = one_in(5) ? positive(most) : std::clamp<int64_t>(fitting, 1, most);
      made.taps *= kernel;
      budget = std::max<int64_t>(budget / kernel / std::max(length, made.counts[axis]), 1);
      const std::string number = std::to_string(axis + 1);
      made.options.insert({{"kernel" + number, kernel},
                           {"stride" + number, stride},
                           {"dilation" + number, dilation},
                           {"before" + number, before}});
    }
    made.items = positive(std::min<int64_t>(budget, 5));
    return made;
  }

  // Often a power of two, for which there are special loops.
  int64_t channels(int64_t max) {
    return one_in(2) ? positive(max) : std::min(int64_t{1} << up_to(6), max);
  }
};

}  // namespace

JAXOPS_CASES(convolutions, 4) {
  WindowGenerator draw{Generator(engine_())};
  const int64_t groups = one_in(2) ? 1 : draw.channels(70);
  const int64_t channels = draw.channels(one_in(6) ? 900 / groups : 1 + 100 / groups);
  const int64_t filters = one_in(4) ? channels : draw.channels(1 + 150 / groups);
  const int64_t pixel_work = groups * (channels + 3) * (filters + 3);
  const Windows windows = draw.windows(1 + 2 * kMaxWork / pixel_work, true);
  const Shape images = windows.images(groups * channels);
  const Shape responses = windows.responses(groups * filters);
  const Shape weights = {groups * filters, channels * windows.taps};
  Case result = {{}, {}, windows.options};
  result.options["groups"] = groups;
  if (one_in(3)) {
    result.options["kernel"] = "filter_gradient"s;
    result.inputs = {floats(images), floats(responses)};
    result.outputs = {zeros(float_type_, weights)};
    return result;
  }
  const bool is_transposed = one_in(2);
  const Shape& shape = is_transposed ? images : responses;
  const int64_t results = shape.back();
  const bool is_packed = groups == 1 && results > kLanes<float> && !is_transposed && one_in(2);
  const int64_t width = float_type_ == DType::kFloat32 ? kPanelWidth<float> : kPanelWidth<double>;
  const Shape panels = {ceil_div(results, width), weights[0] * weights[1] / results, width};
  result.inputs = {floats(is_transposed ? responses : images),
                   floats(is_packed ? panels : weights)};
  result.outputs = {zeros(float_type_, shape)};
  result.options.insert({{"kernel", "convolve"s},
                         {"transposed", is_transposed},
                         {"packed", is_packed},
                         {"activation", any_of({"none", "relu", "relu6", "hardswish", "silu"})}});
  for (const std::string name : {"scale", "shift", "residual"}) {
    const bool is_given = one_in(2);
    result.options[name] = is_given;
    if (is_given) result.inputs.push_back(floats(name == "residual" ? shape : Shape{shape.back()}));
  }
  return result;
}

JAXOPS_CASES(pools, 2) {
  WindowGenerator draw{Generator(engine_())};
  const int64_t channels = draw.channels(100);
  const Windows windows = draw.windows(kMaxWork / (channels + 4), false);
  const Shape images = windows.images(channels);
  const Shape responses = windows.responses(channels);
  if (one_in(2)) {
    Case result = {{floats(images)},
                   {zeros(float_type_, responses), zeros(DType::kInt32, responses)},
                   windows.options};
    result.options["kernel"] = "window_maxima"s;
    return result;
  }
  const bool is_transposed = one_in(2);
  Case result = {{floats(is_transposed ? responses : images),
                  floats({responses[1] * responses[2] * responses[3]})},
                 {zeros(float_type_, is_transposed ? images : responses)},
                 windows.options};
  result.options.insert({{"kernel", "window_means"s}, {"transposed", is_transposed}});
  return result;
}

JAXOPS_CASES(spread_maxima, 1) {
  const int64_t items = size(4);
  const int64_t channels = size(40);
  const int64_t most = kMaxWork / 4 / (items * channels + 1);
  const Shape windows = {items, size(most), channels};
  const int64_t pixels = size(most);
  return {{floats(windows), indices(windows, pixels)},
          {zeros(float_type_, {items, pixels, channels})},
          {{"kernel", "spread_maxima"s}}};
}

JAXOPS_CASES(transposes, 1) {
  const int64_t items = size(3);
  int64_t rows = size(600);
  int64_t columns = size(kMaxWork / 2 / (items * rows + 1));
  if (one_in(2)) std::swap(rows, columns);
  return {{floats({items, rows, columns})},
          {zeros(float_type_, {items, columns, rows})},
          {{"kernel", "transpose_matrices"s}}};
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

}  // namespace jaxops::fuzz
