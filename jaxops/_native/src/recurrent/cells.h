// One time step of each kind of recurrent layer, and its derivative, on a vector of float32 units.
// `_ops/recurrent/cells.py` has the same in XLA.
#pragma once

#include <array>

#include "exponential.h"

namespace jaxops {

enum class Cell : uint8_t { kLstm, kGru, kTanh, kRelu };

constexpr int kMaxGates = 4;

constexpr int gates_of(Cell cell) { return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1; }

using Units = Vec<float>;

// A function's value and its slope.
struct Gate {
  Units value;
  Units slope;
};

JAXOPS_INLINE Gate sigmoid(Units x) {
  const Units small = exponential<float>(-magnitude(x));
  const Units large = 1 / (1 + small);
  return {x < 0 ? small * large : large, small * large * large};
}

JAXOPS_INLINE Gate hyperbolic_tangent(Units x) {
  const Units small = exponential<float>(-2 * magnitude(x));
  const Units share = 1 / (1 + small);
  const Units far = (1 - small) * share;
  // Near 0 that cancels, and Taylor's series has all the digits.
  const Units square = x * x;
  auto series = splat<Units>(-1382.0F / 155925);
  for (const float term : {62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3}) {
    series = series * square + term;
  }
  return {square < 0.1F ? x + x * square * series : (x < 0 ? -far : far),
          4 * small * share * share};
}

// The terms are the affine maps of the input and of the hidden state. Only a GRU keeps them apart;
// for the others, `of_input` holds their sum.
struct Terms {
  std::array<Units, kMaxGates> of_input;
  std::array<Units, kMaxGates> of_state;
};

struct State {
  Units hidden;
  Units cell;  // Only in an LSTM.
};

JAXOPS_INLINE State advance(Cell kind, const State& state, const Terms& terms) {
  const auto& [x, h] = terms;
  if (kind == Cell::kLstm) {
    const Units cell =
        sigmoid(x[1]).value * state.cell + sigmoid(x[0]).value * hyperbolic_tangent(x[2]).value;
    return {sigmoid(x[3]).value * hyperbolic_tangent(cell).value, cell};
  }
  if (kind == Cell::kGru) {
    const Units update = sigmoid(x[1] + h[1]).value;
    const Units candidate = hyperbolic_tangent(x[2] + sigmoid(x[0] + h[0]).value * h[2]).value;
    return {update * state.hidden + (1 - update) * candidate, Units{}};
  }
  return {kind == Cell::kTanh ? hyperbolic_tangent(x[0]).value : (x[0] <= 0 ? Units{} : x[0]),
          Units{}};
}

// The VJP of `advance`. From the cotangent `g` of the next state, it writes the cotangents of the
// terms, and returns the direct part of the state's. The caller adds the part that flows through
// the terms, which is a matrix product.
JAXOPS_INLINE State advance_vjp(Cell kind, const State& state, const Terms& terms, const State& g,
                                Terms& d_terms) {
  const auto& [x, h] = terms;
  if (kind == Cell::kLstm) {
    const Gate input = sigmoid(x[0]);
    const Gate forget = sigmoid(x[1]);
    const Gate candidate = hyperbolic_tangent(x[2]);
    const Gate output = sigmoid(x[3]);
    const Gate squashed =
        hyperbolic_tangent(forget.value * state.cell + input.value * candidate.value);
    const Units d_cell = g.cell + g.hidden * output.value * squashed.slope;
    d_terms.of_input = {d_cell * candidate.value * input.slope, d_cell * state.cell * forget.slope,
                        d_cell * input.value * candidate.slope,
                        g.hidden * squashed.value * output.slope};
    return {Units{}, d_cell * forget.value};
  }
  if (kind == Cell::kGru) {
    const Gate reset = sigmoid(x[0] + h[0]);
    const Gate update = sigmoid(x[1] + h[1]);
    const Gate candidate = hyperbolic_tangent(x[2] + reset.value * h[2]);
    const Units d_candidate = g.hidden * (1 - update.value) * candidate.slope;
    const Units d_reset = d_candidate * h[2] * reset.slope;
    const Units d_update = g.hidden * (state.hidden - candidate.value) * update.slope;
    d_terms = {{d_reset, d_update, d_candidate}, {d_reset, d_update, d_candidate * reset.value}};
    return {g.hidden * update.value, Units{}};
  }
  d_terms.of_input[0] = kind == Cell::kTanh ? g.hidden * hyperbolic_tangent(x[0]).slope
                                            : (x[0] <= 0 ? Units{} : g.hidden);
  return {Units{}, Units{}};
}

}  // namespace jaxops
