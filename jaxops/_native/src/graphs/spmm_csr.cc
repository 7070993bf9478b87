// SpMM on CSR: reduces the terms of each owner's edges.
//
// The chunks of a high-degree owner are reduced separately, and then merged in order in double
// precision. That balances the threads, keeps a long sum accurate, and gives the same bits for any
// number of threads.
#include <algorithm>

#include "graphs/csr_loop.h"
#include "kernels.h"
#include "scratch.h"

namespace jaxops {
namespace {

template <class B>
[[gnu::noinline]] void reduce_generic(Kind kind, const CsrWork<typename B::T>& work,
                                      Range features) {
  dispatch_on_formula(work.tables.formula, [&](const Formula& formula) JAXOPS_INLINE_LAMBDA {
    reduce_csr<B, 1>(formula, kind, work, features);
  });
}

template <class T>
class SpmmCsr {
 public:
  explicit SpmmCsr(const Call& call)
      : kind_(call.choice<Kind>("kind", {"sum", "max", "min"})),
        csr_(call, std::clamp<int64_t>((1 << 17) / (call.output(0).elements(1) + 1), 256, 1024)),
        tables_(call, call.outputs.size() > 1 ? &call.output(1) : nullptr,
                {csr_.owners(), -1, csr_.edges()}),
        totals_(call.output(0).as<T>(tables_.shape())),
        continuation_totals_(csr_.tasks() * tables_.width()) {
    const auto& access = tables_.formula.access;
    require(access[kPartner].exists() == access[kByEdge].exists(), "a partner for dot products");
    require(!access[kByEdge].exists() || access[kByEdge].is_broadcast,
            "dot products over a last axis");
    require(tables_.rows[1] != 0 || csr_.valid_edges() == 0, "rows for the neighbours");
  }

  void run(const Pool& pool) {
    const Table& dots = tables_[kByEdge];
    std::fill_n(static_cast<T*>(dots.data), csr_.edges() * dots.stride, T{0});
    const int64_t cycles = (csr_.edges() + csr_.owners()) * (tables_.width() / 2 + 16);
    for_each_task(pool, csr_.tasks(), cycles, [&](int64_t task) { run_task(task); });
    merge_split_owners();
  }

 private:
  void run_task(int64_t task) const {
    const CsrWork<T> work = {csr_, tables_, csr_.chunks(task),
                             &continuation_totals_[task * tables_.width()], totals_};
    tile_all_features<T>(reduce_if_specialised(kind_, work), tables_.head_width,
                         [&](auto block, Range features) {
                           reduce_generic<decltype(block)>(kind_, work, features);
                         });
    for (int64_t owner = work.chunks.first_owner; owner < work.chunks.end_owner; ++owner) {
      if (!csr_.is_split(owner)) divide_by_count(owner);
    }
  }

  void merge_split_owners() const {
    const int64_t width = tables_.width();
    const Scratch<double> total(width);
    for (int64_t task = 0; task < csr_.tasks(); ++task) {
      const Chunk chunk = csr_.chunks(task).continuation;
      if (chunk.begin == chunk.end) continue;
      T* row = totals_ + chunk.owner * width;
      if (chunk.begin == csr_.chunk(chunk.owner, 1).begin) std::copy_n(row, width, total.data());
      for (int64_t i = 0; i < width; ++i) {
        total[i] = combine<double>(kind_, total[i], continuation_totals_[task * width + i]);
      }
      if (chunk.end < csr_.all_entries(chunk.owner).end) continue;
      std::copy_n(total.data(), width, row);
      divide_by_count(chunk.owner);
    }
  }

  void divide_by_count(int64_t owner) const {
    if (!tables_.formula.access[kCounts].exists()) return;
    const T count = static_cast<const T*>(tables_[kCounts].data)[owner];
    const int64_t width = tables_.width();
    T* row = totals_ + owner * width;
    int overflows = 0;
    for (int64_t i = 0; i < width; ++i) {
      row[i] /= count;
      overflows |= static_cast<int>(!std::isfinite(row[i]));
    }
    for (int64_t i = 0; overflows != 0 && i < width; ++i) {
      if (!std::isfinite(row[i])) row[i] = mean_without_overflow(owner, i, count);
    }
  }

  // Recomputes a mean whose sum has overflowed, by dividing each term before adding it.
  [[nodiscard]] T mean_without_overflow(int64_t owner, int64_t feature, double count) const {
    const TermReader<T> reader(tables_.formula, tables_, feature / tables_.head_width,
                               feature % tables_.head_width);
    const EntryRows rows_of(csr_, tables_);
    const Chunk all = csr_.all_entries(owner);
    double mean = 0;
    for (int64_t entry = all.begin; entry < all.end && !is_nan(mean); ++entry) {
      Block<T, 1, 1> term;
      reader.compute(rows_of(owner, entry), term);
      mean += term.sum() / count;
    }
    return static_cast<T>(mean);
  }

  Kind kind_;
  Csr csr_;
  Tables tables_;
  T* totals_;
  Scratch<T> continuation_totals_;
};

}  // namespace

// (offsets, entries, tables; "kind") -> the terms reduced at each owner, and perhaps dot products
JAXOPS_KERNEL(spmm_csr) {
  call.for_float_type([&](auto zero) { SpmmCsr<decltype(zero)>(call).run(call.pool); });
}

}  // namespace jaxops
