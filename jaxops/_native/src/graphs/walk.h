// The loop over neighbour lists: totals stay in registers while rows further on are prefetched.
#pragma once

#include "graphs/lists.h"
#include "graphs/terms.h"

namespace jaxops {

enum class Kind : uint8_t { kSum, kMax, kMin };

template <class V>
JAXOPS_INLINE V merged(Kind kind, V total, V term) {
  if (kind == Kind::kSum) return total + term;
  return kind == Kind::kMax ? larger(total, term) : smaller(total, term);
}

// The rows of an entry. A caller may have altered the lists, so what is out of range is clamped.
class EntryRows {
 public:
  EntryRows(const Lists& lists, const Tables& tables)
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

// One task of a reduction.
template <class T>
struct Walk {
  const Lists& lists;
  const Tables& tables;
  Share share;
  T* later_total;  // A row for `share.later`.
  T* totals;       // A row for each owner.
};

// Takes `kParts` of `Part` per edge. With a partner, an edge also gets `quotient . partner`.
template <class Part, int kParts>
JAXOPS_INLINE void walk_edges(const Formula& formula, Kind kind, const Walk<typename Part::T>& walk,
                              Span features) {
  using T = typename Part::T;
  using Whole = Block<T, Part::kStep, Part::kCount * kParts>;
  constexpr int64_t kLookAhead = 16;
  const Tables& tables = walk.tables;
  const EntryRows rows_of(walk.lists, tables);
  const int64_t last = walk.lists.real_edges() - 1;
  const T identity = kind == Kind::kSum ? 0 : kind == Kind::kMax ? -kInfinity<T> : kInfinity<T>;

  const auto reduce = [&](const Reader<T>& reader, const Piece piece, T* to) JAXOPS_INLINE_LAMBDA {
    Whole total = Whole::filled(identity);
    for (int64_t entry = piece.begin; entry < piece.end; ++entry) {
      reader.template prefetch<Whole>(rows_of(0, std::min(entry + kLookAhead, last)), Role::kOwner);
      const RowsOf rows = rows_of(piece.owner, entry);
      Part dot = Part::filled(-T{0});
      JAXOPS_UNROLL
      for (int part = 0; part < kParts; ++part) {
        const int64_t skip = part * Part::kWidth;
        const Part quotient = reader.template quotient<Part>(rows, skip);
        Part term = reader.with_second(quotient, rows, skip);
        if (reader.has(kPartner)) {
          Part product = quotient.then(Op::kMul, reader.template read<Part>(kPartner, rows, skip));
          reader.template keep_winners<Part>(rows, skip, term, product);
          dot = dot.then(Op::kAdd, product);
        } else {
          reader.template keep_winners<Part>(rows, skip, term);
        }
        JAXOPS_UNROLL
        for (int i = 0; i < Part::kCount; ++i) {
          auto& lanes = total.v[part * Part::kCount + i];
          lanes = merged(kind, lanes, term.v[i]);
        }
      }
      if (reader.has(kPartner)) *reader.row(kByEdge, rows) += dot.sum();
    }
    total.put(to);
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

}  // namespace jaxops
