// Reading a graph kernel's operands from its call, and splitting their features into heads.
#include "graphs/tables.h"

#include <algorithm>
#include <optional>

namespace jaxops {
namespace {

using Arrays = std::array<const Array*, kNumTables>;
using Pattern = std::array<bool, kNumTables>;

Op op_named(const Call& call, const std::string& name) {
  return call.choice<Op>(name, {"add", "sub", "mul", "div"});
}

// The shape that the tables and the first output broadcast to, with size 1 for the axis of rows.
Shape broadcast(const Arrays& arrays, const Array& output) {
  Shape shape = output.shape;
  for (const Array* array : arrays) {
    if (array == nullptr) continue;
    require(array->shape.size() == shape.size(), "tables of one rank");
    require(array->dtype == output.dtype, "tables of one dtype");
    for (size_t axis = 1; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) shape[axis] = array->shape[axis];
      require(array->shape[axis] == shape[axis] || array->shape[axis] == 1,
              "features that broadcast");
    }
  }
  shape[0] = 1;
  return shape;
}

Pattern broadcast_along(const Arrays& arrays, size_t axis) {
  Pattern pattern{};
  std::transform(arrays.begin(), arrays.end(), pattern.begin(),
                 [&](const Array* array) { return array != nullptr && array->shape[axis] == 1; });
  return pattern;
}

// The offset of each head in a row, where the feature axes before `end` index the heads.
std::vector<int64_t> head_starts(const Array& array, const Shape& full, size_t end) {
  std::vector<int64_t> starts = {0};
  for (size_t axis = 1; axis < end; ++axis) {
    const int64_t step = array.shape[axis] == 1 ? 0 : array.elements(axis + 1);
    std::vector<int64_t> longer;
    for (const int64_t start : starts) {
      for (int64_t i = 0; i < full[axis]; ++i) longer.push_back(start + i * step);
    }
    starts = std::move(longer);
  }
  return starts;
}

}  // namespace

Tables::Tables(const Call& call, const Array* by_edge, std::array<int64_t, 3> rows_by_role)
    : formula{{}, op_named(call, "op"), op_named(call, "compared_op")}, rows(rows_by_role) {
  Arrays arrays{};
  size_t name = 0;
  size_t input = 2;
  for (const char* option : {"first", "second", "divisor", "x", "y", "best", "partner", "counts"}) {
    Access& access = formula.access[name];
    access.role = call.choice<Role>(option, {"owner", "neighbour", "edge", "none"});
    arrays[name++] = access.exists() ? &call.input(input++) : nullptr;
  }
  arrays[kByEdge] = by_edge;
  if (by_edge != nullptr) formula.access[kByEdge].role = Role::kEdge;
  require((arrays[kX] == nullptr) == (arrays[kBest] == nullptr), "x and best together");
  require(!call.output(0).shape.empty(), "an output with rows");

  const Shape full = broadcast(arrays, call.output(0));
  features.assign(full.begin() + 1, full.end());
  std::optional<Pattern> pattern;
  size_t end = full.size();
  for (; end > 1; --end) {
    if (full[end - 1] == 1) continue;
    if (pattern && *pattern != broadcast_along(arrays, end - 1)) break;
    pattern = broadcast_along(arrays, end - 1);
    head_width *= full[end - 1];
  }
  for (size_t axis = 1; axis < end; ++axis) heads *= full[axis];

  for (name = 0; name < kNumTables; ++name) {
    const Array* array = arrays[name];
    if (array == nullptr) continue;
    int64_t& count = rows[static_cast<size_t>(formula.access[name].role)];
    if (count < 0) count = array->size(0);
    require(array->size(0) == count, "a row for each owner, neighbour or edge");
    formula.access[name].is_broadcast = !pattern || (*pattern)[name];
    tables[name] = {array->data, array->elements(1), head_starts(*array, full, end)};
  }
  require(arrays[kCounts] == nullptr ||
              (formula.access[kCounts].role == Role::kOwner && tables[kCounts].stride == 1),
          "one count for each owner");
}

Shape Tables::shape() const {
  Shape shape = features;
  shape.insert(shape.begin(), rows[0]);
  return shape;
}

}  // namespace jaxops
