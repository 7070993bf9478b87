// Weighted gathers of pixels, as in grid sampling, and their two gradients. Each is a partial
// derivative of the trilinear form that sums
//
//   planes[item, channel, indices[item, corner, point]] * weights[item, corner, point]
//       * samples[item, channel, point]
//
// A plane is one channel of an image, flattened. An index out of range reads as 0.
#include <algorithm>

#include "kernels.h"
#include "scratch.h"
#include "simd.h"

namespace jaxops {
namespace {

constexpr int64_t kChannels = 4;   // Channels that share one load of an index and its weight.
constexpr int64_t kPoints = 2048;  // Points per task, where tasks can split the points.

enum class Operand : uint8_t { kPlanes, kWeights, kSamples };

template <class T>
class Blender {
 public:
  explicit Blender(const Call& call)
      : wanted_(call.choice<Operand>("wanted", {"planes", "weights", "samples"})),
        items_(call.input(0).size(0)),
        corners_(call.input(0).size(1)),
        points_(call.input(0).size(2)),
        channels_(array_of(call, Operand::kPlanes).size(1)),
        pixels_(array_of(call, Operand::kPlanes).size(2)),
        indices_(call.input(0).as<int32_t>({items_, corners_, points_})),
        planes_(array_of(call, Operand::kPlanes).template as<T>({items_, channels_, pixels_})),
        weights_(array_of(call, Operand::kWeights).template as<T>({items_, corners_, points_})),
        samples_(array_of(call, Operand::kSamples).template as<T>({items_, channels_, points_})) {}

  // No two tasks write to one element.
  void run(const Pool& pool) const {
    const int64_t groups = wanted_ == Operand::kWeights ? 1 : ceil_div(channels_, kChannels);
    const int64_t runs = wanted_ == Operand::kPlanes ? 1 : ceil_div(points_, kPoints);
    const int64_t cycles = items_ * corners_ * points_ * channels_;
    for_each_task(pool, items_ * groups * runs, cycles, [&](int64_t task) {
      const int64_t item = task / (groups * runs);
      const Range group = nth_range(task / runs % groups, kChannels, channels_);
      const Range points = nth_range(task % runs, kPoints, points_);
      if (wanted_ == Operand::kWeights) {
        weight_gradients(item, points);
      } else if (wanted_ == Operand::kSamples) {
        with_count(group, [&](auto count) { sample<count>(item, group.begin, points); });
      } else {
        with_count(group, [&](auto count) { scatter_samples<count>(item, group.begin); });
      }
    });
  }

 private:
  // The wanted operand is the output. The other two follow the indices as inputs, in enum order.
  [[nodiscard]] const Array& array_of(const Call& call, Operand operand) const {
    if (operand == wanted_) return call.output(0);
    return call.input(static_cast<size_t>(operand) + (operand < wanted_ ? 1 : 0));
  }

  // Calls `run` with the group's number of channels as a compile-time constant.
  template <int64_t kCount = kChannels, class Run>
  static void with_count(Range group, Run run) {
    if (group.size() == kCount) {
      run(std::integral_constant<int64_t, kCount>{});
    } else if constexpr (kCount > 1) {
      with_count<kCount - 1>(group, run);
    }
  }

  [[nodiscard]] bool is_in_range(int64_t index) const {
    return static_cast<uint64_t>(index) < static_cast<uint64_t>(pixels_);
  }

  template <int64_t kCount>
  void sample(int64_t item, int64_t channel, Range points) const {
    const T* __restrict planes = planes_ + (item * channels_ + channel) * pixels_;
    T* __restrict samples = samples_ + (item * channels_ + channel) * points_;
    for (int64_t point = points.begin; point < points.end; ++point) {
      T totals[kCount] = {};
      for (int64_t k = item * corners_; k < (item + 1) * corners_; ++k) {
        const int64_t index = indices_[k * points_ + point];
        const T weight = weights_[k * points_ + point];
        JAXOPS_UNROLL
        for (int64_t c = 0; c < kCount; ++c) {
          totals[c] += weight * (is_in_range(index) ? planes[c * pixels_ + index] : 0);
        }
      }
      JAXOPS_UNROLL
      for (int64_t c = 0; c < kCount; ++c) samples[c * points_ + point] = totals[c];
    }
  }

  template <int64_t kCount>
  void scatter_samples(int64_t item, int64_t channel) const {
    T* __restrict planes = planes_ + (item * channels_ + channel) * pixels_;
    const T* __restrict samples = samples_ + (item * channels_ + channel) * points_;
    // In double precision, since any number of points may fall on one pixel.
    ScratchVector<double> sums(pixels_ * kCount);
    double* __restrict totals = sums.data();
    for (int64_t run = 0; run < ceil_div(points_, kPoints); ++run) {
      for_each_in_range(item, nth_range(run, kPoints, points_),
                        [&](int64_t point, int64_t index, T weight) JAXOPS_INLINE_LAMBDA {
                          JAXOPS_UNROLL
                          for (int64_t c = 0; c < kCount; ++c) {
                            totals[index * kCount + c] += weight * samples[c * points_ + point];
                          }
                        });
    }
    for (int64_t c = 0; c < kCount; ++c) {
      for (int64_t index = 0; index < pixels_; ++index) {
        planes[c * pixels_ + index] = static_cast<T>(totals[index * kCount + c]);
      }
    }
  }

  void weight_gradients(int64_t item, Range points) const {
    for (int64_t k = item * corners_; k < (item + 1) * corners_; ++k) {
      std::fill_n(weights_ + k * points_ + points.begin, points.size(), T{0});
    }
    for (int64_t number = 0; number < ceil_div(channels_, kChannels); ++number) {
      const Range group = nth_range(number, kChannels, channels_);
      const T* __restrict planes = planes_ + (item * channels_ + group.begin) * pixels_;
      const T* __restrict samples = samples_ + (item * channels_ + group.begin) * points_;
      with_count(group, [&](auto count) {
        for_each_in_range(item, points,
                          [&](int64_t point, int64_t index, T& weight) JAXOPS_INLINE_LAMBDA {
                            T total = weight;
                            JAXOPS_UNROLL
                            for (int64_t c = 0; c < decltype(count)::value; ++c) {
                              total += planes[c * pixels_ + index] * samples[c * points_ + point];
                            }
                            weight = total;
                          });
      });
    }
  }

  template <class Visit>
  JAXOPS_INLINE void for_each_in_range(int64_t item, Range points, Visit visit) const {
    for (int64_t k = item * corners_; k < (item + 1) * corners_; ++k) {
      const int32_t* indices = indices_ + k * points_;
      for (int64_t point = points.begin; point < points.end; ++point) {
        if (is_in_range(indices[point]))
          visit(point, indices[point], weights_[k * points_ + point]);
      }
    }
  }

  Operand wanted_;
  int64_t items_;
  int64_t corners_;
  int64_t points_;
  int64_t channels_;
  int64_t pixels_;
  const int32_t* indices_;
  T* planes_;
  T* weights_;
  T* samples_;
};

}  // namespace

// (indices, two of planes, weights and samples; "wanted") -> the third
JAXOPS_KERNEL(blend) {
  call.for_float_type([&](auto zero) { Blender<decltype(zero)>(call).run(call.pool); });
}

}  // namespace jaxops
