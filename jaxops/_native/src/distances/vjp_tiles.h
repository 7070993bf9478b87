// The gradient of distances by one set of points: for each, the weighted sum of its directions from
// all others. The points lie along the lanes, and no two tasks add to the same result.
//
// The others' gradient can come from the same pass, which reads the pairs' values only once. Each
// task then notes its reactions on the others apart, and those are added up in order.
#pragma once

#include "distances/pair_tiles.h"
#include "scratch.h"

namespace jaxops {

constexpr int64_t kPulledFeatures = 256;
// Features whose sums stay in registers together.
constexpr int kGroup = 4;
// Up to here, tiles are shaped for reading the pairs' values, and centring would gain nothing.
constexpr int64_t kFewFeatures = 16;
// A tile's sums are taken apart, as p sum(w) - sum(w o) about a centre, only if no point is this
// many times farther from the centre than from an other. That bounds what cancellation can cost.
constexpr int kMostCancellation = 4;

template <class T>
struct Pulls {
  Pairs pairs;
  bool points_are_columns;
  Points<T> points;
  Points<T> others;
  const T* norms;
  const T* cotangent;
  T* gradient;
  T* reactions;  // By item, tile of points, other and feature; or null.
  int64_t tile_points;
  int64_t tile_others;
};

// One thread's work. Its arrays are indexed by strip of points, and then by other or by feature.
template <class T, class Slope>
class Puller {
 public:
  explicit Puller(const Pulls<T>& problem)
      : problem_(problem),
        depth_(ceil_div(std::min(problem.pairs.features, kPulledFeatures), kGroup) * kGroup),
        pitch_(problem.tile_others + 4),
        may_centre_(Slope::kIsLinear && problem.pairs.features > kFewFeatures &&
                    !problem.reactions),
        points_(most_strips() * depth_),
        centre_(depth_),
        reaches_(most_strips()),
        masses_(most_strips()),
        totals_(problem.tile_points * depth_),
        others_(pitch_ * depth_),
        weights_(most_strips() * pitch_),
        norms_(most_strips() * pitch_),
        reactions_(problem.reactions ? pitch_ * depth_ : 0),
        coming_(problem.pairs, false, 0, {}, {}) {}

  void run(int64_t item, Range points, Range features) {
    const int64_t step = may_centre_ ? 2 : 1;
    strips_ = ceil_div(points.size(), step * kLanes<T>) * step;
    features_ = features;
    const auto rows_of = [&](int64_t strip, auto* data) {
      return rows_from<kLanes<T>>(points.begin + strip * kLanes<T>, points.end, [&](int64_t i) {
        return data + (item * problem_.points.count + i) * problem_.pairs.features + features.begin;
      });
    };
    std::fill_n(points_.data(), strips_ * depth_, V{});
    std::fill_n(totals_.data(), strips_ * depth_ * kLanes<T>, 0.0);
    for (int64_t strip = 0; strip < strips_; ++strip) {
      to_lanes(rows_of(strip, problem_.points.data), features.size(), &points_[strip * depth_]);
    }
    if (may_centre_) centre_on_the_first_point();
    for (int64_t tile = 0; tile * problem_.tile_others < problem_.others.count; ++tile) {
      pull_by_tile(item, points, tile);
    }
    for (int64_t i = 0; i < strips_ * depth_; ++i) points_[i] = narrowed<T>(total(i));
    for (int64_t strip = 0; strip < strips_; ++strip) {
      from_lanes(&points_[strip * depth_], features.size(), rows_of(strip, problem_.gradient));
    }
  }

 private:
  using V = Vec<T>;
  enum class Method : uint8_t { kCentred, kDifferences, kCareful };

  [[nodiscard]] int64_t most_strips() const { return problem_.tile_points / kLanes<T>; }
  [[nodiscard]] double* total(int64_t vector) const { return &totals_[vector * kLanes<T>]; }

  void centre_on_the_first_point() {
    for (int64_t k = 0; k < depth_; ++k) centre_[k] = points_[k][0];
    for (int64_t strip = 0; strip < strips_; ++strip) {
      V sum{};  // Of magnitudes, if their squares may have underflowed.
      V squares{};
      for (int64_t k = 0; k < depth_; ++k) {
        const V offset = points_[strip * depth_ + k] - centre_[k];
        sum += magnitude(offset);
        squares += offset * offset;
      }
      reaches_[strip] = (sum < 0x1p-40F ? sum : square_root(squares)) / kMostCancellation;
    }
  }

  void pull_by_tile(int64_t item, Range points, int64_t number) {
    const auto others_in = [&](int64_t tile) {
      return nth_range(tile, problem_.tile_others, problem_.others.count);
    };
    const Range others = others_in(number);
    const PairTile tile(problem_.pairs, problem_.points_are_columns, item, points, others);
    coming_ = {problem_.pairs, problem_.points_are_columns, item, points, others_in(number + 1)};
    load_cotangent(tile, points);
    tile.load_into(problem_.norms, strips_, pitch_, norms_.data());
    const Method method = make_weights(others.size());
    pack(problem_.others.at(item, others.begin), others.size(), method == Method::kCentred);
    const auto pull_with = [&](T unit, auto term) {
      if (problem_.reactions == nullptr) return add_terms<false>(others.size(), unit, term);
      std::fill_n(reactions_.data(), pitch_ * depth_, V{});
      add_terms<true>(others.size(), unit, term);
      write_reactions(item, points, others, unit);
    };
    if (method == Method::kCentred) return add_centred(others.size());
    if (method == Method::kDifferences) {
      return pull_with(Slope::kUnit, [](V point, T other, V weight, V) JAXOPS_INLINE_LAMBDA {
        return Slope::term(point, other, weight);
      });
    }
    load_cotangent(tile, points);
    pull_with(1, [](V point, T other, V g, V norm)
                     JAXOPS_INLINE_LAMBDA { return Slope::careful(point, other, g, norm); });
  }

  // Of the lanes that hold the last point only one may react: the last, whose total is kept.
  void load_cotangent(const PairTile& tile, Range points) {
    tile.load_into(problem_.cotangent, strips_, pitch_, weights_.data());
    if (problem_.reactions == nullptr) return;
    for (int64_t i = points.size() - 1; i + 1 < strips_ * kLanes<T>; ++i) {
      V* weights = &weights_[i / kLanes<T> * pitch_];
      for (int64_t j = 0; j < problem_.tile_others; ++j) weights[j][i % kLanes<T>] = 0;
    }
  }

  void write_reactions(int64_t item, Range points, Range others, T unit) const {
    const int64_t tiles = ceil_div(problem_.points.count, problem_.tile_points);
    const int64_t tile = item * tiles + points.begin / problem_.tile_points;
    for (int64_t j = 0; j < others.size(); ++j) {
      const int64_t row = tile * problem_.others.count + others.begin + j;
      T* to = problem_.reactions + row * problem_.pairs.features + features_.begin;
      for (int64_t k = 0; k < features_.size(); ++k) {
        const int64_t group = k - k % kGroup;
        to[k] = sum_of_lanes(reactions_[group * pitch_ + j * kGroup + k % kGroup]) * unit;
      }
    }
  }

  // In place of the cotangent. Gives the quickest method that is sound for them.
  Method make_weights(int64_t others) {
    Mask<V> doubtful{};
    Mask<V> near{};
    for (int64_t strip = 0; strip < strips_; ++strip) {
      const V reach = may_centre_ ? reaches_[strip] : V{};
      V* weights = &weights_[strip * pitch_];
      const V* norms = &norms_[strip * pitch_];
      V mass{};
      for (int64_t j = 0; j < others; ++j) {
        const V norm = norms[j];
        const V weight = weights[j] = Slope::weight(weights[j], norm);
        doubtful |= Slope::is_doubtful(weight, norm);
        near |= ~(norm >= reach) & (norm != 0);
        mass += weight;
      }
      masses_[strip] = mass;
      near |= ~(reach < 0x1p20F);  // Even a weight of 0 must meet only finite numbers.
    }
    if (any(doubtful)) return Method::kCareful;
    return may_centre_ && !any(near) ? Method::kCentred : Method::kDifferences;
  }

  // By group of features, and then by other.
  void pack(const T* first, int64_t others, bool centred) {
    using Group = Vec<T, kGroup>;
    for (int64_t k = 0; k < features_.size(); k += kGroup) {
      const Group centre = centred ? load<Group>(&centre_[k]) : Group{};
      const int64_t count = std::min<int64_t>(features_.size() - k, kGroup);
      const T* from = first + features_.begin + k;
      T* to = &others_[k * pitch_];
      for (int64_t j = 0; j < others; ++j, from += problem_.pairs.features, to += kGroup) {
        const Group group = count == kGroup
                                ? load<Group>(from)
                                : Group{from[0], from[count > 1 ? 1 : 0], from[count - 1]};
        store(to, group - centre);
      }
    }
  }

  template <bool kReacts, class Term>
  [[gnu::noinline]] void add_terms(int64_t others, T unit, Term term) {
    for (int64_t strip = 0; strip < strips_; ++strip) {
      for (int64_t k = 0; k < features_.size(); k += kGroup) {
        // With reactions, rows are long and read in order, which the hardware follows by itself.
        if (!kReacts) coming_.prefetch_a_row(problem_.cotangent, problem_.norms);
        add_group<kReacts>(strip, k, others, unit, term);
      }
    }
  }

  template <bool kReacts, class Term>
  JAXOPS_INLINE void add_group(int64_t strip, int64_t k, int64_t others, T unit, Term term) {
    const V* weights = &weights_[strip * pitch_];
    const V* norms = &norms_[strip * pitch_];
    const auto point = load<std::array<V, kGroup>>(&points_[strip * depth_ + k]);
    const T* other = &others_[k * pitch_];
    V sums[2][kGroup] = {};  // Two sets hide the latency of an addition.
    const auto add = [&, reactions = reactions_.data(), start = k * pitch_](V* to, int64_t j)
                         JAXOPS_INLINE_LAMBDA {
                           const V weight = weights[j];
                           const V norm = norms[j];
                           JAXOPS_UNROLL
                           for (int i = 0; i < kGroup; ++i) {
                             const V pull = term(point[i], other[j * kGroup + i], weight, norm);
                             to[i] += pull;
                             if (kReacts) reactions[start + j * kGroup + i] -= pull;
                           }
                         };
    for (int64_t j = 0; j + 1 < others; j += 2) {
      add(sums[0], j);
      add(sums[1], j + 1);
    }
    if (others % 2 != 0) add(sums[0], others - 1);
    JAXOPS_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      add_lanes_to(total(strip * depth_ + k + i), (sums[0][i] + sums[1][i]) * unit);
    }
  }

  // Two strips at a time, with one multiply-add per term and no subtraction.
  [[gnu::noinline]] void add_centred(int64_t others) {
    for (int64_t strip = 0; strip < strips_; strip += 2) {
      const V* weights[2] = {&weights_[strip * pitch_], &weights_[(strip + 1) * pitch_]};
      for (int64_t k = 0; k < features_.size(); k += kGroup) {
        coming_.prefetch_a_row(problem_.cotangent, problem_.norms);
        const T* other = &others_[k * pitch_];
        V sums[2][kGroup] = {};
#pragma GCC unroll 4
        for (int64_t j = 0; j < others; ++j) {
          JAXOPS_UNROLL
          for (int i = 0; i < 2 * kGroup; ++i) {
            sums[i % 2][i / 2] += weights[i % 2][j] * other[j * kGroup + i / 2];
          }
        }
        JAXOPS_UNROLL
        for (int i = 0; i < 2 * kGroup; ++i) {
          const int64_t place = (strip + i % 2) * depth_ + k + i / 2;
          const V offset = points_[place] - centre_[k + i / 2];
          const V sum = offset * masses_[strip + i % 2] - sums[i % 2][i / 2];
          add_lanes_to(total(place), sum * Slope::kUnit);
        }
      }
    }
  }

  const Pulls<T>& problem_;
  int64_t depth_;
  int64_t pitch_;  // Strips a power of two apart would compete for one set of the cache.
  bool may_centre_;
  Scratch<V> points_;
  Scratch<T> centre_;
  Scratch<V> reaches_;  // For each point, the least distance that allows centring.
  Scratch<V> masses_;   // For each point, the sum of its weights in the tile.
  Scratch<double> totals_;
  Scratch<T> others_;
  Scratch<V> weights_;
  Scratch<V> norms_;
  Scratch<V> reactions_;  // Laid out like `others_`.
  PairTile coming_;
  int64_t strips_ = 0;
  Range features_{};
};

}  // namespace jaxops
