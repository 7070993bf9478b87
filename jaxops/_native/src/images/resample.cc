// Separable resampling of the two middle axes of (outer, height, width, inner), by tables of taps.
#include <algorithm>

#include "kernels.h"
#include "scratch.h"
#include "simd.h"

namespace jaxops {
namespace {

constexpr int64_t kBand = 64;  // Rows of the result in one task.
constexpr int64_t kGroup = 8;  // Rows that share one load of a tap.

// The taps (input index and weight) of each output index along one axis. Taps of weight 0 are
// dropped, so that they propagate no NaN.
template <class T>
class TapTable {
 public:
  struct Tap {
    int32_t index;
    T weight;
  };

  TapTable(const Array& indices, const Array& weights, int64_t old_size) : size_(indices.size(0)) {
    const int64_t width = indices.size(1);
    const int32_t* index = indices.as<int32_t>({size_, width});
    const T* weight = weights.as<T>({size_, width});
    starts_.push_back(0);
    for (int64_t i = 0; i < size_; ++i) {
      for (int64_t k = i * width; k < (i + 1) * width; ++k) {
        if (weight[k] != 0 && index[k] >= 0 && index[k] < old_size) {
          taps_.push_back({index[k], weight[k]});
        }
      }
      starts_.push_back(static_cast<int64_t>(taps_.size()));
    }
  }

  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] const Tap* first(int64_t i) const { return taps_.data() + starts_[i]; }

  // The range of input indices that a range of output indices reads.
  [[nodiscard]] Range input_range(Range range) const {
    if (first(range.begin) == first(range.end)) return {0, 0};
    const auto [low, high] = std::minmax_element(first(range.begin), first(range.end),
                                                 [](Tap a, Tap b) { return a.index < b.index; });
    return {low->index, int64_t{high->index} + 1};
  }

  // Computes output row `i`. Rows have `width` elements, and `rows` starts at input row `offset`.
  JAXOPS_INLINE void interpolate_row(int64_t i, const T* rows, int64_t offset, int64_t width,
                                     T* __restrict out) const {
    if (first(i) == first(i + 1)) std::fill_n(out, width, T{0});
    for (const Tap* tap = first(i); tap != first(i + 1); ++tap) {
      const T* __restrict row = rows + (tap->index - offset) * width;
      const T weight = tap->weight;
      if (tap == first(i)) {
        for (int64_t k = 0; k < width; ++k) out[k] = weight * row[k];
      } else {
        for (int64_t k = 0; k < width; ++k) out[k] += weight * row[k];
      }
    }
  }

  // Resizes `kRows` rows of `old_size` scalars along their length.
  template <int64_t kRows>
  void interpolate_within(const T* __restrict rows, int64_t old_size, T* __restrict out) const {
    for (int64_t i = 0; i < size_; ++i) {
      T totals[kRows];
      // A sum that starts from -0 keeps the sign of a zero that it copies.
      std::fill_n(totals, kRows, first(i) == first(i + 1) ? T{0} : -T{0});
      for (const Tap* tap = first(i); tap != first(i + 1); ++tap) {
        JAXOPS_UNROLL
        for (int64_t r = 0; r < kRows; ++r)
          totals[r] += tap->weight * rows[r * old_size + tap->index];
      }
      JAXOPS_UNROLL
      for (int64_t r = 0; r < kRows; ++r) out[r * size_ + i] = totals[r];
    }
  }

 private:
  int64_t size_;
  ScratchVector<int64_t> starts_;
  ScratchVector<Tap> taps_;
};

template <class T>
class Resampler {
 public:
  explicit Resampler(const Call& call)
      : outer_(call.input(0).size(0)),
        height_(call.input(0).size(1)),
        width_(call.input(0).size(2)),
        inner_(call.input(0).size(3)),
        vertical_(call.input(1), call.input(2), height_),
        horizontal_(call.input(3), call.input(4), width_),
        x_(call.input(0).as<T>({outer_, height_, width_, inner_})),
        y_(call.output(0).as<T>({outer_, vertical_.size(), horizontal_.size(), inner_})) {}

  void run(const Pool& pool) const {
    const int64_t bands = ceil_div(vertical_.size(), kBand);
    const int64_t cycles =
        outer_ * inner_ * (height_ * width_ + vertical_.size() * horizontal_.size());
    run_workers(pool, outer_ * bands, cycles, [&](Tasks& tasks) {
      ScratchVector<T> intermediate;
      tasks.for_each([&](int64_t task) {
        resize_band(task / bands, nth_range(task % bands, kBand, vertical_.size()), intermediate);
      });
    });
  }

 private:
  // The horizontal pass is the slower one, so it runs on the input or the output rows, whichever
  // are fewer.
  void resize_band(int64_t item, Range band, ScratchVector<T>& intermediate) const {
    const int64_t old_row = width_ * inner_;
    const int64_t new_row = horizontal_.size() * inner_;
    const T* x = x_ + item * height_ * old_row;
    T* y = y_ + (item * vertical_.size() + band.begin) * new_row;
    const Range input_range = vertical_.input_range(band);
    if (input_range.size() < band.size()) {
      intermediate.resize(input_range.size() * new_row);
      resize_rows(x + input_range.begin * old_row, input_range.size(), intermediate.data());
      for (int64_t i = 0; i < band.size(); ++i) {
        vertical_.interpolate_row(band.begin + i, intermediate.data(), input_range.begin, new_row,
                                  y + i * new_row);
      }
      return;
    }
    intermediate.resize(kGroup * old_row);
    for (int64_t start = 0; start < band.size(); start += kGroup) {
      const int64_t count = std::min(kGroup, band.size() - start);
      for (int64_t i = 0; i < count; ++i) {
        vertical_.interpolate_row(band.begin + start + i, x, 0, old_row,
                                  intermediate.data() + i * old_row);
      }
      resize_rows(intermediate.data(), count, y + start * new_row);
    }
  }

  void resize_rows(const T* rows, int64_t count, T* out) const {
    const int64_t size = horizontal_.size();
    int64_t r = 0;
    for (; inner_ == 1 && r + kGroup <= count; r += kGroup) {
      horizontal_.template interpolate_within<kGroup>(rows + r * width_, width_, out + r * size);
    }
    for (; inner_ == 1 && r < count; ++r) {
      horizontal_.template interpolate_within<1>(rows + r * width_, width_, out + r * size);
    }
    for (; r < count; ++r) {
      for (int64_t i = 0; i < size; ++i) {
        horizontal_.interpolate_row(i, rows + r * width_ * inner_, 0, inner_,
                                    out + (r * size + i) * inner_);
      }
    }
  }

  int64_t outer_;
  int64_t height_;
  int64_t width_;
  int64_t inner_;
  TapTable<T> vertical_;
  TapTable<T> horizontal_;
  const T* x_;
  T* y_;
};

}  // namespace

// (x, indices and weights by row, the same by column) -> x with its two middle axes resized
JAXOPS_KERNEL(resample) {
  call.for_float_type([&](auto zero) { Resampler<decltype(zero)>(call).run(call.pool); });
}

}  // namespace jaxops
