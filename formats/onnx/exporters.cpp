#include "formats/onnx/exporters.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace ooc::onnx_import {
namespace {

bool is_from_keras(const Document& document) {
  return document.producer == "tf2onnx" || document.producer == "keras2onnx";
}

void add_copy(Document& document, const std::string& original, const std::string& name) {
  Tensor copy = *document.initializers.at(original);
  copy.name = name;
  document.initializers[name] = std::make_shared<Tensor>(std::move(copy));
}

/// PyTorch's older exporter leaves an Identity under the name of each weight that it merged. The
/// newer one's, whose names start with "node_", are further uses of the same weight.
void restore_aliases(Document& document) {
  std::erase_if(document.nodes, [&](const Node& node) {
    const bool is_alias = node.op == "Identity" && node.name.starts_with("Identity_") &&
                          node.inputs.size() == 1 &&
                          document.initializers.contains(node.inputs.front());
    if (is_alias) add_copy(document, node.inputs.front(), node.outputs.front());
    return is_alias;
  });
}

/// As a new bias or norm is. Weights that were drawn or trained are equal only if they are one.
bool is_fresh_vector(const Tensor& tensor) {
  constexpr double kLongest = 1 << 20;
  const double count = count_of(tensor.dims);
  if (tensor.type != Type::float32 || tensor.dims.empty() || count == 0 || count > kLongest ||
      count != static_cast<double>(std::ranges::max(tensor.dims))) {
    return false;
  }
  const std::vector<double> values = tensor.read_all();
  return std::ranges::count(values, values.front()) == std::ssize(values);
}

/// Tells layers apart by the initializers that they, or else the nodes that feed them, read.
class LayerIdentities {
 public:
  explicit LayerIdentities(const Document& document) : document_(document) {}

  /// Nodes must come in their order.
  std::string of(const Node& node) {
    std::vector<std::string> own;
    std::string fed;
    for (const std::string& input : node.inputs) {
      if (document_.initializers.contains(input)) own.push_back(input);
      if (fed.empty() && by_output_.contains(input)) fed = by_output_.at(input);
    }
    const bool repeats = std::set(own.begin(), own.end()).size() < own.size();
    const bool has_filter = node.op.starts_with("Conv") || node.op == "Gemm" || node.op == "MatMul";
    const bool follows =
        node.op == "Add" || node.op == "Mul" || own.empty() || node.op == "Reshape";
    std::string identity = fmt::format("{}", fmt::join(own, "\n"));
    if (follows) identity = fed;
    if (repeats || (!has_filter && !follows && own.size() == 1)) identity = node.outputs.front();
    return by_output_[node.outputs.front()] = identity;
  }

 private:
  const Document& document_;
  std::map<std::string, std::string> by_output_;
};

bool takes_weights(const Node& node) {
  static const std::set<std::string> kOps{"Add", "Conv", "ConvTranspose", "Gemm", "Mul", "PRelu"};
  return kOps.contains(node.op) || node.op.ends_with("Normalization");
}

bool mentions(const std::string& name, const char* part) {
  return name.find(part) != std::string::npos;
}

}  // namespace

void separate_merged_weights(Document& document,
                             const std::function<bool(const std::string&)>& is_meant_as_one) {
  if (document.producer == "pytorch") restore_aliases(document);
  std::set<std::string> taken;
  for (const Port& input : document.inputs) taken.insert(input.name);
  for (const Node& node : document.nodes) taken.insert(node.outputs.begin(), node.outputs.end());
  std::set<std::string> fresh;
  for (const auto& [name, tensor] : document.initializers) {
    taken.insert(name);
    if (!is_meant_as_one(name) && is_fresh_vector(*tensor)) fresh.insert(name);
  }
  LayerIdentities identities(document);
  std::map<std::string, std::map<std::string, std::string>> copies;  // By original, then by user.
  for (Node& node : document.nodes) {
    const std::string identity = identities.of(node);
    for (std::size_t index = 0; takes_weights(node) && index < node.inputs.size(); ++index) {
      std::string& input = node.inputs[index];
      if (!fresh.contains(input)) continue;
      auto& of_input = copies[input];
      const auto [copy, is_new] = of_input.emplace(fmt::format("{} {}", index, identity), input);
      if (is_new && of_input.size() > 1) {
        for (std::size_t number = of_input.size(); !taken.insert(copy->second).second; ++number) {
          copy->second = fmt::format("{}#{}", input, number);
        }
        add_copy(document, input, copy->second);
      }
      input = copy->second;
    }
  }
}

void refuse_constants_as_inputs(const Document& document) {
  for (const Port& input : document.inputs) {
    if (!is_from_keras(document) || !input.name.ends_with("/Sub/y:0")) continue;
    document.fail(fmt::format(
        R"(Keras's export has lost the statistics of a Normalization layer, and wants them as the input "{}". Use Rescaling in its place, or normalise the data.)",
        input.name));
  }
}

std::optional<std::string> warn_of_folded_norms(const Document& document) {
  // A folded convolution takes over the name of the norm's result, or gets a filter with no name.
  const bool has_folded = std::ranges::any_of(document.nodes, [&](const Node& node) {
    if (node.inputs.size() < 2) return false;
    const bool filters = node.op.starts_with("Conv") || node.op == "Gemm";
    if (is_from_keras(document)) {
      return (filters || node.op == "Mul") &&
             (mentions(node.inputs[1], "fused_bn") || mentions(node.inputs.back(), "batchnorm/") ||
              mentions(node.outputs.front(), "batchnorm/"));
    }
    return filters && (node.outputs.front().starts_with("getitem") ||
                       node.inputs.back().ends_with("weight_bias") ||
                       (node.inputs[1].starts_with("onnx::Conv") &&
                        document.initializers.contains(node.inputs[1])));
  });
  if (!has_folded) return {};
  return fmt::format(
      "Warning: the export of {} has folded batch norms into fixed statistics, so it trains "
      "unlike the original. {}",
      document.name(),
      is_from_keras(document)
          ? "Keras always exports them so, as if they were called with training=False. That suits "
            "fine-tuning; to train from scratch, use GroupNormalization in their place."
          : "To keep them, export with torch.onnx.export(model.train(), (example,), path, "
            "optimize=False), or "
            "with dynamo=False, training=TrainingMode.TRAINING and do_constant_folding=False.");
}

std::optional<std::string> warn_of_dropped_biases(const Document& document) {
  // Inner layers often have no bias on purpose. The last one hardly ever does.
  bool last_has_none = false;
  for (const Node& node : document.nodes) {
    const auto weights = std::ranges::count_if(node.inputs, [&](const std::string& name) {
      const auto found = document.initializers.find(name);
      return found != document.initializers.end() && !found->second->dims.empty();
    });
    if (node.op.starts_with("Conv") || node.op == "Gemm" || node.op == "MatMul")
      last_has_none = weights == 1;
    if ((node.op == "Add" || node.op == "BatchNormalization") && weights > 0) last_has_none = false;
  }
  if (!is_from_keras(document) || !last_has_none) return {};
  return fmt::format(
      "Warning: the last layer of {} has no bias. Keras's export drops every bias that is all "
      "zeros, as a new model's are. To keep them, run this before the export: for w in "
      "model.trainable_weights: w.assign_add(1e-6 * keras.random.normal(w.shape))",
      document.name());
}

std::optional<std::string> threshold_of_softplus(const Producers& producers, const Node& choice) {
  const auto producer = [&](const std::string& name, const char* op, std::size_t inputs) {
    const auto found = producers.find(name);
    const bool fits = found != producers.end() && found->second->op == op &&
                      found->second->inputs.size() == inputs;
    return fits ? found->second : nullptr;
  };
  if (choice.op != "Where" || choice.inputs.size() != 3) return {};
  const Node* test = producer(choice.inputs[0], "Greater", 2);
  const Node* quotient = producer(choice.inputs[2], "Div", 2);
  const Node* curve =
      producer(quotient == nullptr ? choice.inputs[2] : quotient->inputs[0], "Softplus", 1);
  if (test == nullptr || curve == nullptr || test->inputs[0] != curve->inputs[0]) return {};
  const Node* product = quotient == nullptr ? nullptr : producer(curve->inputs[0], "Mul", 2);
  const std::string& x = product == nullptr ? curve->inputs[0] : product->inputs[0];
  if (x != choice.inputs[1] || (quotient == nullptr) != (product == nullptr)) return {};
  return test->inputs[1];
}

bool is_channels_last(const Document& document, const Port& input) {
  if (input.dims.size() < 3) return false;
  std::set<std::string> reached{input.name};
  for (const Node& node : document.nodes) {
    const auto is_reached = [&](const std::string& name) { return reached.contains(name); };
    if (node.op == "Shape" || std::ranges::none_of(node.inputs, is_reached)) continue;
    if (node.op == "Transpose" && node.attributes.contains("perm")) {
      const std::vector<double>& order = node.attributes.at("perm").numbers;
      return order == std::vector<double>{0, 3, 1, 2} || order == std::vector<double>{0, 2, 1};
    }
    if (node.op.starts_with("Conv") || node.op.ends_with("Pool")) return false;
    if (node.op == "Reshape" || node.op == "Flatten") break;  // Or a transpose of one channel.
    reached.insert(node.outputs.begin(), node.outputs.end());
  }
  return is_from_keras(document) && input.dims.size() == 4;
}

}  // namespace ooc::onnx_import
