// Moving the channels of images from first to last, and back.
#include "kernels.h"
#include "lanes.h"
#include "scratch.h"

namespace jaxops {

// (matrices) -> their transposes
JAXOPS_KERNEL(transpose_matrices) {
  const int64_t items = call.input(0).size(0);
  const int64_t rows = call.input(0).size(1);
  const int64_t columns = call.input(0).size(2);
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const T* from = call.input(0).as<T>({items, rows, columns});
    T* to = call.output(0).as<T>({items, columns, rows});
    if (items * rows * columns == 0) return;
    // A block passes through a buffer, so that memory is read and written in long runs, whatever
    // the pitches. Within it, a strip fills whole cache lines.
    constexpr int64_t kBlock = 1 << 14;
    constexpr int64_t kSide = 128;
    constexpr int64_t kStrip = kPerCacheLine<T>;
    const int64_t height = std::min(rows, round_up(kBlock / std::min(columns, kSide), kStrip));
    const int64_t width = std::min(columns, round_up(kBlock / height, kStrip));
    const int64_t down = ceil_div(rows, height);
    const int64_t across = ceil_div(columns, width);
    const int64_t pitch = height % (2 * kStrip) == 0 ? height + kStrip : height;
    run_workers(call.pool, items * down * across, items * rows * columns, [&](Tasks& queue) {
      const Scratch<T> buffer(width * pitch);
      queue.for_each([&](int64_t task) {
        const int64_t start = task / (down * across) * rows * columns;
        const Range along = nth_range(task % across, width, columns);
        const Range lines = nth_range(task / across % down, height, rows);
        for (int64_t first = lines.begin; first < lines.end; first += kStrip) {
          const T* strip = from + start + first * columns + along.begin;
          for (int64_t j = 0; j < along.size(); j += kSide) {
            transpose_rows([&](int64_t i) { return strip + i * columns + j; },
                           std::min(kStrip, lines.end - first), std::min(kSide, along.size() - j),
                           buffer.data() + j * pitch + first - lines.begin, pitch);
          }
        }
        for (int64_t j = 0; j < along.size(); ++j) {
          copy_row(buffer.data() + j * pitch, lines.size(),
                   to + start + (along.begin + j) * rows + lines.begin);
        }
      });
    });
  });
}

}  // namespace jaxops
