// The terms reduced at their owners with no sort, for narrow rows and few totals.
//
// Totals are doubles, which keeps a long sum accurate. The edges are cut into parts by the shapes
// alone, so the result does not depend on the number of threads.
#include "graphs/sweep.h"
#include "kernels.h"
#include "scratch.h"

namespace jaxops {
namespace {

constexpr int64_t kMostParts = 8;

// Each part has totals of its own to clear and to merge. A second one pays soonest.
int64_t parts_for(const Coo& ends) {
  const int64_t least = ends.count > 4 * ends.num_owners + 16384 ? 2 : 1;
  return std::clamp(ends.count / (8 * ends.num_owners + 8192), least, kMostParts);
}

template <class T>
class Scatter {
 public:
  explicit Scatter(const Call& call)
      : kind_(call.choice<Kind>("kind", {"sum", "max", "min"})),
        ends_(call, call.output(0).size(0)),
        tables_(call, nullptr, {ends_.num_owners, ends_.num_neighbours, ends_.count}),
        results_(call.output(0).as<T>(tables_.shape())),
        size_(call.output(0).elements()),
        parts_(parts_for(ends_)),
        totals_(parts_ * size_) {}

  void run(const Pool& pool) {
    if (!reduce(pool, 1) && tables_.formula.access[kCounts].exists()) {
      reduce(pool, 0x1p-32);  // A mean of doubles may fit where their sum does not.
    }
  }

 private:
  // With terms scaled, fills in only the results that are not finite. Says whether all are.
  bool reduce(const Pool& pool, double scale) {
    for_each_task(pool, parts_, sweep_cycles(ends_, tables_), [&](int64_t part) {
      std::fill_n(totals_.data() + part * size_, size_, identity_of<double>(kind_));
      const int64_t end = ends_.count * (part + 1) / parts_;
      for (int64_t at = ends_.count * part / parts_; at < end; at += sweep_length(tables_)) {
        merge_terms(part, {at, std::min(at + sweep_length(tables_), end)}, scale);
      }
    });
    for (int64_t part = 1; part < parts_; ++part) {
      for (int64_t i = 0; i < size_; ++i) {
        totals_[i] = merged(kind_, totals_[i], totals_[part * size_ + i]);
      }
    }
    const T* counts = static_cast<const T*>(tables_[kCounts].data);
    if (counts == nullptr) {
      std::copy_n(totals_.data(), size_, results_);
      return true;
    }
    bool are_finite = true;
    for (int64_t owner = 0, i = 0; owner < ends_.num_owners; ++owner) {
      for (int64_t feature = 0; feature < tables_.width(); ++feature, ++i) {
        if (scale != 1 && std::isfinite(results_[i])) continue;
        results_[i] = static_cast<T>(totals_[i] / (counts[owner] * scale));
        are_finite &= std::isfinite(results_[i]);
      }
    }
    return are_finite;
  }

  void merge_terms(int64_t part, Range edges, double scale) const {
    const auto merge = [kind = kind_, scale, totals = totals_.data() + part * size_,
                        width = tables_.width()](const Reader<T>& /*reader*/, const RowsOf& rows,
                                                 int64_t place, auto& term) JAXOPS_INLINE_LAMBDA {
      using B = std::decay_t<decltype(term)>;
      constexpr int kWidth = std::min<int>(B::kStep, kLanes<double>);
      using Wide = Vec<double, kWidth>;
      T numbers[B::kWidth];
      term.write(numbers);
      double* to = totals + rows[0] * width + place;
      JAXOPS_UNROLL
      for (int i = 0; i < B::kWidth; i += kWidth) {
        const auto wide = converted<Wide>(load<Vec<T, kWidth>>(numbers + i));
        store(to + i, merged(kind, load<Wide>(to + i), wide * scale));
      }
    };
    sweep<T>(ends_, tables_, edges, merge);
  }

  Kind kind_;
  Coo ends_;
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
  call.for_float_type([&](auto number) { Scatter<decltype(number)>(call).run(call.pool); });
}

}  // namespace jaxops
