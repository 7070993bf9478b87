// Reading the windows from a call, and cutting them into phases and boxes.
#include "windows/geometry.h"

#include <limits>

namespace jaxops {
namespace {

// A box is no wider than this if it can be taller, so that its taps read few pixels outside it.
constexpr int64_t kBoxWidth = 64;

int64_t phases_along(const WindowAxis& axis) { return std::min(axis.stride, axis.size); }

}  // namespace

Geometry::Geometry(const Call& call, const Array& images, const Array& responses) {
  require(images.elements() > 0 && responses.elements() > 0, "arrays that are not empty");
  constexpr int64_t kLimit = std::numeric_limits<int32_t>::max();
  axes[0] = {images.size(0), images.size(0)};
  windows = images.size(0);
  for (int i = 1; i < kAxes; ++i) {
    const auto option = [&](const char* name) { return call.count(name + std::to_string(i)); };
    WindowAxis axis = {images.size(i),   responses.size(i),  option("kernel"),
                       option("stride"), option("dilation"), option("before")};
    require(std::min({axis.kernel, axis.stride, axis.dilation}) > 0, "positive steps");
    taps *= axis.kernel;
    require(std::max({taps, axis.size, axis.count}) <= kLimit, "sizes that fit int32");
    // With a single window the stride has no effect. A long one puts each pixel in a phase of its
    // own, which has only that pixel's tap.
    if (axis.count == 1) axis.stride = std::max(axis.stride, axis.size);
    windows *= axis.count;
    axes[i] = axis;
  }
}

Shape Geometry::image_shape(int64_t channels) const {
  return {axes[0].size, axes[1].size, axes[2].size, axes[3].size, channels};
}

Shape Geometry::response_shape(int64_t channels) const {
  return {axes[0].count, axes[1].count, axes[2].count, axes[3].count, channels};
}

Sweeps forward_sweeps(const Geometry& geometry) {
  Sweeps sweeps{};
  for (int i = 0; i < kAxes; ++i) {
    const WindowAxis& axis = geometry.axes[i];
    sweeps[i] = {axis.count, axis.stride, axis.size, {}, axis.count};
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      sweeps[i].taps.push_back({tap, tap * axis.dilation - axis.before});
    }
  }
  return sweeps;
}

int64_t count_phases(const Geometry& geometry) {
  int64_t count = 1;
  for (const WindowAxis& axis : geometry.axes) count *= phases_along(axis);
  return count;
}

Sweeps backward_sweeps(const Geometry& geometry, int64_t phase) {
  Sweeps sweeps{};
  for (int i = kAxes - 1; i >= 0; --i) {
    const WindowAxis& axis = geometry.axes[i];
    const int64_t first = phase % phases_along(axis);
    phase /= phases_along(axis);
    const int64_t count = ceil_div(axis.size - first, axis.stride);
    sweeps[i] = {count, 1, axis.count, {}, axis.size, first, axis.stride};
    // Without a dilation the phase's taps are known, and the others need not be tried.
    const int64_t period = axis.dilation == 1 ? axis.stride : 1;
    for (int64_t tap = (first + axis.before) % period; tap < axis.kernel; tap += period) {
      const int64_t start = first + axis.before - tap * axis.dilation;
      if (start % axis.stride == 0) sweeps[i].taps.push_back({tap, start / axis.stride});
    }
  }
  return sweeps;
}

Boxes::Boxes(const Sweeps& sweeps, int64_t max_pixels) {
  for (int i = kAxes - 1; i >= 0; --i) {
    int64_t limit = max_pixels / pixels_;
    if (i == kAxes - 1 && sweeps[i - 1].taps.size() > 1) {
      limit = std::min(limit, std::max(kBoxWidth, limit / sweeps[i - 1].count));
    }
    lengths_[i] = even_part(sweeps[i].count, limit);
    counts_[i] = ceil_div(sweeps[i].count, lengths_[i]);
    pixels_ *= lengths_[i];
    count_ *= counts_[i];
  }
}

Box Boxes::nth(int64_t number, const Sweeps& sweeps) const {
  Box box{};
  for (int i = kAxes - 1; i >= 0; --i) {
    box[i] = nth_range(number % counts_[i], lengths_[i], sweeps[i].count);
    number /= counts_[i];
  }
  return box;
}

void locate_results(const Sweeps& sweeps, const Box& box, int64_t pitch,
                    ScratchVector<int64_t>& offsets) {
  for (const Sweep& sweep : sweeps) pitch *= sweep.results;
  offsets.assign(1, 0);
  for (int i = 0; i < kAxes; ++i) {
    const Sweep& sweep = sweeps[i];
    pitch /= sweep.results;
    refine(offsets, box[i].size(),
           [&](int64_t j) { return (sweep.first + (box[i].begin + j) * sweep.spacing) * pitch; });
  }
}

}  // namespace jaxops
