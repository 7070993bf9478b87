// Edges grouped by owner (CSR), and their division into tasks of equal work.
#pragma once

#include <algorithm>

#include "graphs/coo.h"

namespace jaxops {

// A range of one owner's entries. The entries of a high-degree owner are split into several chunks,
// at fixed distances from its first entry.
struct Chunk {
  int64_t owner;
  int64_t begin;
  int64_t end;
};

// One task's work: the first chunk of each owner in a range. If the preceding owner's entries
// extend into this task, `continuation` is one of its later chunks; otherwise that is empty.
struct TaskChunks {
  Chunk continuation;
  int64_t first_owner;
  int64_t end_owner;
};

class Csr {
 public:
  // Reads the first two inputs, offsets and entries. A chunk has at most `max_chunk` entries.
  Csr(const Call& call, int64_t max_chunk)
      : owners_(call.input(0).size(0) - 1),
        edges_(call.input(1).size(0)),
        max_chunk_(max_chunk),
        offsets_(call.input(0).as<int32_t>({owners_ + 1})),
        entries_(reinterpret_cast<const Entry*>(call.input(1).as<int32_t>({edges_, 2}))) {
    require(owners_ >= 0 && offsets_[0] == 0 && offsets_[owners_] <= edges_ &&
                std::is_sorted(offsets_, offsets_ + owners_ + 1),
            "offsets that rise from 0 to at most the number of edges");
  }

  [[nodiscard]] int64_t owners() const { return owners_; }
  [[nodiscard]] int64_t edges() const { return edges_; }
  [[nodiscard]] int64_t valid_edges() const { return offsets_[owners_]; }
  [[nodiscard]] const Entry* entries() const { return entries_; }
  [[nodiscard]] int64_t tasks() const { return ceil_div(start_of(owners_), max_chunk_); }

  [[nodiscard]] Chunk all_entries(int64_t owner) const {
    return {owner, offsets_[owner], offsets_[owner + 1]};
  }

  [[nodiscard]] bool is_split(int64_t owner) const {
    return offsets_[owner + 1] - offsets_[owner] > max_chunk_;
  }

  // An owner's chunk with this number, which is empty if the owner has too few entries.
  [[nodiscard]] Chunk chunk(int64_t owner, int64_t number) const {
    const int64_t begin = offsets_[owner] + number * max_chunk_;
    return {owner, begin, std::clamp<int64_t>(offsets_[owner + 1], begin, begin + max_chunk_)};
  }

  // Each owner and each entry counts as one unit of work. A task gets the chunks that start in its
  // range of units, so at most one of them is not its owner's first.
  [[nodiscard]] TaskChunks chunks(int64_t task) const {
    const int64_t first = first_owner_from(task * max_chunk_);
    const Chunk continuation =
        first == 0
            ? Chunk{}
            : chunk(first - 1, ceil_div(task * max_chunk_ - start_of(first - 1), max_chunk_));
    return {continuation, first, first_owner_from((task + 1) * max_chunk_)};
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
  int64_t max_chunk_;
  const int32_t* offsets_;
  const Entry* entries_;
};

}  // namespace jaxops
