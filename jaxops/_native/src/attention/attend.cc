// Attention by blocks. Each query keeps a running maximum and sum, so no row of scores is stored.
#include "attention/blocks.h"
#include "exponential.h"
#include "kernels.h"

namespace jaxops {
namespace {

// Turns a row of scores into weights, and rescales what the query has summed so far.
template <class T>
void weigh(T* row, int64_t count, T& maximum, T& total, T* sums, int64_t width) {
  using V = Vec<T>;
  const auto larger = [](auto a, auto b) JAXOPS_INLINE_LAMBDA { return b > a ? b : a; };
  V maxima = splat<V>(maximum);  // They skip NaN, which propagates through the sum.
  for (int64_t j = 0; j < count; j += kLanes<T>) maxima = larger(maxima, load<V>(row + j));
  const T top = fold_lanes(maxima, larger);
  if (top != maximum) {
    const T factor = exponential<T>(splat<V>(maximum - top))[0];
    for (int64_t j = 0; j < width; ++j) sums[j] *= factor;
    total *= factor;
    maximum = top;
  }
  V totals{};
  for (int64_t j = 0; j < count; j += kLanes<T>) {
    const V weights = exponential<T>(minus_maximum(load<V>(row + j), top));
    store(row + j, weights);
    totals += weights;
  }
  total += sum_of_lanes(totals);
}

template <class T>
class Forward {
 public:
  Forward(const Operands<T>& operands, T* result, T* maxima, T* totals)
      : operands_(operands), result_(result), maxima_(maxima), totals_(totals) {}

  void attend(int64_t head, Range queries) {
    const int64_t group = head / (operands_.heads() / operands_.groups());
    if (group != packed_group_) {
      keys_.pack(head_of(operands_.k, operands_.key_shape, group));
      values_.pack(head_of(operands_.v, operands_.value_shape, group));
      packed_group_ = group;
    }
    const Matrix<const T> q = head_of(operands_.q, operands_.query_shape, head).rows(queries);
    const Matrix<T> result = head_of(result_, operands_.result_shape(), head).rows(queries);
    const int64_t width = result.width;
    const Matrix<T> sums = {sums_.reserve(q.length * width), q.length, width, width};
    T* maxima = maxima_ + head * operands_.query_shape[1] + queries.begin;
    T* totals = totals_ + head * operands_.query_shape[1] + queries.begin;
    std::fill_n(sums.data, q.length * width, 0);
    std::fill_n(maxima, q.length, -kInfinity<T>);
    std::fill_n(totals, q.length, 0);
    const int64_t limit = operands_.key_limit(queries);
    for (int64_t block = 0; block < ceil_div(limit, kBlockKeys); ++block) {
      const Range keys = nth_range(block, kBlockKeys, limit);
      keys_.dot_products(q, keys, scores_.data());
      for (int64_t i = 0; i < q.length; ++i) {
        T* row = scores_.data() + i * kScorePitch;
        operands_.to_scores(head, queries.begin + i, keys, row);
        weigh(row, keys.size(), maxima[i], totals[i], sums.row(i), width);
      }
      values_.add_to(sums, {scores_.data(), kScorePitch, 1}, keys, [&](int64_t i, int64_t key) {
        return operands_.is_visible(head, queries.begin + i, key);
      });
    }
    for (int64_t i = 0; i < q.length; ++i) {
      const T divisor = totals[i] == 0 ? 1 : totals[i];
      for (int64_t j = 0; j < width; ++j) result.row(i)[j] = sums.row(i)[j] / divisor;
    }
  }

 private:
  const Operands<T>& operands_;
  T* result_;
  T* maxima_;
  T* totals_;
  int64_t packed_group_ = -1;
  PackedColumns<T> keys_;
  PackedRows<T> values_;
  Scratch<T> scores_{kBlockQueries * kScorePitch};
  GrowingScratch<T> sums_;
};

}  // namespace

// (the `Operands`) -> the result; and for each query its largest score and the sum of exp(score -
// largest), which the backward pass reads
JAXOPS_KERNEL(attend) {
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const Operands<T> operands(call);
    T* result = call.output(0).as<T>(operands.result_shape());
    T* maxima = call.output(1).as<T>(operands.statistics_shape());
    T* totals = call.output(2).as<T>(operands.statistics_shape());
    // A task packs its keys and values, so it takes as many blocks as leave enough tasks.
    const int64_t blocks = operands.query_blocks();
    const int64_t parts = std::min(blocks, ceil_div(16 * call.pool.threads, operands.heads()));
    run_workers(call.pool, operands.heads() * parts, operands.cycles(), [&](Tasks& queue) {
      Forward<T> forward(operands, result, maxima, totals);
      queue.for_each([&](int64_t task) {
        for (int64_t block = task % parts; block < blocks; block += parts) {
          forward.attend(task / parts, nth_range(block, kBlockQueries, operands.query_shape[1]));
        }
      });
    });
  });
}

}  // namespace jaxops
