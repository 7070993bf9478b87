// The loop over neighbour lists: totals stay in registers while rows further on are prefetched.
#pragma once

#include "graphs/csr.h"
#include "graphs/terms.h"

namespace jaxops {

// The rows of an entry. A caller may have altered the lists, so what is out of range is clamped.
class EntryRows {
 public:
  EntryRows(const Csr& lists, const Tables& tables)
      : entries_(lists.entries()),
        last_neighbour_(static_cast<uint32_t>(tables.rows[1] - 1)),
        last_place_(static_cast<uint32_t>(lists.edges() - 1)) {}

  JAXOPS_INLINE RowsOf operator()(int64_t owner, int64_t entry) const {
    return {owner, std::min(static_cast<uint32_t>(entries_[entry].neighbour), last_neighbour_),
            std::min(static_cast<uint32_t>(entries_[entry].place), last_place_)};
  }

 private:
  const Entry* entries_;
  uint32_t last_neighbour_;
  uint32_t last_place_;
};

// Altered lists may also repeat a place. Its sum is then arbitrary, but no data race.
template <class T>
JAXOPS_INLINE void add_to_place(T* place, T term) {
  T sum;
  __atomic_load(place, &sum, __ATOMIC_RELAXED);
  sum += term;
  __atomic_store(place, &sum, __ATOMIC_RELAXED);
}

// One task of a reduction.
template <class T>
struct Walk {
  const Csr& lists;
  const Tables& tables;
  Share share;
  T* later_total;  // A row for `share.later`.
  T* totals;       // A row for each owner.
};

// Takes `kParts` of `Part` per edge. With a partner, an edge also gets `quotient . partner`.
template <class Part, int kParts>
JAXOPS_INLINE void walk_edges(const Formula& formula, Kind kind, const Walk<typename Part::T>& walk,
                              Range features) {
  using T = typename Part::T;
  using Whole = Block<T, Part::kStep, Part::kCount * kParts>;
  constexpr int64_t kLookAhead = 16;
  const Tables& tables = walk.tables;
  const EntryRows rows_of(walk.lists, tables);
  const int64_t last = walk.lists.real_edges() - 1;

  const auto reduce = [&](const Reader<T>& reader, const Piece piece, T* to) JAXOPS_INLINE_LAMBDA {
    Whole total;
    total.fill(identity_of<T>(kind));
    for (int64_t entry = piece.begin; entry < piece.end; ++entry) {
      reader.template prefetch<Whole>(rows_of(0, std::min(entry + kLookAhead, last)), Role::kOwner);
      const RowsOf rows = rows_of(piece.owner, entry);
      Part dot;
      dot.fill(-T{0});  // Adding to this costs nothing.
      JAXOPS_UNROLL
      for (int part = 0; part < kParts; ++part) {
        Part term;
        Part product{};
        reader.compute(rows, part * Part::kWidth, term, product);
        dot.apply(Op::kAdd, product);
        Part::each([&](int i) JAXOPS_INLINE_LAMBDA {
          auto& lanes = total.v[part * Part::kCount + i];
          lanes = merged(kind, lanes, term.v[i]);
        });
      }
      if (reader.has(kPartner)) add_to_place(reader.row(kByEdge, rows), dot.sum());
    }
    total.write(to);
  };

  const Share share = walk.share;
  const bool has_later = share.later.begin < share.later.end;
  for (int64_t owner = share.first_owner - (has_later ? 1 : 0); owner < share.end_owner; ++owner) {
    const bool is_later = owner < share.first_owner;
    const Piece piece = is_later ? share.later : walk.lists.piece(owner, 0);
    T* row = is_later ? walk.later_total : walk.totals + owner * tables.width();
    for (int64_t head = 0; head < tables.heads; ++head) {
      for (int64_t feature = features.begin; feature < features.end; feature += Whole::kWidth) {
        reduce(Reader<T>(formula, tables, head, feature), piece,
               row + head * tables.head_width + feature);
      }
    }
  }
}

// Walks whole vectors of features if the formula is one that has a loop of its own.
// Gives the first feature that is left.
int64_t walk_if_common(Kind kind, const Walk<float>& walk);
inline int64_t walk_if_common(Kind /*kind*/, const Walk<double>& /*walk*/) { return 0; }

}  // namespace jaxops
