// The gradient of distances by one set of points: for each, the weighted sum of its directions from
// all others. The points lie along the lanes, and no two tasks add to the same result.
#include <algorithm>

#include "distances/pairs.h"
#include "kernels.h"
#include "lanes.h"
#include "scratch.h"

namespace jaxops {
namespace {

// Points and others of a tile. Sums over more others are continued in double precision.
constexpr int64_t kSide = 128;
constexpr int64_t kFeaturesAtOnce = 256;
// Features whose sums stay in registers together.
constexpr int kGroup = 4;

// `weight` is computed once per pair. Where it `is_doubtful`, the tile takes `careful` terms.
struct Euclidean {
  template <class V>
  static JAXOPS_INLINE V weight(V g, V norm) {
    return norm == 0 ? V{} : g / norm;
  }

  // The quotient has overflowed, or may have underflowed.
  template <class V>
  static JAXOPS_INLINE auto is_doubtful(V weight, V norm) {
    return is_nan(weight * 0) | ~(norm < 1 << 20);
  }

  template <class V>
  static JAXOPS_INLINE V term(V difference, V weight) {
    return difference * weight;
  }

  template <class V>
  static JAXOPS_INLINE V careful(V difference, V g, V norm) {
    return (norm == 0) | (is_nan(norm * 0) & ~is_nan(norm)) ? V{} : difference / norm * g;
  }
};

struct Manhattan {
  template <class V>
  static JAXOPS_INLINE V weight(V g, V /*norm*/) {
    return g;
  }

  // A difference may be NaN.
  template <class V>
  static JAXOPS_INLINE auto is_doubtful(V /*weight*/, V norm) {
    return is_nan(norm);
  }

  template <class V>
  static JAXOPS_INLINE V term(V difference, V weight) {
    const auto signed_weight = bits_of(weight) ^ (bits_of(difference) & bits_of(-V{}));
    return from_bits<V>(signed_weight & (difference != 0));
  }

  template <class V>
  static JAXOPS_INLINE V careful(V difference, V g, V /*norm*/) {
    return is_nan(difference) ? difference : term(difference, g);
  }
};

template <class T>
struct Problem {
  Pairs pairs;
  bool points_are_columns;
  Points<T> points;
  Points<T> others;
  const T* norms;
  const T* cotangent;
  T* gradient;
};

struct Range {
  [[nodiscard]] int64_t size() const { return end - begin; }

  int64_t begin;
  int64_t end;
};

Range nth_range(int64_t number, int64_t length, int64_t total) {
  return {number * length, std::min((number + 1) * length, total)};
}

// One thread's work. Its arrays are indexed by strip of points, and then by other or by feature.
template <class T, class Norm>
class Puller {
 public:
  explicit Puller(const Problem<T>& problem)
      : problem_(problem),
        depth_(ceil_div(std::min(problem.pairs.features, kFeaturesAtOnce), kGroup) * kGroup),
        points_(kStrips * depth_),
        totals_(kStrips * depth_),
        others_(kSide * depth_),
        cotangent_(kStrips * kPitch),
        norms_(kStrips * kPitch) {}

  void run(int64_t item, Range points, Range features) {
    item_ = item;
    const int64_t strips = ceil_div(points.size(), kLanes<T>);
    std::fill_n(points_.data(), strips * depth_, V{});
    std::fill_n(totals_.data(), strips * depth_, Wide{});
    const auto rows_of = [&](int64_t strip, auto* data) {
      return rows_from<kLanes<T>>(points.begin + strip * kLanes<T>, points.end, [&](int64_t i) {
        return data + (item * problem_.points.count + i) * problem_.points.features + features.begin;
      });
    };
    for (int64_t strip = 0; strip < strips; ++strip) {
      to_lanes(rows_of(strip, problem_.points.data), features.size(), &points_[strip * depth_]);
    }
    for (int64_t tile = 0; tile * kSide < problem_.others.count; ++tile) {
      const Range others = nth_range(tile, kSide, problem_.others.count);
      pack_others(others, features);
      load_tile(problem_.cotangent, points, others, cotangent_.data());
      load_tile(problem_.norms, points, others, norms_.data());
      for (int64_t strip = 0; strip < strips; ++strip) pull(strip, others.size(), features.size());
    }
    for (int64_t i = 0; i < strips * depth_; ++i) {
      points_[i] = __builtin_convertvector(totals_[i].lanes, V);
    }
    for (int64_t strip = 0; strip < strips; ++strip) {
      from_lanes(&points_[strip * depth_], features.size(), rows_of(strip, problem_.gradient));
    }
  }

 private:
  using V = Vec<T>;
  struct [[gnu::packed]] Wide {
    Vec<double, kLanes<T>> lanes;
  };
  static constexpr int64_t kStrips = kSide / kLanes<T>;
  // Strips a power of two apart would compete for one set of the cache.
  static constexpr int64_t kPitch = kSide + 2;

  // By group of features, and then by other.
  void pack_others(Range others, Range features) {
    for (int64_t j = 0; j < others.size(); ++j) {
      const T* from = problem_.others.at(item_, others.begin + j) + features.begin;
      T* to = &others_[j * kGroup];
      int64_t k = 0;
      for (; k + kGroup <= features.size(); k += kGroup) {
        std::memcpy(to + k * kSide, from + k, kGroup * sizeof(T));
      }
      for (int i = 0; k < features.size() && i < kGroup; ++i) {
        to[k * kSide + i] = k + i < features.size() ? from[k + i] : 0;
      }
    }
  }

  // Lanes beyond the last point repeat it.
  void load_tile(const T* values, Range points, Range others, V* tile) const {
    const Pairs& pairs = problem_.pairs;
    const int64_t strips = ceil_div(points.size(), kLanes<T>);
    if (pairs.is_upper && points.begin == others.begin) return load_diagonal(values, points, tile);
    if (pairs.is_upper ? points.begin < others.begin : !problem_.points_are_columns) {
      for (int64_t strip = 0; strip < strips; ++strip) {
        const auto row = [&](int64_t i) { return values + pairs.place(item_, i, others.begin); };
        to_lanes(rows_from<kLanes<T>>(points.begin + strip * kLanes<T>, points.end, row),
                 others.size(), tile + strip * kPitch);
      }
      return;
    }
    const int64_t whole = points.size() / kLanes<T>;
    for (int64_t j = 0; j < others.size(); ++j) {
      const T* row = values + pairs.place(item_, others.begin + j, points.begin);
      for (int64_t strip = 0; strip < whole; ++strip) {
        tile[strip * kPitch + j] = load<V>(row + strip * kLanes<T>);
      }
      for (int lane = 0; whole < strips && lane < kLanes<T>; ++lane) {
        tile[whole * kPitch + j][lane] = row[std::min(whole * kLanes<T> + lane, points.size() - 1)];
      }
    }
  }

  void load_diagonal(const T* values, Range points, V* tile) const {
    for (int64_t i = 0; i < ceil_div(points.size(), kLanes<T>) * kLanes<T>; ++i) {
      const int64_t point = std::min(points.begin + i, points.end - 1);
      for (int64_t other = points.begin; other < points.end; ++other) {
        const auto [row, column] = std::minmax(point, other);
        tile[i / kLanes<T> * kPitch + other - points.begin][i % kLanes<T>] =
            row == column ? 0 : values[problem_.pairs.place(item_, row, column)];
      }
    }
  }

  void pull(int64_t strip, int64_t others, int64_t features) {
    const V* g = &cotangent_[strip * kPitch];
    const V* norms = &norms_[strip * kPitch];
    V weights[kSide];
    Mask<V> doubts{};
    for (int64_t j = 0; j < others; ++j) {
      weights[j] = Norm::weight(g[j], norms[j]);
      doubts |= Norm::is_doubtful(weights[j], norms[j]);
    }
    if (any(doubts)) {
      return add_terms(strip, others, features, [&](V difference, int64_t j) JAXOPS_INLINE_LAMBDA {
        return Norm::careful(difference, g[j], norms[j]);
      });
    }
    add_terms(strip, others, features, [&](V difference, int64_t j) JAXOPS_INLINE_LAMBDA {
      return Norm::term(difference, weights[j]);
    });
  }

  template <class Term>
  JAXOPS_INLINE void add_terms(int64_t strip, int64_t others, int64_t features, Term term) {
    for (int64_t k = 0; k < features; k += kGroup) {
      const V* point = &points_[strip * depth_ + k];
      const T* other = &others_[k * kSide];
      // Two sets of sums hide the latency of an addition.
      V even[kGroup] = {};
      V odd[kGroup] = {};
      const auto add = [&](V* sums, int64_t j) JAXOPS_INLINE_LAMBDA {
        JAXOPS_UNROLL
        for (int i = 0; i < kGroup; ++i) sums[i] += term(point[i] - other[j * kGroup + i], j);
      };
      for (int64_t j = 0; j + 1 < others; j += 2) {
        add(even, j);
        add(odd, j + 1);
      }
      if (others % 2 != 0) add(even, others - 1);
      JAXOPS_UNROLL
      for (int i = 0; i < kGroup; ++i) {
        totals_[strip * depth_ + k + i].lanes +=
            __builtin_convertvector(even[i] + odd[i], Vec<double, kLanes<T>>);
      }
    }
  }

  Problem<T> problem_;
  int64_t depth_;
  int64_t item_ = 0;
  Scratch<V> points_;
  Scratch<Wide> totals_;
  Scratch<T> others_;
  Scratch<V> cotangent_;
  Scratch<V> norms_;
};

template <class T, class Norm>
void pull_all(const Call& call) {
  const Pairs pairs(call);
  const bool by_y = call.choice<bool>("by", {"x", "y"});
  Points<T> points = pairs.points<T>(call.input(0), pairs.rows);
  Points<T> others = pairs.points<T>(call.input(1), pairs.columns);
  if (by_y) std::swap(points, others);
  const Problem<T> problem = {pairs,
                              by_y,
                              points,
                              others,
                              pairs.values<T>(call.input(2)),
                              pairs.values<T>(call.input(3)),
                              call.output(0).as<T>({pairs.items, points.count, pairs.features})};
  const int64_t down = ceil_div(points.count, kSide);
  const int64_t across = ceil_div(pairs.features, kFeaturesAtOnce);
  const int64_t cycles = pairs.items * pairs.per_item * (pairs.features / 8 + 2);
  share_out(call.pool, pairs.items * down * across, cycles, [&](Tasks& tasks) {
    Puller<T, Norm> puller(problem);
    tasks.for_each([&](int64_t task) {
      puller.run(task / across / down, nth_range(task / across % down, kSide, points.count),
                 nth_range(task % across, kFeaturesAtOnce, pairs.features));
    });
  });
}

}  // namespace

void distance_gradient(const Call& call) {
  const bool is_euclidean = call.choice<bool>("p", {"1", "2"});
  call.for_float_type([&](auto number) {
    using T = decltype(number);
    is_euclidean ? pull_all<T, Euclidean>(call) : pull_all<T, Manhattan>(call);
  });
}

}  // namespace jaxops
