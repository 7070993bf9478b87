// Finding the elements at some ranks of a row, by sorting only those that may have these ranks.
#pragma once

#include <numeric>

#include "order/keys.h"
#include "order/sorter.h"

namespace jaxops {

// Each method takes a row as a range of elements, and writes indices within that row.
template <class Key>
class Selector {
 public:
  Selector(const Keys<Key>& keys, int64_t length, const Pool& pool)
      : source_(keys), list_(length, pool) {}

  // The elements of the first `count` ranks. `count` is from 1 to the row's length.
  void find_first(Range row, int64_t count, int32_t* found) {
    const bool is_few = row.size() >= 2 * count * kBlock;
    sort_first(is_few ? list_best_blocks(row, count) : list_all(row), count);
    std::copy_n(list_.indices(), count, found);
  }

  // The elements at `ranks`. A rank that is out of range gives the row's length.
  void find_ranks(Range row, const int32_t* ranks, int64_t count, int32_t* found) {
    const int64_t length = list_all(row);
    const auto is_in_range = [&](int64_t i) { return ranks[i] >= 0 && ranks[i] < length; };
    const bool is_few = length > Sorter<Key>::kShort && length >= kElementsPerRank * count;
    if (is_few) {
      const Buckets buckets = count_buckets(length);
      for (int64_t i = 0; i < count; ++i) {
        if (is_in_range(i)) is_wanted_[bucket_at(ranks[i], buckets)] = 1;
      }
      list_.sort(keep_wanted(length, buckets));
      int32_t dropped = 0;
      for (int64_t b = 0; b < buckets.count; ++b) {
        dropped_before_[b] = dropped;
        dropped += is_wanted_[b] != 0 ? 0 : starts_[b + 1] - starts_[b];
      }
      for (int64_t i = 0; i < count; ++i) {
        found[i] = is_in_range(i) ? ranks[i] - dropped_before_[bucket_at(ranks[i], buckets)] : 0;
      }
    } else {
      list_.sort(length);
      std::copy_n(ranks, count, found);
    }
    for (int64_t i = 0; i < count; ++i) {
      found[i] = is_in_range(i) ? list_.indices()[found[i]] : static_cast<int32_t>(length);
    }
  }

 private:
  static constexpr int64_t kBlock = 64;
  static constexpr int64_t kElementsPerRank = 32;  // For more ranks, sort the whole row.
  static constexpr int kMaxBucketBits = 11;
  static constexpr int kMaxBuckets = 1 << kMaxBucketBits;

  // Equal intervals of keys, from the lowest on.
  struct Buckets {
    [[nodiscard]] size_t of(Key key) const { return spread.offset(key) >> shift; }

    Spread<Key> spread;
    int shift;
    int64_t count;
  };

  // The methods that list or keep entries return how many the list then holds.
  int64_t list_all(Range row) {
    source_.write(row, list_.keys());
    std::iota(list_.indices(), list_.indices() + row.size(), 0);
    return row.size();
  }

  // Ranks blocks of the row by their lowest keys. The first `count` elements lie in the first
  // `count` blocks, since each of those holds an element that precedes all of any later block.
  int64_t list_best_blocks(Range row, int64_t count) {
    const auto block = [row](int64_t number) {
      const Range part = nth_range(number, kBlock, row.size());
      return Range{row.begin + part.begin, row.begin + part.end};
    };
    const int64_t blocks = ceil_div(row.size(), kBlock);
    for (int64_t b = 0; b < blocks; ++b) list_.keys()[b] = source_.lowest(block(b));
    std::iota(list_.indices(), list_.indices() + blocks, 0);
    sort_first(blocks, count);
    const Key limit = list_.keys()[count - 1];
    // Visit them in the row's order, so that ties keep theirs.
    std::copy_n(list_.indices(), count, list_.keys());
    list_.sort(count);
    best_blocks_.assign(list_.indices(), list_.indices() + count);
    int64_t kept = 0;
    for (const int32_t number : best_blocks_) {
      const Range range = block(number);
      Key keys[kBlock];
      source_.write(range, keys);
      for (int64_t i = 0; i < range.size(); ++i) {
        list_.keys()[kept] = keys[i];
        list_.indices()[kept] = static_cast<int32_t>(number * kBlock + i);
        kept += keys[i] <= limit ? 1 : 0;
      }
    }
    return kept;
  }

  // Sorts a list of `length` entries far enough that its first `count` are right.
  void sort_first(int64_t length, int64_t count) {
    if (length > Sorter<Key>::kShort && 4 * count <= 3 * length) {
      const Buckets buckets = count_buckets(length);
      std::fill_n(is_wanted_.begin(), bucket_at(count - 1, buckets) + 1, 1);
      length = keep_wanted(length, buckets);
    }
    list_.sort(length);
  }

  // Finds the rank at which each bucket starts, and marks none as wanted.
  Buckets count_buckets(int64_t length) {
    const Key* keys = list_.keys();
    const Spread<Key> spread(keys, length);
    const int bits = std::min(63 - __builtin_clzll(length), kMaxBucketBits);
    const Buckets buckets = {spread, std::max(spread.end_bit - bits, 0), int64_t{1} << bits};
    std::fill_n(starts_.begin(), buckets.count + 1, 0);
    std::fill_n(is_wanted_.begin(), buckets.count, 0);
    for (int64_t i = 0; i < length; ++i) ++starts_[buckets.of(keys[i]) + 1];
    std::partial_sum(starts_.begin(), starts_.begin() + buckets.count + 1, starts_.begin());
    return buckets;
  }

  [[nodiscard]] int64_t bucket_at(int64_t rank, const Buckets& buckets) const {
    const int32_t* ends = starts_.data() + 1;
    return std::upper_bound(ends, ends + buckets.count, rank) - ends;
  }

  int64_t keep_wanted(int64_t length, const Buckets buckets) {
    Key* keys = list_.keys();
    int32_t* indices = list_.indices();
    int64_t kept = 0;
    for (int64_t i = 0; i < length; ++i) {
      const Key key = keys[i];
      keys[kept] = key;
      indices[kept] = indices[i];
      kept += is_wanted_[buckets.of(key)];
    }
    return kept;
  }

  const Keys<Key> source_;
  Sorter<Key> list_;
  ScratchVector<int32_t> best_blocks_;
  std::array<int32_t, kMaxBuckets + 1> starts_{};
  std::array<int32_t, kMaxBuckets> dropped_before_{};
  std::array<uint8_t, kMaxBuckets> is_wanted_{};
};

}  // namespace jaxops
