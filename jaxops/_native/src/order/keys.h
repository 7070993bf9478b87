// Reading floats and integers as signed integers that sort in the same order.
#pragma once

#include "call.h"
#include "simd.h"

namespace jaxops {

// The keys of an array whose elements are as wide as `Key`. NaN is the largest float, and -0 equals
// 0. Only integer arithmetic is used, so no key depends on whether the thread flushes subnormals.
template <class Key>
class Keys {
 public:
  using Float = std::conditional_t<sizeof(Key) == sizeof(float), float, double>;

  // With `flushes`, subnormal numbers equal 0, as they do in XLA's comparisons.
  Keys(const Array& x, bool descending, bool flushes)
      : is_float_(x.dtype == kDTypeOf<Float>),
        data_(is_float_ ? reinterpret_cast<const Key*>(x.as<Float>(x.shape)) : x.as<Key>(x.shape)),
        smallest_(flushes ? kSmallestNormal : 0),
        flip_(descending ? -1 : 0) {}

  // Writes the keys of a range of elements.
  JAXOPS_INLINE void write(Range range, Key* keys) const {
    const Keys own = *this;  // A copy, which no write can alias.
    int64_t i = range.begin;
    for (; i + kLanes<Key> <= range.end; i += kLanes<Key>) {
      store(keys + (i - range.begin), own.at<Vec<Key>>(i));
    }
    for (; i < range.end; ++i) keys[i - range.begin] = own.at<Key>(i);
  }

  [[nodiscard]] JAXOPS_INLINE Key lowest(Range range) const {
    const auto lower = [](auto a, auto b) JAXOPS_INLINE_LAMBDA { return a < b ? a : b; };
    auto lanes = splat<Vec<Key>>(kHighest);
    int64_t i = range.begin;
    for (; i + kLanes<Key> <= range.end; i += kLanes<Key>) lanes = lower(lanes, at<Vec<Key>>(i));
    Key result = fold_lanes(lanes, lower);
    for (; i < range.end; ++i) result = lower(result, at<Key>(i));
    return result;
  }

 private:
  static constexpr Key kHighest = std::numeric_limits<Key>::max();
  static constexpr Key kSmallestNormal = Key{1} << (std::numeric_limits<Float>::digits - 1);
  static constexpr Key kInfinite = kHighest - (kSmallestNormal - 1);

  template <class V>
  [[nodiscard]] JAXOPS_INLINE V at(int64_t i) const {
    V key = load<V>(data_ + i);
    if (is_float_) {
      const V size = key & kHighest;
      key = key < 0 ? -size : size;
      key = size < smallest_ ? V{} : key;
      key = size > kInfinite ? splat<V>(kHighest) : key;
    }
    return key ^ flip_;
  }

  bool is_float_;
  const Key* data_;
  Key smallest_;
  Key flip_;
};

}  // namespace jaxops
