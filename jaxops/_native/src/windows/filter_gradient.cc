// The gradient of a convolution's filters: the product of a band, transposed, and the responses.
#include "kernels.h"
#include "lanes.h"
#include "partial_sums.h"
#include "windows/band.h"

namespace jaxops {
namespace {

// The pixels of one product. A tile's cache lines and a panel then fit the L1 cache.
constexpr int64_t kPixels = 144;
constexpr int64_t kLanewisePixels = 256;
// A task's sums, which stay in the L2 cache beside the band.
constexpr int64_t kSumBytes = 160 << 10;
constexpr int64_t kBandBytes = 128 << 10;
constexpr int64_t kMinColumns = 128;
// Unless the filters give enough tasks, the pixels are divided too, and their sums added up.
constexpr int64_t kMinTasks = 8;
constexpr int64_t kMaxTasks = 64;
constexpr int64_t kTaskCycles = 1 << 24;
// At most this many boxes' products are added to one float32 sum, which keeps it accurate.
constexpr int64_t kMaxBoxesPerSum = 512;

template <class T>
class FilterGradient {
 public:
  FilterGradient(const Geometry& geometry, const Groups& groups, const T* images,
                 const T* responses)
      : sweeps_(forward_sweeps(geometry)),
        groups_(groups),
        taps_(geometry.taps),
        images_(images),
        responses_(responses),
        boxes_(sweeps_, groups.is_lanewise() ? kLanewisePixels : kPixels),
        channels_per_task_(even_part(groups.sources, max_channels())),
        chunks_(groups, max_panels()),
        cycles_(geometry.windows * taps_ * groups.count * groups.sources *
                ceil_div(groups.results, 4)) {}

  void run(const Pool& pool, T* gradient) const {
    const int64_t ranges = ceil_div(groups_.sources, channels_per_task_);
    const int64_t blocks = ranges * chunks_.count();
    const int64_t tasks = std::clamp(cycles_ / kTaskCycles, kMinTasks, kMaxTasks);
    const int64_t per_part = even_part(
        boxes_.count(), std::min(ceil_div(boxes_.count() * blocks, tasks), kMaxBoxesPerSum));
    const int64_t parts = ceil_div(boxes_.count(), per_part);
    const int64_t size = groups_.count * groups_.results * groups_.sources * taps_;
    const Scratch<T> partial(parts > 1 ? parts * size : 0);
    run_workers(pool, parts * blocks, cycles_, [&](Tasks& queue) {
      Worker worker(*this);
      queue.for_each([&](int64_t task) {
        const int64_t part = task / blocks;
        worker.add_up(nth_range(part, per_part, boxes_.count()), task % blocks / ranges,
                      nth_range(task % ranges, channels_per_task_, groups_.sources),
                      parts > 1 ? partial.data() + part * size : gradient);
      });
    });
    if (parts == 1) return;
    add_parts<512>(pool, partial.data(), parts, size,
                   [gradient](int64_t i, double sum) { gradient[i] = static_cast<T>(sum); });
  }

 private:
  class Worker {
   public:
    explicit Worker(const FilterGradient& call) : call_(call), band_(call.images_, call.groups_) {}

    // Writes the gradient of a chunk's filters at some channels, from the pixels of some boxes.
    void add_up(Range boxes, int64_t chunk, Range channels, T* gradient) {
      const Groups& groups = call_.groups_;
      const int64_t rows = channels.size() * call_.taps_;
      const Panels panels = call_.chunks_.nth(chunk, call_.boxes_.pixels());
      Panels of_sums = panels;  // These have whole vectors, and the sums of each are contiguous.
      for (size_t i = 0; i < panels.size(); ++i) {
        of_sums[i].column = static_cast<int64_t>(i) * rows * kPanelWidth<T>;
        of_sums[i].width = round_up(panels[i].width, kLanes<T>);
      }
      // The product takes the rows tap by tap, so that those of a tile share their cache lines.
      Offsets order = evenly_spaced(call_.taps_, 1);
      refine(order, channels.size(), [&](int64_t channel) { return channel * call_.taps_; });
      Offsets band_rows(rows);
      Offsets sum_rows(rows);
      for (int64_t i = 0; i < rows; ++i) sum_rows[i] = order[i] * kPanelWidth<T>;
      T* sums = sums_.reserve(of_sums.back().column + rows * kPanelWidth<T>);
      for (int64_t number = boxes.begin; number < boxes.end; ++number) {
        const Box box = call_.boxes_.nth(number, call_.sweeps_);
        band_.gather(call_.sweeps_, box, panels, channels, false);
        const T* packed = pack_responses(box, panels);
        for (int64_t i = 0; i < rows; ++i) band_rows[i] = band_.terms[order[i]];
        multiply<T>({band_.data, band_rows.data(), band_.pixels.data(),
                     static_cast<int64_t>(band_.pixels.size()), packed, of_sums, sums,
                     sum_rows.data(), rows, number > boxes.begin, groups.lanes});
      }
      const int64_t pitch = groups.sources * call_.taps_;
      for (size_t i = 0; i < panels.size(); ++i) {
        // More filters at a time would compete for one of the cache's sets.
        for (int64_t j = 0; j < panels[i].width; j += 4) {
          const T* first = sums + of_sums[i].column + j;
          T* to = gradient + (panels[i].column + j) * pitch + channels.begin * call_.taps_;
          transpose_rows([&](int64_t row) { return first + row * kPanelWidth<T>; }, rows,
                         std::min<int64_t>(panels[i].width - j, 4), to, pitch);
        }
      }
    }

   private:
    const T* pack_responses(const Box& box, const Panels& panels) {
      constexpr int64_t kWidth = kPanelWidth<T>;
      locate_results(call_.sweeps_, box, call_.groups_.count * call_.groups_.results, places_);
      T* packed = packed_.reserve(panels.back().right + call_.boxes_.pixels() * kWidth);
      T* to = packed;
      const int64_t width = panels.back().column + panels.back().width - panels[0].column;
      for (size_t i = 0; i < places_.size(); ++i) {
        const int64_t place = places_[i];
        const int64_t ahead = places_[std::min(i + kRowsAhead, places_.size() - 1)];
        prefetch_row(call_.responses_ + ahead + panels[0].column, width);
        for (const Panel& panel : panels) {
          const T* from = call_.responses_ + place + panel.column;
          if (panel.width == kWidth) {
            std::memcpy(to + panel.right, from, kWidth * sizeof(T));
          } else {
            std::fill_n(to + panel.right, kWidth, 0);
            copy_row(from, panel.width, to + panel.right);
          }
        }
        to += kWidth;
      }
      return packed;
    }

    const FilterGradient& call_;
    Band<T> band_;
    Offsets places_;
    GrowingScratch<T> packed_;
    GrowingScratch<T> sums_;
  };

  static constexpr int64_t kSums = kSumBytes / sizeof(T);
  static constexpr int64_t kBandElements = kBandBytes / sizeof(T);

  [[nodiscard]] int64_t max_channels() const {
    const int64_t columns = std::min(kMinColumns, round_up(groups_.results, kPanelWidth<T>));
    const int64_t lanes = groups_.is_lanewise() ? kPanelWidth<T> : 1;
    return std::min(kSums / (columns * taps_), kBandElements / (boxes_.pixels() * lanes));
  }

  [[nodiscard]] int64_t max_panels() const {
    const int64_t by_sums = kSums / (channels_per_task_ * taps_ * kPanelWidth<T>);
    const int64_t by_responses = kBandElements / (boxes_.pixels() * kPanelWidth<T>);
    if (groups_.count == 1) return std::min(by_sums, by_responses);
    // With each panel the band grows, by a group's channels or by a vector of each.
    const int64_t lanes = groups_.is_lanewise() ? kPanelWidth<T> : 1;
    return std::min(
        {by_sums, by_responses, kBandElements / (boxes_.pixels() * lanes * groups_.sources)});
  }

  Sweeps sweeps_;
  Groups groups_;
  int64_t taps_;
  const T* images_;
  const T* responses_;
  Boxes boxes_;
  int64_t channels_per_task_;
  Chunks<T> chunks_;
  int64_t cycles_;
};

}  // namespace

// (images, responses; the geometry, "groups") -> filters, in the shapes that `convolve` takes
JAXOPS_KERNEL(filter_gradient) {
  const Geometry geometry(call, call.input(0), call.input(1));
  const int64_t count = call.count("groups");
  require(count > 0, "a group");
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const Groups groups =
        Groups::of<T>(count, call.input(0).size(kAxes) / count, call.input(1).size(kAxes) / count);
    const T* images = call.input(0).as<T>(geometry.image_shape(count * groups.sources));
    const T* responses = call.input(1).as<T>(geometry.response_shape(count * groups.results));
    T* gradient = call.output(0).as<T>({count * groups.results, groups.sources * geometry.taps});
    FilterGradient<T>(geometry, groups, images, responses).run(call.pool, gradient);
  });
}

}  // namespace jaxops
