// The formulas that most layers use, each compiled with its branches resolved.
#include <utility>

#include "graphs/walk.h"

namespace jaxops {
namespace {

struct Common {
  Kind kind;
  Formula formula;
};

constexpr Access kNone = {};
constexpr Access kOwn = {Role::kOwner, false};
constexpr Access kOther = {Role::kNeighbour, false};
constexpr Access kWeight = {Role::kEdge, true};

// The tables are in Name's order.
constexpr Common kCommon[] = {
    {Kind::kSum, {{kOther}}},
    {Kind::kSum, {{kOther, kWeight}}},
    // Both gradients of a weighted sum.
    {Kind::kSum, {{kOther, kWeight, kNone, kNone, kNone, kNone, kOwn, kNone, kWeight}}},
    // Segment sums.
    {Kind::kSum, {{Access{Role::kEdge, false}}}},
    {Kind::kMax, {{kOther}}},
    {Kind::kMin, {{kOther}}},
    // The ties of an extreme, and its gradient.
    {Kind::kSum, {{kNone, kNone, kNone, kOther, kNone, kOwn}}},
    {Kind::kSum, {{kOther, kNone, kNone, kOwn, kNone, kOther}}},
};

template <size_t kPlace, int kVectors>
[[gnu::noinline]] void walk_common(const Walk<float>& walk, Range features) {
  constexpr Common kThis = kCommon[kPlace];
  walk_edges<Block<float, kLanes<float>, 1>, kVectors>(kThis.formula, kThis.kind, walk, features);
}

template <size_t kPlace = 0>
int64_t walk_matching(const Common& wanted, const Walk<float>& walk) {
  if constexpr (kPlace == std::size(kCommon)) {
    return 0;
  } else {
    if (wanted.kind != kCommon[kPlace].kind || !(wanted.formula == kCommon[kPlace].formula)) {
      return walk_matching<kPlace + 1>(wanted, walk);
    }
    constexpr int kStep = kLanes<float>;
    return cover<Block<float, kStep, 8>, Block<float, kStep, 4>, Block<float, kStep, 2>,
                 Block<float, kStep, 1>>(
        0, walk.tables.head_width, [&](auto block, Range features) {
          walk_common<kPlace, decltype(block)::kCount>(walk, features);
        });
  }
}

}  // namespace

int64_t walk_if_common(Kind kind, const Walk<float>& walk) {
  Common wanted = {kind, walk.tables.formula};
  wanted.formula.access[kCounts] = kNone;  // A mean divides after the walk.
  return walk_matching(wanted, walk);
}

}  // namespace jaxops
