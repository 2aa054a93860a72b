#include <fmt/format.h>

#include "graph/ops/activation.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/reduction.h"
#include "model/layers/parts.h"
#include "model/layers/registry.h"

namespace ooc {
namespace {

/// Each pair of sizes must be equal, or have a 1 in it.
template <class Operation>
TensorId combine(Builder& builder, TensorId a, TensorId b) {
  const Program& program = builder.network().program;
  const Shape first = program.shape(a);
  const Shape second = program.shape(b);
  const Shape shape{std::max(first.n, second.n), std::max(first.h, second.h),
                    std::max(first.w, second.w), std::max(first.c, second.c)};
  if (first.c != shape.c) a = builder.apply(Broadcast(), {a}, first.with_channels(shape.c));
  if (second.c != shape.c) b = builder.apply(Broadcast(), {b}, second.with_channels(shape.c));
  return builder.apply(Operation(), {a, b}, shape);
}

void check_broadcasting(const Builder& layer, const Value& a, const Value& b) {
  const auto fits = [&](int Shape::*axis) {
    return a.shape.*axis == b.shape.*axis || std::min(a.shape.*axis, b.shape.*axis) == 1;
  };
  if (a.is_image == b.is_image && fits(&Shape::h) && fits(&Shape::w) && fits(&Shape::c)) return;
  layer.fields().fail(fmt::format(
      "cannot combine {} and {}: they need the same number of sizes, each pair equal or with "
      "a 1 in it. Check the layers' padding, or use \"reshape\".",
      a.describe(), b.describe()));
}

template <class Operation>
Value build_combination(Builder& layer) {
  const std::vector<Value>& inputs = layer.inputs();
  if (inputs.size() < 2) layer.fields().fail("needs two or more \"inputs\". List their names.");
  Value result = inputs.front();
  for (const Value& next : std::span(inputs).subspan(1)) {
    check_broadcasting(layer, result, next);
    result.id = combine<Operation>(layer, result.id, next.id);
    result.shape = layer.network().program.shape(result.id);
  }
  return result;
}

Value build_parameter(Builder& layer) {
  Value value = layer.read_sample_shape("shape");
  const Shape shape = value.shape;
  value.id =
      layer.parameter("weight", value.is_image ? Dims{1, shape.c, shape.h, shape.w} : Dims{shape.c},
                      {{layer.fields().real("init", {}, 0)}});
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

std::vector<LayerDefinition> arithmetic_layers() {
  return {{.op = "add", .build = build_combination<Add>, .broadcasts = true},
          {.op = "mul", .build = build_combination<Multiply>, .broadcasts = true},
          {.op = "maximum", .build = build_combination<Maximum>, .broadcasts = true},
          {"parameter", {"shape", "init"}, build_parameter}};
}

}  // namespace ooc
