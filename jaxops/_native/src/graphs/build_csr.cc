// The counting sort. It is stable, so its result does not depend on how the edges are shared out.
#include <algorithm>
#include <utility>

#include "graphs/coo.h"
#include "kernels.h"
#include "scratch.h"

namespace jaxops {
namespace {

constexpr int64_t kCyclesPerEdge = 8;
constexpr int64_t kLookAhead = 24;

// The edges in equal parts, each with its own number for every owner.
class Histograms {
 public:
  Histograms(const Coo& ends, const Pool& pool)
      : ends_(ends),
        pool_(pool),
        // All histograms together stay below half an int32 per edge.
        parts_(std::clamp<int64_t>(ends.count / (2 * ends.num_owners + 4096), 1,
                                   std::max<int64_t>(pool.threads, 1))),
        numbers_(parts_ * ends.num_owners) {
    for_each_part([](const Coo ends, int64_t begin, int64_t end, int32_t* counts) {
      std::fill_n(counts, ends.num_owners, 0);
      for (int64_t edge = begin; edge < end; ++edge) {
        if (ends.is_real(edge)) ++counts[ends.owners[edge]];
      }
    });
  }

  void sum_into(int32_t* counts) const {
    std::copy_n(of(0), ends_.num_owners, counts);
    for (int64_t part = 1; part < parts_; ++part) {
      std::transform(counts, counts + ends_.num_owners, of(part), counts, std::plus<>());
    }
  }

  // Turns each count into the place of the first edge that it counted.
  void accumulate_into(int32_t* offsets) {
    int32_t total = 0;
    for (int64_t owner = 0; owner < ends_.num_owners; ++owner) {
      offsets[owner] = total;
      for (int64_t part = 0; part < parts_; ++part) total += std::exchange(of(part)[owner], total);
    }
    offsets[ends_.num_owners] = total;
  }

  void place_into(Entry* entries) {
    for_each_part([entries](const Coo ends, int64_t begin, int64_t end, int32_t* cursors) {
      for (int64_t edge = begin; edge < end; ++edge) {
        const auto coming =
            static_cast<uint32_t>(ends.owners[std::min(edge + kLookAhead, end - 1)]);
        if (coming < ends.num_owners) __builtin_prefetch(entries + cursors[coming], 1);
        if (!ends.is_real(edge)) continue;
        entries[cursors[ends.owners[edge]]++] = {ends.neighbours[edge], static_cast<int32_t>(edge)};
      }
    });
  }

 private:
  [[nodiscard]] int32_t* of(int64_t part) const { return &numbers_[part * ends_.num_owners]; }

  template <class Run>
  void for_each_part(Run run) {
    for_each_task(pool_, parts_, ends_.count * kCyclesPerEdge, [&](int64_t part) {
      run(ends_, ends_.count * part / parts_, ends_.count * (part + 1) / parts_, of(part));
    });
  }

  Coo ends_;
  const Pool& pool_;
  int64_t parts_;
  Scratch<int32_t> numbers_;
};

}  // namespace

// (owners, neighbours; "neighbours": their count) -> each owner's number of edges
JAXOPS_KERNEL(count_edges) {
  const Coo ends(call, call.output(0).size(0));
  auto* counts = call.output(0).as<int32_t>({ends.num_owners});
  Histograms(ends, call.pool).sum_into(counts);
}

// (owners, neighbours; "neighbours": their count) -> (offsets, entries), the edges in CSR form:
// each owner's run of (neighbour, edge id) pairs, in stable order
JAXOPS_KERNEL(build_csr) {
  const Coo ends(call, call.output(0).size(0) - 1);
  auto* offsets = call.output(0).as<int32_t>({ends.num_owners + 1});
  auto* entries = reinterpret_cast<Entry*>(call.output(1).as<int32_t>({ends.count, 2}));
  Histograms histograms(ends, call.pool);
  histograms.accumulate_into(offsets);
  histograms.place_into(entries);
  std::fill(entries + offsets[ends.num_owners], entries + ends.count, Entry{0, 0});
}

}  // namespace jaxops
