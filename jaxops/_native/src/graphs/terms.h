// An edge's term, for a block of features that stays in registers.
#pragma once

#include "graphs/tables.h"
#include "simd.h"

namespace jaxops {

// `kVectors` vectors of `kVectorLanes` lanes.
template <class Number, int kVectorLanes, int kVectors>
struct Block {
  using T = Number;
  using V = Vec<T, kVectorLanes>;
  static constexpr int kCount = kVectors;
  static constexpr int64_t kStep = kVectorLanes;
  static constexpr int64_t kWidth = kStep * kCount;

  template <class Make>
  static JAXOPS_INLINE Block of(Make make) {
    Block block;
    JAXOPS_UNROLL
    for (int i = 0; i < kCount; ++i) block.v[i] = make(i);
    return block;
  }

  static JAXOPS_INLINE Block filled(T x) {
    return of([&](int) JAXOPS_INLINE_LAMBDA { return splat<V>(x); });
  }

  static JAXOPS_INLINE Block at(const T* from) {
    return of([&](int i) JAXOPS_INLINE_LAMBDA { return load<V>(from + i * kStep); });
  }

  JAXOPS_INLINE void put(T* to) const {
    JAXOPS_UNROLL
    for (int i = 0; i < kCount; ++i) store(to + i * kStep, v[i]);
  }

  [[nodiscard]] JAXOPS_INLINE Block then(Op op, const Block& b) const {
    if (op == Op::kMul) return of([&](int i) JAXOPS_INLINE_LAMBDA { return v[i] * b.v[i]; });
    if (op == Op::kAdd) return of([&](int i) JAXOPS_INLINE_LAMBDA { return v[i] + b.v[i]; });
    if (op == Op::kSub) return of([&](int i) JAXOPS_INLINE_LAMBDA { return v[i] - b.v[i]; });
    return of([&](int i) JAXOPS_INLINE_LAMBDA { return v[i] / b.v[i]; });
  }

  [[nodiscard]] JAXOPS_INLINE T sum() const {
    V total = v[0];
    JAXOPS_UNROLL
    for (int i = 1; i < kCount; ++i) total += v[i];
    return sum_of_lanes(total);
  }

  V v[kCount];
};

// An edge's row for each role.
using RowsOf = std::array<int64_t, 3>;

// The tables, from some feature of one head on.
template <class T>
class Reader {
 public:
  JAXOPS_INLINE Reader(const Formula& formula, const Tables& tables, int64_t head, int64_t feature)
      : formula_(formula) {
    JAXOPS_UNROLL
    for (int name = 0; name < kNames; ++name) {
      if (!formula.access[name].exists()) continue;
      const Table& table = tables.tables[name];
      starts_[name] = static_cast<T*>(table.data) + table.heads[head] +
                      (formula.access[name].is_spread ? 0 : feature);
      strides_[name] = table.stride;
    }
  }

  [[nodiscard]] JAXOPS_INLINE bool has(Name name) const { return formula_.access[name].exists(); }

  [[nodiscard]] JAXOPS_INLINE T* row(Name name, const RowsOf& rows) const {
    return starts_[name] + rows[static_cast<size_t>(formula_.access[name].role)] * strides_[name];
  }

  template <class B>
  [[nodiscard]] JAXOPS_INLINE B read(Name name, const RowsOf& rows, int64_t skip = 0) const {
    const T* from = row(name, rows);
    return formula_.access[name].is_spread ? B::filled(*from) : B::at(from + skip);
  }

  // `first / divisor`, which a term shares with the dot product beside it.
  template <class B>
  [[nodiscard]] JAXOPS_INLINE B quotient(const RowsOf& rows, int64_t skip = 0) const {
    const B first = has(kFirst) ? read<B>(kFirst, rows, skip) : B::filled(1);
    return has(kDivisor) ? first.then(Op::kDiv, read<B>(kDivisor, rows, skip)) : first;
  }

  // The term, but for the contest.
  template <class B>
  [[nodiscard]] JAXOPS_INLINE B with_second(const B& quotient, const RowsOf& rows,
                                            int64_t skip = 0) const {
    return has(kSecond) ? quotient.then(formula_.op, read<B>(kSecond, rows, skip)) : quotient;
  }

  // Zeroes the blocks, whatever they hold, where the edge does not win. A NaN is its node's best.
  template <class B, class... Blocks>
  JAXOPS_INLINE void keep_winners(const RowsOf& rows, int64_t skip, Blocks&... blocks) const {
    if (!has(kBest)) return;
    B message = read<B>(kX, rows, skip);
    if (has(kY)) message = message.then(formula_.contest, read<B>(kY, rows, skip));
    const B best = read<B>(kBest, rows, skip);
    JAXOPS_UNROLL
    for (int i = 0; i < B::kCount; ++i) {
      const auto wins = (message.v[i] == best.v[i]) | is_nan(message.v[i]);
      ((blocks.v[i] = wins ? blocks.v[i] : typename B::V{}), ...);
    }
  }

  template <class B>
  [[nodiscard]] JAXOPS_INLINE B term(const RowsOf& rows) const {
    B term = with_second(quotient<B>(rows), rows);
    keep_winners<B>(rows, 0, term);
    return term;
  }

  // Asks for the block of a coming edge, in every table whose rows are not visited `in_order`.
  template <class B>
  JAXOPS_INLINE void prefetch(const RowsOf& rows, Role in_order) const {
    JAXOPS_UNROLL
    for (int name = 0; name < kNames; ++name) {
      const Access access = formula_.access[name];
      if (!access.exists() || access.role == in_order) continue;
      const T* from = row(static_cast<Name>(name), rows);
      __builtin_prefetch(from);
      if (access.is_spread) continue;
      JAXOPS_UNROLL
      for (int64_t i = kLine; i < B::kWidth; i += kLine) __builtin_prefetch(from + i);
    }
  }

 private:
  static constexpr int64_t kLine = 64 / sizeof(T);

  Formula formula_;
  std::array<T*, kNames> starts_{};
  std::array<int64_t, kNames> strides_{};
};

// A stretch of each head's features.
struct Span {
  int64_t begin;
  int64_t end;
};

// Covers the features from `begin` on with the widest blocks that fit: `pass(block, span)`.
// Gives the first feature that is left.
template <class... Blocks, class Pass>
JAXOPS_INLINE int64_t cover(int64_t begin, int64_t end, Pass pass) {
  const auto take = [&](auto block) JAXOPS_INLINE_LAMBDA {
    const int64_t stop = end - (end - begin) % decltype(block)::kWidth;
    if (stop > begin) pass(block, Span{begin, stop});
    begin = stop;
  };
  (take(Blocks{}), ...);
  return begin;
}

// The same for all features, in blocks small enough for any formula's intermediates.
template <class T, class Pass>
void cover_all(int64_t begin, int64_t end, Pass pass) {
  cover<Block<T, kLanes<T>, 4>, Block<T, kLanes<T>, 1>, Block<T, 16 / sizeof(T), 1>,
        Block<T, 1, 1>>(begin, end, pass);
}

}  // namespace jaxops
