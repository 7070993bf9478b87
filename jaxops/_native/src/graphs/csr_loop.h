// The inner loop of SpMM on CSR. Totals stay in registers while later edges' rows are prefetched.
#pragma once

#include "graphs/csr.h"
#include "graphs/terms.h"

namespace jaxops {

// Maps a CSR entry to its row indices. The caller may have altered the CSR arrays, so indices out
// of range are clamped.
class EntryRows {
 public:
  EntryRows(const Csr& csr, const Tables& tables)
      : entries_(csr.entries()),
        last_neighbour_(static_cast<uint32_t>(tables.rows[1] - 1)),
        last_edge_id_(static_cast<uint32_t>(csr.edges() - 1)) {}

  JAXOPS_INLINE EdgeRows operator()(int64_t owner, int64_t entry) const {
    return {owner, std::min(static_cast<uint32_t>(entries_[entry].neighbour), last_neighbour_),
            std::min(static_cast<uint32_t>(entries_[entry].edge_id), last_edge_id_)};
  }

 private:
  const Entry* entries_;
  uint32_t last_neighbour_;
  uint32_t last_edge_id_;
};

// Altered CSR arrays may also repeat an edge id. Relaxed atomics make that edge's sum arbitrary
// rather than a data race.
template <class T>
JAXOPS_INLINE void add_relaxed(T* total, T term) {
  T sum;
  __atomic_load(total, &sum, __ATOMIC_RELAXED);
  sum += term;
  __atomic_store(total, &sum, __ATOMIC_RELAXED);
}

// The arguments of one SpMM task.
template <class T>
struct CsrWork {
  const Csr& csr;
  const Tables& tables;
  TaskChunks chunks;
  T* continuation_total;  // A row for `chunks.continuation`.
  T* totals;              // A row for each owner.
};

// Reduces the task's chunks, `kParts` blocks of type `Part` at a time. With a partner, it also adds
// the dot product of `partner` and `first / divisor` to each edge's output.
template <class Part, int kParts>
JAXOPS_INLINE void reduce_csr(const Formula& formula, Kind kind,
                              const CsrWork<typename Part::T>& work, Range features) {
  using T = typename Part::T;
  using Whole = Block<T, Part::kStep, Part::kCount * kParts>;
  constexpr int64_t kLookAhead = 16;
  const Tables& tables = work.tables;
  const EntryRows rows_of(work.csr, tables);
  const int64_t last = work.csr.valid_edges() - 1;

  const auto reduce = [&](const TermReader<T>& reader, const Chunk chunk,
                          T* to) JAXOPS_INLINE_LAMBDA {
    Whole total;
    total.fill(identity_of<T>(kind));
    for (int64_t entry = chunk.begin; entry < chunk.end; ++entry) {
      reader.template prefetch<Whole>(rows_of(0, std::min(entry + kLookAhead, last)), Role::kOwner);
      const EdgeRows rows = rows_of(chunk.owner, entry);
      Part dot;
      dot.fill(-T{0});  // The compiler can drop an addition to -0, but not one to +0.
      JAXOPS_UNROLL
      for (int part = 0; part < kParts; ++part) {
        Part term;
        Part product{};
        reader.compute(rows, part * Part::kWidth, term, product);
        dot.apply(Op::kAdd, product);
        Part::each([&](int i) JAXOPS_INLINE_LAMBDA {
          auto& lanes = total.v[part * Part::kCount + i];
          lanes = combine(kind, lanes, term.v[i]);
        });
      }
      if (reader.has(kPartner)) add_relaxed(reader.row(kByEdge, rows), dot.sum());
    }
    total.write(to);
  };

  const TaskChunks chunks = work.chunks;
  const bool has_continuation = chunks.continuation.begin < chunks.continuation.end;
  for (int64_t owner = chunks.first_owner - (has_continuation ? 1 : 0); owner < chunks.end_owner;
       ++owner) {
    const bool is_continuation = owner < chunks.first_owner;
    const Chunk chunk = is_continuation ? chunks.continuation : work.csr.chunk(owner, 0);
    T* row = is_continuation ? work.continuation_total : work.totals + owner * tables.width();
    for (int64_t head = 0; head < tables.heads; ++head) {
      for (int64_t feature = features.begin; feature < features.end; feature += Whole::kWidth) {
        reduce(TermReader<T>(formula, tables, head, feature), chunk,
               row + head * tables.head_width + feature);
      }
    }
  }
}

// If the formula has a specialised loop, reduces as many features as fill whole vectors. Returns
// the first feature that is left over.
int64_t reduce_if_specialised(Kind kind, const CsrWork<float>& work);
inline int64_t reduce_if_specialised(Kind /*kind*/, const CsrWork<double>& /*work*/) { return 0; }

}  // namespace jaxops
