// Forward and back substitution with packed LU factors.
#include "kernels.h"
#include "matrices/elimination.h"

namespace jaxops {

// (LU factors, b, perhaps pivots; "triangles", "transpose") -> the solutions
JAXOPS_KERNEL(substitute) {
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const Batch batch(call.input(0));
    const Batch rhs(call.input(1));
    const auto triangles = call.choice<Triangles>("triangles", {"L", "U", "LU"});
    const bool transposed = call.flag("transpose");
    const T* factors = call.input(0).as<T>({rhs.items, rhs.height, rhs.height});
    const T* input = call.input(1).as<T>(rhs.shape());
    const int32_t* pivots = batch.pivots(call, 2);
    T* solved = call.output(0).as<T>(rhs.shape());
    const int64_t vectors = rhs.height * (rhs.height + rhs.width + 1);
    const auto with_columns = [&](auto columns) {
      for_each_group<T>(call.pool, batch, vectors, [&](auto group, auto n, auto, Vec<T>* scratch) {
        const auto lu = matrices_at<T>(scratch + n, n, n);
        const auto b = matrices_at<T>(lu.entries + lu.size(), n, columns);
        group.read(factors, lu.size(), lu.entries);
        group.read(input, b.size(), b.entries);
        if (pivots != nullptr) group.read_pivots(pivots, n, scratch);
        solve(lu, pivots != nullptr ? scratch : nullptr, b, triangles, transposed);
        group.write(b.entries, b.size(), solved);
      });
    };
    rhs.width == 1 ? with_columns(Fixed<1>{}) : with_columns(rhs.width);
  });
}

}  // namespace jaxops
