// A k-d tree whose nodes have tight boxes, each split at the middle of its longest side.
#pragma once

#include <tuple>

#include "call.h"
#include "scratch.h"
#include "simd.h"

namespace jaxops {

// Whether a tree beats brute force. With many features, a search visits most leaves. The limits
// were measured on normally distributed points, which are the worst case.
inline bool is_tree_faster(int64_t features, int64_t points) {
  return features <= 4 || (features <= 16 && points >= int64_t{256} << features);
}

template <class T>
struct Box {
  const T* low;
  const T* high;
};

// The distance from 0 to the interval [low, high].
template <class V>
JAXOPS_INLINE V gap_of(V low, V high) {
  const V gap = low > -high ? low : -high;
  return gap > 0 ? gap : V{};
}

struct Node {
  [[nodiscard]] bool is_leaf() const { return left == 0; }

  // The range of slots that it holds.
  int32_t begin;
  int32_t end;
  int64_t left = 0;  // The right child follows it.
  // Identical points form one leaf however many they are, in the order of their indices.
  bool has_identical_points = false;
};

// The points are reordered leaf by leaf, and stored feature by feature. A "slot" is a position in
// that order, and `indices()` maps it to the point's original index. The storage is padded, so that
// a whole vector can be loaded at any slot.
template <class T>
class KdTree {
 public:
  // Boxes, and the points that are measured against them, are zero-padded to a multiple of 4
  // features.
  using Quad = Vec<T, 4>;
  static int64_t padded(int64_t features) { return round_up(features, 4); }

  KdTree() = default;

  // `coordinate(index, feature)` must be finite.
  template <class Coordinate>
  KdTree(const int32_t* members, int64_t count, int64_t features, int64_t leaf_size,
         Coordinate coordinate)
      : features_(features),
        stride_(count + kLanes<T>),
        leaf_size_(leaf_size),
        indices_(members, members + count),
        columns_(features * stride_) {
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t k = 0; k < features; ++k) columns_[k * stride_ + i] = coordinate(members[i], k);
    }
    nodes_.reserve(1 + 4 * count / leaf_size);
    boxes_.reserve(nodes_.capacity() * 2 * padded(features));
    add_node(0, static_cast<int32_t>(count));
    const Scratch<int32_t> misplaced(count + 2);
    split(0, 0, misplaced.data());
  }

  [[nodiscard]] int64_t num_nodes() const { return static_cast<int64_t>(nodes_.size()); }
  [[nodiscard]] const Node& node(int64_t node_id) const { return nodes_[node_id]; }
  [[nodiscard]] const int32_t* indices() const { return indices_.data(); }
  // Feature k of the point in a slot is `column(slot)[k * stride()]`.
  [[nodiscard]] const T* column(int64_t slot) const { return columns_.data() + slot; }
  [[nodiscard]] int64_t stride() const { return stride_; }

  void copy_point(int64_t slot, T* to) const {
    for (int64_t k = 0; k < features_; ++k) to[k] = column(slot)[k * stride_];
  }

  [[nodiscard]] Box<T> box(int64_t node_id) const {
    const T* low = boxes_.data() + node_id * 2 * padded(features_);
    return {low, low + padded(features_)};
  }

  // Reduces with `add` the per-feature gaps between the box `from` and a node's box, four features
  // at a time. `adjust(difference, k)` is applied to each difference first, and must be monotonic.
  template <class Adjust, class Add>
  [[nodiscard]] JAXOPS_INLINE Quad gaps(int64_t node_id, Box<T> from, Adjust adjust,
                                        Add add) const {
    const Box<T> current = box(node_id);
    Quad sum{};
    for (int64_t k = 0; k < features_; k += 4) {
      sum = add(sum, gap_of(adjust(load<Quad>(current.low + k) - load<Quad>(from.high + k), k),
                            adjust(load<Quad>(current.high + k) - load<Quad>(from.low + k), k)));
    }
    return sum;
  }

  template <class Add>
  [[nodiscard]] JAXOPS_INLINE Quad gaps(int64_t node_id, const T* point, Add add) const {
    return gaps(node_id, {point, point}, [](Quad difference, int64_t) { return difference; }, add);
  }

  // Calls `visit(leaf, slots)` for each leaf's part of a range of slots.
  template <class Visit>
  void for_each_leaf(Range slots, Visit visit, int64_t node_id = 0) const {
    const Node& current = node(node_id);
    slots = {std::max<int64_t>(slots.begin, current.begin),
             std::min<int64_t>(slots.end, current.end)};
    if (slots.size() <= 0) return;
    if (current.is_leaf()) return visit(node_id, slots);
    for_each_leaf(slots, visit, current.left);
    for_each_leaf(slots, visit, current.left + 1);
  }

 private:
  // Only points that span very many scales get this deep. They are then searched by brute force.
  static constexpr int kMaxDepth = 160;
  using V = Vec<T>;

  void add_node(int32_t begin, int32_t end) {
    nodes_.push_back({begin, end});
    const int64_t width = padded(features_);
    boxes_.resize(boxes_.size() + 2 * width);
    T* box = boxes_.data() + boxes_.size() - 2 * width;
    for (int64_t k = 0; k < features_; ++k) {
      std::tie(box[k], box[width + k]) = extremes_of(column(begin) + k * stride_, end - begin);
    }
  }

  static std::pair<T, T> extremes_of(const T* values, int64_t count) {
    const auto lower = [](auto a, auto b) JAXOPS_INLINE_LAMBDA { return a < b ? a : b; };
    const auto higher = [](auto a, auto b) JAXOPS_INLINE_LAMBDA { return a > b ? a : b; };
    if (count < kLanes<T>) {
      std::pair<T, T> found = {values[0], values[0]};
      for (int64_t i = 1; i < count; ++i) {
        found = {lower(found.first, values[i]), higher(found.second, values[i])};
      }
      return found;
    }
    V low = load<V>(values + count - kLanes<T>);
    V high = low;
    for (int64_t i = 0; i + kLanes<T> <= count; i += kLanes<T>) {
      low = lower(low, load<V>(values + i));
      high = higher(high, load<V>(values + i));
    }
    return {fold_lanes(low, lower), fold_lanes(high, higher)};
  }

  void split(int64_t node_id, int level, int32_t* misplaced) {
    const Node whole = nodes_[node_id];
    if (whole.end - whole.begin <= leaf_size_ || level == kMaxDepth) return;
    const auto [low, high] = box(node_id);
    if (std::equal(low, low + features_, high)) {
      nodes_[node_id].has_identical_points = true;
      std::sort(indices_.begin() + whole.begin, indices_.begin() + whole.end);
      return;
    }
    int64_t axis = 0;
    for (int64_t k = 1; k < features_; ++k) {
      if (high[k] - low[k] > high[axis] - low[axis]) axis = k;
    }
    const T middle = low[axis] / 2 + high[axis] / 2;
    const int32_t cut = partition(whole, axis, middle > low[axis] ? middle : high[axis], misplaced);
    if (cut == whole.begin || cut == whole.end) return;  // The sides' lengths underflowed.
    const int64_t left = nodes_[node_id].left = num_nodes();
    add_node(whole.begin, cut);
    add_node(cut, whole.end);
    split(left, level + 1, misplaced);
    split(left + 1, level + 1, misplaced);
  }

  // Lists the points on the wrong side, then swaps them in pairs, so no branch depends on a value.
  int32_t partition(const Node& whole, int64_t axis, T threshold, int32_t* misplaced) {
    const T* keys = column(0) + axis * stride_;
    int32_t cut = whole.begin;
    for (int32_t i = whole.begin; i < whole.end; ++i) cut += keys[i] < threshold;
    int32_t* next = misplaced;
    for (int32_t i = whole.begin; i < cut; ++i) {
      *next = i;
      next += !(keys[i] < threshold);
    }
    const int64_t pairs = next - misplaced;
    for (int32_t i = cut; i < whole.end; ++i) {
      *next = i;
      next += keys[i] < threshold;
    }
    const auto swap_in = [&](auto* values) {
      for (int64_t i = 0; i < pairs; ++i)
        std::swap(values[misplaced[i]], values[misplaced[pairs + i]]);
    };
    swap_in(indices_.data());
    for (int64_t k = 0; k < features_; ++k) swap_in(columns_.data() + k * stride_);
    return cut;
  }

  int64_t features_ = 0;
  int64_t stride_ = 0;
  int64_t leaf_size_ = 0;
  ScratchVector<int32_t> indices_;
  ScratchVector<T> columns_;
  ScratchVector<Node> nodes_;
  ScratchVector<T> boxes_;  // By node: the low corner, then the high one.
};

}  // namespace jaxops
