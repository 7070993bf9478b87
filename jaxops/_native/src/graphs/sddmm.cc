// Each edge's term, in the caller's order, summed over the features that the output lacks.
#include "graphs/sweep.h"
#include "kernels.h"

namespace jaxops {

// (owners, neighbours, tables; "owners", "neighbours": their counts) -> each edge's term
JAXOPS_KERNEL(sddmm) {
  call.for_float_type([&](auto number) {
    using T = decltype(number);
    const Coo ends(call, call.count("owners"));
    const Tables tables(call, call.outputs.data(),
                        {ends.num_owners, ends.num_neighbours, ends.count});
    const bool is_summed = tables.formula.access[kByEdge].is_spread;
    const auto add = [is_summed](const Reader<T>& reader, const RowsOf& rows, int64_t /*place*/,
                                 auto& term) JAXOPS_INLINE_LAMBDA {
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
    const int64_t length = sweep_length(tables);
    const int64_t tasks = ceil_div(ends.count, length);
    for_each_task(call.pool, tasks, sweep_cycles(ends, tables), [&](int64_t task) {
      const Range edges = nth_range(task, length, ends.count);
      std::fill(results + edges.begin * stride, results + edges.end * stride, T{0});
      sweep<T>(ends, tables, edges, add);
    });
  });
}

}  // namespace jaxops
