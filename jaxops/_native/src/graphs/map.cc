// Each edge's term, in the caller's order, summed over the features that the output lacks.
#include <algorithm>

#include "graphs/ends.h"
#include "graphs/terms.h"
#include "kernels.h"

namespace jaxops {
namespace {

constexpr int64_t kLookAhead = 12;
constexpr int64_t kTaskElements = 1 << 14;

template <class B>
void add_terms(const Ends ends, const Tables& tables, Span edges, Span features) {
  using T = typename B::T;
  const bool is_summed = tables.formula.access[kByEdge].is_spread;
  for (int64_t head = 0; head < tables.heads; ++head) {
    for (int64_t feature = features.begin; feature < features.end; feature += B::kWidth) {
      const Reader<T> reader(tables.formula, tables, head, feature);
      for (int64_t edge = edges.begin; edge < edges.end; ++edge) {
        const int64_t coming = std::min(edge + kLookAhead, ends.count - 1);
        if (ends.is_real(coming)) {
          reader.template prefetch<B>({ends.owners[coming], ends.neighbours[coming], coming},
                                      Role::kEdge);
        }
        if (!ends.is_real(edge)) continue;
        const RowsOf rows = {ends.owners[edge], ends.neighbours[edge], edge};
        const B term = reader.template term<B>(rows);
        T* result = reader.row(kByEdge, rows);
        if (is_summed) {
          *result += term.sum();
        } else {
          B::at(result).then(Op::kAdd, term).put(result);
        }
      }
    }
  }
}

}  // namespace

void map_edges(const Call& call) {
  call.for_float_type([&](auto number) {
    using T = decltype(number);
    const Ends ends(call, call.count("owners"));
    const Tables tables(call, call.outputs.data(),
                        {ends.num_owners, ends.num_neighbours, ends.count});
    const Table& result = tables[kByEdge];
    const int64_t length = std::max<int64_t>(kTaskElements / (tables.width() + 8), 32);
    const int64_t cycles = ends.count * (tables.width() / 2 + 16);
    for_each_task(call.pool, ceil_div(ends.count, length), cycles, [&](int64_t task) {
      const Span edges = {task * length, std::min((task + 1) * length, ends.count)};
      T* rows = static_cast<T*>(result.data);
      std::fill(rows + edges.begin * result.stride, rows + edges.end * result.stride, T{0});
      cover_all<T>(0, tables.head_width, [&](auto block, Span features) {
        add_terms<decltype(block)>(ends, tables, edges, features);
      });
    });
  });
}

}  // namespace jaxops
