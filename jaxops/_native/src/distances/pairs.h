// The layout of two sets of points and of their per-pair values, for cdist and pdist.
#pragma once

#include "call.h"

namespace jaxops {

template <class T>
struct Points {
  [[nodiscard]] const T* at(int64_t item, int64_t point) const {
    return data + (item * count + point) * features;
  }

  const T* data;
  int64_t count;
  int64_t features;
};

inline bool is_euclidean(const Call& call) {
  require(call.count("p") == 1 || call.count("p") == 2, "a p of 1 or 2");
  return call.count("p") == 2;
}

// Sized by the first two inputs, which are (batch, count, features). If the option "pairs" is
// "all", the pairs' values are (batch, count, count). If it is "upper", both inputs are one set of
// points, and the values are (batch, pairs i < j).
struct Pairs {
  explicit Pairs(const Call& call)
      : is_upper(call.choice<bool>("pairs", {"all", "upper"})),
        items(call.input(0).size(0)),
        rows(call.input(0).size(1)),
        columns(call.input(1).size(1)),
        features(call.input(0).size(2)),
        per_item(is_upper ? rows * (rows - 1) / 2 : rows * columns) {
    require(!is_upper || rows == columns, "one set of points for the upper pairs");
  }

  template <class T>
  [[nodiscard]] Points<T> points(const Array& array, int64_t count) const {
    return {array.as<T>({items, count, features}), count, features};
  }

  template <class T>
  [[nodiscard]] T* values(const Array& array) const {
    return array.as<T>(is_upper ? Shape{items, per_item} : Shape{items, rows, columns});
  }

  [[nodiscard]] int64_t first_column(int64_t row) const { return is_upper ? row + 1 : 0; }

  [[nodiscard]] int64_t index(int64_t item, int64_t row, int64_t column) const {
    return item * per_item + row * columns + column - (is_upper ? (row + 1) * (row + 2) / 2 : 0);
  }

  bool is_upper;
  int64_t items;
  int64_t rows;
  int64_t columns;
  int64_t features;
  int64_t per_item;
};

}  // namespace jaxops
