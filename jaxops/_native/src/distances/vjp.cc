// The VJP kernel of pairwise distances: chooses the tile shape and splits the work into tasks.
#include "distances/derivatives.h"
#include "distances/vjp_tiles.h"
#include "kernels.h"

namespace jaxops {
namespace {

// Sums that span several tiles are continued in double precision.
constexpr int64_t kPairsPerTile = 1 << 14;

enum class Wrt : uint8_t { kX, kY, kBoth };

// Sums (items, tiles, size) over the tiles.
template <class T>
void sum_over_tiles(const T* partials, int64_t items, int64_t tiles, int64_t size, T* sums) {
  for (int64_t item = 0; item < items; ++item, partials += tiles * size, sums += size) {
    for (int64_t i = 0; i < size; ++i) {
      double sum = 0;
      for (int64_t tile = 0; tile < tiles; ++tile) sum += partials[tile * size + i];
      sums[i] = static_cast<T>(sum);
    }
  }
}

template <class T, class Derivative>
void compute_vjp(const Call& call) {
  const Pairs pairs(call);
  const auto by = call.choice<Wrt>("by", {"x", "y", "both"});
  const bool by_y = by != Wrt::kX;
  Points<T> points = pairs.points<T>(call.input(0), pairs.rows);
  Points<T> others = pairs.points<T>(call.input(1), pairs.columns);
  if (by_y) std::swap(points, others);
  const auto gradient_of = [&](const Points<T>& set, size_t index) {
    return call.output(index).as<T>({pairs.items, set.count, pairs.features});
  };
  T* const others_gradient = by == Wrt::kBoth ? gradient_of(others, 0) : nullptr;
  // Wide tiles are the fastest to read, and square tiles the fastest to compute.
  const bool is_long = !pairs.is_upper && pairs.features <= kFewFeatures && pairs.columns >= 512;
  const int64_t columns = is_long ? 512 : 128;
  const int64_t tile_points = by_y ? columns : kPairsPerTile / columns;
  const int64_t down = ceil_div(points.count, tile_points);
  const Scratch<T> other_partials(by == Wrt::kBoth ? down * call.output(0).elements() : 0);
  const VjpProblem<T> problem = {pairs,
                                 by_y,
                                 points,
                                 others,
                                 pairs.values<T>(call.input(2)),
                                 pairs.values<T>(call.input(3)),
                                 gradient_of(points, by == Wrt::kBoth ? 1 : 0),
                                 by == Wrt::kBoth ? other_partials.data() : nullptr,
                                 tile_points,
                                 kPairsPerTile / tile_points};
  const int64_t across = ceil_div(pairs.features, kFeaturesPerTask);
  const int64_t cycles = pairs.items * pairs.per_item * (pairs.features / 8 + 2);
  run_workers(call.pool, pairs.items * down * across, cycles, [&](Tasks& tasks) {
    VjpWorker<T, Derivative> worker(problem);
    tasks.for_each([&](int64_t task) {
      worker.run(task / across / down, nth_range(task / across % down, tile_points, points.count),
                 nth_range(task % across, kFeaturesPerTask, pairs.features));
    });
  });
  if (by != Wrt::kBoth) return;
  sum_over_tiles(other_partials.data(), pairs.items, down, others.count * pairs.features,
                 others_gradient);
}

}  // namespace

// (x, y, distances, cotangent; "pairs", "p": 1 or 2, "by": "x", "y" or "both") -> those gradients
JAXOPS_KERNEL(cdist_vjp) {
  const bool is_l2 = is_euclidean(call);
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    is_l2 ? compute_vjp<T, EuclideanDerivative>(call) : compute_vjp<T, ManhattanDerivative>(call);
  });
}

}  // namespace jaxops
