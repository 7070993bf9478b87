// SDDMM: each edge's term, in the caller's order, summed over the features that the output lacks.
#include "graphs/coo_loop.h"
#include "kernels.h"

namespace jaxops {

// (owners, neighbours, tables; "owners", "neighbours": their counts) -> each edge's term
JAXOPS_KERNEL(sddmm) {
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const Coo coo(call, call.count("owners"));
    const Tables tables(call, call.outputs.data(), {coo.num_owners, coo.num_neighbours, coo.count});
    const bool is_summed = tables.formula.access[kByEdge].is_broadcast;
    const auto add = [is_summed](const TermReader<T>& reader, const EdgeRows& rows,
                                 int64_t /*column*/, auto& term) JAXOPS_INLINE_LAMBDA {
      T* result = reader.row(kByEdge, rows);
      if (is_summed) {
        *result += term.sum();
        return;
      }
      std::decay_t<decltype(term)> before;
      before.read(result);
      term.apply(Op::kAdd, before);
      term.write(result);
    };
    T* results = static_cast<T*>(tables[kByEdge].data);
    const int64_t stride = tables[kByEdge].stride;
    const int64_t length = edges_per_pass(tables);
    const int64_t tasks = ceil_div(coo.count, length);
    for_each_task(call.pool, tasks, coo_cycles(coo, tables), [&](int64_t task) {
      const Range edges = nth_range(task, length, coo.count);
      std::fill(results + edges.begin * stride, results + edges.end * stride, T{0});
      for_each_term<T>(coo, tables, edges, add);
    });
  });
}

}  // namespace jaxops
