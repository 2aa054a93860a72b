#include "formats/onnx/tracing.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/limits.h"
#include "base/text.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/translate.h"

namespace ooc::onnx_import {
namespace {

const TraceRules& trace_rules() {
  static const TraceRules rules = [] {
    TraceRules all = traced_arithmetic();
    all.merge(traced_layers());
    all.merge(traced_shapes());
    return all;
  }();
  return rules;
}

bool reads_only_shape(const Node& node) { return node.op == "Shape" || node.op == "Size"; }

/// By node: how many of its inputs depend on the model's.
std::map<const Node*, int> count_computed_inputs(const Document& document) {
  std::set<std::string> computed;
  for (const Port& input : document.inputs) computed.insert(input.name);
  std::map<const Node*, int> counts;
  for (const Node* node : needed_nodes(document)) {
    int& count = counts[node];
    for (const std::string& input : node->inputs)
      count += static_cast<int>(!input.empty() && computed.contains(input));
    if (count > 0 && !reads_only_shape(*node))
      computed.insert(node->outputs.begin(), node->outputs.end());
  }
  return counts;
}

/// A file does not say which of its tensors were parameters, but their names mostly do.
bool is_named_like_weight(const Tensor& tensor) {
  const std::string last = tensor.name.substr(tensor.name.find_last_of("./") + 1);
  const auto is_in_name = [&](const char* word) { return last.find(word) != std::string::npos; };
  return !tensor.dims.empty() && !last.starts_with("embedding") &&
         std::ranges::any_of(
             std::array{"weight", "bias", "token", "embed", "gamma", "beta", "lambda", "table"},
             is_in_name);
}

/// Such a constant, as a causal mask is, is computed in blocks and never whole.
bool gives_large_constant(Translation& node) {
  constexpr double kLarge = 1 << 20;
  static const std::set<std::string> kComparisons{"Equal", "Greater",     "GreaterOrEqual",
                                                  "Less",  "LessOrEqual", "Sub"};
  if (node.op() == "Expand") return count_of(node.required_integers("shape", 1)) > kLarge;
  return kComparisons.contains(node.op()) &&
         count_of(broadcast(node, node.dims_of(0), node.dims_of(1))) > kLarge;
}

void take_traced(TracedNode& traced, const Node& node) {
  Translation& translation = traced.node;
  translation.start(node);
  traced.trace.enter(node.name);
  bool is_known = true;
  for (std::size_t index = 0; index < (node.op == "CastLike" ? 1 : node.inputs.size()); ++index)
    is_known = is_known && (!translation.has_input(index) || translation.is<Constant>(index));
  const Import* fold = fold_of(node.op);
  if (fold != nullptr &&
      (reads_only_shape(node) || (is_known && !gives_large_constant(translation))))
    return (*fold)(translation);
  const auto rule = trace_rules().find(node.op);
  if (rule == trace_rules().end()) translation.refuse("this node on a weight");
  rule->second(traced);
}

/// `samples` in the shape that the file wants.
Traced fed_to(const Document& document, Trace& trace, const Port& port, TraceId samples) {
  Dims dims = trace.dims(samples);
  while (dims.size() > std::max<std::size_t>(port.dims.size(), 1) && dims.back() == 1)
    dims.pop_back();
  if (!std::ranges::equal(dims, port.dims,
                          [](auto size, auto own) { return own < 0 || size == own; })) {
    document.fail(fmt::format(
        R"(its input "{}" takes batches of the shape {}, not {}. Correct "shape", or export the model for that size or with open sizes.)",
        port.name, describe_dims(port.dims), describe_dims(dims)));
  }
  return {trace.reshape(samples, dims), dims, port.type};
}

/// Runs the document once, on these samples of each input.
std::vector<TraceId> trace_once(const Document& document, const WeightChoices& choices,
                                Trace& trace, const std::vector<TraceId>& inputs,
                                TracedDocument& notes) {
  Translation translation(document, choices, trace.dims(inputs.front()).front(), {});
  TracedNode traced(translation, trace, notes.held_constant);
  for (std::size_t index = 0; index < inputs.size(); ++index)
    translation.define(document.inputs[index].name,
                       fed_to(document, trace, document.inputs[index], inputs[index]));
  for (const auto& [name, tensor] : document.initializers) {
    if (tensor->type != Type::float32 || count_of(tensor->dims) == 0 ||
        !(choices.about(name) == true || is_named_like_weight(*tensor))) {
      continue;
    }
    const GivenWeight weight = translation.weight(std::get<Constant>(translation.value(name)));
    translation.define(name, Traced{trace.weight(weight), tensor->dims});
  }
  for (const Node* node : needed_nodes(document)) take_traced(traced, *node);

  std::vector<TraceId> outputs;
  for (const std::string& name : document.outputs) {
    const Node node{.op = "output", .name = name, .inputs = {name}, .outputs = {name}};
    translation.start(node);
    outputs.push_back(traced.id(0));
  }
  notes.random_inputs = translation.random_inputs();
  return outputs;
}

/// The samples from `first` on. Past the end of the batch, they start again.
TraceId group_of_samples(Trace& trace, TraceId batch, std::int64_t first, std::int64_t count) {
  const std::int64_t size = trace.dims(batch).front();
  std::vector<TraceId> parts;
  for (; count > 0; first = 0) {
    parts.push_back(trace.slice(batch, 0, first, std::min(count, size - first)));
    count -= size - first;
  }
  return trace.concat(parts, 0);
}

TraceId joined_output(const Document& document, Trace& trace, std::vector<TraceId> parts,
                      std::int64_t size, std::int64_t group) {
  if (trace.rank(parts.front()) == 0) {
    for (TraceId& part : parts) part = trace.reshape(part, {1});
    return trace.reshape(trace.mean(trace.concat(parts, 0), {0}), {});
  }
  if (trace.dims(parts.front()).front() != group)
    document.fail("the first axis of an output is not the batch. Export it without that output.");
  const TraceId whole = trace.slice(trace.concat(parts, 0), 0, 0, size);
  return trace.rank(whole) == 3 ? trace.transpose(whole, 1, 2) : whole;
}

}  // namespace

Type TracedNode::type(std::size_t index) const {
  return node.is<Traced>(index) ? std::get<Traced>(node.input(index)).type
                                : node.constant(index).type;
}

TraceId TracedNode::id(std::size_t index) {
  if (node.is<Traced>(index)) return std::get<Traced>(node.input(index)).id;
  const Constant known = node.loaded(node.constant(index));
  if (!known.elements.is_uniform())
    held_constant_.insert(known.sources.begin(), known.sources.end());
  std::vector<float> values(known.elements.is_uniform() ? 1 : known.count());
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = static_cast<float>(known.elements[i]);
  return trace.constant(std::move(values), known.dims);
}

TraceId TracedNode::weight(std::size_t index) {
  const auto* known = std::get_if<Constant>(&node.input(index));
  if (known == nullptr || !known->stored || known->type != Type::float32) return id(index);
  const Tensor& tensor = *known->stored;
  const TraceId stored = trace.weight(node.weight({tensor.type, tensor.dims, {}, known->stored}));
  if (!known->is_transposed) return trace.reshape(stored, known->dims);
  return trace.transpose(trace.reshape(stored, {known->dims[1], known->dims[0]}), 0, 1);
}

bool needs_trace(const Document& document) {
  const auto is_ids_or_volume = [](const Port& input) {
    return input.type == Type::int32 || input.type == Type::int64 || input.dims.size() == 5;
  };
  return std::ranges::any_of(document.inputs, is_ids_or_volume) ||
         std::ranges::any_of(count_computed_inputs(document), [](const auto& entry) {
           return entry.first->op == "Attention" ||
                  (entry.first->op == "MatMul" && entry.second == 2);
         });
}

void check_traced_operators(const Document& document) {
  std::map<std::string, std::vector<std::string>> missing;
  const std::map<const Node*, int> counts = count_computed_inputs(document);
  for (const Node* node : needed_nodes(document)) {
    const bool is_folded =
        fold_of(node->op) != nullptr && (counts.at(node) == 0 || reads_only_shape(*node));
    if (!is_folded && !trace_rules().contains(node->op)) missing[node->op].push_back(node->name);
  }
  if (!missing.empty()) refuse_operators(document, missing);
}

TracedDocument trace_document(const Document& document, const WeightChoices& choices,
                              const std::vector<std::pair<std::string, Dims>>& inputs) {
  const auto trace = std::make_shared<Trace>(document.name());
  TracedDocument result{trace};
  const std::int64_t size = inputs.front().second.front();
  // A file with a fixed batch size runs once for each group of that many samples.
  const Dims& wanted = document.inputs.front().dims;
  const std::int64_t group = wanted.empty() || wanted.front() < 0 ? size : wanted.front();
  const auto mixes_samples = [](const Node& node) {
    return node.op == "SoftmaxCrossEntropyLoss" || node.op == "BatchNormalization";
  };
  if (group % size != 0 && std::ranges::any_of(document.nodes, mixes_samples)) {
    document.fail(
        fmt::format("its loss or batch norm is over {} samples, but a batch has {}. Export it with "
                    "an open batch size.",
                    group, size));
  }
  std::vector<std::vector<TraceId>> parts(document.outputs.size());
  for (std::int64_t first = 0; first < size; first += group) {
    std::vector<TraceId> samples;
    samples.reserve(inputs.size());
    for (const auto& [name, dims] : inputs)
      samples.push_back(group_of_samples(*trace, trace->input(name, dims), first, group));
    const std::vector<TraceId> outputs = trace_once(document, choices, *trace, samples, result);
    for (std::size_t index = 0; index < outputs.size(); ++index)
      parts[index].push_back(outputs[index]);
  }
  for (std::size_t index = 0; index < parts.size(); ++index)
    trace->add_output(document.outputs[index],
                      joined_output(document, *trace, parts[index], size, group));
  return result;
}

}  // namespace ooc::onnx_import
