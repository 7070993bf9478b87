// The operands of the SpMM and SDDMM kernels, and how their features broadcast. An operand is a
// "table": an array with a row for each owner, each neighbour or each edge, which is its role.
//
// An edge's term is `(first / divisor) op second`. A missing table is left out, except that a
// missing `first` counts as 1. For the gradient of a maximum or minimum, `best` holds that extreme,
// and the term is 0 unless the edge's message `x message_op y` attains it. Each table has an option
// that gives its role. Those whose role is not "none" are inputs, in TableName's order.
//
// `counts` divides an owner's total, for a mean. With a `partner`, each edge also gets the dot
// product of `partner` and `first / divisor`, which fuses an SDDMM into the SpMM. kByEdge is not an
// input, but the output with a row per edge.
#pragma once

#include <array>
#include <vector>

#include "call.h"

namespace jaxops {

enum TableName : uint8_t {
  kFirst,
  kSecond,
  kDivisor,
  kX,
  kY,
  kBest,
  kPartner,
  kCounts,
  kByEdge,
  kNumTables
};

// What a table has a row for.
enum class Role : uint8_t { kOwner, kNeighbour, kEdge, kNone };
enum class Op : uint8_t { kAdd, kSub, kMul, kDiv };

struct Access {
  Role role = Role::kNone;
  bool is_broadcast = false;  // The table has one value per head, rather than one per feature.

  [[nodiscard]] constexpr bool exists() const { return role != Role::kNone; }
  constexpr bool operator==(const Access& other) const {
    return role == other.role && is_broadcast == other.is_broadcast;
  }
};

// Everything that a loop over edges branches on. A loop inlined with a constant Formula has no
// branches.
struct Formula {
  std::array<Access, kNumTables> access;
  Op op = Op::kMul;
  Op message_op = Op::kMul;  // From the option "compared_op".

  // Whether the term is just `first op second`.
  [[nodiscard]] bool is_basic() const {
    return !access[kDivisor].exists() && !access[kBest].exists() && !access[kPartner].exists();
  }

  // A copy of a basic formula, in which the compiler can see that the other tables are missing.
  [[nodiscard]] constexpr Formula as_basic() const {
    Formula basic = *this;
    for (const TableName name : {kDivisor, kX, kY, kBest, kPartner, kCounts})
      basic.access[name] = {};
    return basic;
  }

  bool operator==(const Formula& other) const {
    return access == other.access && op == other.op && message_op == other.message_op;
  }
};

struct Table {
  void* data = nullptr;
  int64_t stride = 0;
  std::vector<int64_t> heads;  // The offset of each head in a row.
};

// The features are split into "heads", as in multi-head attention: contiguous ranges over which
// each table either has every feature or broadcasts one value.
struct Tables {
  // Reads the inputs from the third on. `by_edge` is an output with a row per edge, or null.
  // A count of -1 in `rows_by_role` is taken from the tables.
  Tables(const Call& call, const Array* by_edge, std::array<int64_t, 3> rows_by_role);

  const Table& operator[](TableName name) const { return tables[name]; }
  [[nodiscard]] int64_t width() const { return heads * head_width; }

  // The shape of a result that has all features for each owner.
  [[nodiscard]] Shape shape() const;

  Formula formula;
  std::array<Table, kNumTables> tables;
  std::array<int64_t, 3> rows;
  Shape features;
  int64_t heads = 1;
  int64_t head_width = 1;
};

}  // namespace jaxops
