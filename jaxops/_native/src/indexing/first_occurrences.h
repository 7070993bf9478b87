// Finding repeated ids with an open-addressing hash table of their indices.
#pragma once

#include <limits>

#include "call.h"
#include "scratch.h"

namespace jaxops {

// Writes, for each id, the index at which its value first occurs.
inline void find_first_occurrences(const int32_t* ids, int64_t count, int32_t* firsts) {
  require(count <= std::numeric_limits<int32_t>::max(), "a count that fits an int32");
  int bits = 1;
  while ((int64_t{1} << bits) < 2 * count) ++bits;
  ScratchVector<int32_t> table(size_t{1} << bits, -1);
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  for (int32_t index = 0; index < count; ++index) {
    uint64_t slot = static_cast<uint32_t>(ids[index]) * kGoldenRatio >> (64 - bits);
    while (table[slot] >= 0 && ids[table[slot]] != ids[index])
      slot = (slot + 1) & (table.size() - 1);
    if (table[slot] < 0) table[slot] = index;
    firsts[index] = table[slot];
  }
}

}  // namespace jaxops
