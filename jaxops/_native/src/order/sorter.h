// A stable sort of integer keys, each with an index.
#pragma once

#include <array>
#include <utility>

#include "call.h"
#include "scratch.h"
#include "simd.h"

namespace jaxops {

// The bits in which some keys differ, once the lowest key is subtracted from each.
template <class Key>
struct Spread {
  using Bits = std::make_unsigned_t<Key>;

  Spread(const Key* keys, int64_t count) {
    Key low = keys[0];
    Key high = keys[0];
    Bits differing = 0;
    for (int64_t i = 0; i < count; ++i) {
      low = std::min(low, keys[i]);
      high = std::max(high, keys[i]);
      differing |= static_cast<Bits>(keys[i] ^ keys[0]);
    }
    lowest = low;
    if (differing == 0) return;
    first_bit = __builtin_ctzll(differing);
    end_bit = 64 - __builtin_clzll(offset(high));
  }

  [[nodiscard]] Bits offset(Key key) const { return static_cast<Bits>(key) - lowest; }

  Bits lowest = 0;
  int first_bit = 0;
  int end_bit = 0;
};

// Holds a list of keys and indices, which the caller fills. Sorting moves both pointers.
template <class Key>
class Sorter {
 public:
  // Up to this length, comparing all pairs in vectors costs less than a radix sort's tables.
  static constexpr int64_t kShort = int64_t{4} * JAXOPS_VECTOR_BYTES;

  Sorter(int64_t capacity, const Pool& pool)
      : pool_(pool),
        key_storage_(2 * (capacity + kLanes<Key>)),
        index_storage_(2 * capacity),
        starts_(ceil_div(capacity, kChunk)),
        keys_(key_storage_.data()),
        spare_keys_(keys_ + capacity + kLanes<Key>),
        indices_(index_storage_.data()),
        spare_indices_(indices_ + capacity) {}

  [[nodiscard]] Key* keys() const { return keys_; }
  [[nodiscard]] int32_t* indices() const { return indices_; }

  // Sorts the first `count` entries.
  void sort(int64_t count) {
    if (count <= kShort) {
      sort_by_comparing_all(count);
      return;
    }
    const Spread<Key> spread(keys_, count);
    for (int bit = spread.first_bit; bit < spread.end_bit; bit += kDigitBits) {
      sort_by_digit(count, spread, bit);
    }
  }

 private:
  static constexpr int kDigitBits = 8;
  static constexpr int kDigits = 1 << kDigitBits;
  static constexpr int64_t kChunk = 1 << 16;  // Threads share a longer list.
  using Tally = std::array<uint32_t, kDigits>;

  // An entry's place is the number of entries that belong before it. Each lane counts them for one
  // entry. A vector comparison gives -1 where it holds, hence the signs.
  void sort_by_comparing_all(int64_t count) {
    using V = Vec<Key>;
    const Key* keys = keys_;
    store(keys_ + count, V{});
    V lanes{};
    for (int lane = 0; lane < kLanes<Key>; ++lane) lanes[lane] = lane;
    for (int64_t first = 0; first < count; first += kLanes<Key>) {
      const int64_t end = std::min(first + kLanes<Key>, count);
      const V own = load<V>(keys + first);
      V places = splat<V>(static_cast<Key>(first));
      for (int64_t j = 0; j < first; ++j) places += keys[j] > own;
      for (int64_t j = first; j < end; ++j) {
        places -= (keys[j] < own) | ((keys[j] == own) & (static_cast<Key>(j - first) < lanes));
      }
      for (int64_t j = end; j < count; ++j) places -= keys[j] < own;
      for (int64_t i = first; i < end; ++i) {
        spare_keys_[places[i - first]] = keys[i];
        spare_indices_[places[i - first]] = indices_[i];
      }
    }
    swap_lists();
  }

  // One pass of a radix sort that starts from the lowest digit.
  void sort_by_digit(int64_t count, Spread<Key> spread, int bit) {
    const auto digit = [spread, bit](Key key) { return (spread.offset(key) >> bit) % kDigits; };
    for_each_chunk(count, [this, digit](Tally& starts, Range range) {
      Tally tally{};
      for (int64_t i = range.begin; i < range.end; ++i) ++tally[digit(keys_[i])];
      starts = tally;
    });
    const int64_t chunks = ceil_div(count, kChunk);
    uint32_t total = 0;
    for (int value = 0; value < kDigits; ++value) {
      for (int64_t chunk = 0; chunk < chunks; ++chunk) {
        total += std::exchange(starts_[chunk][value], total);
      }
    }
    for_each_chunk(count, [this, digit](Tally& starts, Range range) {
      const auto digit_of = digit;  // Copies, which no write can alias.
      Tally next = starts;
      for (int64_t i = range.begin; i < range.end; ++i) {
        const Key key = keys_[i];
        const uint32_t place = next[digit_of(key)]++;
        spare_keys_[place] = key;
        spare_indices_[place] = indices_[i];
      }
    });
    swap_lists();
  }

  template <class Run>
  void for_each_chunk(int64_t count, Run run) {
    if (count <= kChunk) {
      run(starts_[0], {0, count});
      return;
    }
    for_each_task(pool_, ceil_div(count, kChunk), 4 * count,
                  [&](int64_t chunk) { run(starts_[chunk], nth_range(chunk, kChunk, count)); });
  }

  void swap_lists() {
    std::swap(keys_, spare_keys_);
    std::swap(indices_, spare_indices_);
  }

  const Pool& pool_;
  Scratch<Key> key_storage_;  // Each list is padded by a vector.
  Scratch<int32_t> index_storage_;
  Scratch<Tally> starts_;  // For each chunk, where its entries of each digit go.
  Key* keys_;
  Key* spare_keys_;
  int32_t* indices_;
  int32_t* spare_indices_;
};

}  // namespace jaxops
