// Radius search: all pairs nearer than a radius. One pass counts each target's edges, and a second
// writes them.
#include <atomic>

#include "kernels.h"
#include "neighbours/brute_force.h"
#include "neighbours/leaf_radius_search.h"

namespace jaxops {
namespace {

constexpr int64_t kLeafSize = 32;
constexpr int64_t kTargetsPerTask = 256;
constexpr int64_t kCyclesPerPoint = 200;

// Collects one target's edges in a brute-force search, which sees the sources in order.
template <class T>
struct RadiusSink {
  [[nodiscard]] T limit() const { return radius; }

  void offer(T distance, int32_t source) {
    if (!(distance < radius)) return;
    if (count < output.max_edges) output.sources[count] = source;
    ++count;
  }

  T radius;
  EdgeOutput output;
  int64_t count = 0;
};

template <class T>
class RadiusSearch {
 public:
  explicit RadiusSearch(const Call& call)
      : pool_(call.pool),
        clouds_(call.input(0), call.input(1)),
        radius_(*call.input(2).as<T>({})),
        rules_{call.flag("loop"), call.flag("half"), call.count("max_neighbors")},
        num_lattices_(call.input(3).size(0)),
        periodic_dims_(call.input(3).size(1)),
        lattices_(call.input(3).as<T>({num_lattices_, periodic_dims_, clouds_.features})),
        are_periodic_(reinterpret_cast<const uint8_t*>(
            call.input(4).as<bool>({num_lattices_, periodic_dims_}))),
        capacity_(call.output(0).size(0)),
        sources_(call.output(0).as<int32_t>({capacity_})),
        targets_(call.output(1).as<int32_t>({capacity_})),
        shifts_(call.output(2).as<int32_t>({capacity_, periodic_dims_})),
        cells_(clouds_.count * periodic_dims_),
        starts_(clouds_.count + 1) {
    require(clouds_.items == 1, "a batch of one");
    if (call.inputs.size() > 5) {
      const T* radii = call.input(5).as<T>({clouds_.count});
      radii_.assign(radii, radii + clouds_.count);
    }
  }

  // Returns the number of edges, capped at `kMaxEdges`, or -1 for a bad radius or lattice.
  int32_t run() {
    int64_t total = -1;
    if (radius_ >= 0 && (!uses_trees() || build_trees())) total = count_edges();
    const int64_t kept = total == kMaxEdges ? 0 : std::clamp<int64_t>(total, 0, capacity_);
    if (kept > 0) search(true);
    std::fill(sources_ + kept, sources_ + capacity_, -1);
    std::fill(targets_ + kept, targets_ + capacity_, -1);
    std::fill(shifts_ + kept * periodic_dims_, shifts_ + capacity_ * periodic_dims_, 0);
    return static_cast<int32_t>(total);
  }

 private:
  [[nodiscard]] bool uses_trees() const {
    const bool is_plain = radii_.empty() && !rules_.is_half && rules_.max_neighbours == kMaxEdges;
    return periodic_dims_ > 0 || !is_plain ||
           is_tree_faster(clouds_.features, clouds_.typical_size());
  }

  bool build_trees() {
    periodic_clouds_.resize(clouds_.size());
    positions_.resize(clouds_.count * clouds_.features);
    std::atomic<bool> are_usable{true};
    const int64_t cycles = clouds_.total_members() * kCyclesPerPoint;
    for_each_task(pool_, static_cast<int64_t>(clouds_.size()), cycles, [&](int64_t task) {
      if (!build_tree(clouds_[task], periodic_clouds_[task])) are_usable = false;
    });
    return are_usable;
  }

  bool build_tree(const Cloud<T>& cloud, PeriodicCloud& periodic) {
    const int64_t features = cloud.features;
    const int64_t number = num_lattices_ == 1 ? 0 : cloud.id;
    if (number >= num_lattices_) return false;
    periodic.lattice =
        Lattice(lattices_ + number * periodic_dims_ * features,
                are_periodic_ + number * periodic_dims_, periodic_dims_, features, radius_);
    if (!periodic.lattice.is_usable()) return false;
    for (int64_t i = 0; i < cloud.size; ++i) {
      const int32_t index = cloud.members[i];
      double* point = positions_.data() + index * features;
      std::copy_n(cloud.point(index), features, point);
      if (!wrap_into_cell(periodic.lattice, point, cells_.data() + index * periodic_dims_))
        return false;
    }
    periodic.tree =
        KdTree<double>(cloud.members, cloud.size, features, kLeafSize,
                       [&](int32_t index, int64_t k) { return positions_[index * features + k]; });
    return true;
  }

  bool wrap_into_cell(const Lattice& lattice, double* point, int32_t* cell) const {
    for (int64_t v = 0; v < periodic_dims_; ++v) {
      const double fractional = lattice.fractional(point, v);
      if (!(std::abs(fractional) < Lattice::kFarthestCell)) return false;
      cell[v] = static_cast<int32_t>(std::rint(fractional));
    }
    for (int64_t v = 0; v < periodic_dims_; ++v) lattice.translate(point, v, -cell[v]);
    for (int64_t v = 0; v < periodic_dims_; ++v) {  // Fails if rounding errors exceed the cell.
      if (!(std::abs(lattice.fractional(point, v)) < 1)) return false;
    }
    return true;
  }

  int64_t count_edges() {
    search(false);
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    return std::min(starts_.back(), kMaxEdges);
  }

  void search(bool writes) {
    const ScratchVector<CloudSlice> slices = clouds_.slices(
        uses_trees() ? kTargetsPerTask : queries_per_block(clouds_.total_members(), pool_));
    const int64_t cycles =
        clouds_.total_members() * (uses_trees() ? 8 * kCyclesPerPoint : clouds_.typical_size());
    writes_ = writes;
    counted_ = 0;
    run_workers(pool_, static_cast<int64_t>(slices.size()), cycles, [&](Tasks& tasks) {
      uses_trees() ? search_trees(slices, tasks) : search_brute_force(slices, tasks);
    });
  }

  void search_trees(const ScratchVector<CloudSlice>& slices, Tasks& tasks) {
    LeafRadiusSearch leaf_search({clouds_.features, periodic_dims_, positions_.data(),
                                  cells_.data(), radii_.empty() ? nullptr : radii_.data()},
                                 radius_, rules_);
    tasks.for_each([&](int64_t task) {
      const PeriodicCloud& periodic = periodic_clouds_[slices[task].cloud];
      periodic.tree.for_each_leaf(slices[task].members, [&](int64_t leaf, Range targets) {
        if (writes_) {
          leaf_search.write(periodic, leaf, targets,
                            [&](int32_t target) { return begin_edges(target); });
        } else if (counted_ < kMaxEdges) {
          counted_ += leaf_search.count(periodic, leaf, targets, starts_.data() + 1);
        }
      });
    });
  }

  void search_brute_force(const ScratchVector<CloudSlice>& slices, Tasks& tasks) {
    BruteForce<T> brute_force(clouds_.features);
    ScratchVector<Query<T, L2Metric, RadiusSink<T>>> block;
    tasks.for_each([&](int64_t task) {
      if (counted_ >= kMaxEdges) return;
      const Cloud<T>& cloud = clouds_[slices[task].cloud];
      const int32_t* targets = cloud.members + slices[task].members.begin;
      block.clear();
      for (int64_t i = 0; i < slices[task].members.size(); ++i) {
        block.emplace_back(cloud.point(targets[i]), cloud.features, 2,
                           rules_.loops ? -1 : targets[i],
                           RadiusSink<T>{radius_, begin_edges(targets[i])});
      }
      brute_force.search(cloud, block);
      for (size_t i = 0; i < block.size() && !writes_; ++i) {
        counted_ += starts_[targets[i] + 1] = block[i].sink.count;
      }
    });
  }

  // Fills in the target of its edges, and returns where their sources and shifts go.
  [[nodiscard]] EdgeOutput begin_edges(int32_t target) const {
    if (!writes_) return {nullptr, nullptr, 0};
    const int64_t start = std::min(starts_[target], capacity_);
    const int64_t max_edges = std::min(starts_[target + 1], capacity_) - start;
    std::fill_n(targets_ + start, max_edges, target);
    return {sources_ + start, shifts_ + start * periodic_dims_, max_edges};
  }

  const Pool& pool_;
  Clouds<T> clouds_;
  T radius_;
  EdgeRules rules_;
  int64_t num_lattices_;
  int64_t periodic_dims_;
  const T* lattices_;
  const uint8_t* are_periodic_;
  int64_t capacity_;
  int32_t* sources_;
  int32_t* targets_;
  int32_t* shifts_;

  ScratchVector<double> radii_;
  ScratchVector<double> positions_;
  Scratch<int32_t> cells_;
  ScratchVector<PeriodicCloud> periodic_clouds_;
  ScratchVector<int64_t> starts_;  // The offset of each target's edges.
  bool writes_ = false;
  std::atomic<int64_t> counted_{0};  // Counting stops once no int32 could index the edges.
};

}  // namespace

// (points, ids, radius, lattices, which vectors are periodic, [each point's radius]; "loop",
// "half", "max_neighbors"), for a batch of one -> (sources, targets, shifts, their count), as
// `radius_graph` documents them. Lattices are (1 or ids, vectors, features). No cutoff exceeds
// `radius`.
JAXOPS_KERNEL(points_within) {
  auto* total = call.output(3).as<int32_t>({});
  call.input(0).for_float_type(
      [&](auto zero) { *total = RadiusSearch<decltype(zero)>(call).run(); });
}

}  // namespace jaxops
