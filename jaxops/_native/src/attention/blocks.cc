// Reading attention's operands, masking scores, and multiplying blocks.
#include "attention/blocks.h"

namespace jaxops {
namespace {

Shape shape_of(const Array& array) {
  require(array.shape.size() == 4 && array.elements() > 0, "four axes, none of them empty");
  return array.shape;
}

}  // namespace

template <class T>
Operands<T>::Operands(const Call& call)
    : query_shape(shape_of(call.input(0))),
      key_shape(shape_of(call.input(1))),
      value_shape(shape_of(call.input(2))),
      q(call.input(0).as<T>(query_shape)),
      k(call.input(1).as<T>({query_shape[0], key_shape[1], key_shape[2], query_shape[3]})),
      v(call.input(2).as<T>({query_shape[0], key_shape[1], key_shape[2], value_shape[3]})),
      scale(static_cast<T>(call.number("scale"))),
      is_causal_(call.flag("causal")) {
  require(query_shape[2] % key_shape[2] == 0, "equally many heads in each group");
  if (!call.flag("masked")) return;
  const Array& mask = call.input(inputs++);
  const Shape sizes = shape_of(mask);
  const Shape whole = {query_shape[0], query_shape[2], query_shape[1], key_shape[1]};
  for (size_t axis = 0; axis < 4; ++axis) {
    require(sizes[axis] == 1 || sizes[axis] == whole[axis], "a mask that broadcasts");
    mask_pitches_[axis] = sizes[axis] == 1 ? 0 : mask.elements(axis + 1);
  }
  if (mask.dtype == DType::kBool) {
    flags_ = static_cast<const uint8_t*>(mask.data);
  } else {
    biases_ = mask.as<T>(sizes);
  }
}

template <class T>
Shape Operands<T>::result_shape() const {
  return {query_shape[0], query_shape[1], query_shape[2], value_shape[3]};
}

template <class T>
Shape Operands<T>::statistics_shape() const {
  return {query_shape[0], query_shape[2], query_shape[1]};
}

template <class T>
int64_t Operands<T>::mask_offset(int64_t head, int64_t query, int64_t key) const {
  return head / query_shape[2] * mask_pitches_[0] + head % query_shape[2] * mask_pitches_[1] +
         query * mask_pitches_[2] + key * mask_pitches_[3];
}

template <class T>
bool Operands<T>::is_visible(int64_t head, int64_t query, int64_t key) const {
  if (is_causal_ && key > query) return false;
  if (flags_ != nullptr) return flags_[mask_offset(head, query, key)] != 0;
  return biases_ == nullptr || biases_[mask_offset(head, query, key)] != -kInfinity<T>;
}

template <class T>
void Operands<T>::to_scores(int64_t head, int64_t query, Range keys, T* __restrict row) const {
  const int64_t count =
      is_causal_ ? std::clamp<int64_t>(query + 1 - keys.begin, 0, keys.size()) : keys.size();
  const T factor = scale;
  // These loops have no branch, so the compiler vectorises them.
  const auto apply = [&](const auto* mask, auto combine) JAXOPS_INLINE_LAMBDA {
    mask += mask_offset(head, query, keys.begin);
    for (int64_t j = 0; j < count; ++j) row[j] *= factor;
    if (mask_pitches_[3] == 0) {
      for (int64_t j = 0; j < count; ++j) row[j] = combine(row[j], *mask);
    } else {
      for (int64_t j = 0; j < count; ++j) row[j] = combine(row[j], mask[j]);
    }
  };
  if (flags_ != nullptr) {
    apply(flags_, [](T score, uint8_t flag) { return flag != 0 ? score : -kInfinity<T>; });
  } else if (biases_ != nullptr) {
    apply(biases_, [](T score, T bias) { return (bias == -kInfinity<T> ? 0 : score) + bias; });
  } else {
    for (int64_t j = 0; j < count; ++j) row[j] *= factor;
  }
  std::fill(row + count, row + round_up(keys.size(), kLanes<T>), -kInfinity<T>);
}

template <class T>
void PackedColumns<T>::pack(Matrix<const T> matrix) {
  depth_ = matrix.width;
  T* packed = buffer_.reserve(round_up(matrix.length, kPanelWidth<T>) * depth_);
  pack_panels(matrix.data, depth_, 1, matrix.length, matrix.pitch, packed);
}

template <class T>
void PackedColumns<T>::dot_products(Matrix<const T> left, Range range, T* products) const {
  const Offsets rows = evenly_spaced(left.length, left.pitch);
  const Offsets terms = evenly_spaced(depth_, 1);
  const Offsets places = evenly_spaced(left.length, kScorePitch);
  const Panels panels = panels_of<T>(depth_, round_up(range.size(), kLanes<T>));
  multiply<T>({left.data, rows.data(), terms.data(), depth_, buffer_.data() + range.begin * depth_,
               panels, products, places.data(), left.length});
}

template <class T>
void PackedRows<T>::pack(Matrix<const T> matrix) {
  matrix_ = matrix;
  panels_ = panels_of<T>(matrix.length, matrix.width);
  const int64_t size = round_up(matrix.width, kPanelWidth<T>) * matrix.length;
  T* packed = buffer_.reserve(size);
  pack_panels(matrix.data, matrix.length, matrix.pitch, matrix.width, 1, packed);
  not_finite_.clear();
  Mask<Vec<T>> found{};
  for (int64_t i = 0; i < size; i += kLanes<T>) found |= is_nan(load<Vec<T>>(packed + i) * 0);
  if (!any(found)) return;
  const auto is_not_finite = [](T value) { return !std::isfinite(value); };
  std::replace_if(packed, packed + size, is_not_finite, 0);
  for (int64_t i = 0; i < matrix.length; ++i) {
    if (std::any_of(matrix.row(i), matrix.row(i) + matrix.width, is_not_finite))
      not_finite_.push_back(i);
  }
}

template <class T>
void PackedRows<T>::add_finite(Matrix<T> sums, Weights<T> weights, Range range) const {
  const Offsets rows = evenly_spaced(sums.length, weights.row_pitch);
  const Offsets terms = evenly_spaced(range.size(), weights.term_pitch);
  const Offsets places = evenly_spaced(sums.length, sums.pitch);
  multiply<T>({weights.data, rows.data(), terms.data(), range.size(),
               buffer_.data() + range.begin * kPanelWidth<T>, panels_, sums.data, places.data(),
               sums.length, true});
}

template class Operands<float>;
template class Operands<double>;
template class PackedColumns<float>;
template class PackedColumns<double>;
template class PackedRows<float>;
template class PackedRows<double>;

}  // namespace jaxops
