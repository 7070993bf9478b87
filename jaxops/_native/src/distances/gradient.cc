// The gradients of distances, cut into tasks.
#include "distances/derivatives.h"
#include "distances/vjp_tiles.h"
#include "kernels.h"

namespace jaxops {
namespace {

// Pairs in a tile. Sums over more others than a tile has are continued in double precision.
constexpr int64_t kArea = 1 << 14;

enum class By : uint8_t { kX, kY, kBoth };

// Sums (items, tiles, size) over the tiles.
template <class T>
void add_up(const T* reactions, int64_t items, int64_t tiles, int64_t size, T* sums) {
  for (int64_t item = 0; item < items; ++item, reactions += tiles * size, sums += size) {
    for (int64_t i = 0; i < size; ++i) {
      double sum = 0;
      for (int64_t tile = 0; tile < tiles; ++tile) sum += reactions[tile * size + i];
      sums[i] = static_cast<T>(sum);
    }
  }
}

template <class T, class Slope>
void pull_all(const Call& call) {
  const Pairs pairs(call);
  const auto by = call.choice<By>("by", {"x", "y", "both"});
  const bool by_y = by != By::kX;
  Points<T> points = pairs.points<T>(call.input(0), pairs.rows);
  Points<T> others = pairs.points<T>(call.input(1), pairs.columns);
  if (by_y) std::swap(points, others);
  const auto gradient_of = [&](const Points<T>& set, size_t place) {
    return call.output(place).as<T>({pairs.items, set.count, pairs.features});
  };
  T* const others_gradient = by == By::kBoth ? gradient_of(others, 0) : nullptr;
  // Long runs of values are the quickest to read, and square tiles to compute.
  const bool is_long = !pairs.is_upper && pairs.features <= kFewFeatures && pairs.columns >= 512;
  const int64_t columns = is_long ? 512 : 128;
  const int64_t tile_points = by_y ? columns : kArea / columns;
  const int64_t down = ceil_div(points.count, tile_points);
  const Scratch<T> reactions(by == By::kBoth ? down * call.output(0).elements() : 0);
  const Pulls<T> problem = {pairs,
                            by_y,
                            points,
                            others,
                            pairs.values<T>(call.input(2)),
                            pairs.values<T>(call.input(3)),
                            gradient_of(points, by == By::kBoth ? 1 : 0),
                            by == By::kBoth ? reactions.data() : nullptr,
                            tile_points,
                            kArea / tile_points};
  const int64_t across = ceil_div(pairs.features, kPulledFeatures);
  const int64_t cycles = pairs.items * pairs.per_item * (pairs.features / 8 + 2);
  share_out(call.pool, pairs.items * down * across, cycles, [&](Tasks& tasks) {
    Puller<T, Slope> puller(problem);
    tasks.for_each([&](int64_t task) {
      puller.run(task / across / down, nth_range(task / across % down, tile_points, points.count),
                 nth_range(task % across, kPulledFeatures, pairs.features));
    });
  });
  if (by != By::kBoth) return;
  add_up(reactions.data(), pairs.items, down, others.count * pairs.features, others_gradient);
}

}  // namespace

// (x, y, distances, cotangent; "pairs", "p": 1 or 2, "by": "x", "y" or "both") -> those gradients
JAXOPS_KERNEL(cdist_vjp) {
  const bool is_two = is_euclidean(call);
  call.for_float_type([&](auto number) {
    using T = decltype(number);
    is_two ? pull_all<T, EuclideanSlope>(call) : pull_all<T, ManhattanSlope>(call);
  });
}

}  // namespace jaxops
