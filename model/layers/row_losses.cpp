// A cross-entropy together with the projection that gives its logits.

#include "graph/ops/activation.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/matmul.h"
#include "graph/ops/reshape.h"
#include "graph/ops/routing.h"
#include "graph/ops/token_loss.h"
#include "model/layers/parts.h"

namespace ooc {
namespace {

/// logits = rows of (x @ weight' + bias) * factor.
struct Projection {
  TensorId x = 0;
  TensorId weight = 0;
  bool is_transposed = false;
  std::optional<TensorId> bias;
  float factor = 1;
  Point first_row;
};

/// Takes a node that follows the product into the formula. Returns whether it could.
bool take_in(const Node& node, Projection& found) {
  const Shape& y = node.shapes.back();
  if (const auto* slice = op_cast<Slice>(*node.op); slice != nullptr && node.shapes[0].c == y.c) {
    for (int axis = 0; axis < kAxes; ++axis) found.first_row[axis] += slice->start[axis];
    return true;
  }
  if (found.bias) return false;
  if (const auto* line = op_cast<Activation>(*node.op)) {
    found.factor *= line->curve.a;
    return line->curve.kind == Curve::Kind::line && line->curve.b == 0;
  }
  if (op_cast<Add>(*node.op) == nullptr || node.shapes[0] != y || node.shapes[1] != Shape{.c = y.c})
    return false;
  found.bias = node.inputs[1];
  return true;
}

std::optional<Projection> find_projection(const Program& program, TensorId logits) {
  Projection found;
  const Node* node = program.producer_of(logits);
  while (node != nullptr && take_in(*node, found)) node = program.producer_of(node->inputs[0]);
  const auto* product = node == nullptr ? nullptr : op_cast<MatMul>(*node->op);
  if (product == nullptr || program.shape(logits).c == 1) return {};
  found.x = node->inputs[0];
  found.weight = node->inputs[1];
  found.is_transposed = product->geometry.b[Axis::c] == Axis::c;
  if (product->geometry != MatMul::by_weight(node->shapes[0], found.is_transposed).geometry)
    return {};
  return found;
}

std::vector<TensorId> factors_of(Builder& builder, const Projection& found, const Shape& logits) {
  const Program& program = builder.network().program;
  const auto scaled = [&](TensorId x) {
    return found.factor == 1
               ? x
               : builder.apply(Activation::scale(found.factor), {x}, program.shape(x));
  };
  const Shape rows = logits.with_channels(program.shape(found.x).c);
  std::vector factors{scaled(rows == program.shape(found.x)
                                 ? found.x
                                 : builder.apply(Slice(found.first_row), {found.x}, rows)),
                      found.weight};
  if (found.is_transposed) {
    const Shape weight{.n = logits.c, .c = rows.c};
    std::vector<Factor> turn{{logits.c, {Axis::c}, {Axis::n}}};
    if (rows.c > 1) turn.push_back({rows.c, {Axis::n}, {Axis::c}});
    factors.back() =
        builder.apply(Reshape(turn, program.shape(found.weight), weight), {found.weight}, weight);
  }
  if (found.bias) factors.push_back(scaled(*found.bias));
  return factors;
}

}  // namespace

bool comes_from_projection(const Program& program, TensorId logits) {
  return find_projection(program, logits).has_value();
}

TensorId row_losses(Builder& builder, TensorId logits, TensorId labels) {
  const Shape shape = builder.network().program.shape(logits);
  const std::optional<Projection> projection = find_projection(builder.network().program, logits);
  std::vector operands = projection ? factors_of(builder, *projection, shape) : std::vector{logits};
  const auto op = std::make_shared<LogitSums>(operands.size());
  operands.insert(operands.begin(), labels);
  const Shape rows = shape.with_channels(1);
  const std::vector<TensorId> sums = builder.apply_each(op, operands, {rows, rows, rows});
  const TensorId largest = builder.apply(Detach(), {sums[0]}, rows);
  return sum_of(builder, difference_of(builder, largest, sums[2]),
                builder.apply(Activation({Curve::Kind::log}), {sums[1]}, rows));
}

}  // namespace ooc
