// The tables of a graph kernel, and how their features broadcast.
//
// An edge's term is `(first / divisor) op second`, where a table that is missing is left out, and
// `first` is then 1. If `best` is given, the term is 0 unless `x contest y` attains it. Each table
// is an option whose value is its role, and those that are not "none" are inputs, in Name's order.
//
// `counts` divides an owner's total, for a mean. With a `partner`, each edge also gets the dot
// product of that and `first / divisor`. kByEdge is no input, but the output with a row per edge.
#pragma once

#include <array>
#include <vector>

#include "call.h"

namespace jaxops {

enum Name : uint8_t {
  kFirst,
  kSecond,
  kDivisor,
  kX,
  kY,
  kBest,
  kPartner,
  kCounts,
  kByEdge,
  kNames
};

// What a table has a row for.
enum class Role : uint8_t { kOwner, kNeighbour, kEdge, kNone };
enum class Op : uint8_t { kAdd, kSub, kMul, kDiv };

struct Access {
  Role role = Role::kNone;
  bool is_spread = false;  // One number serves a whole head.

  [[nodiscard]] constexpr bool exists() const { return role != Role::kNone; }
  constexpr bool operator==(const Access& other) const {
    return role == other.role && is_spread == other.is_spread;
  }
};

// All that a loop over edges branches on. Inlined with a constant one, it has no branches.
struct Formula {
  std::array<Access, kNames> access;
  Op op = Op::kMul;
  Op contest = Op::kMul;

  // Whether the term is just `first op second`.
  [[nodiscard]] bool is_basic() const {
    return !access[kDivisor].exists() && !access[kBest].exists() && !access[kPartner].exists();
  }

  // The same for one that is, in a form from which the compiler can tell.
  [[nodiscard]] constexpr Formula as_basic() const {
    Formula basic = *this;
    for (const Name name : {kDivisor, kX, kY, kBest, kPartner, kCounts}) basic.access[name] = {};
    return basic;
  }

  bool operator==(const Formula& other) const {
    return access == other.access && op == other.op && contest == other.contest;
  }
};

struct Table {
  void* data = nullptr;
  int64_t stride = 0;
  std::vector<int64_t> heads;  // Where each starts in a row.
};

// The features are cut into heads: runs along which each table is either whole or spread.
struct Tables {
  // Reads the inputs from the third on. `by_edge` is an output with a row per edge, or null.
  // A count of -1 in `rows_by_role` is taken from the tables.
  Tables(const Call& call, const Array* by_edge, std::array<int64_t, 3> rows_by_role);

  const Table& operator[](Name name) const { return tables[name]; }
  [[nodiscard]] int64_t width() const { return heads * head_width; }

  // That of a result with all features for each owner.
  [[nodiscard]] Shape shape() const;

  Formula formula;
  std::array<Table, kNames> tables;
  std::array<int64_t, 3> rows;
  Shape features;
  int64_t heads = 1;
  int64_t head_width = 1;
};

}  // namespace jaxops
