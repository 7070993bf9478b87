// Radius search in a k-d tree, one leaf of targets at a time, with periodic boundaries. An edge
// joins a target to a source point, or a periodic image of one, that lies within the radius.
//
// The tree is searched once for the leaf's box, and each target then scans that list of candidates.
// Everything is in double precision, so wrapping float32 points into one cell loses no accuracy. A
// pair's displacement is computed so that the reverse pair's is its exact negative.
#pragma once

#include "neighbours/kd_tree.h"
#include "neighbours/lattice.h"

namespace jaxops {

constexpr int64_t kMaxEdges = std::numeric_limits<int32_t>::max();

// One cloud, wrapped into the unit cell around the origin.
struct PeriodicCloud {
  Lattice lattice;
  KdTree<double> tree;
};

// For each point index: its wrapped position, and the cell that it came from.
struct WrappedPoints {
  int64_t features;
  int64_t periodic_dims;
  const double* positions;
  const int32_t* cells;
  const double* radii;  // Null if all pairs have one cutoff.
};

// Which of the pairs within the cutoff are edges.
struct EdgeRules {
  bool loops;
  bool is_half;
  int64_t max_neighbours;
};

// Where one target's edges are written. Only the first `max_edges` are kept.
struct EdgeOutput {
  int32_t* sources;
  int32_t* shifts;
  int64_t max_edges;
};

// One thread's searches. `count` and `write` both take three stages:
//
//   1. `gather` walks the tree once for each periodic image that can reach the leaf's box, and
//      lists the (source, image) pairs near that box. These are the candidates.
//   2. `pack` lays the candidates out for SIMD.
//   3. `edge_bits` tests each target against them.
//
// A long list of candidates is counted and cleared, or pruned, before `gather` goes on.
class LeafRadiusSearch {
 public:
  LeafRadiusSearch(const WrappedPoints& wrapped, double radius, const EdgeRules& rules)
      : wrapped_(wrapped),
        // One point's infinite radius says nothing of the size of the other cutoffs.
        scale_(wrapped.radii != nullptr && std::isinf(radius) ? 1 : scale_for(radius)),
        limit_((radius * scale_) * (radius * scale_)),
        rules_(rules),
        image_(wrapped.periodic_dims),
        offset_(KdTree<double>::padded(wrapped.features)) {}

  // Adds the edge counts of some targets of a leaf to `counts`, by point index, and returns their
  // sum. It stops early at `kMaxEdges`.
  int64_t count(const PeriodicCloud& periodic, int64_t leaf, Range targets, int64_t* counts) {
    counts_ = counts;
    gather(periodic, leaf, targets);
    count_candidates();
    return counted_;
  }

  // Writes the targets' edges to `output_of(index)`, sorted by source and then by image.
  template <class OutputOf>
  void write(const PeriodicCloud& periodic, int64_t leaf, Range targets, OutputOf output_of) {
    counts_ = nullptr;
    outputs_.clear();
    int64_t max_edges = 0;
    for (int64_t slot = targets.begin; slot < targets.end; ++slot) {
      max_edges += outputs_.emplace_back(output_of(periodic.tree.indices()[slot])).max_edges;
    }
    if (max_edges == 0) return;
    if (is_capped()) max_edges = rules_.max_neighbours * targets.size();
    max_candidates_ = 4 * max_edges + kMinToPrune;
    gather(periodic, leaf, targets);
    std::sort(candidates_.begin(), candidates_.end());
    pack();
    for (int64_t i = 0; i < targets.size(); ++i)
      write_edges(index_at(targets.begin + i), outputs_[i]);
  }

 private:
  using V = Vec<double>;
  using Quad = KdTree<double>::Quad;
  static constexpr size_t kCountedAtOnce = 2048;
  static constexpr size_t kMinToPrune = 1 << 16;
  static constexpr double kSlack = 1 + 1e-12;
  static constexpr double kSmallestSquare = 0x1p-900;

  // The power of two that brings a length near 1, so that squares near its own stay in range.
  static double scale_for(double length) {
    return std::ldexp(1.0, -std::clamp(std::ilogb(length), -1000, 1000));
  }

  [[nodiscard]] bool is_capped() const { return rules_.max_neighbours < kMaxEdges; }
  [[nodiscard]] int32_t index_at(int64_t slot) const { return periodic_->tree.indices()[slot]; }
  [[nodiscard]] const double* position_of(int64_t index) const {
    return wrapped_.positions + index * wrapped_.features;
  }
  static int64_t source_of(int64_t candidate) { return candidate >> 32; }
  static int64_t image_of(int64_t candidate) { return candidate & 0xFFFFFFFF; }

  void gather(const PeriodicCloud& periodic, int64_t leaf, Range targets) {
    periodic_ = &periodic;
    box_ = periodic.tree.box(leaf);
    targets_ = targets;
    counted_ = 0;
    clear_candidates();
    spans_.clear();
    for (int64_t v = 0; v < wrapped_.periodic_dims; ++v) {
      double low = kInfinity<double>;
      double high = -low;
      for (int64_t slot = targets.begin; slot < targets.end; ++slot) {
        const double fractional = periodic.lattice.fractional(position_of(index_at(slot)), v);
        low = std::min(low, fractional);
        high = std::max(high, fractional);
      }
      const double margin = periodic.lattice.cell_radius(v) + 0.5;
      spans_.push_back(
          {std::lrint(std::ceil(low - margin)), std::lrint(std::floor(high + margin)) + 1});
    }
    visit_images(0);
  }

  // Loops over the cells along this lattice vector and, by recursion, along the later ones.
  void visit_images(int64_t vector) {
    if (vector == wrapped_.periodic_dims) {
      visit_image();
      return;
    }
    for (int64_t cell = spans_[vector].begin; cell < spans_[vector].end; ++cell) {
      if (counted_ >= kMaxEdges) return;
      image_[vector] = static_cast<int32_t>(cell);
      visit_images(vector + 1);
    }
  }

  void visit_image() {
    std::fill(offset_.begin(), offset_.end(), 0.0);
    for (int64_t v = 0; v < wrapped_.periodic_dims; ++v)
      periodic_->lattice.translate(offset_.data(), v, image_[v]);
    const size_t before = candidates_.size();
    visit(0);
    if (candidates_.size() == before) return;
    images_.insert(images_.end(), image_.begin(), image_.end());
    const auto first = std::find_if(image_.begin(), image_.end(), [](int32_t i) { return i != 0; });
    image_sides_.push_back(first == image_.end() ? 0 : *first > 0 ? -0.5 : 0.5);
    offsets_.insert(offsets_.end(), offset_.begin(), offset_.begin() + wrapped_.features);
    ++num_images_;
    if (counts_ != nullptr && candidates_.size() > kCountedAtOnce) count_candidates();
    if (counts_ == nullptr && candidates_.size() > max_candidates_) prune_candidates();
  }

  void visit(int64_t node_id) {
    const KdTree<double>& tree = periodic_->tree;
    const Quad gaps = tree.gaps(
        node_id, box_,
        [&](Quad side, int64_t k) { return (side + load<Quad>(&offset_[k])) * scale_; },
        [](Quad sum, Quad gap) { return sum + gap * gap; });
    if (!(sum_of_lanes(gaps) < limit_ * kSlack)) return;
    const Node& node = tree.node(node_id);
    if (node.is_leaf()) {
      add_candidates(tree, node);
    } else {
      visit(node.left);
      visit(node.left + 1);
    }
  }

  void add_candidates(const KdTree<double>& tree, const Node& leaf) {
    for (int64_t slot = leaf.begin; slot < leaf.end; slot += kLanes<double>) {
      V squares{};
      for (int64_t k = 0; k < wrapped_.features; ++k) {
        const V sources = load<V>(tree.column(slot) + k * tree.stride());
        const V gap = gap_of((sources - box_.high[k] + offset_[k]) * scale_,
                             (sources - box_.low[k] + offset_[k]) * scale_);
        squares += gap * gap;
      }
      uint32_t bits = lane_bits(squares < limit_ * kSlack, leaf.end - slot);
      for (; bits != 0; bits &= bits - 1) {
        candidates_.push_back(int64_t{index_at(slot + __builtin_ctz(bits))} << 32 | num_images_);
      }
    }
  }

  void clear_candidates() {
    candidates_.clear();
    images_.clear();
    image_sides_.clear();
    offsets_.clear();
    num_images_ = 0;
  }

  // Packs the candidates for SIMD. For each vector of candidates and each feature, it stores their
  // positions and then their images' offsets.
  void pack() {
    const int64_t features = wrapped_.features;
    const auto count = static_cast<int64_t>(candidates_.size());
    packed_.resize(ceil_div(count, kLanes<double>) * 2 * features * kLanes<double>);
    sides_.resize(round_up(count, kLanes<double>));
    radii_.resize(wrapped_.radii == nullptr ? 0 : sides_.size());
    for (int64_t i = 0; i < count; ++i) {
      const int64_t source = source_of(candidates_[i]);
      sides_[i] = static_cast<double>(source) + image_sides_[image_of(candidates_[i])];
      if (wrapped_.radii != nullptr) radii_[i] = wrapped_.radii[source];
      const int64_t lane = i % kLanes<double>;
      double* to = packed_.data() + (i - lane) * 2 * features + lane;
      for (int64_t k = 0; k < features; ++k, to += int64_t{2} * kLanes<double>) {
        to[0] = position_of(source)[k];
        to[kLanes<double>] = offsets_[image_of(candidates_[i]) * features + k];
      }
    }
  }

  // A bit for each of up to 64 candidates, set if it is an edge of the target. Their scaled squared
  // distances go to `found`. It is never inlined, so that counting and writing round alike and find
  // the same edges.
  [[nodiscard, gnu::noinline]] uint64_t edge_bits(int32_t index, int64_t first,
                                                  double* found) const {
    const double* target = position_of(index);
    const auto own = splat<V>(static_cast<double>(index));
    const auto lowest = rules_.loops ? own + 0.25 : own;
    const auto highest = rules_.is_half ? splat<V>(kInfinity<double>) : own;
    const int64_t count = std::min<int64_t>(static_cast<int64_t>(candidates_.size()) - first, 64);
    const double* from = packed_.data() + first * 2 * wrapped_.features;
    uint64_t bits = 0;
    for (int64_t i = 0; i < count; i += kLanes<double>) {
      V squares{};
      for (int64_t k = 0; k < wrapped_.features; ++k, from += int64_t{2} * kLanes<double>) {
        const V side = (load<V>(from) - target[k] + load<V>(from + kLanes<double>)) * scale_;
        squares += side * side;
      }
      store(found + i, squares);
      auto limit = splat<V>(limit_);
      if (wrapped_.radii != nullptr) {
        limit = (load<V>(&radii_[first + i]) + wrapped_.radii[index]) * scale_;
        limit *= limit;
      }
      const V side = load<V>(&sides_[first + i]);
      const auto is_edge = (squares < limit) & ((side < lowest) | (side > highest));
      bits |= uint64_t{lane_bits(is_edge, count - i)} << i;
    }
    return bits;
  }

  void count_candidates() {
    pack();
    for (int64_t slot = targets_.begin; slot < targets_.end; ++slot) {
      const int32_t target = index_at(slot);
      for (int64_t first = 0; first < static_cast<int64_t>(candidates_.size()); first += 64) {
        double squares[64];
        const int64_t near =
            std::min<int64_t>(__builtin_popcountll(edge_bits(target, first, squares)),
                              rules_.max_neighbours - counts_[target]);
        counts_[target] += near;
        counted_ += near;
      }
    }
    clear_candidates();
  }

  // A key that rises with an edge's length. It is the scaled square, unless the edge is so short
  // beside the radius that this may have underflowed. Such an edge gets a negative key.
  [[nodiscard]] double rank_of(int32_t target, int64_t number, double square) const {
    if (square >= kSmallestSquare) return square;
    const double* source = position_of(source_of(candidates_[number]));
    const double* offset = offsets_.data() + image_of(candidates_[number]) * wrapped_.features;
    const auto side = [&](int64_t k) { return source[k] - position_of(target)[k] + offset[k]; };
    double longest = 0;
    for (int64_t k = 0; k < wrapped_.features; ++k) longest = std::max(longest, std::abs(side(k)));
    if (longest == 0) return -kInfinity<double>;
    const double scale = scale_for(longest);
    double sum = 0;
    for (int64_t k = 0; k < wrapped_.features; ++k) sum += (side(k) * scale) * (side(k) * scale);
    return -scale / std::sqrt(sum);
  }

  // Calls `visit(candidate's number)` for a target's first `max_edges` edges, in order.
  template <class Visit>
  JAXOPS_INLINE void for_each_edge(int32_t target, int64_t max_edges, Visit visit) {
    nearest_.clear();
    const auto count = static_cast<int64_t>(candidates_.size());
    for (int64_t first = 0; first < count && max_edges > 0; first += 64) {
      double squares[64];
      for (uint64_t bits = edge_bits(target, first, squares); bits != 0; bits &= bits - 1) {
        const int bit = __builtin_ctzll(bits);
        if (is_capped()) {
          nearest_.emplace_back(rank_of(target, first + bit, squares[bit]), first + bit);
        } else if (max_edges-- > 0) {
          visit(first + bit);
        }
      }
    }
    if (static_cast<int64_t>(nearest_.size()) > rules_.max_neighbours) {
      std::nth_element(nearest_.begin(), nearest_.begin() + rules_.max_neighbours, nearest_.end());
      nearest_.resize(rules_.max_neighbours);
      std::sort(nearest_.begin(), nearest_.end(),
                [](auto a, auto b) { return a.second < b.second; });
    }
    for (const auto& [rank, number] : nearest_) {
      if (max_edges-- > 0) visit(number);
    }
  }

  // Keeps only the candidates that can still be among a target's first `max_edges` edges, so that
  // memory stays proportional to the output.
  void prune_candidates() {
    std::sort(candidates_.begin(), candidates_.end());
    pack();
    ScratchVector<uint8_t> wanted(candidates_.size());
    for (int64_t i = 0; i < targets_.size(); ++i) {
      // A nearer source can still displace one of the first.
      const int64_t max_edges = is_capped() ? rules_.max_neighbours : outputs_[i].max_edges;
      for_each_edge(index_at(targets_.begin + i), max_edges, [&](int64_t j) { wanted[j] = 1; });
    }
    size_t kept = 0;
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i] != 0) candidates_[kept++] = candidates_[i];
    }
    candidates_.resize(kept);
  }

  void write_edges(int32_t target, EdgeOutput edges) {
    const int64_t periodic_dims = wrapped_.periodic_dims;
    const int32_t* own_cell = wrapped_.cells + target * periodic_dims;
    for_each_edge(target, edges.max_edges, [&](int64_t number) JAXOPS_INLINE_LAMBDA {
      const int64_t source = source_of(candidates_[number]);
      const int32_t* image = images_.data() + image_of(candidates_[number]) * periodic_dims;
      for (int64_t v = 0; v < periodic_dims; ++v) {
        *edges.shifts++ = image[v] + own_cell[v] - wrapped_.cells[source * periodic_dims + v];
      }
      *edges.sources++ = static_cast<int32_t>(source);
    });
  }

  WrappedPoints wrapped_;
  double scale_;
  double limit_;
  EdgeRules rules_;

  const PeriodicCloud* periodic_ = nullptr;
  Box<double> box_ = {};
  Range targets_ = {};
  int64_t* counts_ = nullptr;  // Null while writing.
  int64_t counted_ = 0;
  ScratchVector<EdgeOutput> outputs_;  // By target, while writing.
  size_t max_candidates_ = 0;

  ScratchVector<Range> spans_;  // The cells to visit along each periodic vector.
  ScratchVector<int32_t> image_;
  ScratchVector<double> offset_;
  // The images that have given a candidate.
  int64_t num_images_ = 0;
  ScratchVector<int32_t> images_;
  ScratchVector<double> offsets_;
  // 0 for the cell itself; else -0.5 if the image's first nonzero shift is positive, or +0.5.
  ScratchVector<double> image_sides_;
  ScratchVector<int64_t> candidates_;  // The source in the high 32 bits, its image's number below.
  ScratchVector<double> packed_;
  // For each candidate, its source's index plus its image's side. One comparison with the target's
  // index then classifies it: equal for a self-loop, and lower for the edges that a half list
  // keeps.
  ScratchVector<double> sides_;
  ScratchVector<double> radii_;
  ScratchVector<std::pair<double, int64_t>> nearest_;
};

}  // namespace jaxops
