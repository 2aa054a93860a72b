// Operators that change each element by itself.
#include <algorithm>
#include <cmath>
#include <limits>

#include "formats/onnx/layout.h"
#include "formats/onnx/operators.h"

namespace ooc::onnx_import {

Data mapped(Translation& node, const std::string& op, const Data& x, FieldValues settings) {
  return node.add(op, {x}, x.view.held, std::move(settings)).seen_as(x.view);
}

Data scaled(Translation& node, const Data& x, double factor, double offset) {
  if (factor == 1 && offset == 0) return x;
  if (!std::isfinite(factor) || !std::isfinite(offset))
    node.refuse("a constant that is not finite");
  return mapped(node, "scale", x, {{"factor", factor}, {"offset", offset}});
}

namespace {

constexpr double kWidest = std::numeric_limits<float>::max();

void give_curve(Translation& node, const std::string& op, FieldValues settings = {}) {
  node.give(mapped(node, op, node.data(0), std::move(settings)));
}

Operator plain(const char* name, const char* op, const FieldValues& settings = {}) {
  return {name, [=](Translation& node) { give_curve(node, op, settings); }};
}

void import_clip(Translation& node) {
  const double most = std::clamp(node.number("max", kWidest, 2), -kWidest, kWidest);
  const double least = std::clamp(node.number("min", -kWidest, 1), -kWidest, most);
  give_curve(node, "hardtanh", {{"min_val", least}, {"max_val", most}});
}

void import_power(Translation& node) {
  if (node.constant(1).count() != 1 || node.dims_of(1).size() > node.dims_of(0).size()) {
    node.refuse("a power with more than one exponent");
  }
  give_curve(node, "pow", {{"exponent", node.number("exponent", 1, 1)}});
}

void import_selu(Translation& node) {
  constexpr double kAlpha = 1.6732632423543772;
  constexpr double kGamma = 1.0507009873554805;
  const Data y = mapped(node, "elu", node.data(0), {{"alpha", node.number("alpha", kAlpha)}});
  node.give(scaled(node, y, node.number("gamma", kGamma)));
}

void import_swish(Translation& node) {
  const double alpha = node.number("alpha", 1);
  node.give(scaled(node, mapped(node, "silu", scaled(node, node.data(0), alpha)), 1 / alpha));
}

void import_prelu(Translation& node) {
  const Data& x = node.data(0);
  const Constant& slope = node.constant(1);
  const auto longest = std::ranges::max_element(slope.dims);
  if (broadcast(node, node.dims_of(0), slope.dims) != node.dims_of(0) ||
      (slope.count() > 1 && slope.count() != *longest) || slope.count() == 0) {
    node.refuse("slopes that vary along more than one axis");
  }
  const Axes order = slope.count() == 1
                         ? cheapest_order(x)
                         : cheapest_order(x, node.sample_axis(longest - slope.dims.end(), x));
  const Data source = held(node, x, order);
  node.give(restored(node,
                     node.add("prelu", {source}, source.dims(), {{"num_parameters", slope.count()}},
                              {{"weight", node.weight(slope)}}),
                     order));
}

void import_dropout(Translation& node) {
  const double share = node.number("ratio", 0.5, 1);
  constexpr int kFirstWithMode = 12;  // Before, exporters write the node only for training.
  const bool drops = node.opset() < kFirstWithMode || node.number("training_mode", 0, 2) != 0;
  if (!drops || share == 0) return node.give(node.data(0));
  node.note_random(2);
  const Axes order = cheapest_order(node.data(0));  // So that repeats are drawn for separately.
  node.give(restored(node, mapped(node, "dropout", held(node, node.data(0), order), {{"p", share}}),
                     order));
}

}  // namespace

std::vector<Operator> curve_operators() {
  return {
      plain("Abs", "abs"),
      plain("Erf", "erf"),
      plain("Exp", "exp"),
      plain("HardSwish", "hardswish"),
      plain("Log", "log"),
      plain("Mish", "mish"),
      plain("Neg", "scale", {{"factor", -1}}),
      plain("Reciprocal", "pow", {{"exponent", -1}}),
      plain("Relu", "relu"),
      plain("Sigmoid", "sigmoid"),
      plain("Softplus", "softplus"),
      plain("Sqrt", "pow", {{"exponent", 0.5}}),
      plain("Tanh", "tanh"),
      {"Clip", import_clip},
      {"Dropout", import_dropout},
      {"Elu",
       [](Translation& node) {
         give_curve(node, "elu", {{"alpha", node.number("alpha", 1)}});
       }},
      {"Erfc",  // Not ONNX's own, but Keras writes it for a GELU.
       [](Translation& node) {
         node.give(scaled(node, mapped(node, "erf", node.data(0)), -1, 1));
       }},
      {"Gelu",
       [](Translation& node) {
         give_curve(node, "gelu",
                    {{"approximate", node.text("approximate", "") == "tanh" ? "tanh" : "none"}});
       }},
      {"HardSigmoid",
       [](Translation& node) {
         give_curve(node, "hardsigmoid",
                    {{"alpha", node.number("alpha", 0.2)}, {"beta", node.number("beta", 0.5)}});
       }},
      {"LeakyRelu",
       [](Translation& node) {
         give_curve(node, "leaky_relu", {{"negative_slope", node.number("alpha", 0.01)}});
       }},
      {"PRelu", import_prelu},
      {"Pow", import_power},
      {"Selu", import_selu},
      {"Swish", import_swish},
  };
}

}  // namespace ooc::onnx_import
