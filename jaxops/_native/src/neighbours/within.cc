// All pairs nearer than a radius. One pass counts each target's edges, and a second writes them.
#include <atomic>

#include "kernels.h"
#include "neighbours/balls.h"
#include "neighbours/blocks.h"

namespace jaxops {
namespace {

constexpr int64_t kLeafSize = 32;
constexpr int64_t kTargetsPerTask = 256;
constexpr int64_t kCyclesPerPoint = 200;

// A sink for a block search, which meets the sources in order.
template <class T>
struct Within {
  [[nodiscard]] T limit() const { return radius; }

  void take(T distance, int32_t source) {
    if (!(distance < radius)) return;
    if (count < run.room) run.sources[count] = source;
    ++count;
  }

  T radius;
  EdgeRun run;
  int64_t count = 0;
};

template <class T>
class RadiusSearch {
 public:
  explicit RadiusSearch(const Call& call)
      : pool_(call.pool),
        clouds_(call.input(0), call.input(1)),
        radius_(*call.input(2).as<T>({})),
        loops_(call.flag("loop")),
        num_lattices_(call.input(3).size(0)),
        periods_(call.input(3).size(1)),
        lattices_(call.input(3).as<T>({num_lattices_, periods_, clouds_.features})),
        capacity_(call.output(0).size(0)),
        sources_(call.output(0).as<int32_t>({capacity_})),
        targets_(call.output(1).as<int32_t>({capacity_})),
        shifts_(call.output(2).as<int32_t>({capacity_, periods_})),
        cells_(clouds_.count * periods_),
        starts_(clouds_.count + 1) {
    require(clouds_.items == 1, "a batch of one");
  }

  // The number of edges: -1 for a bad radius or lattice, and `kMostEdges` for that many or more.
  int32_t run() {
    int64_t total = -1;
    if (radius_ >= 0 && (!uses_trees() || grow_trees())) total = count_edges();
    const int64_t kept = total == kMostEdges ? 0 : std::clamp<int64_t>(total, 0, capacity_);
    if (kept > 0) search(true);
    std::fill(sources_ + kept, sources_ + capacity_, -1);
    std::fill(targets_ + kept, targets_ + capacity_, -1);
    std::fill(shifts_ + kept * periods_, shifts_ + capacity_ * periods_, 0);
    return static_cast<int32_t>(total);
  }

 private:
  [[nodiscard]] bool uses_trees() const {
    return periods_ > 0 || tree_pays(clouds_.features, clouds_.typical_size());
  }

  bool grow_trees() {
    crystals_.resize(clouds_.size());
    positions_.resize(clouds_.count * clouds_.features);
    std::atomic<bool> are_usable{true};
    const int64_t cycles = clouds_.total_members() * kCyclesPerPoint;
    for_each_task(pool_, static_cast<int64_t>(clouds_.size()), cycles, [&](int64_t task) {
      if (!grow_tree(clouds_[task], crystals_[task])) are_usable = false;
    });
    return are_usable;
  }

  bool grow_tree(const Cloud<T>& cloud, Crystal& crystal) {
    const int64_t features = cloud.features;
    const int64_t number = num_lattices_ == 1 ? 0 : cloud.id;
    if (number >= num_lattices_) return false;
    crystal.lattice =
        Lattice(lattices_ + number * periods_ * features, periods_, features, radius_);
    if (!crystal.lattice.is_usable()) return false;
    for (int64_t i = 0; i < cloud.size; ++i) {
      const int32_t index = cloud.members[i];
      double* point = positions_.data() + index * features;
      std::copy_n(cloud.point(index), features, point);
      if (!move_home(crystal.lattice, point, cells_.data() + index * periods_)) return false;
    }
    crystal.tree =
        Tree<double>(cloud.members, cloud.size, features, kLeafSize,
                     [&](int32_t index, int64_t k) { return positions_[index * features + k]; });
    return true;
  }

  bool move_home(const Lattice& lattice, double* point, int32_t* cell) const {
    for (int64_t v = 0; v < periods_; ++v) {
      const double fraction = lattice.fraction(point, v);
      if (!(std::abs(fraction) < Lattice::kFarthestCell)) return false;
      cell[v] = static_cast<int32_t>(std::rint(fraction));
    }
    for (int64_t v = 0; v < periods_; ++v) lattice.move(point, v, -cell[v]);
    for (int64_t v = 0; v < periods_; ++v) {  // Unless rounding has swamped the cell.
      if (!(std::abs(lattice.fraction(point, v)) < 1)) return false;
    }
    return true;
  }

  int64_t count_edges() {
    search(false);
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    return std::min(starts_.back(), kMostEdges);
  }

  void search(bool writes) {
    const List<Share> shares = clouds_.shares(
        uses_trees() ? kTargetsPerTask : queries_per_block(clouds_.total_members(), pool_));
    const int64_t cycles =
        clouds_.total_members() * (uses_trees() ? 8 * kCyclesPerPoint : clouds_.typical_size());
    writes_ = writes;
    counted_ = 0;
    share_out(pool_, static_cast<int64_t>(shares.size()), cycles, [&](Tasks& tasks) {
      uses_trees() ? search_trees(shares, tasks) : search_blocks(shares, tasks);
    });
  }

  void search_trees(const List<Share>& shares, Tasks& tasks) {
    Balls balls({clouds_.features, periods_, positions_.data(), cells_.data()}, radius_, loops_);
    tasks.for_each([&](int64_t task) {
      const Crystal& crystal = crystals_[shares[task].cloud];
      crystal.tree.for_each_leaf(shares[task].members, [&](int64_t leaf, Range targets) {
        if (writes_) {
          balls.write(crystal, leaf, targets, [&](int32_t target) { return begin_run(target); });
        } else if (counted_ < kMostEdges) {
          counted_ += balls.count(crystal, leaf, targets, starts_.data() + 1);
        }
      });
    });
  }

  void search_blocks(const List<Share>& shares, Tasks& tasks) {
    Blocks<T> blocks(clouds_.features);
    List<Seeker<T, BySquares, Within<T>>> block;
    tasks.for_each([&](int64_t task) {
      if (counted_ >= kMostEdges) return;
      const Cloud<T>& cloud = clouds_[shares[task].cloud];
      const int32_t* targets = cloud.members + shares[task].members.begin;
      block.clear();
      for (int64_t i = 0; i < shares[task].members.size(); ++i) {
        block.emplace_back(cloud.point(targets[i]), cloud.features, 2, loops_ ? -1 : targets[i],
                           Within<T>{radius_, begin_run(targets[i])});
      }
      blocks.search(cloud, block);
      for (size_t i = 0; i < block.size() && !writes_; ++i) {
        counted_ += starts_[targets[i] + 1] = block[i].sink.count;
      }
    });
  }

  // Writes a target's index, and gives the room for the rest of its edges.
  [[nodiscard]] EdgeRun begin_run(int32_t target) const {
    if (!writes_) return {nullptr, nullptr, 0};
    const int64_t start = std::min(starts_[target], capacity_);
    const int64_t room = std::min(starts_[target + 1], capacity_) - start;
    std::fill_n(targets_ + start, room, target);
    return {sources_ + start, shifts_ + start * periods_, room};
  }

  const Pool& pool_;
  Clouds<T> clouds_;
  T radius_;
  bool loops_;
  int64_t num_lattices_;
  int64_t periods_;
  const T* lattices_;
  int64_t capacity_;
  int32_t* sources_;
  int32_t* targets_;
  int32_t* shifts_;

  List<double> positions_;
  Scratch<int32_t> cells_;
  List<Crystal> crystals_;
  List<int64_t> starts_;  // Of each target's edges.
  bool writes_ = false;
  std::atomic<int64_t> counted_{0};  // Counting stops once no int32 could index the edges.
};

}  // namespace

// (points, ids, radius, lattices; "loop"), for a batch of one -> (sources, targets, shifts, their
// count), as `radius_graph` documents them. Lattices are (1 or ids, periodic vectors, features).
JAXOPS_KERNEL(points_within) {
  auto* total = call.output(3).as<int32_t>({});
  call.input(0).for_float_type(
      [&](auto number) { *total = RadiusSearch<decltype(number)>(call).run(); });
}

}  // namespace jaxops
