// The terms of each owner's edges, reduced.
//
// A hub's pieces are reduced apart, and then merged in order in double precision. That balances
// the threads, keeps a long sum accurate, and gives the same bits for any number of threads.
#include <algorithm>

#include "graphs/walk.h"
#include "kernels.h"
#include "scratch.h"

namespace jaxops {
namespace {

template <class B>
[[gnu::noinline]] void walk_any(Kind kind, const Walk<typename B::T>& walk, Range features) {
  by_complexity(walk.tables.formula, [&](const Formula& formula) JAXOPS_INLINE_LAMBDA {
    walk_edges<B, 1>(formula, kind, walk, features);
  });
}

template <class T>
class Reduction {
 public:
  explicit Reduction(const Call& call)
      : kind_(call.choice<Kind>("kind", {"sum", "max", "min"})),
        lists_(call, std::clamp<int64_t>((1 << 17) / (call.output(0).elements(1) + 1), 256, 1024)),
        tables_(call, call.outputs.size() > 1 ? &call.output(1) : nullptr,
                {lists_.owners(), -1, lists_.edges()}),
        totals_(call.output(0).as<T>(tables_.shape())),
        later_totals_(lists_.tasks() * tables_.width()) {
    const auto& access = tables_.formula.access;
    require(access[kPartner].exists() == access[kByEdge].exists(), "a partner for dot products");
    require(!access[kByEdge].exists() || access[kByEdge].is_spread,
            "dot products over a last axis");
    require(tables_.rows[1] != 0 || lists_.real_edges() == 0, "rows for the neighbours");
  }

  void run(const Pool& pool) {
    const Table& dots = tables_[kByEdge];
    std::fill_n(static_cast<T*>(dots.data), lists_.edges() * dots.stride, T{0});
    const int64_t cycles = (lists_.edges() + lists_.owners()) * (tables_.width() / 2 + 16);
    for_each_task(pool, lists_.tasks(), cycles, [&](int64_t task) { run_task(task); });
    finish_hubs();
  }

 private:
  void run_task(int64_t task) const {
    const Walk<T> walk = {lists_, tables_, lists_.share(task),
                          &later_totals_[task * tables_.width()], totals_};
    cover_all<T>(walk_if_common(kind_, walk), tables_.head_width, [&](auto block, Range features) {
      walk_any<decltype(block)>(kind_, walk, features);
    });
    for (int64_t owner = walk.share.first_owner; owner < walk.share.end_owner; ++owner) {
      if (!lists_.is_hub(owner)) divide_by_count(owner);
    }
  }

  void finish_hubs() const {
    const int64_t width = tables_.width();
    const Scratch<double> total(width);
    for (int64_t task = 0; task < lists_.tasks(); ++task) {
      const Piece piece = lists_.share(task).later;
      if (piece.begin == piece.end) continue;
      T* row = totals_ + piece.owner * width;
      if (piece.begin == lists_.piece(piece.owner, 1).begin) std::copy_n(row, width, total.data());
      for (int64_t i = 0; i < width; ++i) {
        total[i] = merged<double>(kind_, total[i], later_totals_[task * width + i]);
      }
      if (piece.end < lists_.whole(piece.owner).end) continue;
      std::copy_n(total.data(), width, row);
      divide_by_count(piece.owner);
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
      if (!std::isfinite(row[i])) row[i] = mean_of_shares(owner, i, count);
    }
  }

  // A mean whose sum has overflowed.
  [[nodiscard]] T mean_of_shares(int64_t owner, int64_t feature, double count) const {
    const Reader<T> reader(tables_.formula, tables_, feature / tables_.head_width,
                           feature % tables_.head_width);
    const EntryRows rows_of(lists_, tables_);
    const Piece all = lists_.whole(owner);
    double mean = 0;
    for (int64_t entry = all.begin; entry < all.end && !is_nan(mean); ++entry) {
      Block<T, 1, 1> term;
      reader.compute(rows_of(owner, entry), term);
      mean += term.sum() / count;
    }
    return static_cast<T>(mean);
  }

  Kind kind_;
  Csr lists_;
  Tables tables_;
  T* totals_;
  Scratch<T> later_totals_;
};

}  // namespace

// (offsets, entries, tables; "kind") -> the terms reduced at each owner, and perhaps dot products
JAXOPS_KERNEL(spmm_csr) {
  call.for_float_type([&](auto number) { Reduction<decltype(number)>(call).run(call.pool); });
}

}  // namespace jaxops
