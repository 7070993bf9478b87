// The lattice vectors of a periodic cell. `_ops/spatial/lattices.py` has the same rules.
#pragma once

#include <cmath>
#include <numeric>

#include "scratch.h"

namespace jaxops {

class Lattice {
 public:
  // A point in a farther cell could have shifts that no int32 holds.
  static constexpr double kFarthestCell = 1 << 29;

  Lattice() = default;

  template <class T>
  Lattice(const T* vectors, const uint8_t* are_periodic, int64_t count, int64_t features,
          double radius)
      : features_(features), vectors_(vectors, vectors + count * features) {
    for (int64_t i = 0; i < count; ++i) {  // With a vector and a dual of 0, nothing is shifted.
      if (are_periodic[i] == 0) std::fill_n(vectors_.data() + i * features, features, 0.0);
    }
    duals_ = vectors_;
    for (int64_t i = 0; i < count && is_usable_; ++i) {
      is_usable_ = are_periodic[i] == 0 || add_dual(i);
    }
    double images = 1;
    for (int64_t i = 0; i < count && is_usable_; ++i) {
      cell_radii_.push_back(are_periodic[i] == 0 ? 0 : radius * length(dual(i)) + kSlack);
      images *= 2 * std::floor(cell_radii_[i] + 0.5) + 1;
    }
    is_usable_ = is_usable_ && images <= kMaxImages;
  }

  // Whether the vectors are finite and independent, and the radius spans few enough cells.
  [[nodiscard]] bool is_usable() const { return is_usable_; }
  // How many cells the radius spans along a vector.
  [[nodiscard]] double cell_radius(int64_t vector) const { return cell_radii_[vector]; }

  // A point's fractional coordinate along a lattice vector.
  [[nodiscard]] double fractional(const double* point, int64_t vector) const {
    return std::inner_product(point, point + features_, duals_.data() + vector * features_, 0.0);
  }

  void translate(double* point, int64_t vector, double cells) const {
    for (int64_t k = 0; k < features_; ++k) point[k] += cells * vectors_[vector * features_ + k];
  }

 private:
  static constexpr double kMinSine = 1e-5;
  static constexpr double kMaxImages = 1 << 20;
  static constexpr double kSlack = 1e-4;

  double* dual(int64_t vector) { return duals_.data() + vector * features_; }

  [[nodiscard]] double length(const double* vector) const {
    return std::accumulate(vector, vector + features_, 0.0,
                           [](double sum, double x) { return std::hypot(sum, x); });
  }

  // Extends the dual basis (the pseudo-inverse) by Greville's method. The new dual lies along the
  // part of the new vector that is orthogonal to the earlier ones. Returns false if they are
  // dependent.
  bool add_dual(int64_t added) {
    const double* vector = vectors_.data() + added * features_;
    double* rest = dual(added);
    for (int64_t i = 0; i < added; ++i) translate(rest, i, -fractional(vector, i));
    const double height = length(rest);
    if (!(height > kMinSine * length(vector))) return false;
    for (int64_t k = 0; k < features_; ++k) rest[k] = rest[k] / height / height;
    for (int64_t i = 0; i < added; ++i) {
      const double projection = fractional(vector, i);
      for (int64_t k = 0; k < features_; ++k) dual(i)[k] -= projection * rest[k];
    }
    return true;
  }

  int64_t features_ = 0;
  ScratchVector<double> vectors_;
  ScratchVector<double> duals_;
  ScratchVector<double> cell_radii_;
  bool is_usable_ = true;
};

}  // namespace jaxops
