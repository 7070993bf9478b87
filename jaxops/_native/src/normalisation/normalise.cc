// Batch, group, instance, layer and RMS norm of float32 arrays.
//
// The moments take one pass, in double precision, where no square of a float overflows. Values are
// first shifted by one of their own group, so a large mean cancels nothing.
#include "kernels.h"
#include "normalisation/layout.h"
#include "scratch.h"

namespace jaxops {
namespace {

// How many floats widen to one vector of doubles.
constexpr int kHalf = kLanes<double>;

// The sum of shifted values, and that of their squares.
template <class V>
struct Sums {
  template <class Narrow>
  JAXOPS_INLINE void add(const float* from, V shift) {
    const V value = convert<V>(load<Narrow>(from)) - shift;
    plain += value;
    squares += value * value;
  }

  V plain{};
  V squares{};
};

void add_run(Sums<double>& sums, const float* x, int64_t length, double shift) {
  constexpr int kChains = 4;
  Sums<Vec<double>> parts[kChains];
  const auto shifts = splat<Vec<double>>(shift);
  int64_t i = 0;
  while (i + int64_t{kChains} * kHalf <= length) {
    JAXOPS_UNROLL
    for (auto& part : parts) {
      part.add<Vec<float, kHalf>>(x + i, shifts);
      i += kHalf;
    }
  }
  for (; i + kHalf <= length; i += kHalf) parts[0].add<Vec<float, kHalf>>(x + i, shifts);
  for (; i < length; ++i) sums.add<float>(x + i, shift);
  sums.plain += sum_of_lanes(parts[0].plain + parts[1].plain + parts[2].plain + parts[3].plain);
  sums.squares +=
      sum_of_lanes(parts[0].squares + parts[1].squares + parts[2].squares + parts[3].squares);
}

// What both kernels need to find the moments of `x`, their first input.
struct Statistics {
  // The moments are the outputs from `first_output` on.
  Statistics(const Call& call, size_t first_output)
      : layout(call),
        is_centred(call.flag("centred")),
        x(call.input(0).as<float>(layout.shape())),
        moments(call, layout, call.outputs, first_output) {}

  [[nodiscard]] double shift_of(int64_t group) const {
    return is_centred ? x[layout.start_of(group)] : 0;
  }

  // Writes a group's moments, from the sums of its shifted values.
  void record(int64_t group, const Sums<double>& sums) const {
    const auto size = static_cast<double>(layout.group_size());
    const double shift = shift_of(group);
    const double rest = is_centred ? sums.plain / size : 0;
    const double variance = std::max(sums.squares / size - rest * rest, 0.0);
    // Within these bounds no square is lost in float32, and the derivative of `rstd` fits too.
    const double padded = variance + moments.epsilon;
    double scale = 1;
    if (variance > 0 && std::isfinite(variance) && (padded < 0x1p-63 || padded > 0x1p63)) {
      // The last digit of a large value becomes about 1.
      const double large = std::abs(shift + rest) + std::sqrt(padded);
      scale = std::ldexp(1.0, std::clamp(24 - std::ilogb(std::min(large, 1e45)), -126, 126));
    }
    moments.scale[group] = static_cast<float>(scale);
    moments.origin[group] = static_cast<float>((shift + rest) * scale);
    moments.offset[group] =
        static_cast<float>(shift * scale - moments.origin[group] + rest * scale);
    moments.variance[group] = static_cast<float>(variance * scale * scale);
  }

  Layout layout;
  bool is_centred;
  const float* x;
  Moments moments;
};

// Measures and normalises one group after another, each while it is still in cache.
struct Normalisation : Statistics {
  explicit Normalisation(const Call& call)
      : Statistics(call, 1),
        weight(call.input(1).as<float>({layout.channels})),
        bias(call.input(2).as<float>({layout.channels})),
        y(call.output(0).as<float>(layout.shape())) {}

  void of_group(int64_t group) const {
    const int64_t start = layout.start_of(group);
    const int64_t width = layout.group_channels();
    const int64_t pitch = layout.channels * layout.after;
    Sums<double> sums;
    for (int64_t i = 0; i < layout.before; ++i) {
      add_run(sums, x + start + i * pitch, width * layout.after, shift_of(group));
    }
    record(group, sums);
    const Standardiser<float> standardise = moments.of(group);
    const auto apply = [&](int64_t at, int64_t length, auto affine) JAXOPS_INLINE_LAMBDA {
      for_vectors(length,
                  [=, from = x + at, to = y + at](auto zero, int64_t i) JAXOPS_INLINE_LAMBDA {
                    using V = decltype(zero);
                    store(to + i, affine(standardise.as<V>()(load<V>(from + i)), i));
                  });
    };
    const float* weights = weight + group % layout.groups * width;
    const float* biases = bias + group % layout.groups * width;
    if (layout.has_rows()) {
      apply(start, width, [=](auto z, int64_t i) JAXOPS_INLINE_LAMBDA {
        return z * load<decltype(z)>(weights + i) + load<decltype(z)>(biases + i);
      });
      return;
    }
    for (int64_t i = 0; i < layout.before; ++i) {
      for (int64_t c = 0; c < width; ++c) {
        apply(start + i * pitch + c * layout.after, layout.after,
              [w = weights[c], b = biases[c]](auto z, int64_t)
                  JAXOPS_INLINE_LAMBDA { return z * w + b; });
      }
    }
  }

  void run(const Pool& pool) const {
    const int64_t count = layout.items * layout.groups;
    for_each_task(pool, ceil_div(count, layout.groups_per_task()), layout.elements(),
                  [&](int64_t task) {
                    const Range range = nth_range(task, layout.groups_per_task(), count);
                    for (int64_t group = range.begin; group < range.end; ++group) of_group(group);
                  });
  }

  const float* weight;
  const float* bias;
  float* y;
};

// With channels last, a group is spread over all rows. So each task takes a few rows, and sums
// every column of them.
struct ColumnStatistics : Statistics {
  explicit ColumnStatistics(const Call& call) : Statistics(call, 0) {
    require(layout.after == 1, "channels as columns");
  }

  // Writes each channel's two sums over some rows, after a row of shifts.
  void sum_columns(int64_t item, Range rows, double* shifts) const {
    const int64_t channels = layout.channels;
    double* plain = shifts + channels;
    double* squares = plain + channels;
    for (int64_t group = 0, width = layout.group_channels(); group < layout.groups; ++group) {
      std::fill_n(shifts + group * width, width, shift_of(item * layout.groups + group));
    }
    std::fill_n(plain, 2 * channels, 0);
    for (int64_t row = rows.begin; row < rows.end; row += kRowsAtOnce) {
      const float* first = x + (item * layout.before + row) * channels;
      const int64_t count = std::min(kRowsAtOnce, rows.end - row);
      for_vectors<kHalf>(channels, [&](auto zero, int64_t c) JAXOPS_INLINE_LAMBDA {
        using V = Vec<double, std::is_arithmetic_v<decltype(zero)> ? 1 : kHalf>;
        Sums<V> sums;
        const V shift = load<V>(shifts + c);
        const bool prefetches =
            c % kPerCacheLine<float> == 0 && row + 2 * kRowsAtOnce <= layout.before;
        for (int64_t i = 0; i < count; ++i) {
          if (prefetches) __builtin_prefetch(first + (i + kRowsAtOnce) * channels + c);
          sums.template add<decltype(zero)>(first + i * channels + c, shift);
        }
        store(plain + c, load<V>(plain + c) + sums.plain);
        store(squares + c, load<V>(squares + c) + sums.squares);
      });
    }
  }

  void run(const Pool& pool) const {
    const int64_t channels = layout.channels;
    const int64_t per_item = layout.tasks_per_item();
    const int64_t tasks = layout.items * per_item;
    const auto rows_of = [&](int64_t task) {
      return nth_range(task % per_item, layout.rows_per_task(), layout.before);
    };
    const Scratch<double> partial(tasks * 3 * channels);
    for_each_task(pool, tasks, layout.elements(), [&](int64_t task) {
      sum_columns(task / per_item, rows_of(task), partial.data() + task * 3 * channels);
    });
    for (int64_t group = 0; group < layout.items * layout.groups; ++group) {
      const Range own = nth_range(group % layout.groups, layout.group_channels(), channels);
      Sums<double> sums;
      for (int64_t part = 0; part < per_item; ++part) {
        const double* found =
            partial.data() + (group / layout.groups * per_item + part) * 3 * channels;
        for (int64_t c = own.begin; c < own.end; ++c) {
          sums.plain += found[channels + c];
          sums.squares += found[2 * channels + c];
        }
      }
      record(group, sums);
    }
  }
};

}  // namespace

// (x, weight, bias; the layout, "epsilon", "centred") -> the result, and the four moments
JAXOPS_KERNEL(normalise) { Normalisation(call).run(call.pool); }

// (x; the same options) -> the four moments, for a layout whose channels are columns
JAXOPS_KERNEL(column_moments) { ColumnStatistics(call).run(call.pool); }

}  // namespace jaxops
