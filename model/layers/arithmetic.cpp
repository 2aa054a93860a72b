#include <fmt/format.h>

#include "graph/ops/activation.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/reduction.h"
#include "model/layers/parts.h"
#include "model/layers/registry.h"
#include "model/rearranging.h"

namespace ooc {
namespace {

/// Each pair of sizes must be equal, or have a 1 in it.
template <class Operation>
TensorId combine(Builder& builder, TensorId a, TensorId b) {
  const Program& program = builder.network().program;
  const Shape first = program.shape(a);
  const Shape second = program.shape(b);
  Shape shape;
  for (int axis = 0; axis < kAxes; ++axis) shape[axis] = std::max(first[axis], second[axis]);
  if (first.c != shape.c) a = builder.apply(Broadcast(), {a}, first.with_channels(shape.c));
  if (second.c != shape.c) b = builder.apply(Broadcast(), {b}, second.with_channels(shape.c));
  return builder.apply(Operation(), {a, b}, shape);
}

void check_broadcasting(const Builder& layer, const Value& a, const Value& b) {
  const auto fit = [](std::int64_t x, std::int64_t y) { return x == y || std::min(x, y) == 1; };
  if (std::ranges::equal(a.dims(), b.dims(), fit)) return;
  layer.fields().fail(fmt::format(
      "cannot combine {} and {}: they need the same number of sizes, each pair equal or with "
      "a 1 in it. Check the layers' padding, or use \"reshape\".",
      a.describe(), b.describe()));
}

template <class Operation>
Value build_combination(Builder& layer) {
  const std::vector<Value>& inputs = layer.inputs();
  if (inputs.size() < 2) layer.fields().fail("needs two or more \"inputs\". List their names.");
  for (const Value& next : inputs) check_broadcasting(layer, inputs.front(), next);
  const Arrangement& axes =
      std::ranges::max_element(inputs, {}, [](const Value& x) { return x.shape.elements(); })->axes;
  Value result = arranged(layer, inputs.front(), axes);
  for (const Value& next : std::span(inputs).subspan(1)) {
    check_broadcasting(layer, result, next);
    result.id = combine<Operation>(layer, result.id, arranged(layer, next, axes).id);
    result.shape = layer.network().program.shape(result.id);
  }
  return result;
}

Value build_parameter(Builder& layer) {
  Value value = layer.read_sample_shape("shape");
  Dims dims = value.dims();
  if (value.rank() > 1) dims.insert(dims.begin(), 1);
  value.id = layer.parameter("weight", dims, {{layer.fields().real("init", {}, 0)}});
  value.shape = layer.network().program.shape(value.id);
  return value;
}

}  // namespace

TensorId sum_of(Builder& builder, TensorId a, TensorId b) { return combine<Add>(builder, a, b); }

TensorId difference_of(Builder& builder, TensorId a, TensorId b) {
  const Shape shape = builder.network().program.shape(b);
  return combine<Add>(builder, a, builder.apply(Activation::scale(-1), {b}, shape));
}

TensorId product_of(Builder& builder, TensorId a, TensorId b) {
  return combine<Multiply>(builder, a, b);
}

TensorId maximum_of(Builder& builder, TensorId a, TensorId b) {
  return combine<Maximum>(builder, a, b);
}

std::vector<LayerDefinition> arithmetic_layers() {
  return {
      in_any_arrangement({.op = "add", .build = build_combination<Add>, .broadcasts = true}),
      in_any_arrangement({.op = "mul", .build = build_combination<Multiply>, .broadcasts = true}),
      in_any_arrangement(
          {.op = "maximum", .build = build_combination<Maximum>, .broadcasts = true}),
      in_any_arrangement({"parameter", {"shape", "init"}, build_parameter})};
}

}  // namespace ooc
