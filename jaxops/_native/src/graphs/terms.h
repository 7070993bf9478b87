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

  // Blocks are changed in place, vector by vector: a copy of a whole one would go through memory.
  template <class Run>
  static JAXOPS_INLINE void each(Run run) {
    JAXOPS_UNROLL
    for (int i = 0; i < kCount; ++i) run(i);
  }

  JAXOPS_INLINE void fill(T x) {
    each([&](int i) JAXOPS_INLINE_LAMBDA { v[i] = splat<V>(x); });
  }

  JAXOPS_INLINE void read(const T* from) {
    each([&](int i) JAXOPS_INLINE_LAMBDA { v[i] = load<V>(from + i * kStep); });
  }

  JAXOPS_INLINE void write(T* to) const {
    each([&](int i) JAXOPS_INLINE_LAMBDA { store(to + i * kStep, v[i]); });
  }

  JAXOPS_INLINE void apply(Op op, const Block& b) {
    if (op == Op::kMul) return each([&](int i) JAXOPS_INLINE_LAMBDA { v[i] *= b.v[i]; });
    if (op == Op::kAdd) return each([&](int i) JAXOPS_INLINE_LAMBDA { v[i] += b.v[i]; });
    if (op == Op::kSub) return each([&](int i) JAXOPS_INLINE_LAMBDA { v[i] -= b.v[i]; });
    each([&](int i) JAXOPS_INLINE_LAMBDA { v[i] /= b.v[i]; });
  }

  [[nodiscard]] JAXOPS_INLINE T sum() const {
    V total = v[0];
    JAXOPS_UNROLL
    for (int i = 1; i < kCount; ++i) total += v[i];
    return sum_of_lanes(total);
  }

  V v[kCount];
};

enum class Kind : uint8_t { kSum, kMax, kMin };

template <class T>
JAXOPS_INLINE T identity_of(Kind kind) {
  if (kind == Kind::kSum) return 0;
  return kind == Kind::kMax ? -kInfinity<T> : kInfinity<T>;
}

template <class V>
JAXOPS_INLINE V merged(Kind kind, V total, V term) {
  if (kind == Kind::kSum) return total + term;
  return kind == Kind::kMax ? larger(total, term) : smaller(total, term);
}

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

  // With a partner, `product` gets the term with the partner in place of `second`.
  template <class B>
  JAXOPS_INLINE void compute(const RowsOf& rows, int64_t skip, B& term, B& product) const {
    has(kFirst) ? read(kFirst, rows, skip, term) : term.fill(1);
    apply(Op::kDiv, kDivisor, rows, skip, term);
    if (has(kPartner)) {
      read(kPartner, rows, skip, product);
      product.apply(Op::kMul, term);
    }
    apply(formula_.op, kSecond, rows, skip, term);
    if (!has(kBest)) return;
    B message;
    B best;
    read(kX, rows, skip, message);
    apply(formula_.contest, kY, rows, skip, message);
    read(kBest, rows, skip, best);
    B::each([&](int i) JAXOPS_INLINE_LAMBDA {
      // A NaN is its node's best. A loser is 0 whatever its factors hold.
      const auto wins = (message.v[i] == best.v[i]) | is_nan(message.v[i]);
      term.v[i] = wins ? term.v[i] : typename B::V{};
      product.v[i] = wins ? product.v[i] : typename B::V{};
    });
  }

  template <class B>
  JAXOPS_INLINE void compute(const RowsOf& rows, B& term) const {
    B unused{};
    compute(rows, 0, term, unused);
  }

  // Asks for the block of a coming edge, in every table whose rows are not visited `in_order`.
  template <class B>
  JAXOPS_INLINE void prefetch(const RowsOf& rows, Role in_order) const {
    JAXOPS_UNROLL
    for (int name = 0; name < kNames; ++name) {
      const Access& access = formula_.access[name];
      if (!access.exists() || access.role == in_order || name == kCounts) continue;
      const T* from = row(static_cast<Name>(name), rows);
      name == kByEdge ? __builtin_prefetch(from, 1) : __builtin_prefetch(from);
      if (access.is_spread) continue;
      JAXOPS_UNROLL
      for (int64_t i = kPerCacheLine<T>; i < B::kWidth; i += kPerCacheLine<T>)
        __builtin_prefetch(from + i);
    }
  }

 private:
  template <class B>
  JAXOPS_INLINE void read(Name name, const RowsOf& rows, int64_t skip, B& block) const {
    const T* from = row(name, rows);
    formula_.access[name].is_spread ? block.fill(*from) : block.read(from + skip);
  }

  template <class B>
  JAXOPS_INLINE void apply(Op op, Name name, const RowsOf& rows, int64_t skip, B& block) const {
    if (!has(name)) return;
    B operand;
    read(name, rows, skip, operand);
    block.apply(op, operand);
  }

  Formula formula_;
  std::array<T*, kNames> starts_{};
  std::array<int64_t, kNames> strides_{};
};

// `loop(formula)`, compiled apart for basic formulas, which spares them most branches.
template <class Loop>
JAXOPS_INLINE void by_complexity(const Formula& formula, Loop loop) {
  formula.is_basic() ? loop(formula.as_basic()) : loop(formula);
}

// Covers the features from `begin` on with the widest blocks that fit: `pass(block, range)`.
// Gives the first feature that is left.
template <class... Blocks, class Pass>
JAXOPS_INLINE int64_t cover(int64_t begin, int64_t end, Pass pass) {
  const auto take = [&](auto block) JAXOPS_INLINE_LAMBDA {
    const int64_t stop = end - (end - begin) % decltype(block)::kWidth;
    if (stop > begin) pass(block, Range{begin, stop});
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
