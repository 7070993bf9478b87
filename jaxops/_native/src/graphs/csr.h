// Neighbour lists, and their division into tasks of equal work.
#pragma once

#include <algorithm>

#include "graphs/coo.h"

namespace jaxops {

// A run of one owner's entries. A long list is cut into several, counted from its own start.
struct Piece {
  int64_t owner;
  int64_t begin;
  int64_t end;
};

// The first pieces of some owners and, if a hub before them reaches this far, one more of that.
struct Share {
  Piece later;
  int64_t first_owner;
  int64_t end_owner;
};

class Csr {
 public:
  // From the first two inputs. Pieces have at most `longest` entries.
  Csr(const Call& call, int64_t longest)
      : owners_(call.input(0).size(0) - 1),
        edges_(call.input(1).size(0)),
        longest_(longest),
        offsets_(call.input(0).as<int32_t>({owners_ + 1})),
        entries_(reinterpret_cast<const Entry*>(call.input(1).as<int32_t>({edges_, 2}))) {
    require(owners_ >= 0 && offsets_[0] == 0 && offsets_[owners_] <= edges_ &&
                std::is_sorted(offsets_, offsets_ + owners_ + 1),
            "offsets that rise from 0 to at most the number of edges");
  }

  [[nodiscard]] int64_t owners() const { return owners_; }
  [[nodiscard]] int64_t edges() const { return edges_; }
  [[nodiscard]] int64_t real_edges() const { return offsets_[owners_]; }
  [[nodiscard]] const Entry* entries() const { return entries_; }
  [[nodiscard]] int64_t tasks() const { return ceil_div(start_of(owners_), longest_); }

  [[nodiscard]] Piece whole(int64_t owner) const {
    return {owner, offsets_[owner], offsets_[owner + 1]};
  }

  [[nodiscard]] bool is_hub(int64_t owner) const {
    return offsets_[owner + 1] - offsets_[owner] > longest_;
  }

  // Empty if the list is shorter.
  [[nodiscard]] Piece piece(int64_t owner, int64_t number) const {
    const int64_t begin = offsets_[owner] + number * longest_;
    return {owner, begin, std::clamp<int64_t>(offsets_[owner + 1], begin, begin + longest_)};
  }

  // Owners and entries count as one unit of work each. A task has the pieces that start in its
  // range of units, so at most one of them is not its owner's first.
  [[nodiscard]] Share share(int64_t task) const {
    const int64_t first = first_owner_from(task * longest_);
    const Piece later =
        first == 0 ? Piece{}
                   : piece(first - 1, ceil_div(task * longest_ - start_of(first - 1), longest_));
    return {later, first, first_owner_from((task + 1) * longest_)};
  }

 private:
  [[nodiscard]] int64_t start_of(int64_t owner) const { return offsets_[owner] + owner; }

  [[nodiscard]] int64_t first_owner_from(int64_t unit) const {
    const auto is_before = [&](const int32_t& offset) {
      return start_of(&offset - offsets_) < unit;
    };
    return std::partition_point(offsets_, offsets_ + owners_, is_before) - offsets_;
  }

  int64_t owners_;
  int64_t edges_;
  int64_t longest_;
  const int32_t* offsets_;
  const Entry* entries_;
};

}  // namespace jaxops
