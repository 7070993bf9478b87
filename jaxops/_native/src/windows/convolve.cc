// A convolution and its transpose, as matrix products of a band of pixels and packed filters.
#include "kernels.h"
#include "lanes.h"
#include "windows/band.h"

namespace jaxops {
namespace {

// The most terms in one product. It keeps a tile's pixels in the L1 cache, and the sums accurate.
constexpr int64_t kMaxDepth = 768;
// A product's filters and a band should fit the L2 cache together.
constexpr int64_t kFilterBytes = 160 << 10;
constexpr int64_t kBandBytes = 96 << 10;
// Enough pixels to be worth fetching the filters for, and few enough for short tables of offsets.
constexpr int64_t kMinPixels = 256;
constexpr int64_t kMaxPixels = 2048;
constexpr int64_t kMinLanewisePixels = 64;
constexpr int64_t kMinUnits = 16;
constexpr int64_t kTasksPerThread = 8;

// The strides of the filters along groups, results and sources. Taps are adjacent.
struct FilterPitches {
  int64_t group;
  int64_t result;
  int64_t source;
};

// How a call is cut into units, and the units into tasks. A unit is one box of one phase, for one
// chunk of channels. No sum's order depends on the plan. Even so, the boxes do not depend on the
// number of threads, since a pixel's row in its tile can decide which of two NaNs survives.
template <class T>
struct Plan {
  static int64_t depth_of(const Sweeps& sweeps, const Groups& groups) {
    int64_t depth = groups.sources / groups.term_width<T>();
    for (const Sweep& sweep : sweeps) depth *= static_cast<int64_t>(sweep.taps.size());
    return depth;
  }

  // The bytes that a band gains with each result, for a chunk of this many panels.
  static int64_t pixel_bytes(const Sweeps& sweeps, const Groups& groups, int64_t panels) {
    const int64_t per_group = ceil_div(groups.results, kPanelWidth<T>);
    int64_t elements = groups.sources * (groups.is_lanewise() ? panels * kPanelWidth<T>
                                                              : ceil_div(panels, per_group));
    for (const Sweep& sweep : sweeps) {
      elements *= std::clamp<int64_t>(static_cast<int64_t>(sweep.taps.size()), 1, sweep.step);
    }
    return elements * static_cast<int64_t>(sizeof(T));
  }

  Plan(const Sweeps& sweeps, const Groups& groups, int64_t phase_count, int64_t threads)
      : phases(phase_count), chunks(groups, 1), boxes(sweeps, 1) {
    const int64_t depth = std::clamp<int64_t>(depth_of(sweeps, groups), 1, kMaxDepth);
    const int64_t min_pixels = groups.is_lanewise() ? kMinLanewisePixels : kMinPixels;
    int64_t panels = kFilterBytes / (depth * kPanelWidth<T> * static_cast<int64_t>(sizeof(T)));
    while (groups.count > 1 && panels > 1 &&
           pixel_bytes(sweeps, groups, panels) * min_pixels > kBandBytes) {
      panels = std::min(panels - 1, panels * 7 / 8);
    }
    chunks = Chunks<T>(groups, panels);
    int64_t pixels = kBandBytes / pixel_bytes(sweeps, groups, chunks.max_panels());
    pixels = std::clamp(pixels, min_pixels, kMaxPixels);
    const auto units = [&] { return phases * chunks.count() * boxes.count(); };
    for (boxes = Boxes(sweeps, pixels); units() < kMinUnits && pixels > min_pixels;) {
      pixels = std::max(pixels / 2, min_pixels);
      boxes = Boxes(sweeps, pixels);
    }
    const int64_t wanted = threads * kTasksPerThread;
    while (units() < wanted && chunks.max_panels() > 2) {
      chunks = Chunks<T>(groups, ceil_div(chunks.max_panels(), 2));
    }
    // A task packs its own filters, so it takes as many boxes as leave enough tasks.
    boxes_per_task = even_part(boxes.count(), units() / (2 * wanted));
  }

  [[nodiscard]] int64_t tasks_per_chunk() const { return ceil_div(boxes.count(), boxes_per_task); }

  int64_t phases;
  Chunks<T> chunks;
  Boxes boxes;
  int64_t boxes_per_task = 1;
};

// The filters of one chunk and one phase, packed into panels.
template <class T>
class PackedFilters {
 public:
  void pack(const T* filters, const FilterPitches& pitches, const Groups& groups,
            const Geometry& geometry, const Sweeps& sweeps, const Panels& panels) {
    terms_.assign(1, 0);
    const int64_t step = groups.term_width<T>();
    refine(terms_, groups.sources / step, [&](int64_t i) { return i * step * pitches.source; });
    for (int64_t i = 0, pitch = geometry.taps; i < kAxes; ++i) {
      const ScratchVector<Tap>& taps = sweeps[i].taps;
      pitch /= geometry.axes[i].kernel;
      refine(terms_, static_cast<int64_t>(taps.size()),
             [&](int64_t tap) { return taps[tap].index * pitch; });
    }
    const auto depth = static_cast<int64_t>(terms_.size());
    const int64_t columns = panels.back().column + panels.back().width - panels[0].column;
    buffer_.reserve(panels.back().right + depth * kPanelWidth<T>);
    if (groups.lanes == Lanes::kTerms) return pack_by_terms(filters, pitches, panels);
    if (groups.count == 1 && geometry.taps == 1) {
      return pack_panels(filters + panels[0].column * pitches.result, depth, pitches.source,
                         columns, pitches.result, buffer_.data());
    }
    for (const Panel& panel : panels) {
      std::array<const T*, kPanelWidth<T>> rows{};
      for (int64_t i = 0, column = panel.column; i < panel.width; ++i, ++column) {
        rows[i] = filters + column / groups.results * pitches.group +
                  column % groups.results * pitches.result;
      }
      T* packed = buffer_.data() + panel.right;
      if (panel.width < kPanelWidth<T>) std::fill_n(packed, depth * kPanelWidth<T>, 0);
      for (int64_t k = 0, run = 1; k < depth; k += run, run = 1) {
        while (run < kMaxRun && k + run < depth && terms_[k + run] == terms_[k] + run) ++run;
        transpose_rows([&](int64_t i) { return rows[i] + terms_[k]; }, panel.width, run,
                       packed + k * kPanelWidth<T>, kPanelWidth<T>);
      }
    }
  }

  [[nodiscard]] const T* data() const { return buffer_.data(); }

 private:
  static constexpr int64_t kMaxRun = 64;

  void pack_by_terms(const T* filters, const FilterPitches& pitches, const Panels& panels) {
    for (const Panel& panel : panels) {
      T* packed = buffer_.data() + panel.right;
      for (const int64_t term : terms_) {
        for (int64_t i = 0; i < panel.width * kLanes<T>; ++i) {
          const int64_t column = panel.column + i / kLanes<T>;
          packed[i] = filters[column * pitches.result + term + i % kLanes<T> * pitches.source];
        }
        packed += kPanelWidth<T>;
      }
    }
  }

  Offsets terms_;
  GrowingScratch<T> buffer_;
};

template <class T>
struct Convolution {
  [[nodiscard]] Sweeps sweeps_of(int64_t phase) const {
    return is_transposed ? backward_sweeps(geometry, phase) : forward_sweeps(geometry);
  }

  void run(const Pool& pool) const {
    const int64_t phases = is_transposed ? count_phases(geometry) : 1;
    const Plan<T> plan(sweeps_of(0), groups, phases, pool.threads);
    const int64_t terms = geometry.windows * geometry.taps * groups.count * groups.sources;
    const int64_t tasks = phases * plan.chunks.count() * plan.tasks_per_chunk();
    run_workers(pool, tasks, terms * ceil_div(groups.results, 4), [&](Tasks& queue) {
      Band<T> band(sources, groups);
      PackedFilters<T> packed;
      const T* right = nullptr;
      Offsets places;
      Sweeps sweeps{};
      Panels panels;
      int64_t prepared = -1;
      queue.for_each([&](int64_t task) {
        if (const int64_t unit = task / plan.tasks_per_chunk(); unit != prepared) {
          sweeps = sweeps_of(unit % phases);
          panels = plan.chunks.nth(unit / phases, Plan<T>::depth_of(sweeps, groups));
          if (is_packed) {
            right = filters + panels[0].column * groups.sources * geometry.taps;
          } else {
            packed.pack(filters, pitches, groups, geometry, sweeps, panels);
            right = packed.data();
          }
          prepared = unit;
        }
        const Range range =
            nth_range(task % plan.tasks_per_chunk(), plan.boxes_per_task, plan.boxes.count());
        for (int64_t number = range.begin; number < range.end; ++number) {
          const Box box = plan.boxes.nth(number, sweeps);
          locate_results(sweeps, box, groups.count * groups.results, places);
          if (!places.empty()) compute(sweeps, box, panels, right, places, band);
        }
      });
    });
  }

  void compute(const Sweeps& sweeps, const Box& box, const Panels& panels, const T* packed,
               const Offsets& places, Band<T>& band) const {
    const int64_t depth = Plan<T>::depth_of(sweeps, groups);
    const auto pixels = static_cast<int64_t>(places.size());
    if (depth == 0) {  // No tap reaches this phase, so the left matrix is never read.
      const Offsets zeros(pixels);
      return multiply<T>({packed, zeros.data(), nullptr, 0, packed, panels, results, places.data(),
                          pixels, false, groups.lanes, epilogue});
    }
    band.gather(sweeps, box, panels, {0, groups.sources}, true);
    const int64_t length = even_part(depth, kMaxDepth);
    for (int64_t k = 0; k < depth; k += length) {
      multiply<T>({band.data, band.pixels.data(), band.terms.data() + k,
                   std::min(length, depth - k), packed + k * kPanelWidth<T>, panels, results,
                   places.data(), pixels, k > 0, groups.lanes,
                   k + length >= depth ? epilogue : Epilogue<T>{}});
    }
  }

  Geometry geometry;
  bool is_transposed;
  bool is_packed;
  Groups groups;
  FilterPitches pitches;
  const T* sources;
  const T* filters;
  T* results;
  Epilogue<T> epilogue;
};

// Few results, such as the colours of an image, would leave most of a vector's lanes idle.
template <class T>
Groups groups_of(int64_t count, int64_t sources, int64_t results) {
  const bool has_vectors = sources % kLanes<T> == 0 && sources > kLanes<T>;
  if (count == 1 && results <= kLanes<T> / 2 && has_vectors) {
    return {1, sources, results, Lanes::kTerms};
  }
  return Groups::of<T>(count, sources, results);
}

template <class T>
Epilogue<T> epilogue_of(const Call& call, const Shape& shape) {
  size_t next = 2;
  const auto optional = [&](const char* name, const Shape& expected) {
    return call.flag(name) ? call.input(next++).as<T>(expected) : nullptr;
  };
  return {optional("scale", {shape.back()}), optional("shift", {shape.back()}),
          optional("residual", shape),
          call.choice<Activation>("activation", {"none", "relu", "relu6", "hardswish", "silu"})};
}

}  // namespace

// (images, filters, [scale], [shift], [residual]; the geometry, "groups", "transposed", "packed",
// "scale", "shift", "residual", "activation") -> responses. If "transposed", images and responses
// change places. Filters have the shape (groups * filters, channels of a group * taps); or if
// "packed", that of panels: (panels, terms, kPanelWidth).
JAXOPS_KERNEL(convolve) {
  const bool is_transposed = call.flag("transposed");
  const bool is_packed = call.flag("packed");
  const Array& images = is_transposed ? call.output(0) : call.input(0);
  const Array& responses = is_transposed ? call.input(0) : call.output(0);
  const Geometry geometry(call, images, responses);
  const int64_t count = call.count("groups");
  require(count > 0, "a group");
  const int64_t channels = images.size(kAxes) / count;
  const int64_t filters = responses.size(kAxes) / count;
  const int64_t taps = geometry.taps;
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    T* pixels = images.as<T>(geometry.image_shape(count * channels));
    T* windows = responses.as<T>(geometry.response_shape(count * filters));
    const Groups groups = is_transposed ? groups_of<T>(count, filters, channels)
                                        : groups_of<T>(count, channels, filters);
    Shape stored = {count * filters, channels * taps};
    if (is_packed) {
      require(count == 1 && groups.lanes == Lanes::kColumns && !is_transposed,
              "packed filters only where all results read the same terms");
      stored = {ceil_div(groups.results, kPanelWidth<T>), groups.sources * taps, kPanelWidth<T>};
    }
    Convolution<T> convolution = {geometry,
                                  is_transposed,
                                  is_packed,
                                  groups,
                                  {filters * channels * taps, channels * taps, taps},
                                  pixels,
                                  call.input(1).as<T>(stored),
                                  windows,
                                  epilogue_of<T>(call, call.output(0).shape)};
    if (is_transposed) {
      std::swap(convolution.pitches.source, convolution.pitches.result);
      convolution.sources = windows;
      convolution.results = pixels;
    }
    convolution.run(call.pool);
  });
}

}  // namespace jaxops
