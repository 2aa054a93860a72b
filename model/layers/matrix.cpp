// The layers that multiply by a matrix, or look up its rows.
#include <fmt/format.h>

#include <cmath>

#include "base/limits.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/convolution.h"
#include "graph/ops/embedding.h"
#include "graph/ops/matmul.h"
#include "model/layers/registry.h"
#include "model/rearranging.h"

namespace ooc {
namespace {

/// With one vector a sample it is a convolution of one pixel, whose weights the planner streams.
TensorId times_weight(Builder& layer, const Value& x, TensorId weight, bool transposed, Shape y) {
  if (x.rank() == 1) {
    const auto pass = transposed ? Convolution::Pass::input_gradient : Convolution::Pass::forward;
    return layer.apply(Convolution(pass, {}), {x.id, weight}, y);
  }
  return layer.apply(MatMul::by_weight(x.shape, transposed), {x.id, weight}, y);
}

Value build_linear(Builder& layer) {
  const Fields& fields = layer.fields();
  const Value x = with_channels_along(layer, layer.input(), layer.input().rank() - 1);
  const int inputs = x.shape.c;
  const int outputs = fields.integer("out_features", {1, limits::kDimension});
  const bool transposed = fields.flag("transposed", false);
  const Initial initial{.spread = static_cast<float>(1 / std::sqrt(inputs))};
  const TensorId weight = layer.parameter(
      "weight", transposed ? Dims{inputs, outputs} : Dims{outputs, inputs}, initial);
  Value y{.shape = x.shape.with_channels(outputs), .axes = x.axes};
  y.id = times_weight(layer, x, weight, transposed, y.shape);
  if (fields.flag("bias", true))
    y.id = layer.apply(Add(), {y.id, layer.parameter("bias", {outputs}, initial)}, y.shape);
  return y;
}

/// The sizes of a @ b. Fails unless the two fit.
Dims product_dims(const Fields& fields, const Value& a, const Value& b) {
  const auto fail = [&](const char* reason) {
    fields.fail(fmt::format("cannot multiply {} by {}: {}", a.describe(), b.describe(), reason));
  };
  if (a.rank() != b.rank() || a.rank() < 2)
    fail(R"(they need the same number of sizes, and at least two. Use "reshape".)");
  Dims dims = a.dims();
  const Dims other = b.dims();
  if (dims.back() != other[b.rank() - 2])
    fail(
        R"(the last size of the first must equal the second to last of the other. Use "permute".)");
  dims.back() = other.back();
  for (std::size_t index = 0; index + 2 < dims.size(); ++index) {
    if (dims[index] != other[index] && std::min(dims[index], other[index]) > 1)
      fail("each pair of sizes before the last two must be equal, or have a 1 in it.");
    dims[index] = std::max(dims[index], other[index]);
  }
  return dims;
}

Value build_matmul(Builder& layer) {
  if (layer.inputs().size() != 2) layer.fields().fail(R"(needs two "inputs". List their names.)");
  const Dims dims = product_dims(layer.fields(), layer.inputs()[0], layer.inputs()[1]);
  const std::size_t row = dims.size() - 2;
  const std::size_t column = dims.size() - 1;
  const auto as_matrices = [&](const Value& x) {
    return x.axes[row] == Axis::c ? x : with_channels_along(layer, x, column);
  };
  const Value a = as_matrices(layer.inputs()[0]);
  const Value b = as_matrices(layer.inputs()[1]);

  Value y{.axes = a.axes};
  if (y.axes[row] == Axis::c) std::swap(y.axes[row], y.axes[column]);
  y.shape = shape_of(std::max(a.shape.n, b.shape.n), dims, y.axes);
  MatMulGeometry geometry{.a = {}, .rows = y.axes[row]};
  for (std::size_t index = 0; index < dims.size(); ++index) {
    geometry.a[a.axes[index]] = index == column ? kDepthLoop : y.axes[index];
    geometry.b[b.axes[index]] = index == row ? kDepthLoop : y.axes[index];
  }
  y.id = layer.apply(MatMul(MatMul::Pass::forward, geometry), {a.id, b.id}, y.shape);
  return y;
}

Value build_embedding(Builder& layer) {
  const Fields& fields = layer.fields();
  const Value& ids = layer.input();
  if (ids.classes == 0) {
    fields.fail(R"(needs ids. Name an input that has "classes" in this layer's "inputs".)");
  }
  const int rows = fields.integer("num_embeddings", {1, limits::kDimension}, ids.classes);
  if (rows < ids.classes) {
    fields.fail(fmt::format(
        R"("num_embeddings" is {}, but its input has {} "classes". Make the two equal.)", rows,
        ids.classes));
  }
  const int channels = fields.integer("embedding_dim", {1, limits::kDimension});
  const int fixed_row =
      fields.has("padding_idx")
          ? (fields.integer("padding_idx", {-1.0 * rows, rows - 1.0}) + rows) % rows
          : -1;
  const TensorId table = layer.parameter("weight", {rows, channels},
                                         {.spread = 1, .is_normal = true, .zero_row = fixed_row});
  const Shape y = ids.shape.with_channels(channels).as(ElementType::f32);
  return {layer.apply(Embedding(fixed_row), {ids.id, table}, y), y, row_major(ids.rank())};
}

}  // namespace

std::vector<LayerDefinition> matrix_layers() {
  return {in_any_arrangement({"linear", {"out_features", "bias", "transposed"}, build_linear}),
          in_any_arrangement({.op = "matmul", .build = build_matmul, .broadcasts = true}),
          {.op = "embedding",
           .attributes = {"num_embeddings", "embedding_dim", "padding_idx"},
           .build = build_embedding,
           .takes_labels = true}};
}

}  // namespace ooc
