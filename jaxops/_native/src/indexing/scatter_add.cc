// Adding rows to a table at given indices. XLA's own scatter stalls on each row's cache miss, and
// adds a row's updates one by one however many there are, which loses accuracy.
#include "indexing/first_occurrences.h"
#include "indexing/indexed_rows.h"
#include "kernels.h"
#include "scratch.h"

namespace jaxops {
namespace {

// From this many updates per table entry, a narrow scatter sums everything in double precision.
constexpr int64_t kDenseUpdates = 4;
constexpr int64_t kBlock = 1024;  // Indices that a thread filters at a time.

// The "hot" rows of a table: those that get more than `threshold` updates. Their updates are summed
// in double precision.
template <class T>
class HotRows {
 public:
  void find(const IndexedRows<T>& view, int64_t threshold) {
    rows_.clear();
    if (view.count <= threshold || has_no_hot_bucket(view, threshold)) return;
    keys_ = view.indices;
    int64_t num_keys = view.size;
    if (view.size > kMaxRowsPerUpdate * view.count) {
      firsts_.resize(num_keys = view.count);
      find_first_occurrences(view.indices, view.count, firsts_.data());
      keys_ = firsts_.data();
    }
    counts_.assign(num_keys, 0);
    for (int64_t i = 0; i < view.count; ++i) {
      if (!view.is_in_range(i)) continue;
      int32_t& seen = counts_[keys_[i]];
      if (seen < 0) continue;
      if (++seen > threshold) {
        seen = ~static_cast<int32_t>(rows_.size());
        rows_.push_back(view.table_row(i));
      }
    }
    sums_.assign(rows_.size() * view.width, 0);
  }

  [[nodiscard]] bool exist() const { return !rows_.empty(); }

  // The accumulator for the i-th update, or null if its row is not hot.
  JAXOPS_INLINE double* sum_for(int64_t i, int64_t width) {
    const int32_t seen = counts_[keys_[i]];
    return seen < 0 ? sums_.data() + ~seen * width : nullptr;
  }

  void finish(int64_t width) const {
    for (size_t slot = 0; slot < rows_.size(); ++slot) {
      T* __restrict row = rows_[slot];
      const double* __restrict sum = sums_.data() + slot * width;
      for (int64_t k = 0; k < width; ++k) row[k] = static_cast<T>(row[k] + sum[k]);
    }
  }

 private:
  // A quick proof that no row is hot. It counts updates per bucket of many rows, so that the counts
  // stay in cache, and returns true if no bucket gets more than `threshold`.
  bool has_no_hot_bucket(const IndexedRows<T>& view, int64_t threshold) {
    int64_t buckets = 1;  // On average, each gets at most a quarter of `threshold`.
    while (buckets * threshold < 4 * view.count && buckets <= view.size) buckets *= 2;
    if (buckets * kMinRowsPerBucket > view.size || buckets > view.count) return false;
    counts_.assign(buckets, 0);
    for (int64_t i = 0; i < view.count; ++i) {
      if (++counts_[view.indices[i] & (buckets - 1)] > threshold) return false;
    }
    return true;
  }

  static constexpr int64_t kMinRowsPerBucket = 16;
  // In a taller table, hashing the indices is faster than clearing a count for each row.
  static constexpr int64_t kMaxRowsPerUpdate = 16;

  const int32_t* keys_ = nullptr;
  ScratchVector<int32_t> firsts_;
  ScratchVector<int32_t> counts_;  // By key: the number of updates so far, or ~slot for a hot row.
  ScratchVector<T*> rows_;
  ScratchVector<double> sums_;
};

// The loop for rows of width 1.
template <class T>
void add_scalars(const IndexedRows<T> view, HotRows<T>& hot_rows) {
  const bool has_hot_rows = hot_rows.exist();
  if (!has_hot_rows && view.is_small()) {
    for (int64_t i = 0; i < view.count; ++i) {
      if (view.is_in_range(i)) view.table[view.indices[i]] += view.rows[i];
    }
    return;
  }
  for (int64_t i = 0; i < view.count; ++i) {
    const int64_t ahead = i + 4 * kLookAhead;
    if (ahead < view.count && view.is_in_range(ahead)) __builtin_prefetch(view.table_row(ahead));
    if (!view.is_in_range(i)) continue;
    if (double* sum = has_hot_rows ? hot_rows.sum_for(i, 1) : nullptr) {
      *sum += view.rows[i];
    } else {
      view.table[view.indices[i]] += view.rows[i];
    }
  }
}

// With many updates per entry, summing all in double precision is faster than finding hot rows.
template <class T, int64_t kWidth = kNarrow>
void add_densely(const IndexedRows<T> view, ScratchVector<double>& sums) {
  if constexpr (kWidth > 1) {
    if (view.width < kWidth) return add_densely<T, kWidth - 1>(view, sums);
  }
  sums.assign(view.table, view.table + view.size * kWidth);
  for (int64_t i = 0; i < view.count; ++i) {
    if (!view.is_in_range(i)) continue;
    double* sum = &sums[view.indices[i] * kWidth];
    for (int64_t k = 0; k < kWidth; ++k) sum[k] += view.rows[i * kWidth + k];
  }
  for (int64_t k = 0; k < view.size * kWidth; ++k) view.table[k] = static_cast<T>(sums[k]);
}

// Applies the updates that fall in the `owned` rows of the table. Each row gets its updates in
// their original order, however the rows are split among threads.
template <class T>
void add(const IndexedRows<T> view, HotRows<T>& hot_rows, Range owned) {
  int64_t updates[kBlock];
  for (int64_t first = 0; first < view.count; first += kBlock) {
    int64_t count = 0;
    for (int64_t i = first; i < std::min(first + kBlock, view.count); ++i) {
      updates[count] = i;
      count += static_cast<uint64_t>(view.indices[i] - owned.begin) <
               static_cast<uint64_t>(owned.size());
    }
    for (int64_t n = 0; n < count; ++n) {
      if (n + kLookAhead < count) {
        view.prefetch(view.table_row(updates[n + kLookAhead]));
        view.prefetch(view.row(updates[n + kLookAhead]));
      }
      const T* __restrict row = view.row(updates[n]);
      if (double* __restrict sum =
              hot_rows.exist() ? hot_rows.sum_for(updates[n], view.width) : nullptr) {
        for (int64_t k = 0; k < view.width; ++k) sum[k] += row[k];
      } else {
        add_row(view.table_row(updates[n]), row, view.width);
      }
    }
  }
}

// Whether a row that is not all 0 has an index out of range.
template <class T>
bool drops_nonzero_row(const IndexedRows<T>& view) {
  uint32_t highest = 0;  // A negative index counts as a very high one.
  for (int64_t i = 0; i < view.count; ++i) {
    highest = std::max(highest, static_cast<uint32_t>(view.indices[i]));
  }
  if (highest < std::min<int64_t>(view.size, std::numeric_limits<int32_t>::max())) return false;
  for (int64_t i = 0; i < view.count; ++i) {
    if (view.is_in_range(i)) continue;
    if (std::any_of(view.row(i), view.row(i) + view.width, [](T x) { return x != 0; })) return true;
  }
  return false;
}

// What the tables hold before a scatter: a copy of the first input, or one value for each item.
template <class T>
class StartingValues {
 public:
  StartingValues(const Call& call, const IndexedBatch<T>& batch)
      : batch_(batch),
        fills_(call.flag("fills")),
        given_(call.input(0).as<T>(fills_ ? Shape{batch.items} : call.output(0).shape)),
        elements_(batch[0].size * batch[0].width) {}

  void write(int64_t item, Range range) const {
    T* to = batch_[item].table + range.begin;
    if (fills_) {
      std::fill_n(to, range.size(), given_[item]);
    } else if (!is_in_place()) {
      std::copy_n(given_ + item * elements_ + range.begin, range.size(), to);
    }
  }

  void write_all(const Pool& pool) const {
    if (is_in_place()) return;
    const int64_t runs = ceil_div(elements_, kCachedElements);
    for_each_task(pool, batch_.items * runs, batch_.items * elements_, [&](int64_t task) {
      write(task / runs, nth_range(task % runs, kCachedElements, elements_));
    });
  }

 private:
  [[nodiscard]] bool is_in_place() const { return !fills_ && given_ == batch_[0].table; }

  const IndexedBatch<T>& batch_;
  bool fills_;
  const T* given_;
  int64_t elements_;
};

template <class T>
void add(const Call& call) {
  const IndexedBatch<T> batch(call, call.output(0), call.input(1), call.input(2));
  const StartingValues<T> start(call, batch);
  // A small table is written just before its updates, which then find it in cache.
  const int64_t elements = batch[0].size * batch[0].width;
  const int64_t written = elements <= kCachedElements ? elements : 0;
  if (written == 0) start.write_all(call.pool);
  const bool is_strict = call.flag("strict");
  const int64_t threshold = call.count("longest");
  require(threshold < std::numeric_limits<int32_t>::max(), "a count that fits an int32");
  const int64_t per_task = std::min(batch.items_per_task(), ceil_div(kCachedElements, written + 1));
  const int64_t tasks = ceil_div(batch.items, per_task);
  // Threads split a single table by rows, if the work outweighs each of them reading all indices.
  const bool is_split =
      tasks == 1 && batch[0].width >= kPerCacheLine<T> && batch.cycles() > 64 * kElementsPerTask;
  const int64_t parts = is_split ? std::clamp<int64_t>(call.pool.threads, 1, 8) : 1;
  run_workers(call.pool, tasks, batch.cycles() + batch.items * written / 4, [&](Tasks& queue) {
    HotRows<T> hot_rows;
    ScratchVector<double> sums;
    queue.for_each([&](int64_t task) {
      const Range items = nth_range(task, per_task, batch.items);
      for (int64_t item = items.begin; item < items.end; ++item) {
        const IndexedRows<T> view = batch[item];
        start.write(item, {0, written});
        if (is_strict && drops_nonzero_row(view)) {
          std::fill_n(view.table, elements, std::numeric_limits<T>::quiet_NaN());
          continue;
        }
        if (view.width <= kNarrow && view.size * kDenseUpdates <= view.count) {
          add_densely(view, sums);
          continue;
        }
        view.prefetch_table();
        hot_rows.find(view, threshold);
        if (view.width == 1) {
          add_scalars(view, hot_rows);
        } else if (parts == 1) {
          add(view, hot_rows, {0, view.size});
        } else {
          for_each_task(call.pool, parts, batch.cycles(), [&](int64_t part) {
            add(view, hot_rows, {view.size * part / parts, view.size * (part + 1) / parts});
          });
        }
        hot_rows.finish(view.width);
      }
    });
  });
}

}  // namespace

// (table, indices, rows; "longest", "fills", "strict") -> the table with the rows added at the
// indices, in place if the output aliases it. With "fills", the table is given as one value for
// each item. A row with more than "longest" updates is summed in double precision. With "strict", a
// nonzero row whose index is out of range makes its item's table NaN.
JAXOPS_KERNEL(add_rows) {
  call.for_float_type([&](auto zero) { add<decltype(zero)>(call); });
}

}  // namespace jaxops
