#include "formats/onnx/translate.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/limits.h"
#include "base/text.h"
#include "formats/onnx/exporters.h"
#include "formats/onnx/layout.h"
#include "formats/onnx/operators.h"

namespace ooc::onnx_import {
namespace {

const std::map<std::string, Operator>& operators() {
  static const auto by_name = [] {
    std::map<std::string, Operator> all;
    for (const auto& group : {arithmetic_operators(), constant_operators(), curve_operators(),
                              filter_operators(), norm_operators(), part_operators(),
                              resizing_operators(), scatter_operators(), shape_operators()}) {
      for (const Operator& one : group) {
        if (one.on_data) all[one.name].on_data = one.on_data;
        if (one.on_constants) all[one.name].on_constants = one.on_constants;
      }
    }
    return all;
  }();
  return by_name;
}

struct NodeUse {
  const Node* node = nullptr;
  bool reads_data = false;
  bool is_in_pool = false;  ///< One of the nodes that spell out an adaptive pool.
  std::optional<std::string> softplus_threshold;

  /// Null for an operator that is missing, or that draws noise.
  [[nodiscard]] const Import* import() const {
    const auto found = operators().find(node->op);
    if (found == operators().end()) return nullptr;
    const Import& chosen = reads_data ? found->second.on_data : found->second.on_constants;
    return chosen ? &chosen : nullptr;
  }
};

std::vector<NodeUse> nodes_that_outputs_need(const Document& document) {
  std::set<std::string> needed(document.outputs.begin(), document.outputs.end());
  Producers producers;
  for (const Node& node : document.nodes) producers[node.outputs.front()] = &node;
  std::vector<NodeUse> uses;
  for (auto node = document.nodes.rbegin(); node != document.nodes.rend(); ++node) {
    const auto is_needed = [&](const std::string& name) {
      return !name.empty() && needed.contains(name);
    };
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    const auto threshold = threshold_of_softplus(producers, *node);
    threshold ? needed.insert({*threshold, node->inputs.back()})
              : needed.insert(node->inputs.begin(), node->inputs.end());
    uses.push_back({.node = &*node, .softplus_threshold = threshold});
  }
  std::ranges::reverse(uses);
  return uses;
}

std::vector<NodeUse> uses_of(const Document& document) {
  std::vector<NodeUse> uses = nodes_that_outputs_need(document);
  std::set<std::string> data;
  for (const Port& input : document.inputs) data.insert(input.name);
  std::set<std::string> windows;
  for (NodeUse& use : uses) {
    const Node& node = *use.node;
    const auto values =
        std::span(node.inputs)
            .first(node.op == "CastLike" && !node.inputs.empty() ? 1 : node.inputs.size());
    const auto reads = [&](const std::set<std::string>& names) {
      return std::ranges::any_of(
          values, [&](const auto& name) { return !name.empty() && names.contains(name); });
    };
    use.reads_data = reads(data);
    use.is_in_pool = reads(windows) || (use.reads_data && opens_windows(node));
    if (use.is_in_pool && !(reads(windows) && closes_windows(node)))
      windows.insert(node.outputs.front());
    if (node.op == kNormalDraw ||
        (use.reads_data && node.op != "Shape" && node.op != "Size" && !draws_noise(node.op))) {
      data.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  return uses;
}

/// Past such a threshold, the curve and its straight line are the same in single precision.
void keep_softplus(Translation& translation, const std::string& threshold) {
  constexpr double kStraightFrom = 15;
  const auto* bound = std::get_if<Constant>(&translation.value(threshold));
  if (bound == nullptr || bound->count() != 1 ||
      !(translation.frozen_elements(*bound)[0] >= kStraightFrom)) {
    translation.refuse("a softplus whose threshold is below 15");
  }
  translation.give(translation.input(2));
}

void take(Translation& translation, const NodeUse& use) {
  const Node& node = *use.node;
  translation.start(node);
  if (use.softplus_threshold) return keep_softplus(translation, *use.softplus_threshold);
  if (use.is_in_pool) return import_windows(translation);
  const bool reads_noise =
      node.op != "Shape" &&
      (translation.is<Noise>(0) || (node.op != "CastLike" && translation.is<Noise>(1)));
  if (reads_noise || draws_noise(node.op)) return import_noise(translation);
  (*use.import())(translation);
}

/// For [H, W, C] and [L, C].
Axes channels_first(std::size_t rank) {
  Axes order = axes_in_order(rank);
  std::rotate(order.begin(), order.end() - 1, order.end());
  return order;
}

Data feed(Translation& translation, const Document& document, const Port& port,
          const InputSpec& input) {
  const OnnxPort wanted = port_of(document, port);
  const std::size_t rank = port.dims.size() - 1;
  const auto fits = [&](const Dims& dims, const Dims& pattern) {
    return std::ranges::equal(dims, pattern,
                              [](auto size, auto own) { return own < 0 || size == own; });
  };
  translation.check_dims(input.dims);
  Data x{input.name, View::of(input.dims)};
  if (fits(input.dims, wanted.shape)) {
    x.view.dims.resize(rank);
    return wanted.is_channels_last ? restored(translation, x, channels_first(rank)) : x;
  }
  if (rank != 2 || !fits(input.dims, {1, port.dims[1], port.dims[2]})) {  // A grey image.
    document.fail(fmt::format(
        R"(its input "{}" takes the shape {}{}, not {}. Correct "shape", or export the model for that size or with open sizes.)",
        port.name, describe_dims(wanted.shape),
        wanted.is_channels_last ? " with the channels first" : "", describe_dims(input.dims)));
  }
  x.view.dims.erase(x.view.dims.begin());
  return x;
}

/// Channels that the layers hold first stay first, wherever the model puts them.
bool gives_channels_last(const Data& y, bool takes_channels_last) {
  if (y.rank() < 2) return false;
  const int first = cost_of(y, axes_in_order(y.dims().size()));
  const int last = cost_of(y, channels_first(y.dims().size()));
  return takes_channels_last && (first > 0 || last == 0);
}

Translated translate_for(std::int64_t batch, const Document& document, const WeightChoices& choices,
                         const std::vector<InputSpec>& inputs, std::set<std::string> taken) {
  for (const std::string& output : document.outputs) {
    if (taken.insert(output).second) continue;
    document.fail(fmt::format(
        R"(its output "{}" has the name of an input or of another output. Rename one of them.)",
        output));
  }
  Translation translation(document, choices, batch, std::move(taken));
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const Port& port = document.inputs[index];
    translation.define(port.name, feed(translation, document, port, inputs[index]));
  }
  for (const NodeUse& use : uses_of(document)) take(translation, use);

  Translated result;
  std::vector<Data> outputs;
  const bool takes_channels_last = is_channels_last(document, document.inputs.front());
  for (const std::string& name : document.outputs) {
    const Node node{.op = "output", .name = name, .inputs = {name}, .outputs = {name}};
    translation.start(node);
    const Data& y = translation.data(0);
    const bool is_last = gives_channels_last(y, takes_channels_last);
    outputs.push_back(is_last ? held(translation, y, channels_first(y.dims().size()))
                              : held(translation, y));
    result.outputs.push_back({name, outputs.back().view.held, is_last});
  }
  result.layers = translation.finish(outputs);
  result.guesses = translation.guesses();
  result.random_inputs = translation.random_inputs();
  return result;
}

}  // namespace

void check_operators(const Document& document) {
  std::map<std::string, std::vector<std::string>> missing;  // The nodes, by operator.
  for (const NodeUse& use : uses_of(document)) {
    const std::string& op = use.node->op;
    if (use.import() != nullptr || draws_noise(op) || use.is_in_pool || use.softplus_threshold)
      continue;
    const char* place = use.reads_data ? " on data" : " on constants";
    missing[fmt::format("{}{}", op, operators().contains(op) ? place : "")].push_back(
        use.node->name);
  }
  if (!missing.empty()) refuse_operators(document, missing);
}

std::vector<const Node*> needed_nodes(const Document& document) {
  std::set<std::string> needed(document.outputs.begin(), document.outputs.end());
  std::vector<const Node*> nodes;
  for (auto node = document.nodes.rbegin(); node != document.nodes.rend(); ++node) {
    const auto is_needed = [&](const std::string& name) {
      return !name.empty() && needed.contains(name);
    };
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    needed.insert(node->inputs.begin(), node->inputs.end());
    nodes.push_back(&*node);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

const Import* fold_of(const std::string& op) {
  const auto found = operators().find(op);
  return found != operators().end() && found->second.on_constants ? &found->second.on_constants
                                                                  : nullptr;
}

void refuse_operators(const Document& document,
                      const std::map<std::string, std::vector<std::string>>& missing) {
  std::vector<std::string> lines;
  lines.reserve(missing.size());
  for (const auto& [op, nodes] : missing) {
    lines.push_back(
        fmt::format(R"(  {}: node "{}"{})", op, nodes.front(),
                    nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : ""));
  }
  document.fail(fmt::format(
      "ooc cannot import these operators. Replace them in the model with ones that docs/onnx.md "
      "lists{}.\n{}",
      and_export_again(), fmt::join(lines, "\n")));
}

OnnxPort port_of(const Document& document, const Port& input) {
  if (input.type != Type::float32) {
    document.fail(
        fmt::format(R"(its input "{}" has the type {}. Export the model with float32 inputs.)",
                    input.name, describe(input.type)));
  }
  if (input.dims.empty() || input.dims.size() > 4 ||
      std::ranges::max(input.dims) > limits::kDimension) {
    document.fail(fmt::format(
        R"(its input "{}" has the shape {}. ooc takes a batch axis and up to 3 more, each of at most {}.)",
        input.name, describe_dims(input.dims), limits::kDimension));
  }
  OnnxPort port{
      input.name, {input.dims.begin() + 1, input.dims.end()}, is_channels_last(document, input)};
  if (port.is_channels_last) port.shape = permuted(port.shape, channels_first(port.shape.size()));
  port.shape = held_form(port.shape);
  return port;
}

Translated translate(const Document& document, const WeightChoices& choices,
                     const std::vector<InputSpec>& inputs,
                     const std::set<std::string>& taken_names) {
  std::int64_t batch = -1;
  for (const Port& input : document.inputs) {
    port_of(document, input);
    const std::int64_t own = input.dims.front();
    if (batch > 0 && own > 0 && own != batch) {
      document.fail(
          "its inputs differ in their first size, which must be the batch. Export it with a batch "
          "axis on each.");
    }
    batch = std::max(batch, own);
  }
  if (batch > 0) return translate_for(batch, document, choices, inputs, taken_names);
  // The layers serve every batch size, so the one that stands in for it must leave no trace.
  Translated result = translate_for(2, document, choices, inputs, taken_names);
  const Translated other = translate_for(3, document, choices, inputs, taken_names);
  const auto are_alike = [](const Layer& a, const Layer& b) {
    return a.op == b.op && a.inputs == b.inputs && a.settings == b.settings;
  };
  if (!std::ranges::equal(result.layers, other.layers, are_alike)) {
    document.fail("its arithmetic depends on the size of the batch. Move that part into the loss.");
  }
  return result;
}

}  // namespace ooc::onnx_import
