// The left matrix of a convolution's product: the pixels that one box of results reads.
#pragma once

#include "products/product.h"
#include "windows/geometry.h"

namespace jaxops {

// The groups of a convolution's channels, in terms of one pass's sources and results.
struct Groups {
  // If a group has fewer results than a vector has lanes, several groups share each vector. That
  // case is called lanewise.
  template <class T>
  static Groups of(int64_t count, int64_t sources, int64_t results) {
    const bool is_narrow = count > 1 && results < kLanes<T>;
    return {count, sources, results, is_narrow ? Lanes::kGroups : Lanes::kColumns};
  }

  [[nodiscard]] bool is_lanewise() const { return lanes == Lanes::kGroups; }

  template <class T>
  [[nodiscard]] int64_t panel_width() const {
    return lanes == Lanes::kTerms ? kPanelVectors : kPanelWidth<T>;
  }

  // The channels that one term of the product reads.
  template <class T>
  [[nodiscard]] int64_t term_width() const {
    return lanes == Lanes::kTerms ? kLanes<T> : 1;
  }

  int64_t count;
  int64_t sources;  // The channels that each group reads.
  int64_t results;  // The channels that it gives.
  Lanes lanes;
};

// Splits the results' channels into chunks of adjacent panels. A task works on one chunk.
template <class T>
class Chunks {
 public:
  Chunks(const Groups& groups, int64_t max_panels);

  [[nodiscard]] int64_t count() const { return ceil_div(panels_, length_); }
  [[nodiscard]] int64_t max_panels() const { return length_; }
  // One chunk's panels. Their offsets are for a right matrix that is packed with this depth, and
  // for the chunk's `Band` as the left matrix.
  [[nodiscard]] Panels nth(int64_t number, int64_t depth) const;

 private:
  Groups groups_;
  int64_t panels_;
  int64_t length_;
};

// A small copy of the sources with its padding written out, so that each tap is a fixed offset.
template <class T>
class Band {
 public:
  Band(const T* sources, const Groups& groups) : sources_(sources), groups_(groups) {}

  // Gathers what some panels read, of a range of each group's channels. If `may_alias`, sources
  // that need no padding are read where they are.
  void gather(const Sweeps& sweeps, const Box& box, const Panels& panels, Range channels,
              bool may_alias);

  const T* data = nullptr;
  Offsets pixels;  // The offset of each result of the box.
  Offsets terms;   // The offset of each tap of each channel, with the taps innermost.

 private:
  void copy(T* band, const T* from, int64_t width, int64_t pitch);
  void spread(T* band, const Panels& panels, Range channels, int64_t width);
  // Calls `visit(source, place)` for each row of pixels. A row of padding has the source -1.
  template <class Visit>
  void for_each_row(Visit visit) const;

  const T* sources_;
  Groups groups_;
  std::array<int64_t, kAxes> sizes_{};
  std::array<Offsets, kAxes> origins_;  // For each place along an axis, its source or else -1.
  Offsets lanes_;
  GrowingScratch<T> buffer_;
};

}  // namespace jaxops
