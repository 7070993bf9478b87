// Strided views of a group of matrices, for the orthogonal factorisations and their gradients.
//
// Sizes are run-time values and the loops are shared, so each is compiled once for each dtype.
#pragma once

#include "matrices/groups.h"

namespace jaxops {

// Beyond this, LAPACK's methods need far fewer operations than Jacobi's.
constexpr int64_t kMaxSmallSide = 16;

// One matrix in each lane.
template <class T>
struct View {
  JAXOPS_INLINE Vec<T>& operator()(int64_t row, int64_t column) const {
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.UndefReturn): scratch is never null.
    return entries[row * row_step + column * column_step];
  }

  [[nodiscard]] View transposed() const { return {entries, width, height, column_step, row_step}; }

  [[nodiscard]] View columns(int64_t begin, int64_t end) const {
    return {entries + begin * column_step, height, end - begin, row_step, column_step};
  }

  [[nodiscard]] View rows(int64_t begin, int64_t end) const {
    return {entries + begin * row_step, end - begin, width, row_step, column_step};
  }

  // Calls `run(entry)` for each entry of a view that has no gaps.
  template <class Run>
  JAXOPS_INLINE void for_each(Run run) const {
    for (int64_t i = 0; i < height * width; ++i) run(entries[i]);
  }

  Vec<T>* entries;
  int64_t height;
  int64_t width;
  int64_t row_step;
  int64_t column_step;
};

// Allocates one group's matrices from scratch memory, and copies them from and to the batch.
template <class T>
class Workspace {
 public:
  // The most matrices that a kernel may take.
  static constexpr int64_t kCapacity = 16;

  Workspace(Group<T> group, Vec<T>* scratch) : group_(group), free_(scratch) {}

  View<T> uninitialised(int64_t height, int64_t width) {
    const View<T> view{free_, height, width, width, 1};
    free_ += height * width;
    return view;
  }

  [[gnu::noinline]] View<T> zeros(int64_t height, int64_t width) {
    const View<T> view = uninitialised(height, width);
    view.for_each([](Vec<T>& entry) { entry = Vec<T>{}; });
    return view;
  }

  View<T> identity(int64_t height, int64_t width) {
    const View<T> view = zeros(height, width);
    for (int64_t k = 0; k < std::min(height, width); ++k) view(k, k) += 1;
    return view;
  }

  [[gnu::noinline]] View<T> read(const T* batch, int64_t height, int64_t width) {
    const View<T> view = uninitialised(height, width);
    group_.read(batch, height * width, view.entries);
    return view;
  }

  // `view` must be row-major, without gaps.
  [[gnu::noinline]] void write(View<T> view, T* batch) const {
    group_.write(view.entries, view.height * view.width, batch);
  }

 private:
  Group<T> group_;
  Vec<T>* free_;
};

// Calls `run(workspace)` for every group.
template <class T>
void for_each_workspace(const Pool& pool, const Batch& batch,
                        const std::function<void(Workspace<T>&)>& run) {
  const int64_t side = std::max(batch.height, batch.width);
  require(batch.steps() > 0 && side <= kMaxSmallSide, "matrices from 1 x 1 to 16 x 16");
  const int64_t vectors = Workspace<T>::kCapacity * side * side;
  for_each_group<T>(pool, batch, vectors, [&](Group<T> group, auto, auto, Vec<T>* scratch) {
    Workspace<T> workspace(group, scratch);
    run(workspace);
  });
}

// Covers [begin, end) by calls of `run(first, count)`, where `count` is a constant of at most 4.
template <class Run>
JAXOPS_INLINE void in_blocks(int64_t begin, int64_t end, Run run) {
  for (; begin + 4 <= end; begin += 4) run(begin, Fixed<4>{});
  if (begin + 2 <= end) run(begin, Fixed<2>{});
  if ((end - begin) % 2 == 1) run(end - 1, Fixed<1>{});
}

// total += factor * a b
template <class T>
[[gnu::noinline]] void add_product(View<T> total, View<T> a, View<T> b, T factor = 1) {
  in_blocks(0, b.width, [&](int64_t first, auto count) JAXOPS_INLINE_LAMBDA {
    constexpr int64_t kCount = decltype(count)::value;
    for (int64_t i = 0; i < a.height; ++i) {
      Vec<T> sums[kCount] = {};
      for (int64_t k = 0; k < a.width; ++k) {
        JAXOPS_UNROLL
        for (int64_t j = 0; j < kCount; ++j) sums[j] += a(i, k) * b(k, first + j);
      }
      JAXOPS_UNROLL
      for (int64_t j = 0; j < kCount; ++j) total(i, first + j) += factor * sums[j];
    }
  });
}

template <class T>
View<T> product(Workspace<T>& workspace, View<T> a, View<T> b) {
  const View<T> result = workspace.zeros(a.height, b.width);
  add_product(result, a, b);
  return result;
}

}  // namespace jaxops
