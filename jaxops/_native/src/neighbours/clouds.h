// The points that take part in a search, grouped into the clouds that are searched apart.
//
// Points are (batch, count, features), and their int32 ids (batch, count). Only points of one id
// are neighbours. One with a negative id, or that is not finite, takes no part.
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
  const T* points;  // All of the item's.
  int64_t features;
  const int32_t* members;  // Ascending.
  int64_t size;
};

// Some members of one cloud, as a task.
struct Share {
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
  const Cloud<T>& operator[](size_t place) const { return clouds_[place]; }
  [[nodiscard]] int64_t total_members() const { return total_members_; }

  // The size of a member's cloud, on average. Many tiny clouds do not hide a large one.
  [[nodiscard]] int64_t typical_size() const {
    double pairs = 0;
    for (const Cloud<T>& cloud : clouds_) pairs += static_cast<double>(cloud.size * cloud.size);
    return static_cast<int64_t>(pairs / static_cast<double>(std::max<int64_t>(total_members_, 1)));
  }

  // The place of the cloud with the item and id of another, or `size()`.
  [[nodiscard]] size_t place_like(const Cloud<T>& other) const {
    const auto precedes = [](const Cloud<T>& a, const Cloud<T>& b) {
      return std::tie(a.item, a.id) < std::tie(b.item, b.id);
    };
    const auto found = std::lower_bound(clouds_.begin(), clouds_.end(), other, precedes);
    return found == clouds_.end() || precedes(other, *found) ? size() : found - clouds_.begin();
  }

  [[nodiscard]] List<Share> shares(int64_t most_members) const {
    List<Share> made;
    for (size_t cloud = 0; cloud < size(); ++cloud) {
      for (int64_t i = 0; i * most_members < clouds_[cloud].size; ++i) {
        made.push_back({cloud, nth_range(i, most_members, clouds_[cloud].size)});
      }
    }
    return made;
  }

  const int64_t items;
  const int64_t count;
  const int64_t features;

 private:
  [[nodiscard]] bool is_finite(const T* point) const {
    int is_wild = 0;
    for (int64_t k = 0; k < features; ++k) is_wild |= !(std::abs(point[k]) < kInfinity<T>);
    return is_wild == 0;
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
  List<Cloud<T>> clouds_;
};

}  // namespace jaxops
