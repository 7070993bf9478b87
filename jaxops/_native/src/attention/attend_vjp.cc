// The gradients of attention. Each block's weights are computed again from the saved statistics.
#include "attention/blocks.h"
#include "exponential.h"
#include "kernels.h"

namespace jaxops {
namespace {

// How many tasks to aim for. With fewer groups of heads than this, each group's queries are split
// too, and the partial gradients of its keys and values are added up afterwards.
constexpr int64_t kTasks = 8;

template <class T>
struct Saved {
  const T* g;
  const T* result;
  const T* maxima;
  const T* totals;
};

template <class T>
void clear(Matrix<T> matrix) {
  for (int64_t i = 0; i < matrix.length; ++i) std::fill_n(matrix.row(i), matrix.width, 0);
}

// Turns scores into weights, and the weights' cotangents into those of the unscaled products.
template <class T>
void differentiate(T* scores, T* cotangents, int64_t count, T maximum, T total, T mean, T scale) {
  using V = Vec<T>;
  const T share = 1 / total;
  for (int64_t j = 0; j < count; j += kLanes<T>) {
    const V row = load<V>(scores + j);
    const V weights = exponential<T>(minus_maximum(row, maximum)) * share;
    const V gradients = weights * (load<V>(cotangents + j) - mean) * scale;
    store(scores + j, row == -kInfinity<T> ? V{} : weights);
    store(cotangents + j, row == -kInfinity<T> ? V{} : gradients);
  }
}

template <class T>
class Backward {
 public:
  Backward(const Operands<T>& operands, const Saved<T>& saved, T* dq)
      : operands_(operands), saved_(saved), dq_(dq) {}

  // Takes every `parts`-th block of queries of each head in a group.
  void of_group(int64_t group, int64_t part, int64_t parts, Matrix<T> dk, Matrix<T> dv) {
    const Matrix<const T> k = head_of(operands_.k, operands_.key_shape, group);
    key_columns_.pack(k);
    key_rows_.pack(k);
    value_columns_.pack(head_of(operands_.v, operands_.value_shape, group));
    clear(dk);
    clear(dv);
    const int64_t heads = operands_.heads() / operands_.groups();
    const int64_t blocks = operands_.query_blocks();
    for (int64_t unit = part; unit < heads * blocks; unit += parts) {
      of_queries(group * heads + unit / blocks,
                 nth_range(unit % blocks, kBlockQueries, operands_.query_shape[1]), dk, dv);
    }
  }

 private:
  void of_queries(int64_t head, Range queries, Matrix<T> dk, Matrix<T> dv) {
    const Shape shape = operands_.result_shape();
    const Matrix<const T> q = head_of(operands_.q, operands_.query_shape, head).rows(queries);
    const Matrix<const T> g = head_of(saved_.g, shape, head).rows(queries);
    const Matrix<const T> result = head_of(saved_.result, shape, head).rows(queries);
    const Matrix<T> dq = head_of(dq_, operands_.query_shape, head).rows(queries);
    query_rows_.pack(q);
    cotangent_rows_.pack(g);
    clear(dq);
    // The weighted mean of a query's cotangents is the dot product of g and its result. It is
    // computed by the same arithmetic as the cotangents, so that they cancel exactly where one key
    // has all the weight.
    std::array<T, kBlockQueries> means{};
    for (int64_t first = 0; first < q.length; first += kPanelWidth<T>) {
      const Range rows = {first, std::min(first + kPanelWidth<T>, q.length)};
      result_columns_.pack(result.rows(rows));
      result_columns_.dot_products(g.rows(rows), {0, rows.size()}, weights_.data());
      for (int64_t i = 0; i < rows.size(); ++i) means[first + i] = weights_[i * (kScorePitch + 1)];
    }
    const int64_t at = head * operands_.query_shape[1] + queries.begin;
    const int64_t limit = operands_.key_limit(queries);
    for (int64_t block = 0; block < ceil_div(limit, kBlockKeys); ++block) {
      const Range keys = nth_range(block, kBlockKeys, limit);
      key_columns_.dot_products(q, keys, weights_.data());
      value_columns_.dot_products(g, keys, gradients_.data());
      for (int64_t i = 0; i < q.length; ++i) {
        T* row = weights_.data() + i * kScorePitch;
        operands_.to_scores(head, queries.begin + i, keys, row);
        differentiate(row, gradients_.data() + i * kScorePitch, keys.size(), saved_.maxima[at + i],
                      saved_.totals[at + i], means[i], operands_.scale);
      }
      const auto sees = [&](int64_t i, int64_t key) {
        return operands_.is_visible(head, queries.begin + i, key);
      };
      const auto is_seen = [&](int64_t j, int64_t i) { return sees(i, keys.begin + j); };
      cotangent_rows_.add_to(dv.rows(keys), {weights_.data(), 1, kScorePitch}, {0, q.length},
                             is_seen);
      query_rows_.add_to(dk.rows(keys), {gradients_.data(), 1, kScorePitch}, {0, q.length},
                         is_seen);
      key_rows_.add_to(dq, {gradients_.data(), kScorePitch, 1}, keys, sees);
    }
  }

  const Operands<T>& operands_;
  Saved<T> saved_;
  T* dq_;
  PackedColumns<T> key_columns_;
  PackedColumns<T> value_columns_;
  PackedColumns<T> result_columns_;
  PackedRows<T> key_rows_;
  PackedRows<T> query_rows_;
  PackedRows<T> cotangent_rows_;
  Scratch<T> weights_{kBlockQueries * kScorePitch};
  Scratch<T> gradients_{kBlockQueries * kScorePitch};
};

// The gradient of the keys or of the values, as a sum of parts. The first part is written to the
// output itself.
template <class T>
class PartialSums {
 public:
  PartialSums(const Array& output, const Shape& shape, int64_t parts)
      : shape_(shape),
        total_(output.as<T>(shape)),
        size_(output.elements()),
        parts_(parts),
        others_((parts - 1) * size_) {}

  [[nodiscard]] Matrix<T> of(int64_t group, int64_t part) const {
    return head_of(part == 0 ? total_ : others_.data() + (part - 1) * size_, shape_, group);
  }

  void add_up() const {
    for (int64_t part = 1; part < parts_; ++part) {
      add_row(total_, others_.data() + (part - 1) * size_, size_);
    }
  }

 private:
  Shape shape_;
  T* total_;
  int64_t size_;
  int64_t parts_;
  Scratch<T> others_;
};

}  // namespace

// (the `Operands`, g, the three results of `attend`) -> the gradients of queries, keys and values
JAXOPS_KERNEL(attend_vjp) {
  call.for_float_type([&](auto zero) {
    using T = decltype(zero);
    const Operands<T> operands(call);
    const Saved<T> saved = {
        call.input(operands.inputs).template as<T>(operands.result_shape()),
        call.input(operands.inputs + 1).template as<T>(operands.result_shape()),
        call.input(operands.inputs + 2).template as<T>(operands.statistics_shape()),
        call.input(operands.inputs + 3).template as<T>(operands.statistics_shape())};
    const int64_t groups = operands.groups();
    const int64_t parts =
        std::min(ceil_div(kTasks, groups), operands.heads() / groups * operands.query_blocks());
    T* dq = call.output(0).as<T>(operands.query_shape);
    const PartialSums<T> dk(call.output(1), operands.key_shape, parts);
    const PartialSums<T> dv(call.output(2), operands.value_shape, parts);
    run_workers(call.pool, groups * parts, 2 * operands.cycles(), [&](Tasks& queue) {
      Backward<T> backward(operands, saved, dq);
      queue.for_each([&](int64_t task) {
        const int64_t group = task / parts;
        const int64_t part = task % parts;
        backward.of_group(group, part, parts, dk.of(group, part), dv.of(group, part));
      });
    });
    dk.add_up();
    dv.add_up();
  });
}

}  // namespace jaxops
