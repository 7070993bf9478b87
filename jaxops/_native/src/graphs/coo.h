// An edge list (COO), in the caller's order. Each edge has an owner, the node at which its term is
// reduced (the sparse matrix's row), and a neighbour (its column). An edge is padding if either is
// out of range.
#pragma once

#include <limits>

#include "call.h"

namespace jaxops {

struct Coo {
  // From the first two inputs, and the option "neighbours".
  Coo(const Call& call, int64_t owner_count)
      : count(call.input(0).size(0)),
        owners(call.input(0).as<int32_t>({count})),
        neighbours(call.input(1).as<int32_t>({count})),
        num_owners(owner_count),
        num_neighbours(call.count("neighbours")) {
    constexpr int64_t kInt32Max = std::numeric_limits<int32_t>::max();
    require(count <= kInt32Max && num_owners >= 0 && num_owners <= kInt32Max,
            "counts that fit an int32");
  }

  [[nodiscard]] bool is_valid(int64_t edge) const {
    return static_cast<uint32_t>(owners[edge]) < num_owners &&
           static_cast<uint32_t>(neighbours[edge]) < num_neighbours;
  }

  int64_t count;
  const int32_t* owners;
  const int32_t* neighbours;
  int64_t num_owners;
  int64_t num_neighbours;
};

// One edge in CSR form.
struct Entry {
  int32_t neighbour;
  int32_t edge_id;  // Its index in the edge list.
};

}  // namespace jaxops
