// Resizing the two middle axes of (outer, height, width, inner) by tables of taps.
#include <algorithm>

#include "kernels.h"
#include "scratch.h"
#include "simd.h"

namespace jaxops {
namespace {

constexpr int64_t kBand = 64;  // Rows of the result in one task.
constexpr int64_t kGroup = 8;  // Rows that share the reading of a tap.

// For each new place, its taps. Those of weight 0 are left out, so that they spread no NaN.
template <class T>
class Table {
 public:
  struct Tap {
    int32_t place;
    T weight;
  };

  Table(const Array& places, const Array& weights, int64_t old) : size_(places.size(0)) {
    const int64_t width = places.size(1);
    const int32_t* place = places.as<int32_t>({size_, width});
    const T* weight = weights.as<T>({size_, width});
    starts_.push_back(0);
    for (int64_t i = 0; i < size_; ++i) {
      for (int64_t k = i * width; k < (i + 1) * width; ++k) {
        if (weight[k] != 0 && place[k] >= 0 && place[k] < old) {
          taps_.push_back({place[k], weight[k]});
        }
      }
      starts_.push_back(static_cast<int64_t>(taps_.size()));
    }
  }

  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] const Tap* first(int64_t i) const { return taps_.data() + starts_[i]; }

  // The old places that a range of new ones reads.
  [[nodiscard]] Range reach(Range range) const {
    if (first(range.begin) == first(range.end)) return {0, 0};
    const auto [low, high] = std::minmax_element(first(range.begin), first(range.end),
                                                 [](Tap a, Tap b) { return a.place < b.place; });
    return {low->place, int64_t{high->place} + 1};
  }

  // The new row `i`, from rows of `width` of which `rows` starts with number `offset`.
  JAXOPS_INLINE void mix(int64_t i, const T* rows, int64_t offset, int64_t width,
                         T* __restrict out) const {
    if (first(i) == first(i + 1)) std::fill_n(out, width, T{0});
    for (const Tap* tap = first(i); tap != first(i + 1); ++tap) {
      const T* __restrict row = rows + (tap->place - offset) * width;
      const T weight = tap->weight;
      if (tap == first(i)) {
        for (int64_t k = 0; k < width; ++k) out[k] = weight * row[k];
      } else {
        for (int64_t k = 0; k < width; ++k) out[k] += weight * row[k];
      }
    }
  }

  // Resizes `kRows` rows of single numbers, each `old` long.
  template <int64_t kRows>
  void mix_within(const T* __restrict rows, int64_t old, T* __restrict out) const {
    for (int64_t i = 0; i < size_; ++i) {
      T totals[kRows];
      // A sum that starts from -0 keeps the sign of a zero that it copies.
      std::fill_n(totals, kRows, first(i) == first(i + 1) ? T{0} : -T{0});
      for (const Tap* tap = first(i); tap != first(i + 1); ++tap) {
        JAXOPS_UNROLL
        for (int64_t r = 0; r < kRows; ++r) totals[r] += tap->weight * rows[r * old + tap->place];
      }
      JAXOPS_UNROLL
      for (int64_t r = 0; r < kRows; ++r) out[r * size_ + i] = totals[r];
    }
  }

 private:
  int64_t size_;
  List<int64_t> starts_;
  List<Tap> taps_;
};

template <class T>
class Resampler {
 public:
  explicit Resampler(const Call& call)
      : outer_(call.input(0).size(0)),
        height_(call.input(0).size(1)),
        width_(call.input(0).size(2)),
        inner_(call.input(0).size(3)),
        down_(call.input(1), call.input(2), height_),
        across_(call.input(3), call.input(4), width_),
        x_(call.input(0).as<T>({outer_, height_, width_, inner_})),
        y_(call.output(0).as<T>({outer_, down_.size(), across_.size(), inner_})) {}

  void run(const Pool& pool) const {
    const int64_t bands = ceil_div(down_.size(), kBand);
    const int64_t cycles = outer_ * inner_ * (height_ * width_ + down_.size() * across_.size());
    share_out(pool, outer_ * bands, cycles, [&](Tasks& tasks) {
      List<T> halfway;
      tasks.for_each([&](int64_t task) {
        resize_band(task / bands, nth_range(task % bands, kBand, down_.size()), halfway);
      });
    });
  }

 private:
  // Resizing within rows is the slower pass, so it takes whichever rows are fewer.
  void resize_band(int64_t item, Range band, List<T>& halfway) const {
    const int64_t old_row = width_ * inner_;
    const int64_t new_row = across_.size() * inner_;
    const T* x = x_ + item * height_ * old_row;
    T* y = y_ + (item * down_.size() + band.begin) * new_row;
    const Range reach = down_.reach(band);
    if (reach.size() < band.size()) {
      halfway.resize(reach.size() * new_row);
      resize_rows(x + reach.begin * old_row, reach.size(), halfway.data());
      for (int64_t i = 0; i < band.size(); ++i) {
        down_.mix(band.begin + i, halfway.data(), reach.begin, new_row, y + i * new_row);
      }
      return;
    }
    halfway.resize(kGroup * old_row);
    for (int64_t start = 0; start < band.size(); start += kGroup) {
      const int64_t count = std::min(kGroup, band.size() - start);
      for (int64_t i = 0; i < count; ++i) {
        down_.mix(band.begin + start + i, x, 0, old_row, halfway.data() + i * old_row);
      }
      resize_rows(halfway.data(), count, y + start * new_row);
    }
  }

  void resize_rows(const T* rows, int64_t count, T* out) const {
    const int64_t size = across_.size();
    int64_t r = 0;
    for (; inner_ == 1 && r + kGroup <= count; r += kGroup) {
      across_.template mix_within<kGroup>(rows + r * width_, width_, out + r * size);
    }
    for (; inner_ == 1 && r < count; ++r) {
      across_.template mix_within<1>(rows + r * width_, width_, out + r * size);
    }
    for (; r < count; ++r) {
      for (int64_t i = 0; i < size; ++i) {
        across_.mix(i, rows + r * width_ * inner_, 0, inner_, out + (r * size + i) * inner_);
      }
    }
  }

  int64_t outer_;
  int64_t height_;
  int64_t width_;
  int64_t inner_;
  Table<T> down_;
  Table<T> across_;
  const T* x_;
  T* y_;
};

}  // namespace

// (x, indices and weights by row, the same by column) -> x with its two middle axes resized
JAXOPS_KERNEL(resample) {
  call.for_float_type([&](auto number) { Resampler<decltype(number)>(call).run(call.pool); });
}

}  // namespace jaxops
