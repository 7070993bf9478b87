// Cutting a convolution's channels into chunks, and gathering the pixels of a box.
#include "windows/band.h"

namespace jaxops {
namespace {

// Rows that are an even number of cache lines apart would compete for a few of the cache's sets.
template <class T>
int64_t odd_pitch(int64_t width) {
  return width % (2 * kPerCacheLine<T>) == 0 ? width + kPerCacheLine<T> : width;
}

// Lane i of the result is lane `indices[i]` of `v`.
template <class V>
JAXOPS_INLINE V permute(V v, Mask<V> indices) {
#ifdef __clang__
  V result{};
  for (size_t i = 0; i < sizeof v / sizeof v[0]; ++i) result[i] = v[indices[i]];
  return result;
#else
  return __builtin_shuffle(v, indices);
#endif
}

// Where a box's sources lie along one axis. Tap t of result j is at `j * step + place(t)`.
struct Span {
  Span(const Sweep& along, Range range) : sweep(along), count(range.size()), step(along.step) {
    const auto ends = std::minmax(sweep.taps.front().shift, sweep.taps.back().shift);
    lowest = ends.first;
    start = range.begin * step + lowest;
    length = (count - 1) * step + ends.second - lowest + 1;
  }

  [[nodiscard]] bool is_inside() const { return start >= 0 && start + length <= sweep.sources; }

  // With a long stride or dilation, it takes less room to give each tap a copy of its sources.
  void compact() {
    const int64_t by_tap = count * static_cast<int64_t>(sweep.taps.size());
    is_by_tap = by_tap < length;
    if (!is_by_tap) return;
    length = by_tap;
    step = 1;
  }

  [[nodiscard]] int64_t place(int64_t tap) const {
    return is_by_tap ? tap * count : sweep.taps[tap].shift - lowest;
  }

  [[nodiscard]] int64_t source(int64_t at) const {
    if (is_by_tap) at = at % count * sweep.step + sweep.taps[at / count].shift - lowest;
    return start + at >= 0 && start + at < sweep.sources ? start + at : -1;
  }

  const Sweep& sweep;
  int64_t count;
  int64_t step;
  int64_t lowest;
  int64_t start;
  int64_t length;
  bool is_by_tap = false;
};

}  // namespace

template <class T>
Chunks<T>::Chunks(const Groups& groups, int64_t max_panels)
    : groups_(groups),
      panels_(groups.is_lanewise()
                  ? ceil_div(groups.count * groups.results, kPanelWidth<T>)
                  : groups.count * ceil_div(groups.results, groups.panel_width<T>())),
      length_(even_part(panels_, max_panels)) {}

template <class T>
Panels Chunks<T>::nth(int64_t number, int64_t depth) const {
  const bool is_lanewise = groups_.is_lanewise();
  const int64_t results = groups_.results * (is_lanewise ? groups_.count : 1);
  const int64_t per_group = ceil_div(results, groups_.panel_width<T>());
  const Range range = nth_range(number, length_, panels_);
  Panels panels;
  for (int64_t i = range.begin; i < range.end; ++i) {
    const Range columns = nth_range(i % per_group, groups_.panel_width<T>(), results);
    const int64_t packed = (i - range.begin) * kPanelWidth<T>;
    const int64_t left = (i / per_group - range.begin / per_group) * groups_.sources;
    panels.push_back({i / per_group * results + columns.begin, columns.size(), packed * depth,
                      is_lanewise ? packed : left});
  }
  return panels;
}

template <class T>
void Band<T>::gather(const Sweeps& sweeps, const Box& box, const Panels& panels, Range channels,
                     bool may_alias) {
  std::array<Span, kAxes> spans = {
      Span(sweeps[0], box[0]), {sweeps[1], box[1]}, {sweeps[2], box[2]}, {sweeps[3], box[3]}};
  const bool is_lanewise = groups_.is_lanewise();
  const bool is_aliased = may_alias && !is_lanewise &&
                          std::all_of(spans.begin(), spans.end(), std::mem_fn(&Span::is_inside));
  const int64_t width = panels.back().left + (is_lanewise ? panels.back().width : channels.size());
  // Lanewise, a pixel has a run of whole vectors for each of a group's channels.
  const int64_t channel_pitch = is_lanewise ? round_up(width, kLanes<T>) : 1;
  const int64_t pixel_pitch =
      is_aliased ? groups_.count * groups_.sources
                 : odd_pitch<T>(is_lanewise ? channels.size() * channel_pitch : width);
  std::array<int64_t, kAxes> pitches{};
  int64_t elements = pixel_pitch;
  for (int i = kAxes - 1; i >= 0; --i) {
    if (!is_aliased) spans[i].compact();
    pitches[i] = elements;
    sizes_[i] = sweeps[i].sources;
    elements *= is_aliased ? sizes_[i] : spans[i].length;
  }
  pixels.assign(1, 0);
  terms.assign(1, 0);
  const int64_t step = groups_.term_width<T>();
  refine(terms, channels.size() / step, [&](int64_t i) { return i * step * channel_pitch; });
  for (int i = 0; i < kAxes; ++i) {
    const Span& span = spans[i];
    const int64_t start = is_aliased ? span.start : 0;
    const auto taps = static_cast<int64_t>(span.sweep.taps.size());
    refine(pixels, span.count, [&](int64_t j) { return (start + j * span.step) * pitches[i]; });
    if (taps > 1) refine(terms, taps, [&](int64_t tap) { return span.place(tap) * pitches[i]; });
    origins_[i].assign(is_aliased ? 0 : 1, 0);
    refine(origins_[i], span.length, [&](int64_t at) { return span.source(at); });
  }
  const T* first = sources_ + panels[0].column / groups_.results * groups_.sources + channels.begin;
  data = first;
  if (is_aliased) return;
  T* band = buffer_.reserve(elements);
  data = band;
  if (is_lanewise && groups_.sources * groups_.results > 1) {
    spread(band, panels, channels, width);
  } else {
    copy(band, first, width, pixel_pitch);
  }
}

template <class T>
template <class Visit>
void Band<T>::for_each_row(Visit visit) const {
  int64_t place = 0;
  for (const int64_t item : origins_[0]) {
    for (const int64_t plane : origins_[1]) {
      for (const int64_t row : origins_[2]) {
        const int64_t source = ((item * sizes_[1] + plane) * sizes_[2] + row) * sizes_[3];
        visit(plane < 0 || row < 0 ? -1 : source, place);
        place += static_cast<int64_t>(origins_[3].size());
      }
    }
  }
}

template <class T>
void Band<T>::copy(T* band, const T* from, int64_t width, int64_t pitch) {
  const int64_t source_pitch = groups_.count * groups_.sources;
  const int64_t* columns = origins_[3].data();
  const auto length = static_cast<int64_t>(origins_[3].size());
  const bool is_dense = pitch == width && source_pitch == width;
  for_each_row([&](int64_t source, int64_t place) {
    T* to = band + place * pitch;
    if (source < 0) {
      std::fill_n(to, length * pitch, 0);
      return;
    }
    for (int64_t at = 0, run = 1; at < length; at += run, run = 1) {
      if (columns[at] < 0) {
        std::fill_n(to + at * pitch, pitch, 0);
        continue;
      }
      if (source_pitch > width && at + kRowsAhead < length && columns[at + kRowsAhead] >= 0) {
        prefetch_row(from + (source + columns[at + kRowsAhead]) * source_pitch, width);
      }
      while (is_dense && at + run < length && columns[at + run] == columns[at] + run) ++run;
      copy_row(from + (source + columns[at]) * source_pitch, run * width, to + at * pitch);
    }
  });
}

// Gives each lane the channels of its own group.
template <class T>
void Band<T>::spread(T* band, const Panels& panels, Range channels, int64_t width) {
  using V = Vec<T>;
  const int64_t source_pitch = groups_.count * groups_.sources;
  const int64_t channel_pitch = round_up(width, kLanes<T>);
  const int64_t pitch = odd_pitch<T>(channels.size() * channel_pitch);
  lanes_.assign(1, channels.begin);
  refine(lanes_, width,
         [&](int64_t i) { return (panels[0].column + i) / groups_.results * groups_.sources; });
  // If groups have as many sources as results, and fit a vector evenly, one shuffle gathers them.
  const bool is_square = groups_.sources == groups_.results && kLanes<T> % groups_.results == 0;
  const int64_t permuted = is_square ? width / kLanes<T> * kLanes<T> : 0;
  Mask<V> indices{};
  for (int i = 0; i < kLanes<T> && permuted > 0; ++i) {
    indices[i] = static_cast<int>(lanes_[i] - panels[0].column);
  }
  const auto spread_pixel = [&](const T* pixel, T* run) JAXOPS_INLINE_LAMBDA {
    for (int channel = 0; channel < channels.size(); ++channel, run += channel_pitch) {
      for (int64_t i = 0; i < permuted; i += kLanes<T>) {
        store(run + i, permute(load<V>(pixel + panels[0].column + i), indices + channel));
      }
      for (int64_t i = permuted; i < width; ++i) run[i] = pixel[lanes_[i] + channel];
    }
  };
  for_each_row([&](int64_t source, int64_t place) {
    T* to = band + place * pitch;
    for (const int64_t column : origins_[3]) {
      if (source < 0 || column < 0) {
        std::fill_n(to, pitch, 0);
      } else {
        spread_pixel(sources_ + (source + column) * source_pitch, to);
      }
      to += pitch;
    }
  });
}

template class Chunks<float>;
template class Chunks<double>;
template class Band<float>;
template class Band<double>;

}  // namespace jaxops
