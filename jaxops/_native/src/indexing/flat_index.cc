// Resolving the indices of a write and checking them, in one pass. XLA takes a pass for each.
#include <array>
#include <limits>

#include "kernels.h"

namespace jaxops {
namespace {

constexpr int kMaxDepth = 4;
constexpr uint32_t kMaxSize = std::numeric_limits<int32_t>::max();
constexpr int64_t kIndicesPerTask = 1 << 15;

// The axes that coordinates address. The numbers are unsigned, so that arithmetic on them may wrap.
struct Axes {
  int64_t depth;
  bool truncates;
  std::array<uint32_t, kMaxDepth> sizes = {};
  uint32_t total = 1;
};

// Returns whether a coordinate is bad.
template <int kDepth = kMaxDepth>
bool flatten(const int32_t* __restrict coordinates, int32_t* __restrict flat, Range range,
             const Axes axes) {
  if constexpr (kDepth > 1) {
    if (axes.depth < kDepth) return flatten<kDepth - 1>(coordinates, flat, range, axes);
  }
  const uint32_t wrap_mask = axes.truncates ? 0 : ~0U;
  uint32_t is_any_outside = 0;
  uint32_t highest = 0;  // A negative coordinate counts as a very high one.
  for (int64_t i = range.begin; i < range.end; ++i) {
    uint32_t index = 0;
    uint32_t is_outside = 0;
    for (int axis = 0; axis < kDepth; ++axis) {
      const int32_t given = coordinates[i * kDepth + axis];
      const uint32_t size = axes.sizes[axis];
      const uint32_t position = static_cast<uint32_t>(given) + (given < 0 ? size & wrap_mask : 0);
      index = index * size + position;
      is_outside |= position >= size ? 1 : 0;
      highest = std::max(highest, static_cast<uint32_t>(given));
    }
    flat[i] = static_cast<int32_t>(is_outside != 0 ? axes.total : index);
    is_any_outside |= is_outside;
  }
  return axes.truncates ? highest >= kMaxSize : is_any_outside != 0;
}

}  // namespace

// (coordinates, sizes; "truncates") -> row-major indices, and whether any coordinate is bad.
// A negative one counts from the end, and one out of range gives the product of the sizes. With
// "truncates", negative ones are out of range, and only they and the highest int32 are bad.
JAXOPS_KERNEL(flat_index) {
  const int64_t count = call.input(0).size(0);
  Axes axes = {call.input(0).size(1), call.flag("truncates")};
  require(axes.depth > 0 && axes.depth <= kMaxDepth, "one to four coordinates");
  const int32_t* coordinates = call.input(0).as<int32_t>({count, axes.depth});
  const int32_t* sizes = call.input(1).as<int32_t>({axes.depth});
  auto* flat = call.output(0).as<int32_t>({count});
  bool* is_faulty = call.output(1).as<bool>({});
  for (int64_t axis = 0; axis < axes.depth; ++axis) {
    const int64_t total = int64_t{axes.total} * sizes[axis];
    require(total > 0 && total <= kMaxSize, "sizes that fit an int32");
    axes.sizes[axis] = static_cast<uint32_t>(sizes[axis]);
    axes.total = static_cast<uint32_t>(total);
  }
  std::atomic<bool> is_any_bad{false};
  const int64_t tasks = ceil_div(count, kIndicesPerTask);
  for_each_task(call.pool, tasks, count * axes.depth, [&](int64_t task) {
    if (flatten(coordinates, flat, nth_range(task, kIndicesPerTask, count), axes))
      is_any_bad = true;
  });
  *is_faulty = is_any_bad;
}

}  // namespace jaxops
