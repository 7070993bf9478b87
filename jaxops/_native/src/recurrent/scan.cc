// The scans of a recurrent layer through time, in float32. Sequences are independent, so each task
// takes a few through all time steps, and no thread waits for another.
#include "kernels.h"
#include "products/product.h"
#include "recurrent/cells.h"

namespace jaxops {
namespace {

// The part of the weights that stays in the L2 cache while a task's tiles pass over it.
constexpr int64_t kWeightBytes = 128 << 10;
constexpr int64_t kMaxSequences = 48;

// The recurrent weight matrix, packed once for all time steps.
class Recurrent {
 public:
  Recurrent(const float* matrix, int64_t depth, int64_t term_pitch, int64_t columns,
            int64_t column_pitch)
      : packed_(round_up(columns, kPanelWidth<float>) * depth),
        terms_(evenly_spaced(depth, 1)),
        left_rows_(evenly_spaced(kMaxSequences, depth)),
        result_rows_(evenly_spaced(kMaxSequences, columns)) {
    pack_panels(matrix, depth, term_pitch, columns, column_pitch, packed_.data());
    const int64_t per_chunk = ceil_div(kWeightBytes / (4 * kPanelWidth<float>), depth);
    for (const Panel& panel : panels_of<float>(depth, columns)) {
      if (panel.column / kPanelWidth<float> % per_chunk == 0) chunks_.emplace_back();
      chunks_.back().push_back(panel);
    }
  }

  void add_product(const float* left, int64_t rows, float* result) const {
    for (const Panels& panels : chunks_) {
      multiply<float>({left, left_rows_.data(), terms_.data(), static_cast<int64_t>(terms_.size()),
                       packed_.data(), panels, result, result_rows_.data(), rows, true});
    }
  }

 private:
  Scratch<float> packed_;
  Offsets terms_;
  Offsets left_rows_;
  Offsets result_rows_;
  std::vector<Panels> chunks_;
};

// An LSTM has two arrays of states, and a GRU two of terms. Otherwise the second is null.
using Pair = std::array<float*, 2>;

// The array of terms to which the hidden state's product is added.
float* with_state(Pair terms) { return terms[1] == nullptr ? terms[0] : terms[1]; }

// What both scans read first: (weight_hh, is_valid; "cell", "reverse").
struct Layer {
  explicit Layer(const Call& call)
      : cell(call.choice<Cell>("cell", {"lstm", "gru", "tanh", "relu"})),
        is_reversed(call.flag("reverse")),
        time(call.input(1).size(0)),
        batch(call.input(1).size(1)),
        width(call.input(0).size(1)),
        gated(gates_of(cell) * width),
        weight(call.input(0).as<float>({gated, width})),
        is_valid(reinterpret_cast<const uint8_t*>(call.input(1).as<bool>({time, batch}))) {
    require(time * batch * width > 0, "arrays that are not empty");
  }

  // Each of these takes one array or two, by the kind of cell, from `arrays[next]` on.
  Pair states(const std::vector<Array>& arrays, size_t& next) const {
    return take(arrays, next, {batch, width}, cell == Cell::kLstm);
  }
  Pair histories(const std::vector<Array>& arrays, size_t& next) const {
    return take(arrays, next, {time, batch, width}, cell == Cell::kLstm);
  }
  Pair terms(const std::vector<Array>& arrays, size_t& next) const {
    return take(arrays, next, {time, batch, gated}, cell == Cell::kGru);
  }
  static Pair take(const std::vector<Array>& arrays, size_t& next, const Shape& shape,
                   bool has_two) {
    Pair pair{};
    for (int i = 0; i < (has_two ? 2 : 1); ++i) {
      require(next < arrays.size(), "more arrays");
      pair[i] = arrays[next++].as<float>(shape);
    }
    return pair;
  }

  // Each of these handles the vector of units from `unit` on, in one row.
  [[nodiscard]] JAXOPS_INLINE State read_state(Pair from, int64_t row, int64_t unit) const {
    const int64_t at = row * width + unit;
    return {load_part(from[0] + at, width - unit),
            from[1] == nullptr ? Units{} : load_part(from[1] + at, width - unit)};
  }

  JAXOPS_INLINE void write_state(Pair to, int64_t row, int64_t unit, const State& state) const {
    store_part(to[0] + row * width + unit, state.hidden, width - unit);
    if (to[1] != nullptr) store_part(to[1] + row * width + unit, state.cell, width - unit);
  }

  [[nodiscard]] JAXOPS_INLINE Terms read_terms(Pair from, int64_t row, int64_t unit) const {
    Terms terms{};
    for (int gate = 0; gate < gates_of(cell); ++gate) {
      const int64_t at = row * gated + gate * width + unit;
      terms.of_input[gate] = load_part(from[0] + at, width - unit);
      if (from[1] != nullptr) terms.of_state[gate] = load_part(from[1] + at, width - unit);
    }
    return terms;
  }

  JAXOPS_INLINE void write_terms(Pair to, int64_t row, int64_t unit, const Terms& terms) const {
    for (int gate = 0; gate < gates_of(cell); ++gate) {
      const int64_t at = row * gated + gate * width + unit;
      store_part(to[0] + at, terms.of_input[gate], width - unit);
      if (to[1] != nullptr) store_part(to[1] + at, terms.of_state[gate], width - unit);
    }
  }

  // Writes all of the terms but the product of the hidden state.
  void start_terms(Pair terms, Range rows, const float* of_input, const float* bias) const {
    for (int64_t at = rows.begin * gated; at < rows.end * gated; at += gated) {
      if (terms[1] != nullptr) std::fill_n(terms[1] + at, gated, 0);
      std::copy_n(of_input + at, gated, terms[0] + at);
      add_row(with_state(terms) + at, bias, gated);
    }
  }

  void copy_states(Pair from, int64_t from_row, Pair to, int64_t to_row, int64_t rows) const {
    for (int i = 0; i < 2 && from[i] != nullptr; ++i) {
      std::copy_n(from[i] + from_row * width, rows * width, to[i] + to_row * width);
    }
  }

  // The split follows the number of threads. It changes no number, but a sequence's row in its tile
  // can decide which of two NaNs survives.
  template <class Run>
  void for_sequences(const Pool& pool, Run run) const {
    const int64_t share = round_up(ceil_div(batch, pool.threads), kTileRows);
    const int64_t per_task = even_part(batch, std::min(share, kMaxSequences));
    for_each_task(pool, ceil_div(batch, per_task), time * batch * gated * (4 + width / 8),
                  [&](int64_t task) { run(nth_range(task, per_task, batch)); });
  }

  Cell cell;
  bool is_reversed;
  int64_t time;
  int64_t batch;
  int64_t width;
  int64_t gated;
  const float* weight;
  const uint8_t* is_valid;
};

}  // namespace

// (the `Layer`, the input's term, bias_hh, the initial states) -> the outputs, the final states,
// the states before each time step, and the terms
JAXOPS_KERNEL(recurrence) {
  const Layer layer(call);
  const int64_t width = layer.width;
  const int64_t gated = layer.gated;
  const float* of_input = call.input(2).as<float>({layer.time, layer.batch, gated});
  const float* bias = call.input(3).as<float>({gated});
  auto* outputs = call.output(0).as<float>({layer.time, layer.batch, width});
  size_t next_input = 4;
  size_t next_output = 1;
  const Pair initial = layer.states(call.inputs, next_input);
  const Pair states = layer.states(call.outputs, next_output);
  const Pair before = layer.histories(call.outputs, next_output);
  const Pair terms = layer.terms(call.outputs, next_output);
  const Recurrent recurrent(layer.weight, width, 1, gated, width);
  layer.for_sequences(call.pool, [&](Range rows) {
    layer.copy_states(initial, rows.begin, states, rows.begin, rows.size());
    for (int64_t step = 0; step < layer.time; ++step) {
      const int64_t first = (layer.is_reversed ? layer.time - 1 - step : step) * layer.batch;
      layer.copy_states(states, rows.begin, before, first + rows.begin, rows.size());
      layer.start_terms(terms, {first + rows.begin, first + rows.end}, of_input, bias);
      recurrent.add_product(states[0] + rows.begin * width, rows.size(),
                            with_state(terms) + (first + rows.begin) * gated);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const bool is_valid = layer.is_valid[first + row] != 0;
        for (int64_t unit = 0; is_valid && unit < width; unit += kLanes<float>) {
          layer.write_state(states, row, unit,
                            advance(layer.cell, layer.read_state(states, row, unit),
                                    layer.read_terms(terms, first + row, unit)));
        }
        float* output = outputs + (first + row) * width;
        is_valid ? std::copy_n(states[0] + row * width, width, output)
                 : std::fill_n(output, width, 0);
      }
    }
  });
}

// (the `Layer`, the cotangents of the outputs and of the final states, the states before each time
// step, the terms) -> the cotangents of the terms and of the initial states
JAXOPS_KERNEL(recurrence_vjp) {
  const Layer layer(call);
  const int64_t width = layer.width;
  const Pair d_outputs = {call.input(2).as<float>({layer.time, layer.batch, width})};
  size_t next_input = 3;
  size_t next_output = 0;
  const Pair d_final = layer.states(call.inputs, next_input);
  const Pair before = layer.histories(call.inputs, next_input);
  const Pair terms = layer.terms(call.inputs, next_input);
  const Pair d_terms = layer.terms(call.outputs, next_output);
  const Pair d_states = layer.states(call.outputs, next_output);
  const Recurrent recurrent(layer.weight, layer.gated, width, width, 1);
  layer.for_sequences(call.pool, [&](Range rows) {
    layer.copy_states(d_final, rows.begin, d_states, rows.begin, rows.size());
    for (int64_t step = 0; step < layer.time; ++step) {
      const int64_t first = (layer.is_reversed ? step : layer.time - 1 - step) * layer.batch;
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        for (int64_t unit = 0; unit < width; unit += kLanes<float>) {
          Terms found{};
          if (layer.is_valid[first + row] != 0) {
            State g = layer.read_state(d_states, row, unit);
            g.hidden += layer.read_state(d_outputs, first + row, unit).hidden;
            layer.write_state(d_states, row, unit,
                              advance_vjp(layer.cell, layer.read_state(before, first + row, unit),
                                          layer.read_terms(terms, first + row, unit), g, found));
          }
          layer.write_terms(d_terms, first + row, unit, found);
        }
      }
      recurrent.add_product(with_state(d_terms) + (first + rows.begin) * layer.gated, rows.size(),
                            d_states[0] + rows.begin * width);
    }
  });
}

}  // namespace jaxops
