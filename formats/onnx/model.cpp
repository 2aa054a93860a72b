#include "formats/onnx/model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <mutex>

#include "base/limits.h"
#include "base/text.h"
#include "formats/json/graph_file.h"
#include "formats/onnx/exporters.h"
#include "formats/onnx/translate.h"
#include "model/network.h"

namespace ooc {
namespace onnx_import {
namespace {

std::vector<LayerSpec> specs_of(const std::vector<Layer>& layers) {
  std::vector<LayerSpec> specs;
  specs.reserve(layers.size());
  for (const Layer& layer : layers) {
    FieldValues attributes = layer.settings;
    attributes.insert(attributes.begin(), {"op", layer.op});
    specs.push_back({layer.name, layer.inputs, {std::move(attributes), layer.where}, layer.given});
  }
  return specs;
}

class OnnxFile final : public ModelFile {
 public:
  OnnxFile(const std::filesystem::path& path, WeightChoices choices)
      : document_(read_document(path)), choices_(std::move(choices)) {
    separate_merged_weights(document_,
                            [&](const auto& name) { return choices_.learns.contains(name); });
    check_operators(document_);
    refuse_constants_as_inputs(document_);
  }

  [[nodiscard]] const Document& document() const { return document_; }

  [[nodiscard]] Translated translated(const std::vector<InputSpec>& inputs) const {
    std::set<std::string> names;
    for (const InputSpec& input : inputs) names.insert(input.name);
    std::vector<InputSpec> fed(document_.inputs.size());
    std::ranges::transform(document_.inputs, fed.begin(),
                           [&](const Port& port) { return input_for(port, inputs); });
    Translated result = translate(document_, choices_, fed, names);
    std::call_once(is_translated_, [&] { random_inputs_ = result.random_inputs; });
    return result;
  }

  [[nodiscard]] std::vector<LayerSpec> layers_for(
      const std::vector<InputSpec>& inputs) const override {
    return specs_of(translated(inputs).layers);
  }

  void save_with(const std::filesystem::path& path, const Weights& weights) const override {
    write_document(document_, random_inputs_, path, weights);
  }

 private:
  [[nodiscard]] const InputSpec& input_for(const Port& port,
                                           const std::vector<InputSpec>& inputs) const {
    auto found = std::ranges::find(inputs, port.name, &InputSpec::name);
    if (found == inputs.end() && document_.inputs.size() == 1) {
      found = std::ranges::find(inputs, false, &InputSpec::is_labels);
    }
    if (found == inputs.end() || found->is_labels()) {
      document_.fail(fmt::format(
          R"(the graph needs an input "{}" of the shape {}, without "classes". Add it to "inputs".)",
          port.name, describe_dims(port_of(document_, port).shape)));
    }
    return *found;
  }

  Document document_;
  WeightChoices choices_;
  mutable std::once_flag is_translated_;
  mutable RandomInputs random_inputs_;  // They are the same for any shapes.
};

WeightChoices read_choices(const Fields& fields) {
  fields.allow_only({"file", "frozen", "trained", "cumulative"});
  WeightChoices choices;
  if (fields.has("cumulative")) {
    const Fields counts = fields.object("cumulative");
    for (const std::string& mean : counts.keys())
      choices.cumulative[mean] = counts.integer(mean, {0, INT_MAX});
  }
  for (const std::string_view key : {"frozen", "trained"}) {
    if (!fields.has(std::string(key))) continue;
    for (const std::string& name : fields.texts(std::string(key))) {
      if (choices.learns.emplace(name, key == "trained").first->second == (key == "trained"))
        continue;
      fields.fail(fmt::format(R"("{}" is both "frozen" and "trained". Remove one.)", name));
    }
  }
  return choices;
}

void check_choices(const Fields& fields, const WeightChoices& choices, const Document& document) {
  std::set<std::string> known;
  for (const auto& entry : document.initializers) {
    for (std::string name = entry.first; !name.empty() && known.insert(name).second;) {
      const std::size_t end = name.find_last_of("./");
      name.resize(end == std::string::npos ? 0 : end);
    }
  }
  for (const auto& entry : choices.cumulative) {
    const auto has_this_mean = [&](const Node& node) {
      return node.op == "BatchNormalization" && node.inputs.size() > 3 &&
             node.inputs[3] == entry.first;
    };
    if (std::ranges::any_of(document.nodes, has_this_mean)) continue;
    fields.fail(fmt::format(R"("cumulative" names "{}", which is no batch norm's running mean.)",
                            entry.first));
  }
  for (const auto& entry : choices.learns) {
    if (known.contains(entry.first)) continue;
    fields.fail(fmt::format(R"({} has no weight or module "{}". {})", document.name(), entry.first,
                            suggest(entry.first, std::vector(known.begin(), known.end()))));
  }
}

std::string describe_guesses(const std::set<std::string>& names) {
  constexpr std::size_t kMostNamed = 3;
  std::vector<std::string> some(names.begin(), names.end());
  some.resize(std::min(some.size(), kMostNamed));
  return fmt::format(
      R"(Tensors that the model only adds or multiplies are trained too: "{}"{}. List any that are constants under "frozen".)",
      fmt::join(some, R"(", ")"),
      names.size() > kMostNamed ? fmt::format(" and {} more", names.size() - kMostNamed) : "");
}

}  // namespace
}  // namespace onnx_import

void import_onnx(const Fields& root, const std::filesystem::path& folder, Model& model) {
  const bool has_choices = root.kind("model") == Fields::Kind::object;
  const Fields fields = has_choices ? root.object("model") : root;
  const auto choices =
      has_choices ? onnx_import::read_choices(fields) : onnx_import::WeightChoices{};
  const auto file = std::make_shared<onnx_import::OnnxFile>(
      folder / read_path(fields, has_choices ? "file" : "model"), choices);
  onnx_import::check_choices(fields, choices, file->document());
  const onnx_import::Translated translated = file->translated(model.inputs);
  model.layers = onnx_import::specs_of(translated.layers);
  model.file = file;
  for (const auto warn : {onnx_import::warn_of_folded_norms, onnx_import::warn_of_dropped_biases}) {
    if (const auto warning = warn(file->document())) model.remarks.push_back(*warning);
  }
  if (!translated.guesses.empty())
    model.remarks.push_back(onnx_import::describe_guesses(translated.guesses));
}

OnnxPorts inspect_onnx(const std::filesystem::path& path, const std::vector<Dims>& input_shapes) {
  // With all weights frozen, none is refused for the way in which it is used.
  const onnx_import::OnnxFile file(path, {.learns = {}, .is_all_frozen = true});
  const onnx_import::Document& document = file.document();
  if (!input_shapes.empty() && input_shapes.size() != document.inputs.size()) {
    document.fail(fmt::format("it has {} inputs, but {} shapes were given.", document.inputs.size(),
                              input_shapes.size()));
  }
  OnnxPorts ports;
  Model model{document.name()};
  bool is_settled = true;
  for (const onnx_import::Port& input : document.inputs) {
    OnnxPort& port = ports.inputs.emplace_back(port_of(document, input));
    if (!input_shapes.empty()) port.shape = input_shapes[ports.inputs.size() - 1];
    is_settled = is_settled && std::ranges::count(port.shape, -1) == 0;
    const auto is_possible = [](std::int64_t size) {
      return size == -1 || (size > 0 && size <= limits::kDimension);
    };
    if ((port.shape.size() != 1 && port.shape.size() != 3) ||
        !std::ranges::all_of(port.shape, is_possible)) {
      document.fail(fmt::format("an input's shape must be [C, H, W] or [F], not {}.",
                                describe_dims(port.shape)));
    }
    model.inputs.push_back({port.name, port.shape});
  }
  if (!is_settled) return ports;
  const onnx_import::Translated translated = file.translated(model.inputs);
  model.layers = onnx_import::specs_of(translated.layers);
  check_model(model);
  ports.outputs = translated.outputs;
  return ports;
}

}  // namespace ooc
