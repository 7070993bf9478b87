// Gathers and scatters of rows. XLA's own wait for each row, and add a hub's terms one by one.
//
// Rows are (items, count, width), and indices (items or 1, count). A table is read as
// (items, size, width), whatever its shape.
#include "indexing/first_occurrences.h"
#include "kernels.h"
#include "scratch.h"
#include "simd.h"

namespace jaxops {
namespace {

constexpr int64_t kLookAhead = 12;
constexpr int64_t kMostPrefetchedBytes = 512;
constexpr int64_t kElementsPerTask = 1 << 14;
constexpr int64_t kDenseTerms = 4;  // Terms for each number, from which on all are summed as hubs.
constexpr int64_t kBlock = 1024;    // Indices that a thread sifts at a time.

// One item's table, and the rows of it that its indices pick.
template <class T>
struct Picks {
  [[nodiscard]] bool is_in_range(int64_t i) const {
    return static_cast<uint64_t>(int64_t{indices[i]}) < static_cast<uint64_t>(size);
  }
  [[nodiscard]] T* picked_row(int64_t i) const { return table + indices[i] * width; }
  [[nodiscard]] T* row(int64_t i) const { return rows + i * width; }

  JAXOPS_INLINE void prefetch(const T* start) const {
    const int64_t length = std::min<int64_t>(width, kMostPrefetchedBytes / sizeof(T));
    for (int64_t k = 0; k < length; k += kPerCacheLine<T>) __builtin_prefetch(start + k);
  }

  int64_t size;
  int64_t width;
  int64_t count;
  T* table;
  const int32_t* indices;
  T* rows;
};

template <class T>
class Batch {
 public:
  Batch(const Array& table, const Array& index, const Array& rows)
      : items(rows.size(0)), shares_indices_(index.size(0) == 1) {
    const int64_t width = rows.size(2);
    const int64_t size = table.elements() / std::max<int64_t>(items * width, 1);
    require(items * size * width == table.elements(), "a table of whole rows for each item");
    const int64_t count = index.size(1);
    first_ = {size,
              width,
              count,
              table.as<T>(table.shape),
              index.as<int32_t>({shares_indices_ ? 1 : items, count}),
              rows.as<T>({items, count, width})};
  }

  Picks<T> operator[](int64_t item) const {
    Picks<T> own = first_;
    own.table += item * own.size * own.width;
    own.indices += shares_indices_ ? 0 : item * own.count;
    own.rows += item * own.count * own.width;
    return own;
  }

  [[nodiscard]] int64_t cycles() const { return items * first_.count * (first_.width + 4); }
  [[nodiscard]] int64_t items_per_task() const {
    return ceil_div(kElementsPerTask, first_.count * first_.width + 1);
  }

  const int64_t items;

 private:
  bool shares_indices_;
  Picks<T> first_;
};

template <class T>
void gather(const Picks<T> picks, Range range, T fill) {
  if (picks.width == 1) {
    for (int64_t i = range.begin; i < range.end; ++i) {
      picks.rows[i] = picks.is_in_range(i) ? picks.table[picks.indices[i]] : fill;
    }
    return;
  }
  for (int64_t i = range.begin; i < range.end; ++i) {
    if (i + kLookAhead < picks.count && picks.is_in_range(i + kLookAhead)) {
      picks.prefetch(picks.picked_row(i + kLookAhead));
    }
    if (picks.is_in_range(i)) {
      std::copy_n(picks.picked_row(i), picks.width, picks.row(i));
    } else {
      std::fill_n(picks.row(i), picks.width, fill);
    }
  }
}

template <class T>
void gather(const Call& call) {
  const Batch<T> batch(call.input(0), call.input(1), call.output(0));
  const T fill = *call.input(2).as<T>({});
  const int64_t length = ceil_div(kElementsPerTask, batch[0].width + 1);
  const int64_t runs = ceil_div(batch[0].count, length);
  const int64_t tasks = ceil_div(batch.items, batch.items_per_task()) * runs;
  for_each_task(call.pool, tasks, batch.cycles(), [&](int64_t task) {
    const Range items = nth_range(task / runs, batch.items_per_task(), batch.items);
    for (int64_t item = items.begin; item < items.end; ++item) {
      gather(batch[item], nth_range(task % runs, length, batch[0].count), fill);
    }
  });
}

// The rows of a table that get more than `longest` terms. Theirs are summed in double precision.
template <class T>
class Hubs {
 public:
  void find(const Picks<T>& picks, int64_t longest) {
    rows_.clear();
    if (picks.count <= longest || is_spread(picks, longest)) return;
    keys_ = picks.indices;
    int64_t num_keys = picks.size;
    if (picks.size > kMostRowsPerTerm * picks.count) {
      firsts_.resize(num_keys = picks.count);
      find_first_occurrences(picks.indices, picks.count, firsts_.data());
      keys_ = firsts_.data();
    }
    tallies_.assign(num_keys, 0);
    for (int64_t i = 0; i < picks.count; ++i) {
      if (!picks.is_in_range(i)) continue;
      int32_t& tally = tallies_[keys_[i]];
      if (tally < 0) continue;
      if (++tally > longest) {
        tally = ~static_cast<int32_t>(rows_.size());
        rows_.push_back(picks.picked_row(i));
      }
    }
    sums_.assign(rows_.size() * picks.width, 0);
  }

  [[nodiscard]] bool exist() const { return !rows_.empty(); }

  // Where the i-th term is added, or null if its row is no hub.
  JAXOPS_INLINE double* sum_for(int64_t i, int64_t width) {
    const int32_t tally = tallies_[keys_[i]];
    return tally < 0 ? sums_.data() + ~tally * width : nullptr;
  }

  void finish(int64_t width) const {
    for (size_t hub = 0; hub < rows_.size(); ++hub) {
      T* __restrict row = rows_[hub];
      const double* __restrict sum = sums_.data() + hub * width;
      for (int64_t k = 0; k < width; ++k) row[k] = static_cast<T>(row[k] + sum[k]);
    }
  }

 private:
  // Whether no bucket of many rows gets over `longest` terms. Their tallies stay in cache.
  bool is_spread(const Picks<T>& picks, int64_t longest) {
    int64_t buckets = 1;  // On average, each gets at most a quarter of `longest`.
    while (buckets * longest < 4 * picks.count && buckets <= picks.size) buckets *= 2;
    if (buckets * kLeastRowsPerBucket > picks.size || buckets > picks.count) return false;
    tallies_.assign(buckets, 0);
    for (int64_t i = 0; i < picks.count; ++i) {
      if (++tallies_[picks.indices[i] & (buckets - 1)] > longest) return false;
    }
    return true;
  }

  static constexpr int64_t kLeastRowsPerBucket = 16;
  // In a taller table, hashing the indices is quicker than clearing a tally for each row.
  static constexpr int64_t kMostRowsPerTerm = 16;

  const int32_t* keys_ = nullptr;
  List<int32_t> firsts_;
  List<int32_t> tallies_;  // By key: the terms so far, or the complement of the hub's number.
  List<T*> rows_;
  List<double> sums_;
};

template <class T>
void add_numbers(const Picks<T> picks, Hubs<T>& hubs) {
  const bool has_hubs = hubs.exist();
  for (int64_t i = 0; i < picks.count; ++i) {
    const int64_t ahead = i + 4 * kLookAhead;
    if (ahead < picks.count && picks.is_in_range(ahead))
      __builtin_prefetch(picks.picked_row(ahead));
    if (!picks.is_in_range(i)) continue;
    if (double* sum = has_hubs ? hubs.sum_for(i, 1) : nullptr) {
      *sum += picks.rows[i];
    } else {
      picks.table[picks.indices[i]] += picks.rows[i];
    }
  }
}

// Where numbers get many terms each, summing all in double precision is quicker than finding hubs.
template <class T>
void add_dense_numbers(const Picks<T> picks, List<double>& sums) {
  sums.assign(picks.table, picks.table + picks.size);
  for (int64_t i = 0; i < picks.count; ++i) {
    if (picks.is_in_range(i)) sums[picks.indices[i]] += picks.rows[i];
  }
  for (int64_t k = 0; k < picks.size; ++k) picks.table[k] = static_cast<T>(sums[k]);
}

// Adds to a range of the table's rows. Each gets its terms in their order, however those are cut.
template <class T>
void add(const Picks<T> picks, Hubs<T>& hubs, Range owned) {
  int64_t terms[kBlock];
  for (int64_t first = 0; first < picks.count; first += kBlock) {
    int64_t count = 0;
    for (int64_t i = first; i < std::min(first + kBlock, picks.count); ++i) {
      terms[count] = i;
      count += static_cast<uint64_t>(picks.indices[i] - owned.begin) <
               static_cast<uint64_t>(owned.size());
    }
    for (int64_t n = 0; n < count; ++n) {
      if (n + kLookAhead < count) {
        picks.prefetch(picks.picked_row(terms[n + kLookAhead]));
        picks.prefetch(picks.row(terms[n + kLookAhead]));
      }
      const T* __restrict row = picks.row(terms[n]);
      if (double* __restrict sum = hubs.exist() ? hubs.sum_for(terms[n], picks.width) : nullptr) {
        for (int64_t k = 0; k < picks.width; ++k) sum[k] += row[k];
      } else {
        add_row(picks.picked_row(terms[n]), row, picks.width);
      }
    }
  }
}

template <class T>
void add(const Call& call) {
  const Batch<T> batch(call.output(0), call.input(1), call.input(2));
  const T* before = call.input(0).as<T>(call.output(0).shape);
  if (before != batch[0].table) std::copy_n(before, call.output(0).elements(), batch[0].table);
  const int64_t longest = call.count("longest");
  require(longest < std::numeric_limits<int32_t>::max(), "a tally that fits an int32");
  const int64_t tasks = ceil_div(batch.items, batch.items_per_task());
  // Threads share a lone table by rows, if that is worth each of them reading all the indices.
  const bool is_cut =
      tasks == 1 && batch[0].width >= kPerCacheLine<T> && batch.cycles() > 64 * kElementsPerTask;
  const int64_t parts = is_cut ? std::clamp<int64_t>(call.pool.threads, 1, 8) : 1;
  share_out(call.pool, tasks, batch.cycles(), [&](Tasks& supply) {
    Hubs<T> hubs;
    List<double> sums;
    supply.for_each([&](int64_t task) {
      const Range items = nth_range(task, batch.items_per_task(), batch.items);
      for (int64_t item = items.begin; item < items.end; ++item) {
        const Picks<T> picks = batch[item];
        if (picks.width == 1 && picks.size * kDenseTerms <= picks.count) {
          add_dense_numbers(picks, sums);
          continue;
        }
        hubs.find(picks, longest);
        if (picks.width == 1) {
          add_numbers(picks, hubs);
        } else if (parts == 1) {
          add(picks, hubs, {0, picks.size});
        } else {
          for_each_task(call.pool, parts, batch.cycles(), [&](int64_t part) {
            add(picks, hubs, {picks.size * part / parts, picks.size * (part + 1) / parts});
          });
        }
        hubs.finish(picks.width);
      }
    });
  });
}

}  // namespace

// (table, indices, fill) -> those rows, with `fill` for an index out of range.
// It only copies, so it takes integers and half types too.
JAXOPS_KERNEL(gather_rows) {
  call.output(0).for_type<int32_t, int64_t, Float16, BFloat16, float, double>(
      [&](auto number) { gather<decltype(number)>(call); });
}

// (table, indices, rows; "longest": the most terms that one row of the table gets one by one)
// -> the table with the rows added there, in place if it is the output
JAXOPS_KERNEL(add_rows) {
  call.for_float_type([&](auto number) { add<decltype(number)>(call); });
}

// (ids) -> for each, the index at which its value first occurs
JAXOPS_KERNEL(first_occurrences) {
  const int64_t count = call.input(0).size(0);
  find_first_occurrences(call.input(0).as<int32_t>({count}), count,
                         call.output(0).as<int32_t>({count}));
}

}  // namespace jaxops
