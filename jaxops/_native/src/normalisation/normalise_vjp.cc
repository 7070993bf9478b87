// The gradients of a norm: a pass for the sums of g and of g * z, and another for x.
// z is the standardised x.
#include <tuple>

#include "kernels.h"
#include "normalisation/layout.h"
#include "partial_sums.h"
#include "scratch.h"

namespace jaxops {
namespace {

// Sums or means of g * z, and of g.
template <class V>
struct Projections {
  V along_z{};
  V along_ones{};
};

// Sums `terms(V{}, i)` over a run: 64 vectors at a time in float32, and those in double precision.
template <class Terms>
JAXOPS_INLINE void add_run(Projections<double>& sums, int64_t length, Terms terms) {
  constexpr int64_t kRun = int64_t{64} * kLanes<float>;
  for (int64_t start = 0; start < length; start += kRun) {
    Projections<Vec<float>> whole;
    Projections<float> rest;
    for_vectors(std::min(kRun, length - start), [&](auto zero, int64_t i) JAXOPS_INLINE_LAMBDA {
      const auto found = terms(zero, start + i);
      auto& sum = std::get<Projections<decltype(zero)>&>(std::tie(whole, rest));
      sum.along_z += found.along_z;
      sum.along_ones += found.along_ones;
    });
    sums.along_z += sum_of_lanes(whole.along_z) + rest.along_z;
    sums.along_ones += sum_of_lanes(whole.along_ones) + rest.along_ones;
  }
}

template <class V>
JAXOPS_INLINE V gradient_of(V x, V weighted, Standardiser<V> standardise, Projections<V> mean) {
  return (weighted - mean.along_ones - standardise(x) * mean.along_z) *
         (standardise.rstd * standardise.scale);
}

// One item's moments, repeated for each channel so that vectors can be loaded.
class ChannelMoments {
 public:
  explicit ChannelMoments(const Layout& layout) : layout_(layout), table_(4 * layout.channels) {}

  void read(const Moments& moments, int64_t item) {
    if (item == item_) return;
    item_ = item;
    for (int64_t group = 0, width = layout_.group_channels(); group < layout_.groups; ++group) {
      const auto [scale, origin, offset, rstd] = moments.of(item * layout_.groups + group);
      float* to = table_.data() + group * width;
      for (const float value : {scale, origin, offset, rstd}) {
        std::fill_n(to, width, value);
        to += layout_.channels;
      }
    }
  }

  template <class V>
  [[nodiscard]] JAXOPS_INLINE Standardiser<V> at(int64_t channel) const {
    const float* first = table_.data() + channel;
    const int64_t pitch = layout_.channels;
    return {load<V>(first), load<V>(first + pitch), load<V>(first + 2 * pitch),
            load<V>(first + 3 * pitch)};
  }

 private:
  Layout layout_;
  Scratch<float> table_;
  int64_t item_ = -1;
};

class Backward {
 public:
  explicit Backward(const Call& call)
      : layout_(call),
        is_centred_(call.flag("centred")),
        g_(call.input(1).as<float>(layout_.shape())),
        x_(call.input(0).as<float>(layout_.shape())),
        weight_(call.input(2).as<float>({layout_.channels})),
        moments_(call, layout_, call.inputs, 3),
        dx_(call.output(0).as<float>(layout_.shape())),
        d_weight_(call.output(1).as<float>({layout_.channels})),
        d_bias_(call.output(2).as<float>({layout_.channels})) {}

  void run(const Pool& pool) const {
    if (layout_.has_rows()) {
      by_rows(pool);
    } else if (layout_.has_columns()) {
      by_columns(pool);
    } else {
      by_planes(pool);
    }
  }

 private:
  [[nodiscard]] Projections<float> mean_of(const Projections<double>& sums) const {
    const auto size = static_cast<double>(layout_.group_size());
    return {static_cast<float>(sums.along_z / size),
            static_cast<float>(is_centred_ ? sums.along_ones / size : 0)};
  }

  // Each part holds a sum of g * z for each channel, and then one of g.
  template <class T>
  void write_parameter_gradients(const Pool& pool, const T* partial, int64_t parts) const {
    add_parts<256>(pool, partial, parts, 2 * layout_.channels, [this](int64_t c, double sum) {
      float& total = c < layout_.channels ? d_weight_[c] : d_bias_[c - layout_.channels];
      total = static_cast<float>(sum);
    });
  }

  template <class Weight>
  JAXOPS_INLINE void write_run(int64_t start, int64_t length, Standardiser<float> standardise,
                               Projections<float> mean, Weight weight) const {
    for_vectors(length, [=, x = x_ + start, g = g_ + start, dx = dx_ + start](
                            auto zero, int64_t i) JAXOPS_INLINE_LAMBDA {
      using V = decltype(zero);
      store(dx + i,
            gradient_of<V>(load<V>(x + i), load<V>(g + i) * weight(zero, i), standardise.as<V>(),
                           {splat<V>(mean.along_z), splat<V>(mean.along_ones)}));
    });
  }

  void of_row(int64_t group, float* partial) const {
    const int64_t start = layout_.start_of(group);
    const int64_t first = group % layout_.groups * layout_.group_channels();
    const Standardiser<float> standardise = moments_.of(group);
    const auto weight = [w = weight_ + first](auto zero, int64_t i)
                            JAXOPS_INLINE_LAMBDA { return load<decltype(zero)>(w + i); };
    Projections<double> sums;
    add_run(sums, layout_.group_channels(),
            [=, x = x_ + start, g = g_ + start, d_weight = partial + first,
             d_bias = partial + layout_.channels + first](auto zero, int64_t i)
                JAXOPS_INLINE_LAMBDA {
                  using V = decltype(zero);
                  const V cotangent = load<V>(g + i);
                  const V product = cotangent * standardise.as<V>()(load<V>(x + i));
                  store(d_weight + i, load<V>(d_weight + i) + product);
                  store(d_bias + i, load<V>(d_bias + i) + cotangent);
                  return Projections<V>{product * weight(zero, i), cotangent * weight(zero, i)};
                });
    write_run(start, layout_.group_channels(), standardise, mean_of(sums), weight);
  }

  void by_rows(const Pool& pool) const {
    constexpr int64_t kMaxItems = 256;  // Their terms are added one by one in float32.
    // A task's sums are as large as two items, so it takes several, if that leaves a few tasks.
    const int64_t min_items = std::min<int64_t>(ceil_div(layout_.items, 8), 8);
    const int64_t per_task = std::clamp(ceil_div(layout_.items, 32), min_items, kMaxItems);
    const int64_t tasks = ceil_div(layout_.items, per_task);
    const Scratch<float> partial(tasks * 2 * layout_.channels);
    for_each_task(pool, tasks, layout_.elements(), [&](int64_t task) {
      float* own = partial.data() + task * 2 * layout_.channels;
      std::fill_n(own, 2 * layout_.channels, 0);
      const Range groups =
          nth_range(task, per_task * layout_.groups, layout_.items * layout_.groups);
      for (int64_t group = groups.begin; group < groups.end; ++group) of_row(group, own);
    });
    write_parameter_gradients(pool, partial.data(), tasks);
  }

  void of_planes(int64_t group, double* partial) const {
    const Range channels =
        nth_range(group % layout_.groups, layout_.group_channels(), layout_.channels);
    const Standardiser<float> standardise = moments_.of(group);
    const auto start_of = [&](int64_t i, int64_t c) {
      return ((group / layout_.groups * layout_.before + i) * layout_.channels + c) * layout_.after;
    };
    Projections<double> weighted;
    for (int64_t c = channels.begin; c < channels.end; ++c) {
      Projections<double> sums;
      for (int64_t i = 0; i < layout_.before; ++i) {
        add_run(sums, layout_.after,
                [=, x = x_ + start_of(i, c), g = g_ + start_of(i, c)](
                    auto zero, int64_t j) JAXOPS_INLINE_LAMBDA {
                  using V = decltype(zero);
                  const V cotangent = load<V>(g + j);
                  return Projections<V>{cotangent * standardise.as<V>()(load<V>(x + j)), cotangent};
                });
      }
      partial[c] = sums.along_z;
      partial[layout_.channels + c] = sums.along_ones;
      weighted.along_z += sums.along_z * weight_[c];
      weighted.along_ones += sums.along_ones * weight_[c];
    }
    for (int64_t c = channels.begin; c < channels.end; ++c) {
      for (int64_t i = 0; i < layout_.before; ++i) {
        write_run(start_of(i, c), layout_.after, standardise, mean_of(weighted),
                  [w = weight_[c]](auto, int64_t) JAXOPS_INLINE_LAMBDA { return w; });
      }
    }
  }

  void by_planes(const Pool& pool) const {
    const int64_t count = layout_.items * layout_.groups;
    const int64_t per_task = layout_.groups_per_task();
    const Scratch<double> partial(layout_.items * 2 * layout_.channels);
    for_each_task(pool, ceil_div(count, per_task), layout_.elements(), [&](int64_t task) {
      const Range range = nth_range(task, per_task, count);
      for (int64_t group = range.begin; group < range.end; ++group) {
        of_planes(group, partial.data() + group / layout_.groups * 2 * layout_.channels);
      }
    });
    write_parameter_gradients(pool, partial.data(), layout_.items);
  }

  // `rows` are numbered through the whole batch.
  void sum_columns(Range rows, const ChannelMoments& table, double* partial) const {
    const int64_t channels = layout_.channels;
    std::fill_n(partial, 2 * channels, 0);
    for (int64_t row = rows.begin; row < rows.end; row += kRowsAtOnce) {
      const int64_t end = std::min(row + kRowsAtOnce, rows.end) * channels;
      for_vectors(channels, [&](auto zero, int64_t c) JAXOPS_INLINE_LAMBDA {
        using V = decltype(zero);
        const Standardiser<V> standardise = table.at<V>(c);
        const bool prefetches = c % kPerCacheLine<float> == 0 && row + 2 * kRowsAtOnce <= rows.end;
        Projections<V> sums;
        for (int64_t at = row * channels + c; at < end; at += channels) {
          if (prefetches) {
            __builtin_prefetch(g_ + at + kRowsAtOnce * channels);
            __builtin_prefetch(x_ + at + kRowsAtOnce * channels);
          }
          sums.along_z += load<V>(g_ + at) * standardise(load<V>(x_ + at));
          sums.along_ones += load<V>(g_ + at);
        }
        if constexpr (std::is_arithmetic_v<V>) {
          partial[c] += sums.along_z;
          partial[channels + c] += sums.along_ones;
        } else {
          add_lanes_to(partial + c, sums.along_z);
          add_lanes_to(partial + channels + c, sums.along_ones);
        }
      });
    }
  }

  // Writes, for each item and channel, its group's weighted mean of g * z, and then that of g.
  void average_columns(const double* partial, float* means) const {
    const int64_t channels = layout_.channels;
    const int64_t per_item = layout_.tasks_per_item();
    for (int64_t group = 0; group < layout_.items * layout_.groups; ++group) {
      const int64_t item = group / layout_.groups;
      const Range own = nth_range(group % layout_.groups, layout_.group_channels(), channels);
      Projections<double> sums;
      for (int64_t task = item * per_item; task < (item + 1) * per_item; ++task) {
        for (int64_t c = own.begin; c < own.end; ++c) {
          sums.along_z += partial[2 * task * channels + c] * weight_[c];
          sums.along_ones += partial[(2 * task + 1) * channels + c] * weight_[c];
        }
      }
      const Projections<float> mean = mean_of(sums);
      std::fill_n(means + 2 * item * channels + own.begin, own.size(), mean.along_z);
      std::fill_n(means + (2 * item + 1) * channels + own.begin, own.size(), mean.along_ones);
    }
  }

  void by_columns(const Pool& pool) const {
    const int64_t channels = layout_.channels;
    const int64_t per_item = layout_.tasks_per_item();
    const int64_t tasks = layout_.items * per_item;
    const auto for_each_part = [&](bool is_reversed, auto visit) {
      run_workers(pool, tasks, layout_.elements(), [&](Tasks& queue) {
        ChannelMoments table(layout_);
        queue.for_each([&](int64_t turn) {
          const int64_t task = is_reversed ? tasks - 1 - turn : turn;
          const Range rows = nth_range(task % per_item, layout_.rows_per_task(), layout_.before);
          const int64_t first = task / per_item * layout_.before;
          table.read(moments_, task / per_item);
          visit(task, Range{first + rows.begin, first + rows.end}, table);
        });
      });
    };
    const Scratch<double> partial(tasks * 2 * channels);
    const Scratch<float> means(layout_.items * 2 * channels);
    for_each_part(false, [&](int64_t task, Range rows, const ChannelMoments& table) {
      sum_columns(rows, table, partial.data() + task * 2 * channels);
    });
    average_columns(partial.data(), means.data());
    // What was summed last is likeliest to be in cache.
    for_each_part(true, [&](int64_t task, Range rows, const ChannelMoments& table) {
      const float* mean = means.data() + task / per_item * 2 * channels;
      for (int64_t at = rows.begin * channels; at < rows.end * channels; at += channels) {
        for_vectors(channels, [&, x = x_ + at, g = g_ + at, dx = dx_ + at, w = weight_](
                                  auto zero, int64_t c) JAXOPS_INLINE_LAMBDA {
          using V = decltype(zero);
          store(dx + c,
                gradient_of<V>(load<V>(x + c), load<V>(g + c) * load<V>(w + c), table.at<V>(c),
                               {load<V>(mean + c), load<V>(mean + channels + c)}));
        });
      }
    });
    write_parameter_gradients(pool, partial.data(), tasks);
  }

  Layout layout_;
  bool is_centred_;
  const float* g_;
  const float* x_;
  const float* weight_;
  Moments moments_;
  float* dx_;
  float* d_weight_;
  float* d_bias_;
};

}  // namespace

// (x, g, weight, the four moments; the options of `normalise`) -> the gradients of x, the weight
// and the bias
JAXOPS_KERNEL(normalise_vjp) { Backward(call).run(call.pool); }

}  // namespace jaxops
