// How windows slide over a batch of images, whose shape is (items, depth, height, width, channels).
//
// The files of this folder use these words:
//   tap        one position within a window or a filter
//   responses  the array with one pixel for each window, such as a convolution's output
//   sources    what a pass reads: the images or, in a transposed pass, the responses
//   results    what it writes, which is the other of those two
//   box        a block of results that are computed together
//   band       a copy of the sources that one box reads
#pragma once

#include <array>

#include "call.h"
#include "scratch.h"

namespace jaxops {

// The items count as a first axis, along which each window has one tap.
constexpr int kAxes = 4;

// Tap t of window i reads the pixel `i * stride + t * dilation - before`.
struct WindowAxis {
  int64_t size;
  int64_t count;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
};

struct Geometry {
  // Reads the options "kernel1" to "kernel3", and likewise "stride", "dilation" and "before".
  // No array may be empty.
  Geometry(const Call& call, const Array& images, const Array& responses);

  [[nodiscard]] Shape image_shape(int64_t channels) const;
  [[nodiscard]] Shape response_shape(int64_t channels) const;

  std::array<WindowAxis, kAxes> axes{};
  int64_t taps = 1;
  int64_t windows = 1;  // Those of all items.
};

// A tap's index in the filters, and the offset at which it reads. See `Sweep`.
struct Tap {
  int64_t index;
  int64_t shift;
};

// Along one axis, result j reads the sources `j * step + tap.shift`, of which those outside
// [0, sources) are 0. It is written at `first + j * spacing`, in an axis of size `results`.
struct Sweep {
  int64_t count;
  int64_t step;
  int64_t sources;
  ScratchVector<Tap> taps;  // Their shifts rise or fall in order.
  int64_t results;
  int64_t first = 0;
  int64_t spacing = 1;
};

using Sweeps = std::array<Sweep, kAxes>;

// The sweeps of a convolution.
Sweeps forward_sweeps(const Geometry& geometry);

// A transposed convolution is computed phase by phase. A phase is the pixels whose coordinates have
// the same remainders modulo the strides. The same taps reach all of them, so no zero is
// multiplied.
int64_t count_phases(const Geometry& geometry);
Sweeps backward_sweeps(const Geometry& geometry, int64_t phase);

// A part of the results: a range of j along each axis.
using Box = std::array<Range, kAxes>;

// Boxes of about equal size that cover the results of some sweeps, or those of any later phase.
class Boxes {
 public:
  Boxes(const Sweeps& sweeps, int64_t max_pixels);

  [[nodiscard]] int64_t count() const { return count_; }
  [[nodiscard]] int64_t pixels() const { return pixels_; }
  // The box with this number, clipped to the given sweeps. It may be empty.
  [[nodiscard]] Box nth(int64_t number, const Sweeps& sweeps) const;

 private:
  std::array<int64_t, kAxes> lengths_{};
  std::array<int64_t, kAxes> counts_{};
  int64_t count_ = 1;
  int64_t pixels_ = 1;
};

// Replaces each offset by `count` of them: its sums with `offset(0)`, `offset(1)` and so on.
template <class Offset>
void refine(ScratchVector<int64_t>& offsets, int64_t count, Offset offset) {
  const auto coarse = static_cast<int64_t>(offsets.size());
  offsets.resize(coarse * count);
  for (int64_t i = count == 0 ? -1 : coarse - 1; i >= 0; --i) {
    const int64_t base = offsets[i];
    for (int64_t j = 0; j < count; ++j) offsets[i * count + j] = base + offset(j);
  }
}

// The offset of each result in a box, if pixels are `pitch` apart.
void locate_results(const Sweeps& sweeps, const Box& box, int64_t pitch,
                    ScratchVector<int64_t>& offsets);

}  // namespace jaxops
