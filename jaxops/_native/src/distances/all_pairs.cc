// Pairwise distances and their JVP. The SIMD lanes run along the result's columns rather than along
// the features, so points with few features waste no lanes.
#include <algorithm>

#include "distances/metrics.h"
#include "distances/pairs.h"
#include "kernels.h"
#include "lanes.h"
#include "scratch.h"

namespace jaxops {
namespace {

// A patch is the block of sums that stays in registers. It is large enough to hide the latency of
// an addition. A strip is the columns of one patch.
constexpr int kPatchRows = 4;
constexpr int kPatchVectors = 2;
// Longer sums are continued in double precision.
constexpr int64_t kFeaturesAtOnce = 512;
constexpr int64_t kTileRows = 256;
constexpr int64_t kPanelBytes = 64 << 10;

template <class T, class Metric>
struct Problem {
  Pairs pairs;
  std::array<Points<T>, Metric::kSets> x;
  std::array<Points<T>, Metric::kSets> y;
  const T* norms;  // The distances, which only the JVP reads. Otherwise null.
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
template <class T, class Metric>
class TileWorker {
 public:
  using V = Vec<T>;
  static constexpr int kSets = Metric::kSets;
  static constexpr int64_t kStrip = int64_t{kPatchVectors} * kLanes<T>;

  TileWorker(const Problem<T, Metric>& problem, int64_t width)
      : problem_(problem),
        pairs_(problem.pairs),
        width_(width),
        panel_(width / kLanes<T> * kSets * std::min(pairs_.features, kFeaturesAtOnce)),
        patches_(width / kStrip),
        long_sums_(pairs_.features > kFeaturesAtOnce ? kTileRows * width : 0) {}

  void run(const Tile& tile) {
    if (pairs_.first_column(tile.row) >= tile.end_column) return;
    const bool is_safe = !Metric::kMultiplies || has_safe_points(tile);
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
          write(patch, tile, row, tile.column + strip * kStrip, is_safe);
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

  // A thread's consecutive tiles mostly have the same rows, which are then checked only once.
  [[nodiscard]] bool has_safe_points(const Tile& tile) {
    const auto are_from = [&](int64_t first, int64_t end) {
      return [=, &tile](const Points<T>& points) {
        return are_safe_to_multiply(points.at(tile.item, first), (end - first) * points.features);
      };
    };
    if (const int64_t row = tile.item * pairs_.rows + tile.row; row != checked_row_) {
      checked_row_ = row;
      has_safe_rows_ =
          std::all_of(problem_.x.begin(), problem_.x.end(), are_from(tile.row, tile.end_row));
    }
    return has_safe_rows_ && std::all_of(problem_.y.begin(), problem_.y.end(),
                                         are_from(tile.column, tile.end_column));
  }

  // Transposes the tile's part of y into the panel, indexed by strip, feature, set and vector.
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

  // If this were inlined, its sums would not all get a register.
  [[gnu::noinline]] void sum_patches(const Tile& tile, int64_t row, int64_t first, int64_t strips,
                                     int64_t feature, int64_t count) {
    Rows<const T, kPatchRows> x[kSets];
    JAXOPS_UNROLL
    for (int set = 0; set < kSets; ++set) {
      x[set] = rows_from<kPatchRows>(
          row, tile.end_row, [&](int64_t i) { return problem_.x[set].at(tile.item, i) + feature; });
    }
    for (int64_t strip = first; strip < strips; ++strip) {
      // Prefetch the results' cache lines while the sums are computed.
      for (int64_t i = row; i < std::min(row + kPatchRows, tile.end_row); ++i) {
        const int64_t column = std::max(tile.column + strip * kStrip, pairs_.first_column(i));
        __builtin_prefetch(problem_.values + pairs_.index(tile.item, i, column), 1);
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
          sums[i][j] = Metric::add(sums[i][j], differences);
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
        patch.sums[i][j] = load_narrowed<T>(kept);
      }
    }
  }

  JAXOPS_INLINE void write(const Patch& patch, const Tile& tile, int64_t row, int64_t column,
                           bool is_safe) const {
    if (!is_safe || row + kPatchRows > tile.end_row || column + kStrip > tile.end_column ||
        column < pairs_.first_column(row + kPatchRows - 1)) {
      return write_one_by_one(patch, tile, row, column, is_safe);
    }
    JAXOPS_UNROLL
    for (int i = 0; i < kPatchRows; ++i) {
      JAXOPS_UNROLL
      for (int64_t j = 0; j < kPatchVectors; ++j) {
        const int64_t index = pairs_.index(tile.item, row + i, column + j * kLanes<T>);
        const V norms = kSets > 1 ? load<V>(problem_.norms + index) : V{};
        store(problem_.values + index, Metric::finish(patch.sums[i][j], norms));
      }
    }
  }

  [[gnu::noinline]] void write_one_by_one(const Patch& patch, const Tile& tile, int64_t row,
                                          int64_t column, bool is_safe) const {
    for (int64_t i = row; i < std::min(row + kPatchRows, tile.end_row); ++i) {
      const int64_t end = std::min(column + kStrip, tile.end_column);
      for (int64_t j = std::max(column, pairs_.first_column(i)); j < end; ++j) {
        const int64_t index = pairs_.index(tile.item, i, j);
        const T sum = patch.sums[i - row][(j - column) / kLanes<T>][(j - column) % kLanes<T>];
        const T norm = kSets > 1 ? problem_.norms[index] : 0;
        problem_.values[index] = Metric::finish(splat<V>(sum), splat<V>(norm))[0];
        if constexpr (Metric::kMultiplies) {
          if (is_safe || is_in_range(sum)) continue;
          PairOf<T, kSets> pair;
          for (int set = 0; set < kSets; ++set) {
            pair[set] = {problem_.x[set].at(tile.item, i), problem_.y[set].at(tile.item, j)};
          }
          problem_.values[index] = Metric::fallback(pair, pairs_.features, norm);
        }
      }
    }
  }

  Problem<T, Metric> problem_;
  Pairs pairs_;
  int64_t width_;
  Scratch<V> panel_;
  Scratch<Patch> patches_;
  Scratch<double> long_sums_;
  int64_t checked_row_ = -1;
  bool has_safe_rows_ = false;
};

template <class T, class Metric>
void compute_all_pairs(const Call& call) {
  const Pairs pairs(call);
  constexpr size_t kSets = Metric::kSets;
  Problem<T, Metric> problem = {pairs, {}, {}, nullptr, pairs.values<T>(call.output(0))};
  for (size_t set = 0; set < kSets; ++set) {
    problem.x[set] = pairs.points<T>(call.input(2 * set), pairs.rows);
    problem.y[set] = pairs.points<T>(call.input(2 * set + 1), pairs.columns);
  }
  if (kSets > 1) problem.norms = pairs.values<T>(call.input(2 * kSets));

  constexpr int64_t kStrip = TileWorker<T, Metric>::kStrip;
  const int64_t bytes =
      std::clamp<int64_t>(pairs.features, 16, kFeaturesAtOnce) * sizeof(T) * kSets;
  const int64_t width =
      kStrip *
      std::max<int64_t>(std::min(ceil_div(pairs.columns, kStrip), kPanelBytes / bytes / kStrip), 1);
  const int64_t across = ceil_div(pairs.columns, width);
  const int64_t down = ceil_div(pairs.rows, kTileRows);
  const int64_t cycles = pairs.items * pairs.per_item * (pairs.features / 8 + 1);
  run_workers(call.pool, pairs.items * down * across, cycles, [&](Tasks& tasks) {
    TileWorker<T, Metric> worker(problem, width);
    tasks.for_each([&](int64_t task) {
      const int64_t row = task / across % down * kTileRows;
      const int64_t column = task % across * width;
      worker.run({task / across / down, row, std::min(row + kTileRows, pairs.rows), column,
                  std::min(column + width, pairs.columns)});
    });
  });
}

}  // namespace

// (x, y; "pairs", "p": 1 or 2, "squared") -> each pair's distance
JAXOPS_KERNEL(distances) {
  const bool is_l2 = is_euclidean(call);
  const bool is_squared = call.flag("squared");
  require(is_l2 || !is_squared, "a p of 2 for squares");
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    if (is_squared) return compute_all_pairs<T, SquaredEuclidean>(call);
    is_l2 ? compute_all_pairs<T, Euclidean>(call) : compute_all_pairs<T, Manhattan>(call);
  });
}

// (x, y, x's tangent, y's tangent, distances; "pairs") -> the tangent of Euclidean distances
JAXOPS_KERNEL(cdist_jvp) {
  call.for_float_type([&](auto zero) { compute_all_pairs<decltype(zero), EuclideanJvp>(call); });
}

}  // namespace jaxops
