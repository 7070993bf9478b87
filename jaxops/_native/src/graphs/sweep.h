// The loop over edges in the caller's order.
#pragma once

#include <algorithm>

#include "graphs/coo.h"
#include "graphs/terms.h"

namespace jaxops {

// `take(reader, rows, place, term)` for each real edge and block, with its place in a full row.
template <class B, class Take>
[[gnu::noinline]] void sweep_blocks(const Coo ends, const Tables& tables, Range edges,
                                    Range features, Take take) {
  constexpr int64_t kLookAhead = 12;
  // The processor overlaps the misses of narrower rows by itself.
  constexpr bool kPrefetches = B::kWidth >= kPerCacheLine<typename B::T>;
  by_complexity(tables.formula, [&](const Formula& formula) JAXOPS_INLINE_LAMBDA {
    for (int64_t head = 0; head < tables.heads; ++head) {
      for (int64_t feature = features.begin; feature < features.end; feature += B::kWidth) {
        const Reader<typename B::T> reader(formula, tables, head, feature);
        const int64_t place = head * tables.head_width + feature;
        for (int64_t edge = edges.begin; edge < edges.end; ++edge) {
          const int64_t coming = std::min(edge + kLookAhead, ends.count - 1);
          if (kPrefetches && ends.is_real(coming)) {
            const RowsOf rows = {ends.owners[coming], ends.neighbours[coming], coming};
            reader.template prefetch<B>(rows, Role::kEdge);
          }
          if (!ends.is_real(edge)) continue;
          const RowsOf rows = {ends.owners[edge], ends.neighbours[edge], edge};
          B term;
          reader.compute(rows, term);
          take(reader, rows, place, term);
        }
      }
    }
  });
}

template <class T, class Take>
void sweep(const Coo& ends, const Tables& tables, Range edges, Take take) {
  cover_all<T>(0, tables.head_width, [&](auto block, Range features) {
    sweep_blocks<decltype(block)>(ends, tables, edges, features, take);
  });
}

// So many edges' rows stay in cache from one pass over their features to the next.
inline int64_t sweep_length(const Tables& tables) {
  return std::max<int64_t>((1 << 14) / (tables.width() + 8), 32);
}

inline int64_t sweep_cycles(const Coo& ends, const Tables& tables) {
  return ends.count * (tables.width() / 2 + 8);
}

}  // namespace jaxops
