// The operators of a traced model that work on elements, or reduce them.

#include <cmath>

#include "formats/onnx/operators.h"
#include "formats/onnx/tracing.h"

namespace ooc::onnx_import {
namespace {

using traced::Combine;
using TraceRule = TraceRules::mapped_type;
using CurveKind = Curve::Kind;

bool is_real(Type type) { return type == Type::float32 || type == Type::float64; }

TraceRule curve_rule(CurveKind kind, float a = 0) {
  return [=](TracedNode& t) { t.give(t.trace.map(t.id(0), {kind, a})); };
}

TraceRule comparison(Combine kind, bool is_reversed = false) {
  return [=](TracedNode& t) {
    t.give(t.trace.combine(kind, t.id(is_reversed ? 1 : 0), t.id(is_reversed ? 0 : 1)),
           Type::boolean);
  };
}

/// Over all inputs, each times `sign`, as the result is.
TraceRule combination(Combine kind, double sign = 1) {
  return [=](TracedNode& t) {
    TraceId result = t.trace.scale(t.id(0), sign);
    for (std::size_t index = 1; index < t.node.input_count(); ++index)
      result = t.trace.combine(kind, result, t.trace.scale(t.id(index), sign));
    t.give(t.trace.scale(result, sign));
  };
}

TraceId negation(TracedNode& t, TraceId x) { return t.trace.map(x, {CurveKind::is_zero}); }

void trace_cast(TracedNode& t) {
  const Type type = t.node.op() == "CastLike"
                        ? t.type(1)
                        : as_computed(static_cast<Type>(
                              std::clamp<std::int64_t>(t.node.integer("to", 0), 0, 255)));
  if (type == Type::boolean && t.type(0) != type)
    return t.give(negation(t, negation(t, t.id(0))), type);
  t.give(is_real(t.type(0)) && !is_real(type) ? t.trace.truncate(t.id(0)) : t.id(0), type);
}

void trace_division(TracedNode& t) {
  if (is_real(t.type(0))) return t.give(t.trace.combine(Combine::divide, t.id(0), t.id(1)));
  t.give(t.trace.truncate(t.trace.combine(Combine::divide, t.trace.detach(t.id(0)), t.id(1))));
}

void trace_clip(TracedNode& t) {
  TraceId x = t.id(0);
  if (t.node.attribute("min") != nullptr || t.node.attribute("max") != nullptr)
    t.node.refuse("a Clip below opset 11 in this model");
  if (t.node.has_input(1))
    x = t.trace.select(t.trace.combine(Combine::less, x, t.id(1)), t.id(1), x);
  if (t.node.has_input(2))
    x = t.trace.select(t.trace.combine(Combine::less, t.id(2), x), t.id(2), x);
  t.give(x);
}

void trace_dropout(TracedNode& t) {
  constexpr int kFirstWithMode = 12;
  if (t.node.opset() >= kFirstWithMode && t.node.number("training_mode", 0, 2) == 0)
    return t.give(t.id(0));
  t.node.note_random(2);
  t.give(t.trace.dropout(t.id(0), t.node.number("ratio", 0.5, 1)));
}

void trace_reduction(TracedNode& t) {
  const std::string& op = t.node.op();
  std::vector<int> axes;
  for (const std::int64_t axis : t.node.integers("axes", 1).value_or(Dims{}))
    axes.push_back(t.node.axis(axis, t.rank(0)));
  if (axes.empty() && !t.node.flag("noop_with_empty_axes")) axes = axes_in_order(t.rank(0));
  TraceId y = 0;
  if (op == "ReduceMean") {
    y = t.trace.mean(t.id(0), axes);
  } else if (op == "ReduceL2") {
    y = t.trace.reduce(traced::Reduce::sum, t.trace.map(t.id(0), {CurveKind::power, 2}), axes);
    y = t.trace.map(t.trace.map(y, {CurveKind::clamp, 1e-37F, HUGE_VALF}),
                    {CurveKind::power, 0.5F});
  } else {
    const double sign = op == "ReduceMin" ? -1 : 1;
    const auto kind = op == "ReduceSum" ? traced::Reduce::sum : traced::Reduce::maximum;
    y = t.trace.scale(t.trace.reduce(kind, t.trace.scale(t.id(0), sign), axes), sign);
  }
  Dims dims;
  for (int axis = 0; axis < t.rank(0); ++axis) {
    if (t.node.flag("keepdims", true) || std::ranges::count(axes, axis) == 0)
      dims.push_back(t.trace.dims(y)[axis]);
  }
  t.give(t.trace.reshape(y, dims));
}

void trace_running_sum(TracedNode& t) {
  if (t.node.flag("reverse")) t.node.refuse("a reversed CumSum");
  const TraceId sums = t.trace.running_sum(
      t.id(0), t.node.axis(std::llround(t.node.number("axis", 0, 1)), t.rank(0)));
  t.give(t.node.flag("exclusive") ? t.trace.add(sums, t.trace.scale(t.id(0), -1)) : sums);
}

}  // namespace

TraceRules traced_arithmetic() {
  return {
      {"Abs", curve_rule(CurveKind::abs)},
      {"Add", combination(Combine::add)},
      {"And", combination(Combine::multiply)},
      {"Cast", trace_cast},
      {"CastLike", trace_cast},
      {"Clip", trace_clip},
      {"Cos", curve_rule(CurveKind::sin, 1)},
      {"CumSum", trace_running_sum},
      {"Div", trace_division},
      {"Dropout", trace_dropout},
      {"Equal", comparison(Combine::equal)},
      {"Erf", curve_rule(CurveKind::erf)},
      {"Exp", curve_rule(CurveKind::exp)},
      {"Floor", curve_rule(CurveKind::floor)},
      {"Gelu",
       [](TracedNode& t) {
         curve_rule(t.node.text("approximate", "") == "tanh" ? CurveKind::gelu_by_tanh
                                                             : CurveKind::gelu)(t);
       }},
      {"Greater", comparison(Combine::less, true)},
      {"GreaterOrEqual", comparison(Combine::less_or_equal, true)},
      {"HardSwish", curve_rule(CurveKind::hardswish)},
      {"IsNaN",
       [](TracedNode& t) {
         t.give(negation(t, t.trace.combine(Combine::equal, t.id(0), t.id(0))), Type::boolean);
       }},
      {"LeakyRelu",
       [](TracedNode& t) {
         curve_rule(CurveKind::rectifier, static_cast<float>(t.node.number("alpha", 0.01)))(t);
       }},
      {"Less", comparison(Combine::less)},
      {"LessOrEqual", comparison(Combine::less_or_equal)},
      {"Log", curve_rule(CurveKind::log)},
      {"Max", combination(Combine::maximum)},
      {"Min", combination(Combine::maximum, -1)},
      {"Mish", curve_rule(CurveKind::mish)},
      {"Mul", combination(Combine::multiply)},
      {"Neg", [](TracedNode& t) { t.give(t.trace.scale(t.id(0), -1)); }},
      {"Not", curve_rule(CurveKind::is_zero)},
      {"Or", combination(Combine::maximum)},
      {"Pow",
       [](TracedNode& t) {
         const float exponent = static_cast<float>(t.node.number("exponent", 1, 1));
         t.give(t.trace.expand(t.trace.map(t.id(0), {CurveKind::power, exponent}),
                               broadcast(t.node, t.node.dims_of(0), t.node.dims_of(1))));
       }},
      {"Reciprocal", curve_rule(CurveKind::power, -1)},
      {"ReduceL2", trace_reduction},
      {"ReduceMax", trace_reduction},
      {"ReduceMean", trace_reduction},
      {"ReduceMin", trace_reduction},
      {"ReduceSum", trace_reduction},
      {"Relu", curve_rule(CurveKind::rectifier)},
      {"Sigmoid", curve_rule(CurveKind::sigmoid)},
      {"Sin", curve_rule(CurveKind::sin)},
      {"Sqrt", curve_rule(CurveKind::power, 0.5F)},
      {"Sub", [](TracedNode& t) { t.give(t.trace.add(t.id(0), t.trace.scale(t.id(1), -1))); }},
      {"Sum", combination(Combine::add)},
      {"Swish",
       [](TracedNode& t) {
         const double alpha = t.node.number("alpha", 1);
         t.give(t.trace.scale(t.trace.map(t.trace.scale(t.id(0), alpha), {CurveKind::silu}),
                              1 / alpha));
       }},
      {"Tanh", curve_rule(CurveKind::tanh)},
      {"Where",
       [](TracedNode& t) { t.give(t.trace.select(t.id(0), t.id(1), t.id(2)), t.type(1)); }},
  };
}

}  // namespace ooc::onnx_import
