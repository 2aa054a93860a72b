#include "model/warnings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace ooc {
namespace {

std::string layer_read_by(const Fields& loss, const Model& model) {
  return loss.text("input", model.layers.back().name);
}

std::set<std::string> read_by_losses(const Model& step) {
  std::set<std::string> read(step.session.paused_at.begin(), step.session.paused_at.end());
  for (const Fields& loss : step.losses) {
    read.insert(layer_read_by(loss, step));
    if (loss.kind("target") == Fields::Kind::text) read.insert(loss.text("target"));
  }
  return read;
}

void add_loose_ends(const Model& model, std::vector<std::string>& warnings) {
  constexpr std::size_t kMostNamed = 5;
  std::set<std::string> read{model.layers.back().name};
  for (const Fields& loss : model.losses) read.insert(layer_read_by(loss, model));
  for (const LayerSpec& layer : model.layers) read.insert(layer.inputs.begin(), layer.inputs.end());
  for (const LayerSpec& layer : model.layers) {
    if (read.contains(layer.name) || warnings.size() == kMostNamed) continue;
    warnings.push_back(fmt::format(
        R"(Warning: nothing reads the layer "{}". Check the "inputs" of the layers after it.)",
        layer.name));
  }
}

}  // namespace

std::vector<std::string> warnings_about_losses(const Model& model) {
  std::vector<std::string> warnings;
  for (const Fields& loss : model.losses) {
    const std::string op = loss.text("op");
    if (op != "cross_entropy" && op != "dice" && op != "bce_with_logits") continue;
    const LayerSpec* layer = source_of(model, layer_read_by(loss, model));
    if (layer == nullptr) continue;
    const std::string layer_op = layer->fields.text("op");
    if (layer_op != "softmax" && layer_op != "sigmoid") continue;
    warnings.push_back(fmt::format(
        R"(Warning: {} takes logits, but the layer "{}" is a {}. Give the loss the layer before it as its "input": "{}".)",
        op, layer->name, layer_op, layer->inputs.front()));
  }
  return warnings;
}

std::vector<std::string> warnings_about_weights(std::span<const Model> steps) {
  constexpr std::size_t kMostNamed = 5;
  std::set<std::string> reached;
  std::set<std::string> idle;
  for (const Model& step : steps) {
    std::set<std::string> read = read_by_losses(step);
    for (std::size_t index = step.layers.size(); index-- > 0;) {
      const LayerSpec& layer = step.layers[index];
      const bool is_read = read.contains(layer.name);
      if (is_read) read.insert(layer.inputs.begin(), layer.inputs.end());
      for (const auto& [suffix, given] : layer.given) {
        const bool learns =
            given.use == GivenWeight::Use::trained && (suffix == "weight" || suffix == "bias");
        if (learns) (is_read ? reached : idle).insert(given.name);
      }
    }
  }
  std::vector<std::string> names;
  std::ranges::set_difference(idle, reached, std::back_inserter(names));
  if (names.empty()) return {};
  return {fmt::format(
      R"(Warning: no loss depends on "{}"{}, which will not learn. Add a loss on the output that they lead to, or freeze them.)",
      fmt::join(std::span(names).first(std::min(names.size(), kMostNamed)), R"(", ")"),
      names.size() > kMostNamed ? fmt::format(" and {} more weights", names.size() - kMostNamed)
                                : "")};
}

const LayerSpec* source_of(const Model& model, std::string name) {
  for (auto layer = model.layers.rbegin(); layer != model.layers.rend(); ++layer) {
    if (layer->name != name) continue;
    if (layer->fields.text("op") != "identity") return &*layer;
    name = layer->inputs.front();
  }
  return nullptr;
}

std::vector<std::string> warnings_about(const Model& model) {
  std::vector<std::string> warnings;
  if (!model.file) add_loose_ends(model, warnings);  // An import leaves none but further outputs.
  std::ranges::move(warnings_about_losses(model), std::back_inserter(warnings));
  std::ranges::move(warnings_about_weights({&model, 1}), std::back_inserter(warnings));
  return warnings;
}

}  // namespace ooc
