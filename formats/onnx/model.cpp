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
#include "formats/onnx/tracing.h"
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
      : document_(read_document(path)),
        choices_(std::move(choices)),
        is_traced_(needs_trace(document_)) {
    separate_merged_weights(document_,
                            [&](const auto& name) { return choices_.learns.contains(name); });
    is_traced() ? check_traced_operators(document_) : check_operators(document_);
    refuse_constants_as_inputs(document_);
  }

  [[nodiscard]] const Document& document() const { return document_; }

  [[nodiscard]] bool is_traced() const { return is_traced_; }

  /// `inputs` has at least the dims of those that it reads, with the batch.
  [[nodiscard]] TracedDocument traced(const std::map<std::string, Dims>& inputs) const {
    std::vector<std::pair<std::string, Dims>> fed;
    for (const Port& port : document_.inputs) {
      const auto found = inputs.size() == 1 && document_.inputs.size() == 1
                             ? inputs.begin()
                             : inputs.find(port.name);
      if (found == inputs.end()) {
        document_.fail(fmt::format(
            R"(the graph needs an input "{}", for batches of the shape {}. Add it to "inputs".)",
            port.name, describe_dims(port.dims)));
      }
      fed.emplace_back(*found);
    }
    TracedDocument result = trace_document(document_, choices_, fed);
    std::call_once(is_translated_, [&] { random_inputs_ = result.random_inputs; });
    return result;
  }

  /// Those of the graph's inputs that it reads, for a batch of its own size, or else of two.
  [[nodiscard]] std::map<std::string, Dims> usual_dims(const std::vector<InputSpec>& inputs) const {
    const Port& first = document_.inputs.front();
    const bool has_its_name = std::ranges::count(inputs, first.name, &InputSpec::name) > 0;
    std::map<std::string, Dims> dims;
    for (const InputSpec& input : inputs) {
      const bool stands_in = !has_its_name && document_.inputs.size() == 1 && dims.empty();
      if (!stands_in && std::ranges::count(document_.inputs, input.name, &Port::name) == 0)
        continue;
      Dims& own = dims[input.name] = input.dims;
      own.insert(own.begin(),
                 first.dims.empty() || first.dims.front() < 0 ? 2 : first.dims.front());
    }
    return dims;
  }

  [[nodiscard]] std::vector<LayerSpec> traced_layers(const Trace& trace,
                                                     const std::vector<InputSpec>& inputs) const {
    std::vector<LayerSpec> layers = layers_of(trace);
    for (LayerSpec& layer : layers) {  // Also those that no output depends on.
      if (std::ranges::count(inputs, layer.name, &InputSpec::name) > 0)
        document_.fail(fmt::format(
            R"(its output "{}" has the name of an input. Rename one of them.)", layer.name));
      layer.inputs.clear();
      for (const auto& entry : usual_dims(inputs)) layer.inputs.push_back(entry.first);
    }
    return layers;
  }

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
    if (is_traced()) return traced_layers(*traced(usual_dims(inputs)).trace, inputs);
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
  bool is_traced_;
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

/// As in `"a", "b", "c" and 4 more`.
std::string list_some(const std::set<std::string>& names) {
  constexpr std::size_t kMostNamed = 3;
  std::vector<std::string> some(names.begin(), names.end());
  some.resize(std::min(some.size(), kMostNamed));
  return fmt::format(
      R"("{}"{})", fmt::join(some, R"(", ")"),
      names.size() > kMostNamed ? fmt::format(" and {} more", names.size() - kMostNamed) : "");
}

/// Gives the model the layers of the file, or its trace.
void import_into(Model& model, const std::shared_ptr<const OnnxFile>& file) {
  if (!file->is_traced()) {
    const Translated translated = file->translated(model.inputs);
    model.layers = specs_of(translated.layers);
    if (translated.guesses.empty()) return;
    model.remarks.push_back(fmt::format(
        R"(Tensors that the model only adds or multiplies are trained too: {}. List any that are constants under "frozen".)",
        list_some(translated.guesses)));
    return;
  }
  const TracedDocument first = file->traced(file->usual_dims(model.inputs));
  model.layers = file->traced_layers(*first.trace, model.inputs);
  model.traced = {first.trace, [file](const auto& inputs) { return file->traced(inputs).trace; }};
  if (first.held_constant.empty()) return;
  model.remarks.push_back(fmt::format(
      R"(These tensors count as constants: {}. List any that are weights under "trained".)",
      list_some(first.held_constant)));
}

OnnxPort traced_port(const std::string& name, const Dims& dims, bool is_channels_last = false) {
  return {name, dims.size() > 1 ? Dims(dims.begin() + 1, dims.end()) : Dims{1}, is_channels_last};
}

std::vector<OnnxPort> output_ports(const OnnxFile& file, const Model& model) {
  if (!model.traced) return file.translated(model.inputs).outputs;
  std::vector<OnnxPort> ports;
  const Trace& trace = *model.traced->first;
  for (const auto& [name, id] : trace.outputs())
    ports.push_back(traced_port(name, trace.dims(id), trace.rank(id) == 3));
  return ports;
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
  model.file = file;
  for (const auto warn : {onnx_import::warn_of_folded_norms, onnx_import::warn_of_dropped_biases}) {
    if (const auto warning = warn(file->document())) model.remarks.push_back(*warning);
  }
  onnx_import::import_into(model, file);
}

OnnxPorts inspect_onnx(const std::filesystem::path& path, const std::vector<Dims>& input_shapes) {
  // With all weights frozen, none is refused for the way in which it is used.
  const auto file = std::make_shared<onnx_import::OnnxFile>(
      path, onnx_import::WeightChoices{.is_all_frozen = true});
  const onnx_import::Document& document = file->document();
  if (!input_shapes.empty() && input_shapes.size() != document.inputs.size()) {
    document.fail(fmt::format("it has {} inputs, but {} shapes were given.", document.inputs.size(),
                              input_shapes.size()));
  }
  OnnxPorts ports;
  Model model{document.name()};
  bool is_settled = true;
  for (const onnx_import::Port& input : document.inputs) {
    OnnxPort& port = ports.inputs.emplace_back(
        file->is_traced() ? onnx_import::traced_port(input.name, input.dims)
                          : port_of(document, input));
    if (!input_shapes.empty()) port.shape = input_shapes[ports.inputs.size() - 1];
    is_settled = is_settled && std::ranges::count(port.shape, -1) == 0;
    const auto is_possible = [](std::int64_t size) {
      return size == -1 || (size > 0 && size <= limits::kDimension);
    };
    const bool has_valid_rank = file->is_traced()
                                    ? port.shape.size() <= kMostRank
                                    : port.shape.size() == 1 || port.shape.size() == 3;
    if (!has_valid_rank || !std::ranges::all_of(port.shape, is_possible)) {
      document.fail(fmt::format("an input's shape must be [C, H, W] or [F], not {}.",
                                describe_dims(port.shape)));
    }
    model.inputs.push_back({port.name, port.shape});
  }
  if (!is_settled) return ports;
  onnx_import::import_into(model, file);
  check_model(model);
  ports.outputs = onnx_import::output_ports(*file, model);
  return ports;
}

}  // namespace ooc
