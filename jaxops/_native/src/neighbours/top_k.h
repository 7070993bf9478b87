// The k nearest points that a query has seen so far. Ties go to the lower index.
#pragma once

#include <algorithm>

#include "simd.h"

namespace jaxops {

template <class T>
struct Neighbour {
  bool operator<(const Neighbour& other) const {
    return distance < other.distance || (distance == other.distance && index < other.index);
  }

  T distance;
  uint32_t index;  // Unsigned, so that the -1 of an empty slot ranks last.
};

// Keeps the farthest neighbour in slot 0. The slots are sorted for a small k, and else a max-heap.
template <class T>
class TopK {
 public:
  TopK(Neighbour<T>* slots, int64_t k) : slots_(slots), k_(k) {
    std::fill_n(slots, k, Neighbour<T>{kInfinity<T>, ~0U});
  }

  [[nodiscard]] T limit() const { return slots_[0].distance; }

  JAXOPS_INLINE void offer(T distance, int32_t index) {
    const Neighbour<T> found = {distance, static_cast<uint32_t>(index)};
    if (!(found < slots_[0])) return;
    if (k_ > kMaxSortedK) return replace_top(found);
    int64_t slot = 0;
    for (; slot + 1 < k_ && found < slots_[slot + 1]; ++slot) slots_[slot] = slots_[slot + 1];
    slots_[slot] = found;
  }

  // Writes the neighbours, nearest first.
  void write(T* distances, int32_t* indices) {
    k_ > kMaxSortedK ? std::sort(slots_, slots_ + k_) : std::reverse(slots_, slots_ + k_);
    for (int64_t i = 0; i < k_; ++i) {
      distances[i] = slots_[i].distance;
      indices[i] = static_cast<int32_t>(slots_[i].index);
    }
  }

 private:
  static constexpr int64_t kMaxSortedK = 128;

  [[gnu::noinline]] void replace_top(Neighbour<T> found) {
    std::pop_heap(slots_, slots_ + k_);
    slots_[k_ - 1] = found;
    std::push_heap(slots_, slots_ + k_);
  }

  Neighbour<T>* slots_;
  int64_t k_;
};

}  // namespace jaxops
