// SpMM on COO: scatters the edges' terms to their owners without sorting. It suits narrow rows and
// small outputs.
//
// Totals are doubles, which keeps a long sum accurate. The edges are cut into parts by the shapes
// alone, so the result does not depend on the number of threads.
#include "graphs/coo_loop.h"
#include "kernels.h"
#include "scratch.h"

namespace jaxops {
namespace {

constexpr int64_t kMaxParts = 8;

// Each part has its own totals to clear and to merge, so it needs enough edges to be worthwhile.
// The second part gains the most, so its threshold is lower.
int64_t parts_for(const Coo& coo) {
  const int64_t min_parts = coo.count > 4 * coo.num_owners + 16384 ? 2 : 1;
  return std::clamp(coo.count / (8 * coo.num_owners + 8192), min_parts, kMaxParts);
}

template <class T>
class SpmmCoo {
 public:
  explicit SpmmCoo(const Call& call)
      : kind_(call.choice<Kind>("kind", {"sum", "max", "min"})),
        coo_(call, call.output(0).size(0)),
        tables_(call, nullptr, {coo_.num_owners, coo_.num_neighbours, coo_.count}),
        results_(call.output(0).as<T>(tables_.shape())),
        size_(call.output(0).elements()),
        parts_(parts_for(coo_)),
        totals_(parts_ * size_) {}

  void run(const Pool& pool) {
    if (!reduce(pool, 1) && tables_.formula.access[kCounts].exists()) {
      reduce(pool, 0x1p-32);  // A mean of doubles may fit where their sum does not.
    }
  }

 private:
  // Reduces the terms times `scale`. If `scale` is not 1, only results that are not yet finite are
  // overwritten. Returns false if any mean is not finite.
  bool reduce(const Pool& pool, double scale) {
    for_each_task(pool, parts_, coo_cycles(coo_, tables_), [&](int64_t part) {
      std::fill_n(totals_.data() + part * size_, size_, identity_of<double>(kind_));
      const int64_t end = coo_.count * (part + 1) / parts_;
      for (int64_t at = coo_.count * part / parts_; at < end; at += edges_per_pass(tables_)) {
        merge_terms(part, {at, std::min(at + edges_per_pass(tables_), end)}, scale);
      }
    });
    for (int64_t part = 1; part < parts_; ++part) {
      for (int64_t i = 0; i < size_; ++i) {
        totals_[i] = combine(kind_, totals_[i], totals_[part * size_ + i]);
      }
    }
    const T* counts = static_cast<const T*>(tables_[kCounts].data);
    if (counts == nullptr) {
      std::copy_n(totals_.data(), size_, results_);
      return true;
    }
    bool are_finite = true;
    for (int64_t owner = 0, i = 0; owner < coo_.num_owners; ++owner) {
      for (int64_t feature = 0; feature < tables_.width(); ++feature, ++i) {
        if (scale != 1 && std::isfinite(results_[i])) continue;
        results_[i] = static_cast<T>(totals_[i] / (counts[owner] * scale));
        are_finite &= std::isfinite(results_[i]);
      }
    }
    return are_finite;
  }

  void merge_terms(int64_t part, Range edges, double scale) const {
    const auto merge =
        [kind = kind_, scale, totals = totals_.data() + part * size_, width = tables_.width()](
            const TermReader<T>& /*reader*/, const EdgeRows& rows, int64_t column, auto& term)
            JAXOPS_INLINE_LAMBDA {
              using B = std::decay_t<decltype(term)>;
              constexpr int kWidth = std::min<int>(B::kStep, kLanes<double>);
              using Wide = Vec<double, kWidth>;
              T numbers[B::kWidth];
              term.write(numbers);
              double* to = totals + rows[0] * width + column;
              JAXOPS_UNROLL
              for (int i = 0; i < B::kWidth; i += kWidth) {
                const auto wide = convert<Wide>(load<Vec<T, kWidth>>(numbers + i));
                store(to + i, combine(kind, load<Wide>(to + i), wide * scale));
              }
            };
    for_each_term<T>(coo_, tables_, edges, merge);
  }

  Kind kind_;
  Coo coo_;
  Tables tables_;
  T* results_;
  int64_t size_;
  int64_t parts_;
  Scratch<double> totals_;
};

}  // namespace

// (owners, neighbours, tables; "kind", "neighbours": their count) -> the terms reduced at each
// owner
JAXOPS_KERNEL(spmm_coo) {
  call.for_float_type([&](auto zero) { SpmmCoo<decltype(zero)>(call).run(call.pool); });
}

}  // namespace jaxops
