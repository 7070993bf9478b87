// k-nearest-neighbour search: by a k-d tree for few features, and by brute force for many.
#include <optional>

#include "kernels.h"
#include "neighbours/brute_force.h"
#include "neighbours/kd_tree.h"
#include "neighbours/top_k.h"

namespace jaxops {
namespace {

constexpr int64_t kLeafSize = 64;
constexpr int64_t kQueriesPerTask = 256;
constexpr int64_t kCyclesPerPoint = 200;

template <class T>
ScratchVector<KdTree<T>> trees_of(std::initializer_list<const Clouds<T>*> sets, const Pool& pool) {
  ScratchVector<const Cloud<T>*> clouds;
  int64_t cycles = 0;
  for (const Clouds<T>* set : sets) {
    for (size_t i = 0; i < set->size(); ++i) clouds.push_back(&(*set)[i]);
    cycles += set->total_members() * kCyclesPerPoint;
  }
  ScratchVector<KdTree<T>> trees(clouds.size());
  for_each_task(pool, static_cast<int64_t>(clouds.size()), cycles, [&](int64_t task) {
    const Cloud<T>& cloud = *clouds[task];
    trees[task] = KdTree<T>(cloud.members, cloud.size, cloud.features, kLeafSize,
                            [&](int32_t index, int64_t k) { return cloud.point(index)[k]; });
  });
  return trees;
}

template <class T>
class KnnSearch {
 public:
  explicit KnnSearch(const Call& call)
      : pool_(call.pool),
        queries_(call.input(0), call.input(1)),
        k_(call.output(0).size(2)),
        p_(static_cast<T>(call.number("p"))),
        skips_self_(call.flag("skips_self")),
        distances_(call.output(0).as<T>({queries_.items, queries_.count, k_})),
        indices_(call.output(1).as<int32_t>({queries_.items, queries_.count, k_})) {
    require(p_ > 0, "a positive order");
    const auto is_same = [&](size_t a, size_t b) {
      const Array& first = call.input(a);
      const Array& second = call.input(b);
      return first.data == second.data && first.shape == second.shape &&
             first.dtype == second.dtype;
    };
    if (!is_same(0, 2) || !is_same(1, 3)) other_points_.emplace(call.input(2), call.input(3));
    require(points().items == queries_.items && points().features == queries_.features,
            "points like the queries");
  }

  void run() {
    if (k_ == 0) return;
    if (other_points_ || queries_.total_members() < queries_.items * queries_.count) {
      std::fill_n(distances_, queries_.items * queries_.count * k_, kInfinity<T>);
      std::fill_n(indices_, queries_.items * queries_.count * k_, -1);
    }
    if (points().size() == 0) return;
    if (p_ == 2) return run_with<L2Metric>();
    p_ == 1 ? run_with<L1Metric>() : run_with<LinfMetric>();
  }

 private:
  [[nodiscard]] const Clouds<T>& points() const {
    return other_points_ ? *other_points_ : queries_;
  }

  template <class Metric>
  void run_with() {
    using KnnQuery = Query<T, Metric, TopK<T>>;
    const int64_t per_cloud = points().typical_size();
    is_tree_faster(queries_.features, per_cloud) ? search_trees<KnnQuery>()
                                                 : search_brute_force<KnnQuery>(per_cloud);
  }

  template <class KnnQuery>
  KnnQuery start(const T* query, int32_t index, Neighbour<T>* best) const {
    return {query, queries_.features, p_, skips_self_ ? index : -1, TopK<T>(best, k_)};
  }

  void finish(TopK<T>& top_k, int64_t item, int32_t index) const {
    const int64_t offset = (item * queries_.count + index) * k_;
    top_k.write(distances_ + offset, indices_ + offset);
  }

  // Copies an earlier query's results if both are at the same position. That is common for padding
  // and collapsed clouds. Such queries are often about equally far from all points, so a search
  // could prune nothing.
  [[nodiscard]] bool copy_if_duplicate(const Cloud<T>& cloud, int32_t index,
                                       int32_t earlier) const {
    const T* query = cloud.point(index);
    if (skips_self_ || !std::equal(query, query + cloud.features, cloud.point(earlier))) {
      return false;
    }
    const int64_t from = (cloud.item * queries_.count + earlier) * k_;
    const int64_t to = (cloud.item * queries_.count + index) * k_;
    std::copy_n(distances_ + from, k_, distances_ + to);
    std::copy_n(indices_ + from, k_, indices_ + to);
    return true;
  }

  // The queries get trees too. Taken leaf by leaf, consecutive queries are close together, so the
  // points that they need are already in cache.
  template <class KnnQuery>
  void search_trees() const {
    const ScratchVector<KdTree<T>> trees = other_points_
                                               ? trees_of<T>({&points(), &queries_}, pool_)
                                               : trees_of<T>({&queries_}, pool_);
    const KdTree<T>* query_trees = trees.data() + (other_points_ ? points().size() : 0);
    const ScratchVector<CloudSlice> slices = queries_.slices(kQueriesPerTask);
    const int64_t cycles = queries_.total_members() * (k_ + 4) * kCyclesPerPoint;
    run_workers(pool_, static_cast<int64_t>(slices.size()), cycles, [&](Tasks& tasks) {
      const Scratch<Neighbour<T>> best(k_);
      ScratchVector<T> position(KdTree<T>::padded(queries_.features));
      tasks.for_each([&](int64_t task) {
        const auto [cloud, members] = slices[task];
        const size_t match = points().find_matching(queries_[cloud]);
        if (match == points().size()) return;
        int32_t previous = 0;
        for (int64_t slot = members.begin; slot < members.end; ++slot) {
          const int32_t index = query_trees[cloud].indices()[slot];
          if (slot > members.begin && copy_if_duplicate(queries_[cloud], index, previous)) continue;
          previous = index;
          query_trees[cloud].copy_point(slot, position.data());
          auto query = start<KnnQuery>(position.data(), index, best.data());
          descend(trees[match], 0, query);
          finish(query.sink, queries_[cloud].item, index);
        }
      });
    });
  }

  template <class KnnQuery>
  void descend(const KdTree<T>& tree, int64_t node_id, KnnQuery& query) const {
    using Metric = typename KnnQuery::Metric;
    using Quad = typename KdTree<T>::Quad;
    const auto gap_to = [&](int64_t child) JAXOPS_INLINE_LAMBDA {
      const Quad gaps =
          tree.gaps(child, query.point(), [](Quad sum, Quad gap) { return Metric::add(sum, gap); });
      return fold_lanes(gaps, [](auto a, auto b) { return Metric::combine(a, b); });
    };
    while (!tree.node(node_id).is_leaf()) {
      const int64_t left = tree.node(node_id).left;
      const T gaps[] = {gap_to(left), gap_to(left + 1)};
      const int nearer = gaps[1] < gaps[0] ? 1 : 0;
      if (gaps[nearer] > query.bound()) return;
      descend(tree, left + nearer, query);
      if (gaps[1 - nearer] > query.bound()) return;
      node_id = left + 1 - nearer;
    }
    const Node& leaf = tree.node(node_id);
    // Among identical points, only the first k other than the query itself can be neighbours.
    const int64_t end =
        leaf.has_identical_points ? std::min<int64_t>(leaf.end, leaf.begin + k_ + 1) : leaf.end;
    for (int64_t slot = leaf.begin; slot < end; slot += kLanes<T>) {
      query.scan(tree.column(slot), tree.stride(), tree.indices() + slot, end - slot);
    }
  }

  template <class KnnQuery>
  void search_brute_force(int64_t per_cloud) const {
    const ScratchVector<CloudSlice> slices =
        queries_.slices(queries_per_block(queries_.total_members(), pool_));
    const int64_t cycles = queries_.total_members() * per_cloud * (queries_.features / 16 + 1);
    run_workers(pool_, static_cast<int64_t>(slices.size()), cycles, [&](Tasks& tasks) {
      BruteForce<T> brute_force(queries_.features);
      ScratchVector<Neighbour<T>> best;
      ScratchVector<KnnQuery> block;
      tasks.for_each([&](int64_t task) {
        const Cloud<T>& cloud = queries_[slices[task].cloud];
        const size_t match = points().find_matching(cloud);
        if (match == points().size()) return;
        const int32_t* members = cloud.members + slices[task].members.begin;
        const int64_t count = slices[task].members.size();
        best.resize(count * k_);
        block.clear();
        for (int64_t i = 0; i < count; ++i) {
          block.push_back(start<KnnQuery>(cloud.point(members[i]), members[i], &best[i * k_]));
        }
        brute_force.search(points()[match], block);
        for (int64_t i = 0; i < count; ++i) finish(block[i].sink, cloud.item, members[i]);
      });
    });
  }

  const Pool& pool_;
  Clouds<T> queries_;
  std::optional<Clouds<T>> other_points_;  // Empty if the points are the queries.
  int64_t k_;
  T p_;
  bool skips_self_;
  T* distances_;
  int32_t* indices_;
};

}  // namespace

// (queries, their ids, points, their ids; "p", "skips_self") -> (distances, indices), padded with
// inf and -1
JAXOPS_KERNEL(nearest_points) {
  call.for_float_type([&](auto zero) { KnnSearch<decltype(zero)>(call).run(); });
}

}  // namespace jaxops
