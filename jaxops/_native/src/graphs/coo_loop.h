// The inner loop of the COO kernels, which visits edges in the caller's order.
#pragma once

#include <algorithm>

#include "graphs/coo.h"
#include "graphs/terms.h"

namespace jaxops {

// Calls `visit(reader, rows, column, term)` for each valid edge and each block of features.
// `column` is the block's offset in a row of all features.
template <class B, class Visit>
[[gnu::noinline]] void for_each_term_block(const Coo coo, const Tables& tables, Range edges,
                                           Range features, Visit visit) {
  constexpr int64_t kLookAhead = 12;
  // For narrower rows, the processor overlaps the cache misses without help.
  constexpr bool kPrefetches = B::kWidth >= kPerCacheLine<typename B::T>;
  dispatch_on_formula(tables.formula, [&](const Formula& formula) JAXOPS_INLINE_LAMBDA {
    for (int64_t head = 0; head < tables.heads; ++head) {
      for (int64_t feature = features.begin; feature < features.end; feature += B::kWidth) {
        const TermReader<typename B::T> reader(formula, tables, head, feature);
        const int64_t column = head * tables.head_width + feature;
        for (int64_t edge = edges.begin; edge < edges.end; ++edge) {
          const int64_t ahead = std::min(edge + kLookAhead, coo.count - 1);
          if (kPrefetches && coo.is_valid(ahead)) {
            const EdgeRows rows = {coo.owners[ahead], coo.neighbours[ahead], ahead};
            reader.template prefetch<B>(rows, Role::kEdge);
          }
          if (!coo.is_valid(edge)) continue;
          const EdgeRows rows = {coo.owners[edge], coo.neighbours[edge], edge};
          B term;
          reader.compute(rows, term);
          visit(reader, rows, column, term);
        }
      }
    }
  });
}

template <class T, class Visit>
void for_each_term(const Coo& coo, const Tables& tables, Range edges, Visit visit) {
  tile_all_features<T>(0, tables.head_width, [&](auto block, Range features) {
    for_each_term_block<decltype(block)>(coo, tables, edges, features, visit);
  });
}

// How many edges to take together, so that their rows stay in cache between blocks of features.
inline int64_t edges_per_pass(const Tables& tables) {
  return std::max<int64_t>((1 << 14) / (tables.width() + 8), 32);
}

inline int64_t coo_cycles(const Coo& coo, const Tables& tables) {
  return coo.count * (tables.width() / 2 + 8);
}

}  // namespace jaxops
