// What the norms' kernels share: the layout (items, before, channels, after) of a flat float32
// array, and each group's moments. `_ops/normalisation/layout.py` and `moments.py` explain both.
#pragma once

#include "call.h"
#include "simd.h"

namespace jaxops {

struct Layout {
  // Reads each field from the option of its name. The first input must have that many elements.
  explicit Layout(const Call& call)
      : items(call.count("items")),
        before(call.count("before")),
        channels(call.count("channels")),
        after(call.count("after")),
        groups(call.count("groups")) {
    require(groups > 0 && channels % groups == 0, "groups of equal size");
    int64_t rest = call.input(0).elements();
    for (const int64_t size : {items, before, channels, after}) {
      require(size > 0 && rest >= size, "sizes that fit the array");
      rest /= size;
    }
  }

  [[nodiscard]] Shape shape() const { return {elements()}; }
  [[nodiscard]] int64_t elements() const { return items * before * channels * after; }
  [[nodiscard]] int64_t group_channels() const { return channels / groups; }
  [[nodiscard]] int64_t group_size() const { return before * group_channels() * after; }

  // Each group is one run, with a weight for each element, as in layer norm.
  [[nodiscard]] bool has_rows() const { return before == 1 && after == 1; }
  // Each channel is a column of a matrix, as with channels last. Otherwise it is a few long runs.
  [[nodiscard]] bool has_columns() const { return before > 1 && after == 1; }

  // Tasks take several groups; or with columns, several rows of one item.
  [[nodiscard]] int64_t groups_per_task() const { return ceil_div(1 << 15, group_size()); }
  [[nodiscard]] int64_t rows_per_task() const {
    return std::max<int64_t>((1 << 16) / channels, 64);
  }
  [[nodiscard]] int64_t tasks_per_item() const { return ceil_div(before, rows_per_task()); }

  // Where a group's first channel starts. Groups are numbered through the whole batch.
  [[nodiscard]] int64_t start_of(int64_t group) const {
    return (group / groups * before * channels + group % groups * group_channels()) * after;
  }

  int64_t items;
  int64_t before;
  int64_t channels;
  int64_t after;
  int64_t groups;
};

// Calls `visit(V{}, i)` for each whole vector, and then with a scalar V for the rest.
template <int kWidth = kLanes<float>, class Visit>
JAXOPS_INLINE void for_vectors(int64_t length, Visit visit) {
  int64_t i = 0;
  for (; i + kWidth <= length; i += kWidth) visit(Vec<float, kWidth>{}, i);
  for (; i < length; ++i) visit(float{}, i);
}

// Down a column, this many rows are summed in registers.
constexpr int64_t kRowsAtOnce = 16;

// The moments of one group, or of one group in each lane.
template <class V>
struct Standardiser {
  JAXOPS_INLINE V operator()(V x) const { return (x * scale - origin - offset) * rstd; }

  template <class Wide>
  [[nodiscard]] JAXOPS_INLINE Standardiser<Wide> as() const {
    return {splat<Wide>(scale), splat<Wide>(origin), splat<Wide>(offset), splat<Wide>(rstd)};
  }

  V scale;
  V origin;
  V offset;
  V rstd;
};

struct Moments {
  // From four arrays of shape (items, groups), and the option "epsilon".
  Moments(const Call& call, const Layout& layout, const std::vector<Array>& arrays, size_t first)
      : epsilon(call.number("epsilon")) {
    require(epsilon >= 0, "an epsilon that is not negative");
    require(arrays.size() >= first + 4, "four moments");
    float** fields[] = {&scale, &origin, &offset, &variance};
    for (float** field : fields) *field = arrays[first++].as<float>({layout.items, layout.groups});
  }

  [[nodiscard]] Standardiser<float> of(int64_t group) const {
    const double padded = variance[group] + epsilon * scale[group] * scale[group];
    const bool is_zero = padded < std::numeric_limits<float>::min();
    const auto rstd = static_cast<float>(is_zero ? 0 : 1 / std::sqrt(padded));
    return {scale[group], origin[group], offset[group], rstd};
  }

  double epsilon;
  float* scale = nullptr;
  float* origin = nullptr;
  float* offset = nullptr;
  float* variance = nullptr;
};

}  // namespace jaxops
