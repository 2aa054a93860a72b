#include "model/network.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/text.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/labels.h"
#include "graph/ops/reduction.h"
#include "graph/ops/resample.h"
#include "model/builder.h"
#include "model/joined_batches.h"
#include "model/layers/parts.h"
#include "model/layers/registry.h"
#include "model/learning.h"
#include "model/rearranging.h"
#include "model/trace/lowering.h"
#include "ooc/error.h"

namespace ooc {
namespace {

/// The layers that a step's losses and returned layers depend on.
std::set<std::string> layers_in_use(const Model& model) {
  std::set<std::string> used(model.session.returned.begin(), model.session.returned.end());
  used.insert(model.session.paused_at.begin(), model.session.paused_at.end());
  for (const Fields& loss : model.losses) used.insert(loss.text("input", model.layers.back().name));
  for (auto layer = model.layers.rbegin(); layer != model.layers.rend(); ++layer) {
    if (used.contains(layer->name)) used.insert(layer->inputs.begin(), layer->inputs.end());
  }
  return used;
}

/// (bytes / 255 - mean) / deviation.
TensorId from_bytes(Builder& builder, const InputSpec& input, TensorId bytes, Shape shape) {
  const auto by_channel = [&](const char* name, auto value_of) {
    return builder.common_state(input.name + name, {1, shape.c},
                                [input, value_of](std::int64_t first, std::span<float> values) {
                                  for (float& value : values) value = value_of(input, first++);
                                });
  };
  const TensorId factor = by_channel(
      ":factor", [](const InputSpec& x, int c) { return 1 / (255 * x.deviation_of(c)); });
  const TensorId offset = by_channel(
      ":offset", [](const InputSpec& x, int c) { return -x.mean_of(c) / x.deviation_of(c); });
  const TensorId scaled =
      builder.apply(Multiply(), {builder.apply(Copy(), {bytes}, shape), factor}, shape);
  return builder.apply(Add(), {scaled, offset}, shape);
}

class Lowering {
 public:
  Lowering(const Model& model, int batch_size, bool predicts = false, Extent margin = {})
      : model_(model),
        batch_size_(model.traced ? model.traced->batch_size.value_or(batch_size) : batch_size),
        draft_{predicts, model.session} {
    program().uses_bf16 = model.uses_bf16;
    for (const InputSpec& input : model.inputs) add_input(input, batch_size_, margin);
    model.traced ? add_trace() : add_layers();
    for (const std::string& layer : model.session.returned) {
      if (model.session.returns_results &&
          (predicts || std::ranges::count(model.session.withheld, layer) == 0))
        draft_.network.returned[layer] =
            add_output(find_numbers(layer, where()), output_name_of(layer));
    }
  }

  [[nodiscard]] Draft& draft() { return draft_; }
  [[nodiscard]] Program& program() { return draft_.network.program; }
  [[nodiscard]] Value output() { return find_numbers(model_.layers.back().name, where()); }

  TensorId add_losses() {
    std::optional<TensorId> total;
    for (std::size_t index = 0; index < model_.losses.size(); ++index) {
      const TensorId term = add_loss(model_.losses[index], index);
      total = total ? program().apply(Add(), {*total, term}, Shape{}, kLossOutput) : term;
    }
    for (const InputSpec& input : model_.inputs) {
      if (std::ranges::count(draft_.comparisons, input.name, &Comparison::target) > 0 ||
          looked_up_.contains(input.name)) {
        continue;
      }
      draft_.network.ignored_labels.emplace(input.name, kVoidLabel);  // No loss says otherwise.
    }
    return total ? *total : program().apply(Fill(0), {}, Shape{}, kLossOutput);
  }

  /// Adds to a loss the terms whose gradients are those that the host supplies.
  TensorId add_pulls(TensorId loss) {
    for (const std::string& layer : model_.session.paused_at) {
      const Value result = find_numbers(layer, where());
      const TensorId gradient =
          program().add_tensor({gradient_name_of(layer), result.shape, Role::input});
      Builder builder(draft_, layer, where(), {});
      const TensorId term =
          scaled_mean(builder, builder.apply(Multiply(), {result.id, gradient}, result.shape),
                      static_cast<double>(result.shape.elements()));
      loss = program().apply(Add(), {loss, term}, Shape{}, kLossOutput);
    }
    return loss;
  }

  OutputSpec add_output(const Value& value, const std::string& name) {
    program().add_copy_as_output(value.id, name);
    return {value.shape.with(Axis::n, 1), value.rank()};
  }

  void add_prediction(const Value& value) {
    draft_.network.output = add_output(value, kPredictionOutput);
  }

  Value scaled(Value value, Extent size) {
    const auto nearest = [](int from, int to) {
      return Sampling::scaling(Sampling::Kind::nearest, from, to);
    };
    if (const int planes = std::exchange(value.shape.d, 1); planes > 1) {
      const Resample middle({Sampling::scaling(Sampling::Kind::nearest_exact, planes, 1),
                             nearest(value.shape.w, value.shape.w), Axis::d});
      value.id = program().apply(middle, {value.id}, value.shape, kPredictionOutput);
    }
    const Resample resample(
        {nearest(value.shape.h, size.rows), nearest(value.shape.w, size.columns)});
    value.shape = {value.shape.n, size.rows, size.columns, value.shape.c};
    value.id = program().apply(resample, {value.id}, value.shape, kPredictionOutput);
    return value;
  }

  /// Null where the target is a constant.
  [[nodiscard]] const InputSpec* target_of(const Comparison& comparison) const {
    const auto input = std::ranges::find(model_.inputs, comparison.target, &InputSpec::name);
    return input == model_.inputs.end() ? nullptr : &*input;
  }

  /// For a program with no backward pass.
  Network finish_forward() && {
    merge_neighbours(program());
    return std::move(*this).finish();
  }

  Network finish() && {
    drop_unused_nodes(program());
    return std::move(draft_.network);
  }

 private:
  [[nodiscard]] Fields where(const std::string& part = {}) const {
    return model_.layers.front().fields.renamed(model_.source + part);
  }

  void add_input(const InputSpec& input, int batch_size, Extent margin) {
    const Shape shape = input.shape(batch_size);
    Builder builder(draft_, input.name, where(": inputs: " + input.name), {});
    builder.check_size(shape);
    const Shape stored = input.is_kept_as_bytes ? shape.as(ElementType::u8) : shape;
    Value& value = values_[input.name] = {program().add_tensor({input.name, stored, Role::input}),
                                          shape, standard_arrangement(input.rank()), input.classes};
    if (input.is_kept_as_bytes) value.id = from_bytes(builder, input, value.id, shape);
    if (margin == Extent{}) return;
    value.shape = {shape.n, shape.h + margin.rows, shape.w + margin.columns, shape.c};
    const Resample pad({{Sampling::Kind::replicate, shape.h, value.shape.h},
                        {Sampling::Kind::replicate, shape.w, value.shape.w}});
    value.id = builder.apply(pad, {value.id}, value.shape);
  }

  [[nodiscard]] Value find(const std::string& name, const Fields& reader) const {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    std::vector<std::string> known;
    known.reserve(values_.size());
    for (const auto& entry : values_) known.push_back(entry.first);
    reader.fail(
        fmt::format("no input or earlier layer is named \"{}\". {}", name, suggest(name, known)));
  }

  [[nodiscard]] Value find_numbers_as_stored(const std::string& name, const Fields& reader) const {
    Value value = find(name, reader);
    if (value.classes > 0) {
      reader.fail(fmt::format(
          R"(reads "{}", which holds class labels. Those can only be a loss's "target", or go to an "embedding"; the first layer reads the first of "inputs".)",
          name));
    }
    return value;
  }

  /// In the standard arrangement. All who need that share one copy.
  Value standard(const Value& value, const std::string& name) {
    const auto [entry, is_new] = standard_.try_emplace({value.id, value.axes});
    if (is_new) {
      Builder builder(draft_, name, where(), {});
      entry->second = arranged(builder, value, standard_arrangement(value.rank()));
    }
    return entry->second;
  }

  Value find_numbers(const std::string& name, const Fields& reader) {
    return standard(find_numbers_as_stored(name, reader), name);
  }

  Value find_input_of(const LayerSpec& layer, const LayerDefinition& definition,
                      const std::string& name) {
    if (definition.takes_labels) {
      looked_up_.insert(name);
      return find(name, layer.fields);
    }
    const Value value = definition.broadcasts && single_samples_.contains(name)
                            ? single_samples_.at(name)
                            : find_numbers_as_stored(name, layer.fields);
    return definition.takes_any_arrangement ? value : standard(value, name);
  }

  void check_sharing(const Fields& fields) const {
    const std::string name = fields.text("shares");
    static_cast<void>(find(name, fields));
    const auto owner = std::ranges::find(model_.layers, name, &LayerSpec::name);
    if (owner == model_.layers.end() || owner->fields.has("shares") ||
        owner->fields.text("op") != fields.text("op") ||
        owner->fields.flag("trainable", true) != fields.flag("trainable", true)) {
      fields.fail(
          R"("shares" must name a layer that has weights of its own, and the same "op" and "trainable".)");
    }
  }

  void add_trace() {
    std::map<std::string, Dims> dims;
    for (const std::string& name : model_.layers.front().inputs) {
      dims[name] = traced_dims(values_.at(name));
      looked_up_.insert(name);
    }
    for (auto& [name, value] : lower_trace(draft_, *model_.traced->trace_for(dims), values_)) {
      Builder builder(draft_, name, where(), {});
      define(builder, std::move(value));
    }
  }

  void add_layers() {
    const bool predicts = draft_.predicts;
    const bool skips = model_.session.skips_unused_layers;
    const std::set<std::string> used = skips ? layers_in_use(model_) : std::set<std::string>{};
    for (const LayerSpec& layer : model_.layers) {
      // A layer that predicts writes no state, so nothing keeps its nodes unless it is read.
      draft_.predicts = predicts || (skips && !used.contains(layer.name));
      add_layer(layer);
    }
  }

  void add_layer(const LayerSpec& layer) {
    for (const char* key : {"in_channels", "in_features", "num_features", "num_channels"}) {
      if (!layer.fields.has(key)) continue;
      layer.fields.fail(fmt::format(R"("{}" is inferred from the layer's input. Remove it.)", key));
    }
    const auto definition =
        look_up(layer_definitions(), layer.fields, {"op", "name", "inputs", "trainable", "shares"});
    if (layer.fields.has("shares")) check_sharing(layer.fields);
    std::vector<Value> inputs;
    inputs.reserve(layer.inputs.size());
    for (const std::string& name : layer.inputs)
      inputs.push_back(find_input_of(layer, definition, name));
    if (values_.contains(layer.name)) {
      layer.fields.fail("an input or an earlier layer has the same name. Rename one of them.");
    }
    Builder builder(draft_, layer.name, layer.fields, std::move(inputs), layer.given);
    define(builder, definition.build(builder));
  }

  void define(Builder& builder, Value value) {
    Value& result = values_[builder.name()] = std::move(value);
    if (result.shape.n == batch_size_) return;
    if (result.shape.n != 1)
      builder.fields().fail(
          fmt::format(R"(the first axis of "{}" is not the batch.)", builder.name()));
    single_samples_[builder.name()] = result;
    result.shape.n = batch_size_;
    result.id = builder.apply(Broadcast(), {result.id}, result.shape);
  }

  TensorId add_loss(const Fields& fields, std::size_t index) {
    const auto definition =
        look_up(loss_definitions(), fields, {"op", "input", "target", "factor"});
    const Value prediction = find_numbers(fields.text("input", model_.layers.back().name), fields);
    std::string target;
    Value wanted = prediction;
    if (fields.kind("target") == Fields::Kind::number || !definition.needs_target) {
      target = fmt::format("{}", fields.number("target", {}, 0));
      wanted.id =
          program().apply(Fill(fields.real("target", {}, 0)), {}, wanted.shape, kLossOutput);
    } else {
      std::vector<std::string> input_names;
      input_names.reserve(model_.inputs.size());
      for (const InputSpec& input : model_.inputs) input_names.push_back(input.name);
      target = input_names[fields.choice("target", input_names)];
      wanted = find(target, fields);
    }
    Builder builder(draft_, fmt::format("loss{}", index), fields, {prediction, wanted});
    return definition.build(builder, target);
  }

  const Model& model_;
  int batch_size_;
  Draft draft_;
  std::map<std::string, Value> values_;
  std::map<std::string, Value> single_samples_;  // Results that `values_` repeats over the batch.
  std::map<std::pair<TensorId, Arrangement>, Value> standard_;
  std::set<std::string> looked_up_;  // Inputs whose ids must all have a row.
};

/// Batch norm may refuse a batch of 1, and a trace any but its own.
int any_valid_batch(const Model& model) {
  if (!model.traced) return 2;
  const std::vector<TraceNode>& nodes = model.traced->first->nodes();
  const auto input = std::ranges::find_if(
      nodes, [](const TraceNode& node) { return node.as<traced::Input>() != nullptr; });
  return static_cast<int>(input->dims.front());
}

Network build_training(const Model& model, int batch_size, StepPart part) {
  const bool has_aim = !model.losses.empty() || !model.session.paused_at.empty();
  if (!has_aim || !model.optimizer) {
    throw InputError(fmt::format("{}: training needs \"{}\". Add it.", model.source,
                                 has_aim ? "optimizer" : "loss"));
  }
  Lowering lowering(model, batch_size);
  TensorId loss = lowering.add_pulls(lowering.add_losses());
  if (model.traced && model.traced->joined_batches > 1)
    loss = join_batches(lowering.program(), loss, model.traced->joined_batches);
  add_learning(lowering.draft(), model, loss, part);
  return std::move(lowering).finish();
}

}  // namespace

Network build_training_step(const Model& model, int batch_size) {
  return build_training(model, batch_size,
                        model.batches_per_step > 1 ? StepPart::batch : StepPart::whole);
}

Network build_update(Model model, int batch_size) {
  model.session.returns_results = false;
  return build_training(model, batch_size, StepPart::update);
}

Network build_prediction(const Model& model, int batch_size, Extent margin) {
  Lowering lowering(model, batch_size, true, margin);
  lowering.add_prediction(lowering.output());
  return std::move(lowering).finish_forward();
}

Network build_forward(const Model& model, int batch_size, bool predicts) {
  Lowering lowering(model, batch_size, predicts);
  lowering.add_output({lowering.add_losses()}, kLossOutput);
  return std::move(lowering).finish_forward();
}

Network build_scoring(const Model& model, int batch_size, std::optional<Extent> preview_size) {
  Lowering lowering(model, batch_size, true);
  lowering.add_output({lowering.add_losses()}, kLossOutput);
  std::vector<Comparison> scored = lowering.draft().comparisons;
  std::erase_if(scored, [&](const Comparison& one) { return lowering.target_of(one) == nullptr; });
  std::stable_partition(scored.begin(), scored.end(), [&](const Comparison& one) {
    return one.prediction.id == lowering.output().id;
  });
  if (!scored.empty()) {
    const Value& prediction = scored.front().prediction;
    lowering.add_prediction(preview_size ? lowering.scaled(prediction, *preview_size) : prediction);
    Network& network = lowering.draft().network;
    network.meaning = {*lowering.target_of(scored.front()), scored.front().form};
    const auto ignored = network.unscored_labels.find(scored.front().target);
    if (ignored != network.unscored_labels.end()) network.meaning.ignored_label = ignored->second;
  }
  return std::move(lowering).finish_forward();
}

OutputMeaning meaning_of_output(const Model& model) {
  Lowering lowering(model, any_valid_batch(model), true);
  lowering.add_losses();
  for (const Comparison& comparison : lowering.draft().comparisons) {
    const InputSpec* target = lowering.target_of(comparison);
    if (target != nullptr && comparison.prediction.id == lowering.output().id)
      return {*target, comparison.form};
  }
  // As after a softmax that follows the layer which the loss reads.
  for (const InputSpec& input : model.inputs) {
    if (input.is_spatial() && input.classes == lowering.output().shape.c) return {input};
  }
  return {};
}

void check_model(const Model& model) {
  Lowering lowering(model, any_valid_batch(model));
  if (model.losses.empty()) return;
  const TensorId loss = lowering.add_losses();
  if (model.optimizer) add_learning(lowering.draft(), model, loss, StepPart::whole);
}

}  // namespace ooc
