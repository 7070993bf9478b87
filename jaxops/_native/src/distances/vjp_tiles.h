// The VJP of pairwise distances with respect to one set of points. A point's gradient is the
// weighted sum of its directions from all points of the opposite set, the "others". The points lie
// along the SIMD lanes, in strips of one vector, and no two tasks add to the same result.
//
// The same pass can give the others' gradient, so that the pairs' values are read only once. Each
// task then writes its own partial sums of that gradient, which are later added in a fixed order.
#pragma once

#include "distances/pair_tiles.h"
#include "products/product.h"
#include "scratch.h"

namespace jaxops {

constexpr int64_t kFeaturesPerTask = 256;
// Features whose sums stay in registers together.
constexpr int kGroup = 4;
// The rows of one matrix product. It is a multiple of kGroup and of kTileRows that fits the L1
// cache.
constexpr int64_t kFeaturesAtOnce = 24;
// With at most this many features, reading the pairs' values dominates. Tiles are then shaped for
// reading, and centring would gain nothing.
constexpr int64_t kFewFeatures = 16;
// Centring expands sum(w (p - o)) into p sum(w) - sum(w o), with the point p and the others o taken
// relative to a centre. A tile uses it only if no point is this many times farther from the centre
// than from one of the others. That bounds the error from cancellation.
constexpr int kMaxCancellation = 4;

template <class T>
struct VjpProblem {
  Pairs pairs;
  bool points_are_columns;
  Points<T> points;
  Points<T> others;
  const T* norms;
  const T* cotangent;
  T* gradient;
  T* other_partials;  // Indexed by item, tile of points, other and feature. May be null.
  int64_t tile_points;
  int64_t tile_others;
};

// One thread's work. Its arrays are indexed by strip of points, and then by other or by feature.
template <class T, class Derivative>
class VjpWorker {
 public:
  explicit VjpWorker(const VjpProblem<T>& problem)
      : problem_(problem),
        depth_(round_up(std::min(problem.pairs.features, kFeaturesPerTask), kGroup)),
        pitch_(problem.tile_others + 4),
        may_centre_(Derivative::kIsLinear && problem.pairs.features > kFewFeatures &&
                    !problem.other_partials),
        points_(max_strips() * depth_),
        centre_(depth_),
        min_distances_(max_strips()),
        weight_sums_(max_strips()),
        totals_(problem.tile_points * depth_),
        others_(pitch_ * depth_),
        weights_(max_strips() * pitch_),
        norms_(max_strips() * pitch_),
        other_partials_(problem.other_partials ? pitch_ * depth_ : 0),
        next_tile_(problem.pairs, false, 0, {}, {}) {}

  void run(int64_t item, Range points, Range features) {
    strips_ = ceil_div(points.size(), kLanes<T>);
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
      add_tile(item, points, tile);
    }
    for (int64_t i = 0; i < strips_ * depth_; ++i) points_[i] = load_narrowed<T>(total(i));
    for (int64_t strip = 0; strip < strips_; ++strip) {
      from_lanes(&points_[strip * depth_], features.size(), rows_of(strip, problem_.gradient));
    }
  }

 private:
  using V = Vec<T>;
  enum class Method : uint8_t { kCentred, kDifferences, kFallback };

  [[nodiscard]] int64_t max_strips() const { return problem_.tile_points / kLanes<T>; }
  [[nodiscard]] double* total(int64_t vector) const { return &totals_[vector * kLanes<T>]; }

  void centre_on_the_first_point() {
    for (int64_t k = 0; k < depth_; ++k) centre_[k] = points_[k][0];
    for (int64_t strip = 0; strip < strips_; ++strip) {
      V sum{};  // The L1 norm, used where the squares may have underflowed.
      V squares{};
      for (int64_t k = 0; k < depth_; ++k) {
        const V offset = points_[strip * depth_ + k] - centre_[k];
        sum += magnitude(offset);
        squares += offset * offset;
      }
      min_distances_[strip] = (sum < 0x1p-40F ? sum : square_root(squares)) / kMaxCancellation;
    }
  }

  void add_tile(int64_t item, Range points, int64_t number) {
    const auto others_in = [&](int64_t tile) {
      return nth_range(tile, problem_.tile_others, problem_.others.count);
    };
    const Range others = others_in(number);
    const PairTile tile(problem_.pairs, problem_.points_are_columns, item, points, others);
    next_tile_ = {problem_.pairs, problem_.points_are_columns, item, points, others_in(number + 1)};
    load_cotangent(tile, points);
    tile.load_into(problem_.norms, strips_, pitch_, norms_.data());
    const Method method = make_weights(others.size());
    pack(problem_.others.at(item, others.begin), others.size(), method == Method::kCentred);
    const auto add_with = [&](T scale, auto term) {
      if (problem_.other_partials == nullptr) return add_terms<false>(others.size(), scale, term);
      std::fill_n(other_partials_.data(), pitch_ * depth_, V{});
      add_terms<true>(others.size(), scale, term);
      write_other_partials(item, points, others, scale);
    };
    if (method == Method::kCentred) return add_centred(others.size());
    if (method == Method::kDifferences) {
      return add_with(Derivative::kScale, [](V point, T other, V weight, V) JAXOPS_INLINE_LAMBDA {
        return Derivative::term(point, other, weight);
      });
    }
    load_cotangent(tile, points);
    add_with(1, [](V point, T other, V g, V norm)
                    JAXOPS_INLINE_LAMBDA { return Derivative::fallback(point, other, g, norm); });
  }

  // Padding lanes repeat the last point, which must count only once in the others' gradient. So its
  // cotangent is zeroed in all of those lanes but the last, whose total is the one written out.
  void load_cotangent(const PairTile& tile, Range points) {
    tile.load_into(problem_.cotangent, strips_, pitch_, weights_.data());
    if (problem_.other_partials == nullptr) return;
    for (int64_t i = points.size() - 1; i + 1 < strips_ * kLanes<T>; ++i) {
      V* weights = &weights_[i / kLanes<T> * pitch_];
      for (int64_t j = 0; j < problem_.tile_others; ++j) weights[j][i % kLanes<T>] = 0;
    }
  }

  void write_other_partials(int64_t item, Range points, Range others, T scale) const {
    const int64_t tiles = ceil_div(problem_.points.count, problem_.tile_points);
    const int64_t tile = item * tiles + points.begin / problem_.tile_points;
    for (int64_t j = 0; j < others.size(); ++j) {
      const int64_t row = tile * problem_.others.count + others.begin + j;
      T* to = problem_.other_partials + row * problem_.pairs.features + features_.begin;
      for (int64_t k = 0; k < features_.size(); ++k) {
        const int64_t group = k - k % kGroup;
        to[k] = sum_of_lanes(other_partials_[group * pitch_ + j * kGroup + k % kGroup]) * scale;
      }
    }
  }

  // Overwrites the cotangent with the weights. Returns the fastest method that is accurate for
  // them.
  Method make_weights(int64_t others) {
    Mask<V> unsafe{};
    Mask<V> near{};
    for (int64_t strip = 0; strip < strips_; ++strip) {
      const V min_distance = may_centre_ ? min_distances_[strip] : V{};
      V* weights = &weights_[strip * pitch_];
      const V* norms = &norms_[strip * pitch_];
      V weight_sum{};
      for (int64_t j = 0; j < others; ++j) {
        const V norm = norms[j];
        const V weight = weights[j] = Derivative::weight(weights[j], norm);
        unsafe |= Derivative::needs_fallback(weight, norm);
        near |= ~(norm >= min_distance) & (norm != 0);
        weight_sum += weight;
      }
      weight_sums_[strip] = weight_sum;
      near |= ~(min_distance < 0x1p20F);  // Even a weight of 0 must not multiply an infinity.
    }
    if (any(unsafe)) return Method::kFallback;
    return may_centre_ && !any(near) ? Method::kCentred : Method::kDifferences;
  }

  // Copies the others into `others_`, ordered by group of features and then by other.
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

  template <bool kBothGradients, class Term>
  [[gnu::noinline]] void add_terms(int64_t others, T scale, Term term) {
    for (int64_t strip = 0; strip < strips_; ++strip) {
      for (int64_t k = 0; k < features_.size(); k += kGroup) {
        // With both gradients, rows are long and read in order, so the hardware prefetches them.
        if (!kBothGradients) next_tile_.prefetch_a_row(problem_.cotangent, problem_.norms);
        add_group<kBothGradients>(strip, k, others, scale, term);
      }
    }
  }

  template <bool kBothGradients, class Term>
  JAXOPS_INLINE void add_group(int64_t strip, int64_t k, int64_t others, T scale, Term term) {
    const V* weights = &weights_[strip * pitch_];
    const V* norms = &norms_[strip * pitch_];
    const auto point = load<std::array<V, kGroup>>(&points_[strip * depth_ + k]);
    const T* other = &others_[k * pitch_];
    V sums[2][kGroup] = {};  // Two sets hide the latency of an addition.
    const auto add = [&, other_partials = other_partials_.data(), start = k * pitch_](
                         V* to, int64_t j) JAXOPS_INLINE_LAMBDA {
      const V weight = weights[j];
      const V norm = norms[j];
      JAXOPS_UNROLL
      for (int i = 0; i < kGroup; ++i) {
        const V contribution = term(point[i], other[j * kGroup + i], weight, norm);
        to[i] += contribution;
        if (kBothGradients) other_partials[start + j * kGroup + i] -= contribution;
      }
    };
    for (int64_t j = 0; j + 1 < others; j += 2) {
      add(sums[0], j);
      add(sums[1], j + 1);
    }
    if (others % 2 != 0) add(sums[0], others - 1);
    JAXOPS_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      add_lanes_to(total(strip * depth_ + k + i), (sums[0][i] + sums[1][i]) * scale);
    }
  }

  // The sums of the weighted others are a matrix product, with the points along its columns.
  void add_centred(int64_t others) {
    const int64_t columns = strips_ * kLanes<T>;
    // The weights are packed over the distances, which are no longer needed. They fit, since the
    // width of a tile that may be centred is a whole number of panels.
    T* packed = reinterpret_cast<T*>(norms_.data());
    for (int64_t strip = 0; strip < strips_; ++strip) {
      T* to = packed + strip / kPanelVectors * others * kPanelWidth<T> +
              strip % kPanelVectors * kLanes<T>;
      for (int64_t j = 0; j < others; ++j) {
        store(to + j * kPanelWidth<T>, weights_[strip * pitch_ + j]);
      }
    }
    const Panels panels = panels_of<T>(others, columns);
    const Offsets terms = evenly_spaced(others, kGroup);
    const Offsets places = evenly_spaced(kFeaturesAtOnce, columns);
    T* sums = products_.reserve(kFeaturesAtOnce * columns);
    for (int64_t first = 0; first < features_.size(); first += kFeaturesAtOnce) {
      const int64_t count = std::min(kFeaturesAtOnce, features_.size() - first);
      std::array<int64_t, kFeaturesAtOnce> rows{};
      for (int64_t i = 0; i < count; ++i) {
        rows[i] = (first + i - i % kGroup) * pitch_ + i % kGroup;
        next_tile_.prefetch_a_row(problem_.cotangent, problem_.norms);
      }
      multiply<T>({others_.data(), rows.data(), terms.data(), others, packed, panels, sums,
                   places.data(), count});
      for (int64_t strip = 0; strip < strips_; ++strip) {
        for (int64_t i = 0, index = strip * depth_ + first; i < count; ++i, ++index) {
          const V offset = points_[index] - centre_[first + i];
          const V sum =
              offset * weight_sums_[strip] - load<V>(sums + places[i] + strip * kLanes<T>);
          add_lanes_to(total(index), sum * Derivative::kScale);
        }
      }
    }
  }

  const VjpProblem<T>& problem_;
  int64_t depth_;
  int64_t pitch_;  // Padded, since strips a power of two apart would compete for one cache set.
  bool may_centre_;
  Scratch<V> points_;
  Scratch<T> centre_;
  Scratch<V> min_distances_;  // For each point, the least distance that allows centring.
  Scratch<V> weight_sums_;    // For each point, the sum of its weights in the tile.
  Scratch<double> totals_;
  Scratch<T> others_;
  Scratch<V> weights_;
  Scratch<V> norms_;
  Scratch<V> other_partials_;  // Laid out like `others_`.
  GrowingScratch<T> products_;
  PairTile next_tile_;
  int64_t strips_ = 0;
  Range features_{};
};

}  // namespace jaxops
