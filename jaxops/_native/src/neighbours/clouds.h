// The points of a neighbour search, grouped into point clouds that are searched separately.
//
// Points are (batch, count, features), and their int32 ids (batch, count). Only points with the
// same id can be neighbours. A point that has a negative id, or is not finite, is ignored.
#pragma once

#include <tuple>

#include "call.h"
#include "scratch.h"
#include "simd.h"

namespace jaxops {

// The points of one batch item and one id.
template <class T>
struct Cloud {
  [[nodiscard]] const T* point(int32_t index) const { return points + index * features; }

  int64_t item;
  int32_t id;
  const T* points;  // All points of the batch item, not only this cloud's.
  int64_t features;
  const int32_t* members;  // The indices of this cloud's points, ascending.
  int64_t size;
};

// A range of one cloud's members, which one task handles.
struct CloudSlice {
  size_t cloud;
  Range members;
};

template <class T>
class Clouds {
 public:
  // Without `by_id`, an item's points form one cloud.
  Clouds(const Array& points, const Array& ids, bool by_id = true)
      : items(points.size(0)),
        count(points.size(1)),
        features(points.size(2)),
        members_(ids.elements()) {
    require(count < std::numeric_limits<int32_t>::max(), "a count that fits an int32");
    const T* all_points = points.as<T>({items, count, features});
    const auto* all_ids = ids.as<int32_t>({items, count});
    for (int64_t item = 0; item < items; ++item) {
      add_item(item, all_points + item * count * features, all_ids + item * count, by_id);
    }
  }

  [[nodiscard]] size_t size() const { return clouds_.size(); }
  const Cloud<T>& operator[](size_t index) const { return clouds_[index]; }
  [[nodiscard]] int64_t total_members() const { return total_members_; }

  // The mean cloud size, weighted by points, so that many tiny clouds do not hide a large one.
  [[nodiscard]] int64_t typical_size() const {
    double pairs = 0;
    for (const Cloud<T>& cloud : clouds_) pairs += static_cast<double>(cloud.size * cloud.size);
    return static_cast<int64_t>(pairs / static_cast<double>(std::max<int64_t>(total_members_, 1)));
  }

  // The index of the cloud with the same item and id as `other`, or `size()` if there is none.
  [[nodiscard]] size_t find_matching(const Cloud<T>& other) const {
    const auto precedes = [](const Cloud<T>& a, const Cloud<T>& b) {
      return std::tie(a.item, a.id) < std::tie(b.item, b.id);
    };
    const auto found = std::lower_bound(clouds_.begin(), clouds_.end(), other, precedes);
    return found == clouds_.end() || precedes(other, *found) ? size() : found - clouds_.begin();
  }

  [[nodiscard]] ScratchVector<CloudSlice> slices(int64_t max_members) const {
    ScratchVector<CloudSlice> result;
    for (size_t cloud = 0; cloud < size(); ++cloud) {
      for (int64_t i = 0; i * max_members < clouds_[cloud].size; ++i) {
        result.push_back({cloud, nth_range(i, max_members, clouds_[cloud].size)});
      }
    }
    return result;
  }

  const int64_t items;
  const int64_t count;
  const int64_t features;

 private:
  [[nodiscard]] bool is_finite(const T* point) const {
    int has_non_finite = 0;
    for (int64_t k = 0; k < features; ++k) has_non_finite |= !(std::abs(point[k]) < kInfinity<T>);
    return has_non_finite == 0;
  }

  void add_item(int64_t item, const T* points, const int32_t* ids, bool by_id) {
    int32_t* first = members_.data() + total_members_;
    int32_t* end = first;
    for (int32_t i = 0; i < count; ++i) {
      if (ids[i] >= 0 && is_finite(points + i * features)) *end++ = i;
    }
    total_members_ += end - first;
    const auto precedes = [ids](int32_t a, int32_t b) {
      return std::tie(ids[a], a) < std::tie(ids[b], b);
    };
    if (by_id && !std::is_sorted(first, end, precedes)) std::sort(first, end, precedes);
    while (first != end) {
      const int32_t id = ids[*first];
      int32_t* next =
          by_id ? std::find_if(first, end, [&](int32_t i) { return ids[i] != id; }) : end;
      clouds_.push_back({item, id, points, features, first, next - first});
      first = next;
    }
  }

  Scratch<int32_t> members_;
  int64_t total_members_ = 0;
  ScratchVector<Cloud<T>> clouds_;
};

}  // namespace jaxops
