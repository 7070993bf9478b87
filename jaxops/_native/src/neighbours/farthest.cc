// Farthest point sampling. Each node of a tree knows its farthest point, and a new sample updates
// only the nodes whose boxes are nearer to it than that.
#include "kernels.h"
#include "neighbours/clouds.h"
#include "neighbours/tree.h"

namespace jaxops {
namespace {

constexpr int64_t kLeafSize = 128;
constexpr int64_t kCyclesPerPoint = 400;

class Sampler {
 public:
  Sampler(const Tree<double>& tree, int64_t features)
      : tree_(tree),
        features_(features),
        squares_(tree.stride(), kInfinity<double>),
        farthest_(tree.num_nodes(), {kInfinity<double>, 0}),
        sample_(Tree<double>::padded(features)) {}

  // Takes the point at a place of the tree, and gives the place of the next.
  int32_t take(int32_t place) {
    taken_ = place;
    squares_[place] = kTaken;
    tree_.copy_point(place, sample_.data());
    update(0);
    return farthest_[0].place;
  }

 private:
  using V = Vec<double>;
  using Quad = Tree<double>::Quad;
  static constexpr double kTaken = -1;

  struct Candidate {
    double square;
    int32_t place;
  };

  [[nodiscard]] Candidate better(Candidate a, Candidate b) const {
    if (a.square != b.square) return a.square > b.square ? a : b;
    return tree_.indices()[a.place] < tree_.indices()[b.place] ? a : b;
  }

  void update(int64_t number) {
    const Node& node = tree_.node(number);
    if (taken_ < node.begin || taken_ >= node.end) {
      const Quad gaps =
          tree_.gaps(number, sample_.data(), [](Quad sum, Quad gap) { return sum + gap * gap; });
      if (sum_of_lanes(gaps) >= farthest_[number].square * (1 + 1e-12)) return;
    }
    if (node.is_leaf()) {
      farthest_[number] = update_leaf(node);
      return;
    }
    update(node.left);
    update(node.left + 1);
    farthest_[number] = better(farthest_[node.left], farthest_[node.left + 1]);
  }

  Candidate update_leaf(const Node& leaf) {
    const auto higher = [](auto a, auto b) JAXOPS_INLINE_LAMBDA { return a > b ? a : b; };
    V lanes{};
    for (int lane = 0; lane < kLanes<double>; ++lane) lanes[lane] = lane;
    V most = splat<V>(kTaken);
    for (int64_t place = leaf.begin; place < leaf.end; place += kLanes<double>) {
      V squares{};
      for (int64_t k = 0; k < features_; ++k) {
        const V side = load<V>(tree_.column(place) + k * tree_.stride()) - sample_[k];
        squares += side * side;
      }
      const V before = load<V>(&squares_[place]);
      const auto is_inside = lanes < static_cast<double>(leaf.end - place);
      const V after = (is_inside & (squares < before)) ? squares : before;
      store(&squares_[place], after);
      most = is_inside ? higher(most, after) : most;
    }
    const double largest = fold_lanes(most, higher);
    Candidate best = {squares_[leaf.begin], leaf.begin};
    for (int32_t place = leaf.begin; place < leaf.end; place += kLanes<double>) {
      uint32_t bits = lane_bits(load<V>(&squares_[place]) == largest, leaf.end - place);
      for (; bits != 0; bits &= bits - 1)
        best = better(best, {largest, place + __builtin_ctz(bits)});
    }
    return best;
  }

  const Tree<double>& tree_;
  int64_t features_;
  List<double> squares_;      // By place: of the distance to the nearest sample.
  List<Candidate> farthest_;  // By node.
  List<double> sample_;
  int32_t taken_ = 0;
};

// With the largest coordinate near 2^480, no square overflows, and the fewest underflow.
template <class T>
Tree<double> scaled_tree(const Cloud<T>& cloud) {
  T largest = 0;
  for (int64_t i = 0; i < cloud.size; ++i) {
    const T* point = cloud.point(cloud.members[i]);
    for (int64_t k = 0; k < cloud.features; ++k) largest = std::max(largest, std::abs(point[k]));
  }
  const double unit = std::ldexp(1.0, 480 - std::clamp(std::ilogb(largest), -500, 1023));
  return {cloud.members, cloud.size, cloud.features, kLeafSize,
          [&](int32_t index, int64_t k) { return cloud.point(index)[k] * unit; }};
}

template <class T>
void sample(const Cloud<T>& cloud, int32_t start, int64_t count, int32_t* samples) {
  if (!std::binary_search(cloud.members, cloud.members + cloud.size, start))
    start = cloud.members[0];
  const Tree<double> tree = scaled_tree(cloud);
  Sampler sampler(tree, cloud.features);
  const int32_t* indices = tree.indices();
  auto place = static_cast<int32_t>(std::find(indices, indices + cloud.size, start) - indices);
  for (int64_t i = 0; i < std::min(count, cloud.size); ++i) {
    samples[i] = indices[place];
    place = sampler.take(place);
  }
}

}  // namespace

// (points, ids, starts) -> indices, padded with -1
JAXOPS_KERNEL(farthest_points) {
  call.input(0).for_float_type([&](auto number) {
    const Clouds<decltype(number)> clouds(call.input(0), call.input(1), false);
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
