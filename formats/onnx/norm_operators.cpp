// Operators that work over whole axes: norms, softmax and reductions.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "formats/onnx/layout.h"
#include "formats/onnx/operators.h"

namespace ooc::onnx_import {
namespace {

double epsilon_of(Translation& node) { return node.number("epsilon", 1e-5); }

const Data& data_with_channels(Translation& node) {
  if (node.data(0).rank() == 0) node.refuse("this node on data with no channels");
  return node.data(0);
}

/// PyTorch keeps the counter beside the running statistics.
std::string counter_beside(const std::string& mean) {
  const std::string_view own = "running_mean";
  return (mean.ends_with(own) ? mean.substr(0, mean.size() - own.size()) : mean + ".") +
         "num_batches_tracked";
}

void import_batch_norm(Translation& node) {
  const Axes order = cheapest_order(data_with_channels(node), 0);
  const Data x = held(node, node.data(0), order);
  std::map<std::string, GivenWeight> given;
  std::size_t index = 1;
  for (const char* suffix : {"weight", "bias", "running_mean", "running_var"}) {
    given[suffix] = node.weight(node.constant(index++));
  }
  const GivenWeight mean = given.at("running_mean");
  given["num_batches_tracked"] = {counter_beside(mean.name)};
  // ONNX's is the share of the old statistics, in single precision, so 0.9 needs rounding.
  FieldValue momentum = std::round((1 - node.number("momentum", 0.9)) * 1e7) / 1e7;
  if (const auto seen = node.choices().cumulative.find(mean.name);
      seen != node.choices().cumulative.end()) {
    momentum = nullptr;
    given["num_batches_tracked"].read = [count = seen->second](std::int64_t,
                                                               std::span<float> values) {
      values.front() = static_cast<float>(count);
    };
  }
  const FieldValues settings{{"eps", epsilon_of(node)},
                             {"momentum", momentum},
                             {"trainable", mean.use == GivenWeight::Use::trained}};
  node.give(restored(node, node.add("batch_norm", {x}, x.dims(), settings, given), order));
}

/// Normalises each of `groups` equal, consecutive parts of a sample.
Data normalized_in_groups(Translation& node, const Data& x, std::int64_t groups) {
  Data source = x;
  if (!x.view.is_in_order() || x.view.held.front() % groups != 0) {
    const bool keeps_shape = x.dims().front() % groups == 0;
    source =
        held(node,
             keeps_shape ? x : x.seen_as(x.view.reshaped({groups, product_of(x.dims()) / groups})));
  }
  const Data y = mapped(node, "group_norm", source,
                        {{"num_groups", groups}, {"eps", epsilon_of(node)}, {"affine", false}});
  return y.seen_as(y.view.reshaped(x.dims()));
}

void import_group_norm(Translation& node) {
  constexpr int kFirstWithWeightsByChannel = 21;
  const Data& x = data_with_channels(node);
  const std::int64_t channels = x.dims().front();
  const bool is_instance = node.op() == "InstanceNormalization";
  const std::int64_t groups = is_instance ? channels : node.integer("num_groups", 0);
  if (!is_instance && node.opset() < kFirstWithWeightsByChannel)
    node.refuse("this node before opset 21");
  if (groups < 1 || channels % groups != 0)
    node.fail("its groups do not divide its channels. Export the model again.");
  // PyTorch's GroupNorm is a reshape to [groups, rest], this node with ones and zeros, and the
  // rest.
  const auto is_filled_with = [&](std::size_t index, double value) {
    const Constant known = node.loaded(node.constant(index));
    const auto& stored = node.constant(index).stored;
    const bool is_weight =
        stored && node.choices().about(stored->name).value_or(x.view.held == held_form(x.dims()));
    return !is_weight && known.elements.is_uniform() && known.elements[0] == value;
  };
  if (is_filled_with(1, 1) && is_filled_with(2, 0))
    return node.give(normalized_in_groups(node, x, groups));
  const Axes order = cheapest_order(x, 0);
  const Data source = held(node, x, order);
  node.give(restored(node,
                     node.add("group_norm", {source}, source.dims(),
                              {{"num_groups", groups}, {"eps", epsilon_of(node)}},
                              {{"weight", node.weight(node.constant(1))},
                               {"bias", node.weight(node.constant(2))}}),
                     order));
}

Data along_channels(Translation& node, const std::string& op, const Data& x, int axis,
                    FieldValues settings = {}) {
  const Axes order = cheapest_order(x, axis);
  return restored(node, mapped(node, op, held(node, x, order), std::move(settings)), order);
}

void import_layer_norm(Translation& node) {
  const Data& x = node.data(0);
  const int axis = node.sample_axis(node.integer("axis", -1), x);
  Data y = axis > 0 && axis == x.rank() - 1
               ? along_channels(node, "layer_norm", x, axis, {{"eps", epsilon_of(node)}})
               : normalized_in_groups(node, x, product_of(std::span(x.dims()).first(axis)));
  y = combined_with_weight(node, "mul", y, node.constant(1));
  node.give(node.has_input(2) ? combined_with_weight(node, "add", y, node.constant(2)) : y);
}

void import_softmax(Translation& node) {
  constexpr int kFirstAlongOneAxis = 13;
  const Data& x = node.data(0);
  const bool flattens = node.opset() < kFirstAlongOneAxis;
  const int axis = node.sample_axis(node.integer("axis", flattens ? 1 : -1), x);
  Dims dims = x.dims();
  if (flattens) {
    dims[axis] = product_of(std::span(dims).subspan(axis));
    dims.resize(axis + 1);
  }
  const Data y = along_channels(node, node.op() == "Softmax" ? "softmax" : "log_softmax",
                                x.seen_as(x.view.reshaped(dims)), axis);
  node.give(y.seen_as(y.view.reshaped(x.dims())));
}

/// The reduced axes stay, with size 1.
Data reduced(Translation& node, const std::string& op, const Data& x, const std::set<int>& axes) {
  const Axes order = cheapest_order(x);
  Dims dims = permuted(x.dims(), order);
  std::set<int> held_axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!axes.contains(order[axis])) continue;
    dims[axis] = 1;
    held_axes.insert(std::min(axis, 2));
  }
  if (held_axes.contains(2) && held_form(dims).back() != 1)
    node.refuse("this reduction of data with more than 4 axes");
  const Data source = held(node, x, order);
  const bool is_global =
      op == "mean" && x.rank() > 1 && held_form(dims) == Dims{source.dims().front(), 1, 1};
  return restored(node,
                  is_global ? node.add("global_avg_pool", {source}, dims)
                            : node.add(op, {source}, dims,
                                       {{"dims", Axes(held_axes.begin(), held_axes.end())}}),
                  order);
}

void import_global_pool(Translation& node) {
  const Axes all = axes_in_order(data_with_channels(node).rank());
  if (all.size() == 1) return node.give(node.data(0));
  node.give(reduced(node, node.op() == "GlobalMaxPool" ? "amax" : "mean", node.data(0),
                    {all.begin() + 1, all.end()}));
}

Data reduced_stack(Translation& node) {
  const bool averages = node.op() == "ReduceMean";
  if ((!averages && node.op() != "ReduceSum") || node.integers("axes", 1) != Dims{0} ||
      node.flag("keepdims", true)) {
    node.refuse_moved_batch();
  }
  return summed(node, std::get<Stack>(node.input(0)).parts, averages);
}

void import_reduction(Translation& node) {
  if (node.is<Stack>(0)) return node.give(reduced_stack(node));
  const Data& x = node.data(0);
  std::set<int> axes;
  for (const std::int64_t axis : node.integers("axes", 1).value_or(Dims{}))
    axes.insert(node.sample_axis(axis, x));
  const bool is_length = node.op() == "ReduceL2";
  if (axes.empty() && node.flag("noop_with_empty_axes"))
    return node.give(is_length ? mapped(node, "abs", x) : x);
  if (axes.empty()) node.refuse("this node along the batch axis");
  Data y = reduced(node, node.op() == "ReduceMax" ? "amax" : "mean",
                   is_length ? mapped(node, "pow", x, {{"exponent", 2}}) : x, axes);
  const double terms = count_of(x.dims()) / count_of(y.dims());
  if (node.op() == "ReduceSum") y = scaled(node, y, terms);
  if (is_length) {
    constexpr double kTiny = 1e-37;  // Makes the gradient at a length of 0 be 0, as in PyTorch.
    y = mapped(node, "pow", scaled(node, y, terms, kTiny), {{"exponent", 0.5}});
  }
  if (!node.flag("keepdims", true)) {
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis)
      y.view.dims.erase(y.view.dims.begin() + *axis);
  }
  node.give(y);
}

}  // namespace

std::vector<Operator> norm_operators() {
  return {{"BatchNormalization", import_batch_norm},
          {"GlobalAveragePool", import_global_pool},
          {"GlobalMaxPool", import_global_pool},
          {"GroupNormalization", import_group_norm},
          {"InstanceNormalization", import_group_norm},
          {"LayerNormalization", import_layer_norm},
          {"LogSoftmax", import_softmax},
          {"ReduceL2", import_reduction},
          {"ReduceMax", import_reduction},
          {"ReduceMean", import_reduction},
          {"ReduceSum", import_reduction},
          {"Softmax", import_softmax}};
}

}  // namespace ooc::onnx_import
