// Each query's k nearest points: by a tree for few features, and block by block for many.
#include <optional>

#include "kernels.h"
#include "neighbours/blocks.h"
#include "neighbours/ranking.h"
#include "neighbours/tree.h"

namespace jaxops {
namespace {

constexpr int64_t kLeafSize = 64;
constexpr int64_t kQueriesPerTask = 256;
constexpr int64_t kCyclesPerPoint = 200;

template <class T>
List<Tree<T>> trees_of(std::initializer_list<const Clouds<T>*> sets, const Pool& pool) {
  List<const Cloud<T>*> clouds;
  int64_t cycles = 0;
  for (const Clouds<T>* set : sets) {
    for (size_t i = 0; i < set->size(); ++i) clouds.push_back(&(*set)[i]);
    cycles += set->total_members() * kCyclesPerPoint;
  }
  List<Tree<T>> trees(clouds.size());
  for_each_task(pool, static_cast<int64_t>(clouds.size()), cycles, [&](int64_t task) {
    const Cloud<T>& cloud = *clouds[task];
    trees[task] = Tree<T>(cloud.members, cloud.size, cloud.features, kLeafSize,
                          [&](int32_t index, int64_t k) { return cloud.point(index)[k]; });
  });
  return trees;
}

template <class T>
class Search {
 public:
  explicit Search(const Call& call)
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
    if (p_ == 2) return run_with<BySquares>();
    p_ == 1 ? run_with<ByMagnitudes>() : run_with<ByLargest>();
  }

 private:
  [[nodiscard]] const Clouds<T>& points() const {
    return other_points_ ? *other_points_ : queries_;
  }

  template <class Metric>
  void run_with() {
    using Query = Seeker<T, Metric, Ranking<T>>;
    const int64_t per_cloud = points().typical_size();
    tree_pays(queries_.features, per_cloud) ? search_trees<Query>()
                                            : search_blocks<Query>(per_cloud);
  }

  template <class Query>
  Query start(const T* query, int32_t index, Neighbour<T>* places) const {
    return {query, queries_.features, p_, skips_self_ ? index : -1, Ranking<T>(places, k_)};
  }

  void finish(Ranking<T>& ranking, int64_t item, int32_t index) const {
    const int64_t place = (item * queries_.count + index) * k_;
    ranking.write(distances_ + place, indices_ + place);
  }

  // Copies an earlier query's results, if it is at the same position. Padding and collapsed clouds
  // are, and are often about as far from all points, so that no search could skip any.
  [[nodiscard]] bool repeats(const Cloud<T>& cloud, int32_t index, int32_t earlier) const {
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

  // The queries have trees too: taken leaf by leaf, they find the points that they need in cache.
  template <class Query>
  void search_trees() const {
    const List<Tree<T>> trees = other_points_ ? trees_of<T>({&points(), &queries_}, pool_)
                                              : trees_of<T>({&queries_}, pool_);
    const Tree<T>* query_trees = trees.data() + (other_points_ ? points().size() : 0);
    const List<Share> shares = queries_.shares(kQueriesPerTask);
    const int64_t cycles = queries_.total_members() * (k_ + 4) * kCyclesPerPoint;
    share_out(pool_, static_cast<int64_t>(shares.size()), cycles, [&](Tasks& tasks) {
      const Scratch<Neighbour<T>> places(k_);
      List<T> position(Tree<T>::padded(queries_.features));
      tasks.for_each([&](int64_t task) {
        const auto [cloud, members] = shares[task];
        const size_t partner = points().place_like(queries_[cloud]);
        if (partner == points().size()) return;
        int32_t previous = 0;
        for (int64_t place = members.begin; place < members.end; ++place) {
          const int32_t index = query_trees[cloud].indices()[place];
          if (place > members.begin && repeats(queries_[cloud], index, previous)) continue;
          previous = index;
          query_trees[cloud].copy_point(place, position.data());
          auto query = start<Query>(position.data(), index, places.data());
          descend(trees[partner], 0, query);
          finish(query.sink, queries_[cloud].item, index);
        }
      });
    });
  }

  template <class Query>
  void descend(const Tree<T>& tree, int64_t number, Query& query) const {
    using Metric = typename Query::Metric;
    using Quad = typename Tree<T>::Quad;
    const auto gap_to = [&](int64_t child) JAXOPS_INLINE_LAMBDA {
      const Quad gaps =
          tree.gaps(child, query.query(), [](Quad sum, Quad gap) { return Metric::add(sum, gap); });
      return fold_lanes(gaps, [](auto a, auto b) { return Metric::combine(a, b); });
    };
    while (!tree.node(number).is_leaf()) {
      const int64_t left = tree.node(number).left;
      const T gaps[] = {gap_to(left), gap_to(left + 1)};
      const int nearer = gaps[1] < gaps[0] ? 1 : 0;
      if (gaps[nearer] > query.bound()) return;
      descend(tree, left + nearer, query);
      if (gaps[1 - nearer] > query.bound()) return;
      number = left + 1 - nearer;
    }
    const Node& leaf = tree.node(number);
    // Of identical points, only the first k beside the query itself can win.
    const int64_t end =
        leaf.has_one_position ? std::min<int64_t>(leaf.end, leaf.begin + k_ + 1) : leaf.end;
    for (int64_t place = leaf.begin; place < end; place += kLanes<T>) {
      query.scan(tree.column(place), tree.stride(), tree.indices() + place, end - place);
    }
  }

  template <class Query>
  void search_blocks(int64_t per_cloud) const {
    const List<Share> shares = queries_.shares(queries_per_block(queries_.total_members(), pool_));
    const int64_t cycles = queries_.total_members() * per_cloud * (queries_.features / 16 + 1);
    share_out(pool_, static_cast<int64_t>(shares.size()), cycles, [&](Tasks& tasks) {
      Blocks<T> blocks(queries_.features);
      List<Neighbour<T>> places;
      List<Query> block;
      tasks.for_each([&](int64_t task) {
        const Cloud<T>& cloud = queries_[shares[task].cloud];
        const size_t partner = points().place_like(cloud);
        if (partner == points().size()) return;
        const int32_t* members = cloud.members + shares[task].members.begin;
        const int64_t count = shares[task].members.size();
        places.resize(count * k_);
        block.clear();
        for (int64_t i = 0; i < count; ++i) {
          block.push_back(start<Query>(cloud.point(members[i]), members[i], &places[i * k_]));
        }
        blocks.search(points()[partner], block);
        for (int64_t i = 0; i < count; ++i) finish(block[i].sink, cloud.item, members[i]);
      });
    });
  }

  const Pool& pool_;
  Clouds<T> queries_;
  std::optional<Clouds<T>> other_points_;  // Unless they are the queries.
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
  call.for_float_type([&](auto number) { Search<decltype(number)>(call).run(); });
}

}  // namespace jaxops
