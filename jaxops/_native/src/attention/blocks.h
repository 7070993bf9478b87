// What both passes of attention share: the operands, packed matrices, and a block of scores.
#pragma once

#include <array>

#include "call.h"
#include "products/product.h"

namespace jaxops {

// A block's scores, keys and values fit the L2 cache.
constexpr int64_t kBlockQueries = 96;
constexpr int64_t kBlockKeys = 256;
// An odd number of cache lines, so that a column of scores is spread over the cache's sets.
constexpr int64_t kScorePitch = kBlockKeys + 16;

// One head of an array of shape (batch, length, heads, width).
template <class T>
struct Matrix {
  [[nodiscard]] T* row(int64_t i) const { return data + i * pitch; }
  [[nodiscard]] Matrix rows(Range range) const {
    return {row(range.begin), range.size(), width, pitch};
  }

  T* data;
  int64_t length;
  int64_t width;
  int64_t pitch;
};

// One head of such an array. Heads are numbered through the whole batch.
template <class T>
Matrix<T> head_of(T* data, const Shape& shape, int64_t head) {
  const int64_t pitch = shape[2] * shape[3];
  return {data + head / shape[2] * shape[1] * pitch + head % shape[2] * shape[3], shape[1],
          shape[3], pitch};
}

// The first inputs of either kernel: queries, keys, values and, if "masked", a mask of bools or
// floats that broadcasts to (batch, heads, queries, keys). The other options are "causal", "scale".
template <class T>
class Operands {
 public:
  explicit Operands(const Call& call);

  [[nodiscard]] int64_t heads() const { return query_shape[0] * query_shape[2]; }
  // A group is the query heads that share one head of keys and values.
  [[nodiscard]] int64_t groups() const { return key_shape[0] * key_shape[2]; }
  [[nodiscard]] int64_t query_blocks() const { return ceil_div(query_shape[1], kBlockQueries); }
  [[nodiscard]] int64_t cycles() const {
    return heads() * query_shape[1] * key_shape[1] * (query_shape[3] + value_shape[3] + 16) / 8;
  }
  [[nodiscard]] Shape result_shape() const;
  [[nodiscard]] Shape statistics_shape() const;  // (batch, heads, queries)
  // The end of the keys that these queries can see.
  [[nodiscard]] int64_t key_limit(Range queries) const {
    return is_causal_ ? std::min(queries.end, key_shape[1]) : key_shape[1];
  }

  [[nodiscard]] bool is_visible(int64_t head, int64_t query, int64_t key) const;
  // Scales and masks one query's products with some keys. Hidden scores become -inf, and so do
  // those that fill the last vector.
  void to_scores(int64_t head, int64_t query, Range keys, T* row) const;

  Shape query_shape;
  Shape key_shape;
  Shape value_shape;
  const T* q;
  const T* k;
  const T* v;
  T scale;
  size_t inputs = 3;  // How many of the call's inputs these operands take.

 private:
  [[nodiscard]] int64_t mask_offset(int64_t head, int64_t query, int64_t key) const;

  bool is_causal_;
  const uint8_t* flags_ = nullptr;
  const T* biases_ = nullptr;
  std::array<int64_t, 4> mask_pitches_{};
};

// A matrix, packed so that each of its rows can be multiplied with each row of another.
template <class T>
class PackedColumns {
 public:
  void pack(Matrix<const T> matrix);
  // Writes the dot product of each row of `left` with each packed row in `range`. The rows of
  // `products` are `kScorePitch` apart.
  void dot_products(Matrix<const T> left, Range range, T* products) const;

 private:
  int64_t depth_ = 0;
  GrowingScratch<T> buffer_;
};

// A block of weights, as a matrix or as its transpose.
template <class T>
struct Weights {
  const T* data;
  int64_t row_pitch;
  int64_t term_pitch;
};

// A matrix, packed for weighted sums of its rows.
//
// A hidden row has the weight 0, but 0 times infinity is NaN. So what is not finite is packed as
// 0, and added afterwards only where it is visible.
template <class T>
class PackedRows {
 public:
  void pack(Matrix<const T> matrix);

  // Adds to each row i of `sums` the weighted rows in `range` for which `is_visible(i, row)` holds.
  template <class IsVisible>
  void add_to(Matrix<T> sums, Weights<T> weights, Range range, IsVisible is_visible) const {
    add_finite(sums, weights, range);
    auto next = std::lower_bound(not_finite_.begin(), not_finite_.end(), range.begin);
    for (; next != not_finite_.end() && *next < range.end; ++next) {
      const T* row = matrix_.row(*next);
      for (int64_t i = 0; i < sums.length; ++i) {
        if (!is_visible(i, *next)) continue;
        const T weight =
            weights.data[i * weights.row_pitch + (*next - range.begin) * weights.term_pitch];
        for (int64_t j = 0; j < sums.width; ++j) {
          if (!std::isfinite(row[j])) sums.row(i)[j] += weight * row[j];
        }
      }
    }
  }

 private:
  void add_finite(Matrix<T> sums, Weights<T> weights, Range range) const;

  Matrix<const T> matrix_{};
  Panels panels_;
  Offsets not_finite_;
  GrowingScratch<T> buffer_;
};

// The exponent of a score's weight. Infinite scores that equal the maximum share the weight.
template <class V, class T>
JAXOPS_INLINE V minus_maximum(V scores, T maximum) {
  const T shift = maximum == -kInfinity<T> ? 0 : maximum;
  return scores == shift ? V{} : scores - shift;
}

}  // namespace jaxops
