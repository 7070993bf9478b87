// Sums of an array that fits the cache, as in a message of `send_recv` on a chunk of edges. At that
// size, set-up takes most of the time of XLA's libraries.
#include <numeric>

#include "kernels.h"
#include "simd.h"

namespace jaxops {
namespace {

template <class T>
T sum_of(const T* terms, int64_t count) {
  Vec<T> sums{};
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) sums += load<Vec<T>>(terms + i);
  T sum = sum_of_lanes(sums);
  for (; i < count; ++i) sum += terms[i];
  return sum;
}

template <class T>
void sum_rows(const T* rows, int64_t count, int64_t width, T* sums) {
  std::fill_n(sums, width, T{0});
  for (int64_t i = 0; i < count; ++i) add_row(sums, rows + i * width, width);
}

}  // namespace

// (x; "first", "end") -> the sums over that range of axes
JAXOPS_KERNEL(small_sum) {
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const Array& x = call.input(0);
    const int64_t first = call.count("first");
    const int64_t end = call.count("end");
    require(first <= end && end <= static_cast<int64_t>(x.shape.size()), "axes of x");
    Shape kept = x.shape;
    kept.erase(kept.begin() + first, kept.begin() + end);
    const T* terms = x.as<T>(x.shape);
    T* sums = call.output(0).as<T>(kept);
    const auto elements_of = [&](int64_t from, int64_t to) {
      return std::accumulate(x.shape.begin() + from, x.shape.begin() + to, int64_t{1},
                             std::multiplies<>());
    };
    const int64_t outer = elements_of(0, first);
    const int64_t length = elements_of(first, end);
    const int64_t inner = x.elements(end);
    for (int64_t i = 0; i < outer; ++i) {
      if (inner == 1 && length == 3) {  // Coordinates.
        sums[i] = terms[3 * i] + terms[3 * i + 1] + terms[3 * i + 2];
      } else if (inner == 1) {
        sums[i] = sum_of(terms + i * length, length);
      } else {
        sum_rows(terms + i * length * inner, length, inner, sums + i * inner);
      }
    }
  });
}

}  // namespace jaxops
