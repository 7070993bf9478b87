// Computing an edge's term (see tables.h) for a block of features that stays in registers.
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

// The reduction over an owner's edges.
enum class Kind : uint8_t { kSum, kMax, kMin };

template <class T>
JAXOPS_INLINE T identity_of(Kind kind) {
  if (kind == Kind::kSum) return 0;
  return kind == Kind::kMax ? -kInfinity<T> : kInfinity<T>;
}

template <class V>
JAXOPS_INLINE V combine(Kind kind, V total, V term) {
  if (kind == Kind::kSum) return total + term;
  return kind == Kind::kMax ? maximum(total, term) : minimum(total, term);
}

// An edge's row index for each Role: its owner, its neighbour and its own id.
using EdgeRows = std::array<int64_t, 3>;

// Reads the tables and computes terms, starting at a given feature of one head.
template <class T>
class TermReader {
 public:
  JAXOPS_INLINE TermReader(const Formula& formula, const Tables& tables, int64_t head,
                           int64_t feature)
      : formula_(formula) {
    JAXOPS_UNROLL
    for (int name = 0; name < kNumTables; ++name) {
      if (!formula.access[name].exists()) continue;
      const Table& table = tables.tables[name];
      starts_[name] = static_cast<T*>(table.data) + table.heads[head] +
                      (formula.access[name].is_broadcast ? 0 : feature);
      strides_[name] = table.stride;
    }
  }

  [[nodiscard]] JAXOPS_INLINE bool has(TableName name) const {
    return formula_.access[name].exists();
  }

  [[nodiscard]] JAXOPS_INLINE T* row(TableName name, const EdgeRows& rows) const {
    return starts_[name] + rows[static_cast<size_t>(formula_.access[name].role)] * strides_[name];
  }

  // Computes `term` for the block that starts `offset` features further on. With a partner, also
  // computes `product`, which is `partner * first / divisor`.
  template <class B>
  JAXOPS_INLINE void compute(const EdgeRows& rows, int64_t offset, B& term, B& product) const {
    has(kFirst) ? read(kFirst, rows, offset, term) : term.fill(1);
    apply(Op::kDiv, kDivisor, rows, offset, term);
    if (has(kPartner)) {
      read(kPartner, rows, offset, product);
      product.apply(Op::kMul, term);
    }
    apply(formula_.op, kSecond, rows, offset, term);
    if (!has(kBest)) return;
    B message;
    B best;
    read(kX, rows, offset, message);
    apply(formula_.message_op, kY, rows, offset, message);
    read(kBest, rows, offset, best);
    B::each([&](int i) JAXOPS_INLINE_LAMBDA {
      // A NaN message is always its node's extreme. Any edge that does not attain the extreme gives
      // 0, even if its factors are not finite.
      const auto attains_best = (message.v[i] == best.v[i]) | is_nan(message.v[i]);
      term.v[i] = attains_best ? term.v[i] : typename B::V{};
      product.v[i] = attains_best ? product.v[i] : typename B::V{};
    });
  }

  template <class B>
  JAXOPS_INLINE void compute(const EdgeRows& rows, B& term) const {
    B unused{};
    compute(rows, 0, term, unused);
  }

  // Prefetches a later edge's block from each table, except those of the role that is read
  // `in_order`.
  template <class B>
  JAXOPS_INLINE void prefetch(const EdgeRows& rows, Role in_order) const {
    JAXOPS_UNROLL
    for (int name = 0; name < kNumTables; ++name) {
      const Access& access = formula_.access[name];
      if (!access.exists() || access.role == in_order || name == kCounts) continue;
      const T* from = row(static_cast<TableName>(name), rows);
      name == kByEdge ? __builtin_prefetch(from, 1) : __builtin_prefetch(from);
      if (access.is_broadcast) continue;
      JAXOPS_UNROLL
      for (int64_t i = kPerCacheLine<T>; i < B::kWidth; i += kPerCacheLine<T>)
        __builtin_prefetch(from + i);
    }
  }

 private:
  template <class B>
  JAXOPS_INLINE void read(TableName name, const EdgeRows& rows, int64_t offset, B& block) const {
    const T* from = row(name, rows);
    formula_.access[name].is_broadcast ? block.fill(*from) : block.read(from + offset);
  }

  template <class B>
  JAXOPS_INLINE void apply(Op op, TableName name, const EdgeRows& rows, int64_t offset,
                           B& block) const {
    if (!has(name)) return;
    B operand;
    read(name, rows, offset, operand);
    block.apply(op, operand);
  }

  Formula formula_;
  std::array<T*, kNumTables> starts_{};
  std::array<int64_t, kNumTables> strides_{};
};

// Calls `loop(formula)`. Basic formulas get their own copy of the loop, without most branches.
template <class Loop>
JAXOPS_INLINE void dispatch_on_formula(const Formula& formula, Loop loop) {
  formula.is_basic() ? loop(formula.as_basic()) : loop(formula);
}

// Tiles the features from `begin` on with the widest blocks that fit, and calls
// `pass(block, range)` for each block type. Returns the first feature that is left over.
template <class... Blocks, class Pass>
JAXOPS_INLINE int64_t tile_features(int64_t begin, int64_t end, Pass pass) {
  const auto take = [&](auto block) JAXOPS_INLINE_LAMBDA {
    const int64_t stop = end - (end - begin) % decltype(block)::kWidth;
    if (stop > begin) pass(block, Range{begin, stop});
    begin = stop;
  };
  (take(Blocks{}), ...);
  return begin;
}

// Tiles all the features, in blocks small enough that any formula's intermediates fit in registers.
template <class T, class Pass>
void tile_all_features(int64_t begin, int64_t end, Pass pass) {
  tile_features<Block<T, kLanes<T>, 4>, Block<T, kLanes<T>, 1>, Block<T, 16 / sizeof(T), 1>,
                Block<T, 1, 1>>(begin, end, pass);
}

}  // namespace jaxops
