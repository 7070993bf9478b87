// SIMD helpers on GCC's and Clang's vector extension. The build sets the width per instruction set.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#define JAXOPS_INLINE inline __attribute__((always_inline))
#define JAXOPS_INLINE_LAMBDA __attribute__((always_inline))
#define JAXOPS_UNROLL _Pragma("GCC unroll 16")

namespace jaxops {

template <class T>
constexpr int kLanes = JAXOPS_VECTOR_BYTES / sizeof(T);

template <class T>
constexpr int64_t kPerCacheLine = 64 / sizeof(T);

template <class T, int kCount>
struct VectorOf {
  using Type [[gnu::vector_size(kCount * sizeof(T))]] = T;
};

template <class T>
struct VectorOf<T, 1> {
  using Type = T;
};

// A vector of one lane is a scalar, so that one template serves both a loop and its remainder.
template <class T, int kCount = kLanes<T>>
using Vec = typename VectorOf<T, kCount>::Type;

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

template <class V, class T>
JAXOPS_INLINE V load(const T* from) {
  V v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class V, class T>
JAXOPS_INLINE void store(T* to, V v) {
  std::memcpy(to, &v, sizeof v);
}

// Copies fewer elements than two vectors hold, in a few moves of fixed sizes.
template <class T, int kCount = kLanes<T>>
JAXOPS_INLINE void copy_few(const T* from, int64_t count, T* to) {
  const int64_t done = count & kCount;
  if (done != 0) std::memcpy(to, from, kCount * sizeof(T));
  if constexpr (kCount > 1) copy_few<T, kCount / 2>(from + done, count, to + done);
}

// Copies a short row, for which a call of `memcpy` would take longer than the copy.
template <class T>
JAXOPS_INLINE void copy_row(const T* from, int64_t count, T* to) {
  if (count < kLanes<T>) return copy_few<T, kLanes<T> / 2>(from, count, to);
  for (int64_t i = 0; i < count - kLanes<T>; i += kLanes<T>) {
    store(to + i, load<Vec<T>>(from + i));
    // Keeps the compiler from turning this loop into a call of `memcpy`.
    asm("");  // NOLINT(portability-no-assembler)
  }
  store(to + count - kLanes<T>, load<Vec<T>>(from + count - kLanes<T>));
}

// How many rows ahead to prefetch. The hardware prefetcher does not follow short, scattered rows.
constexpr int64_t kRowsAhead = 6;

template <class T>
JAXOPS_INLINE void prefetch_row(const T* row, int64_t count) {
  for (int64_t i = 0; i < count; i += kPerCacheLine<T>) __builtin_prefetch(row + i);
}

// The first `count` lanes, and zeros after them.
template <class T>
JAXOPS_INLINE Vec<T> load_part(const T* from, int64_t count) {
  if (count >= kLanes<T>) return load<Vec<T>>(from);
  T lanes[kLanes<T>] = {};
  copy_few<T, kLanes<T> / 2>(from, count, lanes);
  return load<Vec<T>>(lanes);
}

template <class T>
JAXOPS_INLINE void store_part(T* to, Vec<T> v, int64_t count) {
  if (count >= kLanes<T>) return store(to, v);
  T lanes[kLanes<T>];
  store(lanes, v);
  copy_few<T, kLanes<T> / 2>(lanes, count, to);
}

// `x` in every lane. Subtracting 0 keeps the sign of -0, which adding 0 would not.
template <class V, class T>
JAXOPS_INLINE V splat(T x) {
  return x - V{};
}

template <class To, class From>
JAXOPS_INLINE To convert(From v) {
  if constexpr (std::is_arithmetic_v<From>) {
    return static_cast<To>(v);
  } else {
    return __builtin_convertvector(v, To);
  }
}

template <class V>
JAXOPS_INLINE auto is_nan(V v) {
  return v != v;  // NOLINT(misc-redundant-expression)
}

// The integer vector that comparing two float vectors gives. It can also hold their bits.
template <class V>
using Mask = decltype(is_nan(V{}));

template <class V>
JAXOPS_INLINE Mask<V> bits_of(V v) {
  return load<Mask<V>>(&v);
}

template <class V>
JAXOPS_INLINE V from_bits(Mask<V> bits) {
  return load<V>(&bits);
}

template <class V>
JAXOPS_INLINE V magnitude(V v) {
  return from_bits<V>(bits_of(v) & ~bits_of(-V{}));
}

template <class V>
JAXOPS_INLINE V square_root(V v) {
  JAXOPS_UNROLL
  for (size_t i = 0; i < sizeof v / sizeof v[0]; ++i) v[i] = std::sqrt(v[i]);
  return v;
}

// As in NumPy, `maximum` and `minimum` propagate a NaN from either operand.
template <class V>
JAXOPS_INLINE V maximum(V a, V b) {
  return is_nan(b) ? b : (b > a ? b : a);
}

template <class V>
JAXOPS_INLINE V minimum(V a, V b) {
  return is_nan(b) ? b : (b < a ? b : a);
}

template <class T>
JAXOPS_INLINE void add_row(T* __restrict total, const T* __restrict row, int64_t width) {
  int64_t k = 0;
  for (; k + kLanes<T> <= width; k += kLanes<T>) {
    store(total + k, load<Vec<T>>(total + k) + load<Vec<T>>(row + k));
  }
  for (; k < width; ++k) total[k] += row[k];
}

// Adds each lane to its total in double precision.
template <class V>
JAXOPS_INLINE void add_lanes_to(double* totals, V v) {
  using T = std::decay_t<decltype(v[0])>;
  using Part = Vec<T, kLanes<double>>;
  Part parts[kLanes<T> / kLanes<double>];
  std::memcpy(&parts, &v, sizeof v);
  JAXOPS_UNROLL
  for (const Part part : parts) {
    store(totals, load<Vec<double>>(totals) + __builtin_convertvector(part, Vec<double>));
    totals += kLanes<double>;
  }
}

// Reads a vector of totals in double precision, and rounds them to T.
template <class T>
JAXOPS_INLINE Vec<T> load_narrowed(const double* totals) {
  Vec<T> v{};
  JAXOPS_UNROLL
  for (int lane = 0; lane < kLanes<T>; ++lane) v[lane] = static_cast<T>(totals[lane]);
  return v;
}

// Reduces the lanes to a scalar, by repeatedly combining the two halves.
template <class V, class Combine>
JAXOPS_INLINE auto fold_lanes(V v, Combine combine) {
  if constexpr (std::is_arithmetic_v<V>) {
    return v;
  } else {
    using T = std::decay_t<decltype(v[0])>;
    Vec<T, sizeof v / sizeof(T) / 2> halves[2];
    std::memcpy(&halves, &v, sizeof v);
    return fold_lanes(combine(halves[0], halves[1]), combine);
  }
}

template <class V>
JAXOPS_INLINE auto sum_of_lanes(V v) {
  return fold_lanes(v, [](auto a, auto b) JAXOPS_INLINE_LAMBDA { return a + b; });
}

template <class M>
JAXOPS_INLINE bool any(M mask) {
  return fold_lanes(mask, [](auto a, auto b) JAXOPS_INLINE_LAMBDA { return a | b; }) != 0;
}

// A bit for each true lane among the first `count`.
template <class M>
JAXOPS_INLINE uint32_t lane_bits(M mask, int64_t count) {
  constexpr int kCount = sizeof mask / sizeof mask[0];
  M bits{};
  JAXOPS_UNROLL
  for (int lane = 0; lane < kCount; ++lane) bits[lane] = 1 << lane;
  const auto all =
      fold_lanes(mask & bits, [](auto a, auto b) JAXOPS_INLINE_LAMBDA { return a | b; });
  return static_cast<uint32_t>(count < kCount ? all & ((1 << count) - 1) : all);
}

}  // namespace jaxops
