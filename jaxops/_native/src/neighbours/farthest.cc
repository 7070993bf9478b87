// Farthest point sampling with a k-d tree. Each node records its point that is farthest from the
// samples so far. A new sample updates only the nodes whose boxes are nearer than that distance.
#include "kernels.h"
#include "neighbours/clouds.h"
#include "neighbours/kd_tree.h"

namespace jaxops {
namespace {

constexpr int64_t kLeafSize = 128;
constexpr int64_t kCyclesPerPoint = 400;

class Sampler {
 public:
  Sampler(const KdTree<double>& tree, int64_t features)
      : tree_(tree),
        features_(features),
        squares_(tree.stride(), kInfinity<double>),
        farthest_(tree.num_nodes(), {kInfinity<double>, 0}),
        sample_(KdTree<double>::padded(features)) {}

  // Samples the point in a slot of the tree, and returns the slot of the next sample.
  int32_t select(int32_t slot) {
    taken_ = slot;
    squares_[slot] = kTaken;
    tree_.copy_point(slot, sample_.data());
    update(0);
    return farthest_[0].slot;
  }

 private:
  using V = Vec<double>;
  using Quad = KdTree<double>::Quad;
  static constexpr double kTaken = -1;

  struct Candidate {
    double square;
    int32_t slot;
  };

  [[nodiscard]] Candidate better(Candidate a, Candidate b) const {
    if (a.square != b.square) return a.square > b.square ? a : b;
    return tree_.indices()[a.slot] < tree_.indices()[b.slot] ? a : b;
  }

  void update(int64_t node_id) {
    const Node& node = tree_.node(node_id);
    if (taken_ < node.begin || taken_ >= node.end) {
      const Quad gaps =
          tree_.gaps(node_id, sample_.data(), [](Quad sum, Quad gap) { return sum + gap * gap; });
      if (sum_of_lanes(gaps) >= farthest_[node_id].square * (1 + 1e-12)) return;
    }
    if (node.is_leaf()) {
      farthest_[node_id] = update_leaf(node);
      return;
    }
    update(node.left);
    update(node.left + 1);
    farthest_[node_id] = better(farthest_[node.left], farthest_[node.left + 1]);
  }

  Candidate update_leaf(const Node& leaf) {
    const auto higher = [](auto a, auto b) JAXOPS_INLINE_LAMBDA { return a > b ? a : b; };
    V lanes{};
    for (int lane = 0; lane < kLanes<double>; ++lane) lanes[lane] = lane;
    V maxima = splat<V>(kTaken);
    for (int64_t slot = leaf.begin; slot < leaf.end; slot += kLanes<double>) {
      V squares{};
      for (int64_t k = 0; k < features_; ++k) {
        const V side = load<V>(tree_.column(slot) + k * tree_.stride()) - sample_[k];
        squares += side * side;
      }
      const V before = load<V>(&squares_[slot]);
      const auto is_inside = lanes < static_cast<double>(leaf.end - slot);
      const V after = (is_inside & (squares < before)) ? squares : before;
      store(&squares_[slot], after);
      maxima = is_inside ? higher(maxima, after) : maxima;
    }
    const double largest = fold_lanes(maxima, higher);
    Candidate best = {squares_[leaf.begin], leaf.begin};
    for (int32_t slot = leaf.begin; slot < leaf.end; slot += kLanes<double>) {
      uint32_t bits = lane_bits(load<V>(&squares_[slot]) == largest, leaf.end - slot);
      for (; bits != 0; bits &= bits - 1)
        best = better(best, {largest, slot + __builtin_ctz(bits)});
    }
    return best;
  }

  const KdTree<double>& tree_;
  int64_t features_;
  ScratchVector<double> squares_;      // By slot: the squared distance to the nearest sample.
  ScratchVector<Candidate> farthest_;  // By node.
  ScratchVector<double> sample_;
  int32_t taken_ = 0;
};

// Scales the largest coordinate to about 2^480, so that no square overflows and the fewest
// underflow.
template <class T>
KdTree<double> scaled_tree(const Cloud<T>& cloud) {
  T largest = 0;
  for (int64_t i = 0; i < cloud.size; ++i) {
    const T* point = cloud.point(cloud.members[i]);
    for (int64_t k = 0; k < cloud.features; ++k) largest = std::max(largest, std::abs(point[k]));
  }
  const double scale = std::ldexp(1.0, 480 - std::clamp(std::ilogb(largest), -500, 1023));
  return {cloud.members, cloud.size, cloud.features, kLeafSize,
          [&](int32_t index, int64_t k) { return cloud.point(index)[k] * scale; }};
}

template <class T>
void sample(const Cloud<T>& cloud, int32_t start, int64_t count, int32_t* samples) {
  if (!std::binary_search(cloud.members, cloud.members + cloud.size, start))
    start = cloud.members[0];
  const KdTree<double> tree = scaled_tree(cloud);
  Sampler sampler(tree, cloud.features);
  const int32_t* indices = tree.indices();
  auto slot = static_cast<int32_t>(std::find(indices, indices + cloud.size, start) - indices);
  for (int64_t i = 0; i < std::min(count, cloud.size); ++i) {
    samples[i] = indices[slot];
    slot = sampler.select(slot);
  }
}

}  // namespace

// (points, ids, starts) -> indices, padded with -1
JAXOPS_KERNEL(farthest_points) {
  call.input(0).for_float_type([&](auto zero) {
    const Clouds<decltype(zero)> clouds(call.input(0), call.input(1), false);
    const int64_t count = call.output(0).size(1);
    const auto* starts = call.input(2).as<int32_t>({clouds.items});
    auto* samples = call.output(0).as<int32_t>({clouds.items, count});
    std::fill_n(samples, clouds.items * count, -1);
    const int64_t cycles = clouds.total_members() * kCyclesPerPoint;
    for_each_task(call.pool, static_cast<int64_t>(clouds.size()), cycles, [&](int64_t task) {
      const int64_t item = clouds[task].item;
      sample(clouds[task], starts[item], count, samples + item * count);
    });
  });
}

}  // namespace jaxops
