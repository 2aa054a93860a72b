// Operators that read shapes, or that only move or repeat elements.
#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "formats/onnx/layout.h"
#include "formats/onnx/operators.h"

namespace ooc::onnx_import {
namespace {

/// Drops the batch from a result's shape.
Dims sample_of(Translation& node, const Dims& dims) {
  node.check_dims(dims);
  if (dims.empty() || dims.front() != node.batch()) {
    node.refuse_moved_batch();
  }
  if (product_of(dims) == 0) node.refuse("data with no elements");
  return {dims.begin() + 1, dims.end()};
}

void give_reshaped(Translation& node, const Dims& dims) {
  node.check_dims(dims);
  if (const Dims from = node.dims_of(0); product_of(dims) != product_of(from)) {
    node.fail(fmt::format("{} cannot be reshaped to {}. Check the input's shape.",
                          describe_dims(from), describe_dims(dims)));
  }
  if (node.is<Constant>(0)) return node.give(reshaped(node, node.constant(0), dims));
  const Data& x = node.samples(0);
  if (dims.size() == 1 && dims[0] != node.batch()) return node.give(Rows{x, true});
  if (dims.size() != 2 || dims[0] == node.batch() || dims[0] % node.batch() != 0)
    return node.give(x.seen_as(x.view.reshaped(sample_of(node, dims))));
  const bool keeps_rows = x.rank() > 0 && x.dims().back() == dims[1];
  node.give(Rows{keeps_rows ? x : x.seen_as(x.view.reshaped({dims[0] / node.batch(), dims[1]}))});
}

Dims dims_after_reshaping(Translation& node) {
  const Dims from = node.dims_of(0);
  Dims dims = node.required_integers("shape", 1);
  for (std::size_t axis = 0; axis < std::min(dims.size(), from.size()); ++axis) {
    if (dims[axis] == 0 && !node.flag("allowzero")) dims[axis] = from[axis];
  }
  if (const auto open = std::ranges::find(dims, -1); open != dims.end()) {
    *open = 1;
    node.check_dims(dims);
    *open = product_of(from) / std::max<std::int64_t>(product_of(dims), 1);
  }
  return dims;
}

Dims dims_after_flatten(Translation& node) {
  const Dims from = node.dims_of(0);
  const std::int64_t position = node.integer("axis", 1);
  const int axis = node.axis(position, from.size() + (position < 0 ? 0 : 1));
  return {product_of(std::span(from).first(axis)), product_of(std::span(from).subspan(axis))};
}

std::set<int> axes_among(Translation& node, const Dims& positions, std::size_t rank) {
  std::set<int> axes;
  for (const std::int64_t position : positions) axes.insert(node.axis(position, rank));
  return axes;
}

Dims dims_after_squeeze(Translation& node) {
  const Dims from = node.dims_of(0);
  const std::optional<Dims> listed = node.integers("axes", 1);
  const std::set<int> axes = axes_among(node, listed.value_or(Dims{}), from.size());
  Dims dims;
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if (listed ? !axes.contains(axis) : from[axis] != 1) dims.push_back(from[axis]);
  }
  return dims;
}

Dims dims_after_unsqueeze(Translation& node) {
  Dims dims = node.dims_of(0);
  const Dims listed = node.required_integers("axes", 1);
  for (const int axis : axes_among(node, listed, dims.size() + listed.size())) {
    dims.insert(dims.begin() + std::min<std::int64_t>(axis, std::ssize(dims)), 1);
  }
  return dims;
}

void import_reshape(Translation& node) {
  if (node.op() == "Unsqueeze" && node.is<Data>(0) && node.batch() > 1 &&
      node.required_integers("axes", 1) == Dims{0})
    return node.give(Stack{{node.data(0)}});
  give_reshaped(node, dims_after_reshape(node));
}

void import_transpose(Translation& node) {
  Axes order = order_of_transpose(node);
  if (node.is<Constant>(0)) return node.give(transposed(node, node.constant(0), order));
  const Moved x = node.moved(0);
  const auto batch = std::ranges::find(order, x.batch_axis);
  const auto batch_axis = static_cast<int>(batch - order.begin());
  order.erase(batch);
  for (int& axis : order) axis -= static_cast<int>(axis > x.batch_axis);
  node.give_moved({transposed(node, x.samples, order), batch_axis});
}

void give_tiled(Translation& node, const Dims& repeats) {
  const Dims from = node.dims_of(0);
  if (repeats.size() != from.size()) node.refuse_moved_batch();
  node.check_dims(repeats);
  const auto bulk = [](Dims sizes) {
    std::ranges::replace(sizes, 0, 1);
    return product_of(sizes);
  };
  node.check_dims({bulk(from), bulk(repeats)});  // Before the products can overflow.
  Dims dims = from;
  std::ranges::transform(from, repeats, dims.begin(), std::multiplies<>());
  if (node.is<Data>(0)) {
    sample_of(node, dims);
    return node.give(tiled(node, node.data(0), {repeats.begin() + 1, repeats.end()}));
  }
  Constant result = node.loaded(node.constant(0));
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    const std::int64_t inner = product_of(std::span(from).subspan(axis));
    const std::int64_t outer = product_of(std::span(dims).first(axis));
    result = strided(node, result, {outer, repeats[axis], inner}, {inner, 0, 1});
  }
  node.give(reshaped(node, result, dims));
}

void import_tile(Translation& node) { give_tiled(node, node.required_integers("repeats", 1)); }

void import_expand(Translation& node) {
  const Dims from = node.dims_of(0);
  Dims dims = broadcast(node, from, node.required_integers("shape", 1));
  if (node.is<Constant>(0)) return node.give(expanded(node, node.constant(0), dims));
  for (std::size_t axis = 0; axis < from.size(); ++axis) dims[axis] /= from[axis];
  give_tiled(node, dims);
}

void import_blocks(Translation& node) {
  const Data& x = node.data(0);
  const std::int64_t side = std::clamp<std::int64_t>(node.integer("blocksize", 0), 0, 1 << 20);
  if (x.rank() != 3 || side == 0) node.refuse("blocks of anything but [N, C, H, W]");
  const std::int64_t c = x.dims()[0];
  const std::int64_t h = x.dims()[1];
  const std::int64_t w = x.dims()[2];
  const bool by_channel = node.text("mode", "DCR") == "CRD";
  const bool spreads = node.op() == "DepthToSpace";
  const std::int64_t fewer = c / (side * side);
  Dims parts{c, h / side, side, w / side, side};
  Axes order = by_channel ? Axes{0, 2, 4, 1, 3} : Axes{2, 4, 0, 1, 3};
  if (spreads) {
    parts = by_channel ? Dims{fewer, side, side, h, w} : Dims{side, side, fewer, h, w};
    order = inverse_of(order);
  }
  if (count_of(parts) != count_of(x.dims())) {
    node.fail(fmt::format("blocks of {} do not divide {}. Check the input's shape.", side,
                          describe_dims(x.dims())));
  }
  const Data y = transposed(node, x.seen_as(x.view.reshaped(parts)), order);
  node.give(y.seen_as(y.view.reshaped(spreads ? Dims{fewer, h * side, w * side}
                                              : Dims{c * side * side, h / side, w / side})));
}

void import_shape(Translation& node) {
  const Dims dims = node.dims_of(0);
  const auto bound = [&](const char* name, std::int64_t fallback) {
    const std::int64_t position = node.integer(name, fallback);
    return std::clamp<std::int64_t>(position < 0 ? position + std::ssize(dims) : position, 0,
                                    std::ssize(dims));
  };
  const std::int64_t start = bound("start", 0);
  const std::int64_t end = std::max(start, bound("end", std::ssize(dims)));
  node.give(Constant{Type::int64,
                     {end - start},
                     Elements(std::vector<double>(dims.begin() + start, dims.begin() + end))});
}

void import_size(Translation& node) {
  node.give(Constant{Type::int64, {}, Elements({count_of(node.dims_of(0))})});
}

void import_identity(Translation& node) { node.give(node.input(0)); }

Operator on_both(const char* name, const Import& import) { return {name, import, import}; }

}  // namespace

Dims dims_after_reshape(Translation& node) {
  if (node.op() == "Reshape") return dims_after_reshaping(node);
  if (node.op() == "Flatten") return dims_after_flatten(node);
  return node.op() == "Squeeze" ? dims_after_squeeze(node) : dims_after_unsqueeze(node);
}

Axes order_of_transpose(Translation& node) {
  const std::size_t rank = node.dims_of(0).size();
  Axes order = axes_in_order(rank);
  std::ranges::reverse(order);
  if (const auto listed = node.integers("perm")) {
    if (listed->size() != rank || axes_among(node, *listed, rank).size() != rank) {
      node.fail(R"("perm" must name each axis once. Export the model again.)");
    }
    std::ranges::transform(*listed, order.begin(),
                           [&](auto axis) { return node.axis(axis, rank); });
  }
  return order;
}

std::vector<Operator> shape_operators() {
  return {{"DepthToSpace", import_blocks},        {"SpaceToDepth", import_blocks},
          on_both("Expand", import_expand),       on_both("Flatten", import_reshape),
          on_both("Identity", import_identity),   on_both("Reshape", import_reshape),
          on_both("Shape", import_shape),         on_both("Size", import_size),
          on_both("Squeeze", import_reshape),     on_both("Tile", import_tile),
          on_both("Transpose", import_transpose), on_both("Unsqueeze", import_reshape)};
}

}  // namespace ooc::onnx_import
