// COO to CSR by a counting sort. It is stable, so the result is the same for any number of threads.
#include <algorithm>
#include <utility>

#include "graphs/coo.h"
#include "kernels.h"
#include "scratch.h"

namespace jaxops {
namespace {

constexpr int64_t kCyclesPerEdge = 8;
constexpr int64_t kLookAhead = 24;

// Splits the edges into equal parts, and counts each owner's edges in each part.
class Histograms {
 public:
  Histograms(const Coo& coo, const Pool& pool)
      : coo_(coo),
        pool_(pool),
        // All histograms together stay below half an int32 per edge.
        parts_(std::clamp<int64_t>(coo.count / (2 * coo.num_owners + 4096), 1,
                                   std::max<int64_t>(pool.threads, 1))),
        counts_(parts_ * coo.num_owners) {
    for_each_part([](const Coo coo, int64_t begin, int64_t end, int32_t* counts) {
      std::fill_n(counts, coo.num_owners, 0);
      for (int64_t edge = begin; edge < end; ++edge) {
        if (coo.is_valid(edge)) ++counts[coo.owners[edge]];
      }
    });
  }

  void sum_into(int32_t* counts) const {
    std::copy_n(of(0), coo_.num_owners, counts);
    for (int64_t part = 1; part < parts_; ++part) {
      std::transform(counts, counts + coo_.num_owners, of(part), counts, std::plus<>());
    }
  }

  // An exclusive prefix sum: turns each count into the CSR index of the first edge that it counted.
  void accumulate_into(int32_t* offsets) {
    int32_t total = 0;
    for (int64_t owner = 0; owner < coo_.num_owners; ++owner) {
      offsets[owner] = total;
      for (int64_t part = 0; part < parts_; ++part) total += std::exchange(of(part)[owner], total);
    }
    offsets[coo_.num_owners] = total;
  }

  void scatter_into(Entry* entries) {
    for_each_part([entries](const Coo coo, int64_t begin, int64_t end, int32_t* cursors) {
      for (int64_t edge = begin; edge < end; ++edge) {
        const auto ahead = static_cast<uint32_t>(coo.owners[std::min(edge + kLookAhead, end - 1)]);
        if (ahead < coo.num_owners) __builtin_prefetch(entries + cursors[ahead], 1);
        if (!coo.is_valid(edge)) continue;
        entries[cursors[coo.owners[edge]]++] = {coo.neighbours[edge], static_cast<int32_t>(edge)};
      }
    });
  }

 private:
  [[nodiscard]] int32_t* of(int64_t part) const { return &counts_[part * coo_.num_owners]; }

  template <class Run>
  void for_each_part(Run run) {
    for_each_task(pool_, parts_, coo_.count * kCyclesPerEdge, [&](int64_t part) {
      run(coo_, coo_.count * part / parts_, coo_.count * (part + 1) / parts_, of(part));
    });
  }

  Coo coo_;
  const Pool& pool_;
  int64_t parts_;
  Scratch<int32_t> counts_;
};

}  // namespace

// (owners, neighbours; "neighbours": their count) -> each owner's number of edges
JAXOPS_KERNEL(count_edges) {
  const Coo coo(call, call.output(0).size(0));
  auto* counts = call.output(0).as<int32_t>({coo.num_owners});
  Histograms(coo, call.pool).sum_into(counts);
}

// (owners, neighbours; "neighbours": their count) -> (offsets, entries), the edges in CSR form:
// each owner's run of (neighbour, edge id) pairs, in stable order
JAXOPS_KERNEL(build_csr) {
  const Coo coo(call, call.output(0).size(0) - 1);
  auto* offsets = call.output(0).as<int32_t>({coo.num_owners + 1});
  auto* entries = reinterpret_cast<Entry*>(call.output(1).as<int32_t>({coo.count, 2}));
  Histograms histograms(coo, call.pool);
  histograms.accumulate_into(offsets);
  histograms.scatter_into(entries);
  std::fill(entries + offsets[coo.num_owners], entries + coo.count, Entry{0, 0});
}

}  // namespace jaxops
