// Max and average pools, and their gradients. The channels fill the lanes of a vector.
#include "kernels.h"
#include "simd.h"
#include "windows/geometry.h"

namespace jaxops {
namespace {

constexpr int32_t kNoIndex = std::numeric_limits<int32_t>::max();
constexpr int64_t kTaskElements = 1 << 14;

// Along one axis, the range that each result reads.
using Reach = ScratchVector<Range>;

Range pixels_of(const WindowAxis& axis, int64_t window) {
  const int64_t start = window * axis.stride - axis.before;
  return {std::clamp<int64_t>(start, 0, axis.size),
          std::clamp<int64_t>(start + axis.kernel, 0, axis.size)};
}

Range windows_of(const WindowAxis& axis, int64_t pixel) {
  const int64_t first =
      ceil_div(std::max<int64_t>(pixel + axis.before + 1 - axis.kernel, 0), axis.stride);
  const int64_t end = std::min((pixel + axis.before) / axis.stride + 1, axis.count);
  return {std::min(first, end), end};
}

// Visits each result's sources: a window's pixels or, if `is_transposed`, a pixel's windows.
class Neighbourhoods {
 public:
  Neighbourhoods(const Geometry& geometry, bool is_transposed) {
    for (int i = 0; i < kAxes; ++i) {
      const WindowAxis& axis = geometry.axes[i];
      require(axis.dilation == 1, "no dilation");
      sources_[i] = is_transposed ? axis.count : axis.size;
      results_[i] = is_transposed ? axis.size : axis.count;
      for (int64_t j = 0; i > 0 && j < results_[i]; ++j) {
        reach_[i].push_back(is_transposed ? windows_of(axis, j) : pixels_of(axis, j));
      }
    }
    require(image_size() < kNoIndex, "images whose pixels int32 can count");
  }

  [[nodiscard]] int64_t image_size() const { return sources_[1] * sources_[2] * sources_[3]; }

  // Calls `visit(item, result, sources)` for each result. Results are numbered through the whole
  // batch. `sources(run)` calls `run` with each source's flat index in its image, in order.
  template <class Visit>
  void for_each(const Pool& pool, int64_t channels, int64_t taps, Visit visit) const {
    const int64_t rows = results_[0] * results_[1] * results_[2];
    const int64_t per_task = ceil_div(kTaskElements, results_[3] * channels);
    const int64_t cycles = rows * results_[3] * ceil_div(channels, 4) * std::min<int64_t>(taps, 64);
    for_each_task(pool, ceil_div(rows, per_task), cycles, [&](int64_t task) {
      const Range range = nth_range(task, per_task, rows);
      const int64_t height = sources_[2];
      const int64_t width = sources_[3];
      for (int64_t row = range.begin; row < range.end; ++row) {
        const Range planes = reach_[1][row / results_[2] % results_[1]];
        const Range lines = reach_[2][row % results_[2]];
        const int64_t item = row / (results_[1] * results_[2]);
        int64_t result = row * results_[3];
        for (const Range columns : reach_[3]) {
          visit(item, result++, [&](auto run) JAXOPS_INLINE_LAMBDA {
            for (int64_t d = planes.begin; d < planes.end; ++d) {
              for (int64_t h = lines.begin; h < lines.end; ++h) {
                const int64_t start = (d * height + h) * width;
                for (int64_t w = columns.begin; w < columns.end; ++w) run(start + w);
              }
            }
          });
        }
      }
    });
  }

 private:
  std::array<int64_t, kAxes> sources_{};
  std::array<int64_t, kAxes> results_{};
  std::array<Reach, kAxes> reach_;
};

// `kCount` vectors of `kWidth` adjacent channels.
template <class T, int kWidth, int kCount>
struct Channels {
  using V = Vec<T, kWidth>;
  static constexpr int kPerVector = kWidth;
  static constexpr int kVectors = kCount;

  template <class Visit>
  JAXOPS_INLINE void each(Visit visit) const {
    JAXOPS_UNROLL
    for (int j = 0; j < kCount; ++j) visit(j, first + int64_t{j} * kWidth);
  }

  int64_t first;
};

// Covers the channels. Some are visited twice, where the last vector overlaps the one before.
template <class T, class Visit>
JAXOPS_INLINE void for_channels(int64_t channels, Visit visit) {
  constexpr int64_t kWidth = kLanes<T>;
  int64_t first = 0;
  if (channels < kWidth) {
    for (; first < channels; ++first) visit(Channels<T, 1, 1>{first});
    return;
  }
  for (; first + 4 * kWidth <= channels; first += 4 * kWidth) visit(Channels<T, kWidth, 4>{first});
  for (; first < channels; first += kWidth) {
    visit(Channels<T, kWidth, 1>{std::min(first, channels - kWidth)});
  }
}

template <class T>
void find_maxima(const Pool& pool, const Geometry& geometry, int64_t channels, const T* x,
                 T* maxima, int32_t* indices) {
  using Index = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  const Neighbourhoods windows(geometry, false);
  const int64_t image_elements = windows.image_size() * channels;
  windows.for_each(pool, channels, geometry.taps, [&](int64_t item, int64_t result, auto sources) {
    const T* image = x + item * image_elements;
    for_channels<T>(channels, [&](auto part) JAXOPS_INLINE_LAMBDA {
      using V = typename decltype(part)::V;
      constexpr int kWidth = decltype(part)::kPerVector;
      using Indices = Vec<Index, kWidth>;
      V best[part.kVectors] = {};
      Indices winners[part.kVectors];
      part.each([&](int j, int64_t) JAXOPS_INLINE_LAMBDA { winners[j] = Indices{} + kNoIndex; });
      bool is_first = true;
      sources([&](int64_t pixel) JAXOPS_INLINE_LAMBDA {
        const Indices index = Indices{} + static_cast<Index>(pixel);
        part.each([&](int j, int64_t channel) JAXOPS_INLINE_LAMBDA {
          const V v = load<V>(image + pixel * channels + channel);
          if (is_first) {
            best[j] = v;
            winners[j] = index;
            return;
          }
          const auto stays = (v <= best[j]) | is_nan(best[j]);  // So the first NaN wins.
          best[j] = stays ? best[j] : v;
          winners[j] = stays ? winners[j] : index;
        });
        is_first = false;
      });
      part.each([&](int j, int64_t channel) JAXOPS_INLINE_LAMBDA {
        store(maxima + result * channels + channel, best[j]);
        store(indices + result * channels + channel, convert<Vec<int32_t, kWidth>>(winners[j]));
      });
    });
  });
}

// A mean whose plain sum is not finite. The scaled sum overflows only if the mean does.
template <class T, class Sources>
[[gnu::noinline]] T careful_mean(const T* channel, int64_t pitch, T divisor, Sources sources) {
  constexpr double kScale = 0x1p-32;
  double sum = 0;
  sources([&](int64_t pixel) { sum += channel[pixel * pitch] * kScale; });
  return static_cast<T>(sum / divisor / kScale);
}

template <class T>
void find_means(const Pool& pool, const Geometry& geometry, int64_t channels, const T* x,
                const T* divisors, T* means) {
  const Neighbourhoods windows(geometry, false);
  const int64_t image_elements = windows.image_size() * channels;
  const int64_t per_item = geometry.windows / geometry.axes[0].count;
  windows.for_each(pool, channels, geometry.taps, [&](int64_t item, int64_t result, auto sources) {
    const T* image = x + item * image_elements;
    const T divisor = divisors[result - item * per_item];
    T* to = means + result * channels;
    for_channels<T>(channels, [&](auto part) JAXOPS_INLINE_LAMBDA {
      using V = typename decltype(part)::V;
      V sums[part.kVectors] = {};
      sources([&](int64_t pixel) JAXOPS_INLINE_LAMBDA {
        part.each([&](int j, int64_t channel) JAXOPS_INLINE_LAMBDA {
          sums[j] += load<V>(image + pixel * channels + channel);
        });
      });
      V probe{};
      part.each([&](int j, int64_t channel) JAXOPS_INLINE_LAMBDA {
        store(to + channel, sums[j] / divisor);
        probe += sums[j] * 0;
      });
      if (!any(is_nan(probe))) return;
      const int64_t end = part.first + int64_t{part.kVectors} * part.kPerVector;
      for (int64_t channel = part.first; channel < end; ++channel) {
        if (std::isfinite(to[channel])) continue;
        to[channel] = careful_mean(image + channel, channels, divisor, sources);
      }
    });
  });
}

template <class T>
void spread_means(const Pool& pool, const Geometry& geometry, int64_t channels, const T* g,
                  const T* divisors, T* gradient) {
  const Neighbourhoods pixels(geometry, true);
  const Scratch<T> shares(pixels.image_size());
  for (int64_t i = 0; i < pixels.image_size(); ++i) shares[i] = 1 / divisors[i];
  pixels.for_each(pool, channels, geometry.taps, [&](int64_t item, int64_t result, auto sources) {
    const T* image = g + item * pixels.image_size() * channels;
    for_channels<T>(channels, [&](auto part) JAXOPS_INLINE_LAMBDA {
      using V = typename decltype(part)::V;
      V sums[part.kVectors] = {};
      sources([&](int64_t window) JAXOPS_INLINE_LAMBDA {
        part.each([&](int j, int64_t channel) JAXOPS_INLINE_LAMBDA {
          sums[j] += load<V>(image + window * channels + channel) * shares[window];
        });
      });
      part.each([&](int j, int64_t channel) JAXOPS_INLINE_LAMBDA {
        store(gradient + result * channels + channel, sums[j]);
      });
    });
  });
}

}  // namespace

// (images; the geometry) -> each window's maximum, and the flat index of its first occurrence
JAXOPS_KERNEL(window_maxima) {
  const Geometry geometry(call, call.input(0), call.output(0));
  const int64_t channels = call.input(0).size(kAxes);
  const Shape shape = geometry.response_shape(channels);
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    find_maxima(call.pool, geometry, channels, call.input(0).as<T>(geometry.image_shape(channels)),
                call.output(0).as<T>(shape), call.output(1).as<int32_t>(shape));
  });
}

// (g, indices) -> the sums of g at each index. All three have the shape (items, pixels, channels).
// An index out of range is skipped.
JAXOPS_KERNEL(spread_maxima) {
  const Shape shape = {call.input(0).size(0), call.input(0).size(1), call.input(0).size(2)};
  const int64_t windows = shape[1];
  const int64_t channels = shape[2];
  const int64_t pixels = call.output(0).size(1);
  const int32_t* indices = call.input(1).as<int32_t>(shape);
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const T* g = call.input(0).as<T>(shape);
    T* gradient = call.output(0).as<T>({shape[0], pixels, channels});
    for_each_task(call.pool, shape[0], shape[0] * (windows + pixels) * channels, [&](int64_t item) {
      T* image = gradient + item * pixels * channels;
      // Pixels are cleared just ahead of the windows, so that they are still in cache for the sums.
      const int64_t ahead = ceil_div(kTaskElements, channels + 1);
      int64_t cleared = 0;
      const auto clear_up_to = [&](int64_t end) {
        std::fill(image + cleared * channels, image + end * channels, 0);
        cleared = end;
      };
      for (int64_t at = item * windows * channels, window = 0; window < windows; ++window) {
        for (int64_t channel = 0; channel < channels; ++channel, ++at) {
          const int64_t index = indices[at];
          if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(cleared)) {
            if (index < 0 || index >= pixels) continue;
            clear_up_to(std::min(index + ahead, pixels));
          }
          image[index * channels + channel] += g[at];
        }
      }
      clear_up_to(pixels);
    });
  });
}

// (images, a divisor for each window of one item; the geometry, "transposed") -> the windows' sums
// over their divisors. If "transposed", the transpose of that map.
JAXOPS_KERNEL(window_means) {
  const bool is_transposed = call.flag("transposed");
  const Array& images = is_transposed ? call.output(0) : call.input(0);
  const Array& responses = is_transposed ? call.input(0) : call.output(0);
  const Geometry geometry(call, images, responses);
  const int64_t channels = images.size(kAxes);
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    T* pixels = images.as<T>(geometry.image_shape(channels));
    T* windows = responses.as<T>(geometry.response_shape(channels));
    const T* divisors = call.input(1).as<T>({geometry.windows / geometry.axes[0].count});
    is_transposed ? spread_means(call.pool, geometry, channels, windows, divisors, pixels)
                  : find_means(call.pool, geometry, channels, pixels, divisors, windows);
  });
}

}  // namespace jaxops
