// SpMM loops specialised at compile time for the formulas that most graph layers use.
#include <utility>

#include "graphs/csr_loop.h"

namespace jaxops {
namespace {

struct Specialisation {
  Kind kind;
  Formula formula;
};

constexpr Access kNone = {};
constexpr Access kAtOwner = {Role::kOwner, false};
constexpr Access kAtNeighbour = {Role::kNeighbour, false};
constexpr Access kWeight = {Role::kEdge, true};

// Each formula lists its tables in TableName's order.
constexpr Specialisation kSpecialisations[] = {
    {Kind::kSum, {{kAtNeighbour}}},
    {Kind::kSum, {{kAtNeighbour, kWeight}}},
    // Both gradients of a weighted sum.
    {Kind::kSum, {{kAtNeighbour, kWeight, kNone, kNone, kNone, kNone, kAtOwner, kNone, kWeight}}},
    // Segment sums.
    {Kind::kSum, {{Access{Role::kEdge, false}}}},
    {Kind::kMax, {{kAtNeighbour}}},
    {Kind::kMin, {{kAtNeighbour}}},
    // Counting the edges that tie for a maximum or minimum, and the gradient of that extreme.
    {Kind::kSum, {{kNone, kNone, kNone, kAtNeighbour, kNone, kAtOwner}}},
    {Kind::kSum, {{kAtNeighbour, kNone, kNone, kAtOwner, kNone, kAtNeighbour}}},
};

template <size_t kIndex, int kVectors>
[[gnu::noinline]] void reduce_specialised(const CsrWork<float>& work, Range features) {
  constexpr Specialisation kThis = kSpecialisations[kIndex];
  reduce_csr<Block<float, kLanes<float>, 1>, kVectors>(kThis.formula, kThis.kind, work, features);
}

template <size_t kIndex = 0>
int64_t reduce_matching(const Specialisation& wanted, const CsrWork<float>& work) {
  if constexpr (kIndex == std::size(kSpecialisations)) {
    return 0;
  } else {
    if (wanted.kind != kSpecialisations[kIndex].kind ||
        !(wanted.formula == kSpecialisations[kIndex].formula)) {
      return reduce_matching<kIndex + 1>(wanted, work);
    }
    constexpr int kStep = kLanes<float>;
    return tile_features<Block<float, kStep, 8>, Block<float, kStep, 4>, Block<float, kStep, 2>,
                         Block<float, kStep, 1>>(
        0, work.tables.head_width, [&](auto block, Range features) {
          reduce_specialised<kIndex, decltype(block)::kCount>(work, features);
        });
  }
}

}  // namespace

int64_t reduce_if_specialised(Kind kind, const CsrWork<float>& work) {
  Specialisation wanted = {kind, work.tables.formula};
  wanted.formula.access[kCounts] = kNone;  // A mean divides after the loop.
  return reduce_matching(wanted, work);
}

}  // namespace jaxops
