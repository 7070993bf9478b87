// Solving by packed factors.
#include "kernels.h"
#include "matrices/elimination.h"

namespace jaxops {

// (LU factors, b, perhaps pivots; "triangles", "transpose") -> the solutions
JAXOPS_KERNEL(substitute) {
  call.for_float_type([&](auto number) {
    using T = decltype(number);
    const Batch batch(call.input(0));
    const Batch sides(call.input(1));
    const auto triangles = call.choice<Triangles>("triangles", {"L", "U", "LU"});
    const bool transposed = call.flag("transpose");
    const T* factors = call.input(0).as<T>({sides.items, sides.height, sides.height});
    const T* given = call.input(1).as<T>(sides.shape());
    const int32_t* pivots = batch.pivots(call, 2);
    T* solved = call.output(0).as<T>(sides.shape());
    const int64_t vectors = sides.height * (sides.height + sides.width + 1);
    const auto with_columns = [&](auto columns) {
      for_each_group<T>(call.pool, batch, vectors, [&](auto group, auto n, auto, Vec<T>* space) {
        const auto lu = matrices_at<T>(space + n, n, n);
        const auto b = matrices_at<T>(lu.entries + lu.size(), n, columns);
        group.read(factors, lu.size(), lu.entries);
        group.read(given, b.size(), b.entries);
        if (pivots != nullptr) group.read_pivots(pivots, n, space);
        solve(lu, pivots != nullptr ? space : nullptr, b, triangles, transposed);
        group.write(b.entries, b.size(), solved);
      });
    };
    sides.width == 1 ? with_columns(Fixed<1>{}) : with_columns(sides.width);
  });
}

}  // namespace jaxops
