// A measure of every pair of points. Columns lie along the lanes, so few features waste none.
#include <algorithm>

#include "distances/measures.h"
#include "distances/pairs.h"
#include "kernels.h"
#include "lanes.h"
#include "scratch.h"

namespace jaxops {
namespace {

// A patch of sums stays in registers: enough of them to hide the latency of an addition.
constexpr int kPatchRows = 4;
constexpr int kPatchVectors = 2;
// Longer sums are continued in double precision.
constexpr int64_t kFeaturesAtOnce = 512;
constexpr int64_t kTileRows = 256;
constexpr int64_t kPanelBytes = 64 << 10;

template <class T, class Measure>
struct Problem {
  Pairs pairs;
  std::array<Points<T>, Measure::kSets> x;
  std::array<Points<T>, Measure::kSets> y;
  const T* norms;  // Null unless the measure reads them.
  T* values;
};

struct Tile {
  int64_t item;
  int64_t row;
  int64_t end_row;
  int64_t column;
  int64_t end_column;
};

// One thread's work on tiles of at most `width` columns.
template <class T, class Measure>
class Tiler {
 public:
  using V = Vec<T>;
  static constexpr int kSets = Measure::kSets;
  static constexpr int64_t kStrip = int64_t{kPatchVectors} * kLanes<T>;

  Tiler(const Problem<T, Measure>& problem, int64_t width)
      : problem_(problem),
        pairs_(problem.pairs),
        width_(width),
        panel_(width / kLanes<T> * kSets * std::min(pairs_.features, kFeaturesAtOnce)),
        patches_(width / kStrip),
        long_sums_(pairs_.features > kFeaturesAtOnce ? kTileRows * width : 0) {}

  void run(const Tile& tile) {
    if (pairs_.first_column(tile.row) >= tile.end_column) return;
    const bool is_moderate = !Measure::kMultiplies || has_moderate_points(tile);
    int64_t feature = 0;
    do {
      const int64_t count = std::min(pairs_.features - feature, kFeaturesAtOnce);
      pack(tile, feature, count);
      for (int64_t row = tile.row; row < tile.end_row; row += kPatchRows) {
        const int64_t first = std::max<int64_t>(pairs_.first_column(row) - tile.column, 0) / kStrip;
        const int64_t strips = ceil_div(tile.end_column - tile.column, kStrip);
        sum_patches(tile, row, first, strips, feature, count);
        for (int64_t strip = first; strip < strips; ++strip) {
          Patch& patch = patches_[strip];
          if (count < pairs_.features) continue_sums(patch, row - tile.row, strip, feature);
          if (feature + count < pairs_.features) continue;
          write(patch, tile, row, tile.column + strip * kStrip, is_moderate);
        }
      }
      feature += count;
    } while (feature < pairs_.features);
  }

 private:
  struct Patch {
    V sums[kPatchRows][kPatchVectors];
  };
  static constexpr int64_t kVectorsPerFeature = int64_t{kSets} * kPatchVectors;

  [[nodiscard]] bool has_moderate_points(const Tile& tile) const {
    const auto are_from = [&](int64_t first, int64_t end) {
      return [=, &tile](const Points<T>& points) {
        return are_moderate(points.at(tile.item, first), (end - first) * points.features);
      };
    };
    return std::all_of(problem_.x.begin(), problem_.x.end(), are_from(tile.row, tile.end_row)) &&
           std::all_of(problem_.y.begin(), problem_.y.end(),
                       are_from(tile.column, tile.end_column));
  }

  // The panel is indexed by strip, feature, set and vector.
  void pack(const Tile& tile, int64_t feature, int64_t count) {
    for (int64_t strip = 0; tile.column + strip * kStrip < tile.end_column; ++strip) {
      for (int64_t i = 0; i < kVectorsPerFeature; ++i) {
        const Points<T>& y = problem_.y[i / kPatchVectors];
        const int64_t first = tile.column + strip * kStrip + i % kPatchVectors * kLanes<T>;
        const auto rows = rows_from<kLanes<T>>(
            first, tile.end_column, [&](int64_t j) { return y.at(tile.item, j) + feature; });
        to_lanes(rows, count, panel_.data() + strip * count * kVectorsPerFeature + i,
                 kVectorsPerFeature);
      }
    }
  }

  // Inlined among the rest, its sums would not all get a register.
  [[gnu::noinline]] void sum_patches(const Tile& tile, int64_t row, int64_t first, int64_t strips,
                                     int64_t feature, int64_t count) {
    Rows<const T, kPatchRows> x[kSets];
    JAXOPS_UNROLL
    for (int set = 0; set < kSets; ++set) {
      x[set] = rows_from<kPatchRows>(
          row, tile.end_row, [&](int64_t i) { return problem_.x[set].at(tile.item, i) + feature; });
    }
    for (int64_t strip = first; strip < strips; ++strip) {
      // The results' lines arrive while the sums are taken.
      for (int64_t i = row; i < std::min(row + kPatchRows, tile.end_row); ++i) {
        const int64_t column = std::max(tile.column + strip * kStrip, pairs_.first_column(i));
        __builtin_prefetch(problem_.values + pairs_.place(tile.item, i, column), 1);
      }
      sum_patch(x, panel_.data() + strip * count * kVectorsPerFeature, count, patches_[strip]);
    }
  }

  static JAXOPS_INLINE void sum_patch(const Rows<const T, kPatchRows>* x, const V* y, int64_t count,
                                      Patch& result) {
    V sums[kPatchRows][kPatchVectors] = {};
    for (int64_t k = 0; k < count; ++k, y += kVectorsPerFeature) {
      JAXOPS_UNROLL
      for (int i = 0; i < kPatchRows; ++i) {
        JAXOPS_UNROLL
        for (int j = 0; j < kPatchVectors; ++j) {
          V differences[kSets];
          JAXOPS_UNROLL
          for (int set = 0; set < kSets; ++set) {
            differences[set] = x[set][i][k] - y[set * kPatchVectors + j];
          }
          sums[i][j] = Measure::add(sums[i][j], differences);
        }
      }
    }
    JAXOPS_UNROLL
    for (int i = 0; i < kPatchRows; ++i) {
      JAXOPS_UNROLL
      for (int j = 0; j < kPatchVectors; ++j) result.sums[i][j] = sums[i][j];
    }
  }

  JAXOPS_INLINE void continue_sums(Patch& patch, int64_t row, int64_t strip, int64_t feature) {
    JAXOPS_UNROLL
    for (int i = 0; i < kPatchRows; ++i) {
      JAXOPS_UNROLL
      for (int64_t j = 0; j < kPatchVectors; ++j) {
        double* kept = &long_sums_[(row + i) * width_ + strip * kStrip + j * kLanes<T>];
        if (feature == 0) std::fill_n(kept, kLanes<T>, 0.0);
        add_lanes_to(kept, patch.sums[i][j]);
        patch.sums[i][j] = narrowed<T>(kept);
      }
    }
  }

  JAXOPS_INLINE void write(const Patch& patch, const Tile& tile, int64_t row, int64_t column,
                           bool is_moderate) const {
    if (!is_moderate || row + kPatchRows > tile.end_row || column + kStrip > tile.end_column ||
        column < pairs_.first_column(row + kPatchRows - 1)) {
      return write_one_by_one(patch, tile, row, column, is_moderate);
    }
    JAXOPS_UNROLL
    for (int i = 0; i < kPatchRows; ++i) {
      JAXOPS_UNROLL
      for (int64_t j = 0; j < kPatchVectors; ++j) {
        const int64_t place = pairs_.place(tile.item, row + i, column + j * kLanes<T>);
        const V norms = kSets > 1 ? load<V>(problem_.norms + place) : V{};
        store(problem_.values + place, Measure::finish(patch.sums[i][j], norms));
      }
    }
  }

  [[gnu::noinline]] void write_one_by_one(const Patch& patch, const Tile& tile, int64_t row,
                                          int64_t column, bool is_moderate) const {
    for (int64_t i = row; i < std::min(row + kPatchRows, tile.end_row); ++i) {
      const int64_t end = std::min(column + kStrip, tile.end_column);
      for (int64_t j = std::max(column, pairs_.first_column(i)); j < end; ++j) {
        const int64_t place = pairs_.place(tile.item, i, j);
        const T sum = patch.sums[i - row][(j - column) / kLanes<T>][(j - column) % kLanes<T>];
        const T norm = kSets > 1 ? problem_.norms[place] : 0;
        problem_.values[place] = Measure::finish(splat<V>(sum), splat<V>(norm))[0];
        if constexpr (Measure::kMultiplies) {
          if (is_moderate || is_sound(sum)) continue;
          PairOf<T, kSets> pair;
          for (int set = 0; set < kSets; ++set) {
            pair[set] = {problem_.x[set].at(tile.item, i), problem_.y[set].at(tile.item, j)};
          }
          problem_.values[place] = Measure::careful(pair, pairs_.features, norm);
        }
      }
    }
  }

  Problem<T, Measure> problem_;
  Pairs pairs_;
  int64_t width_;
  Scratch<V> panel_;
  Scratch<Patch> patches_;
  Scratch<double> long_sums_;
};

template <class T, class Measure>
void measure_all(const Call& call) {
  const Pairs pairs(call);
  constexpr size_t kSets = Measure::kSets;
  Problem<T, Measure> problem = {pairs, {}, {}, nullptr, pairs.values<T>(call.output(0))};
  for (size_t set = 0; set < kSets; ++set) {
    problem.x[set] = pairs.points<T>(call.input(2 * set), pairs.rows);
    problem.y[set] = pairs.points<T>(call.input(2 * set + 1), pairs.columns);
  }
  if (kSets > 1) problem.norms = pairs.values<T>(call.input(2 * kSets));

  constexpr int64_t kStrip = Tiler<T, Measure>::kStrip;
  const int64_t bytes =
      std::clamp<int64_t>(pairs.features, 16, kFeaturesAtOnce) * sizeof(T) * kSets;
  const int64_t width =
      kStrip *
      std::max<int64_t>(std::min(ceil_div(pairs.columns, kStrip), kPanelBytes / bytes / kStrip), 1);
  const int64_t across = ceil_div(pairs.columns, width);
  const int64_t down = ceil_div(pairs.rows, kTileRows);
  const int64_t cycles = pairs.items * pairs.per_item * (pairs.features / 8 + 1);
  share_out(call.pool, pairs.items * down * across, cycles, [&](Tasks& tasks) {
    Tiler<T, Measure> tiler(problem, width);
    tasks.for_each([&](int64_t task) {
      const int64_t row = task / across % down * kTileRows;
      const int64_t column = task % across * width;
      tiler.run({task / across / down, row, std::min(row + kTileRows, pairs.rows), column,
                 std::min(column + width, pairs.columns)});
    });
  });
}

}  // namespace

// (x, y; "pairs", "p": 1 or 2, "squared") -> each pair's distance
JAXOPS_KERNEL(distances) {
  const bool is_two = is_euclidean(call);
  const bool is_squared = call.flag("squared");
  require(is_two || !is_squared, "a p of 2 for squares");
  call.for_float_type([&](auto number) {
    using T = decltype(number);
    if (is_squared) return measure_all<T, SquaredEuclidean>(call);
    is_two ? measure_all<T, Euclidean>(call) : measure_all<T, Manhattan>(call);
  });
}

// (x, y, x's tangent, y's tangent, distances; "pairs") -> the tangent of Euclidean distances
JAXOPS_KERNEL(cdist_jvp) {
  call.for_float_type([&](auto number) { measure_all<decltype(number), Tangent>(call); });
}

}  // namespace jaxops
