#include "formats/json/graph_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/limits.h"
#include "base/text.h"
#include "formats/json/data_settings.h"
#include "formats/onnx/model.h"
#include "model/network.h"
#include "model/rate_schedule.h"
#include "ooc/error.h"

namespace ooc {
namespace {

namespace fs = std::filesystem;

constexpr int kFormat = 1;
constexpr Bounds kDimensionBounds{1, limits::kDimension};

std::vector<double> read_per_channel(const Fields& fields, const std::string& key, int channels) {
  std::vector<double> values = fields.numbers(key, {});
  if (values.size() != 1 && std::ssize(values) != channels) {
    fields.fail(
        fmt::format("\"{}\" needs one number, or one for each of the {} channels.", key, channels));
  }
  return values;
}

std::vector<std::array<int, 3>> read_class_colors(const Fields& fields, int classes) {
  constexpr Bounds kLevels{0, 65535};
  if (fields.has("colors") && fields.has("values")) {
    fields.fail(R"(give either "colors" or "values", not both.)");
  }
  std::vector<std::array<int, 3>> colors;
  if (fields.has("colors")) {
    for (const std::vector<int>& color : fields.integer_rows("colors", kLevels)) {
      if (color.size() != 3) fields.fail("each of \"colors\" must be [red, green, blue].");
      colors.push_back({color[0], color[1], color[2]});
    }
  } else if (fields.has("values")) {
    for (const int grey : fields.integers("values", kLevels)) colors.push_back({grey, grey, grey});
  } else {
    return {};
  }
  if (std::ssize(colors) != classes ||
      std::set(colors.begin(), colors.end()).size() != colors.size()) {
    fields.fail(fmt::format("\"{}\" needs {} different entries, one for each class.",
                            fields.has("colors") ? "colors" : "values", classes));
  }
  return colors;
}

void read_file_settings(const Fields& fields, InputSpec& input) {
  for (const char* key : {"clip", "standardize", "level"}) {
    if (fields.has(key) && !input.is_spatial())
      fields.fail(fmt::format(R"("{}" is for images and volumes. Remove it.)", key));
  }
  input.level = fields.integer("level", {0, limits::kTiffPages}, 0);
  input.standardizes = fields.flag("standardize", false);
  if (!fields.has("clip")) return;
  const std::vector<double> clip = fields.numbers("clip", {});
  if (clip.size() != 2 || clip[0] >= clip[1])
    fields.fail(R"("clip" must be [least, largest], such as [-1000, 400].)");
  input.clip = {static_cast<float>(clip[0]), static_cast<float>(clip[1])};
}

InputSpec read_input(const std::string& name, const Fields& fields) {
  fields.allow_only(
      {"shape", "classes", "mean", "std", "colors", "values", "clip", "standardize", "level"});
  const std::vector<int> sizes = fields.integers("shape", kDimensionBounds);
  InputSpec input{name, {sizes.begin(), sizes.end()}};
  if (fields.has("classes")) input.classes = fields.integer("classes", kDimensionBounds);
  if (input.rank() < 1 || input.rank() > kMostRank) {
    fields.fail(
        input.is_labels()
            ? fmt::format(
                  R"(with "classes", "shape" has up to {} sizes, such as [H, W] or [], not {}. Leave out the channels.)",
                  kMostRank - 1, describe_dims(input.dims))
            : fmt::format(
                  R"("shape" has 1 to {} sizes, such as [C, H, W] or [F], not {}. For labels, add "classes".)",
                  kMostRank, describe_dims(input.dims)));
  }
  for (const char* key : input.is_labels() ? std::vector{"mean", "std", "clip", "standardize"}
                                           : std::vector{"colors", "values"}) {
    if (!fields.has(key)) continue;
    fields.fail(fmt::format(R"("{}" is for inputs {} "classes".)", key,
                            input.is_labels() ? "without" : "with"));
  }
  input.class_colors = read_class_colors(fields, input.classes);
  if (fields.has("mean")) input.mean = read_per_channel(fields, "mean", input.shape(1).c);
  if (fields.has("std")) input.deviation = read_per_channel(fields, "std", input.shape(1).c);
  if (std::ranges::any_of(input.deviation, [](double value) { return value <= 0; })) {
    fields.fail("\"std\" must be above 0.");
  }
  read_file_settings(fields, input);
  return input;
}

std::vector<LayerSpec> read_layers(const Fields& root, std::string previous) {
  const std::vector<Fields> entries = root.objects("layers");
  if (entries.empty()) root.fail("\"layers\" is empty. Add a layer.");
  if (entries.size() > limits::kLayers) {
    root.fail(
        fmt::format("it has {} layers, past the limit of {}.", entries.size(), limits::kLayers));
  }
  std::vector<LayerSpec> layers;
  std::size_t all_inputs = 0;
  for (const Fields& entry : entries) {
    const std::string name = entry.text("name", std::to_string(layers.size()));
    const Fields fields = entry.renamed(fmt::format("{}: layer \"{}\"", root.where(), name));
    if (name.empty()) entry.fail("\"name\" is empty. Give a name or leave the key out.");
    static_cast<void>(fields.flag("trainable", true));
    auto inputs = fields.has("inputs") ? fields.texts("inputs") : std::vector{previous};
    if (inputs.empty()) fields.fail("\"inputs\" is empty. Name at least one.");
    if (inputs.size() > limits::kLayerInputs) {
      fields.fail(fmt::format("it has {} inputs, past the limit of {}.", inputs.size(),
                              limits::kLayerInputs));
    }
    all_inputs += inputs.size();
    if (all_inputs > limits::kAllLayerInputs) {
      fields.fail(fmt::format("the layers' inputs add up to more than the limit of {}.",
                              limits::kAllLayerInputs));
    }
    layers.push_back({name, std::move(inputs), fields});
    previous = name;
  }
  return layers;
}

Model read_model(const Fields& root, const fs::path& folder, Model model) {
  model.source = root.where();
  const Fields inputs = root.object("inputs");
  for (const std::string& name : inputs.keys()) {
    model.inputs.push_back(read_input(name, inputs.object(name)));
  }
  if (model.inputs.empty()) inputs.fail("there are none. Add one with its \"shape\".");
  const auto first = std::ranges::find(model.inputs, false, &InputSpec::is_labels);
  if (root.has("model") && root.has("layers"))
    root.fail(R"(give either "layers" or "model", not both.)");
  if (root.has("model")) {
    import_onnx(root, folder, model);
  } else if (!model.traced) {
    model.layers =
        read_layers(root, (first == model.inputs.end() ? model.inputs.front() : *first).name);
  }
  if (root.has("loss")) model.losses = root.objects("loss");
  if (root.has("optimizer")) model.optimizer = root.object("optimizer");
  check_model(model);
  if (model.optimizer) RateSchedule{*model.optimizer};
  for (const Fields& loss : model.losses) {
    if (loss.kind("target") != Fields::Kind::text) continue;
    InputSpec& target = *std::ranges::find(model.inputs, loss.text("target"), &InputSpec::name);
    target.is_target = true;
    target.is_binary =
        target.is_binary || loss.text("op") == "dice" || loss.text("op").starts_with("bce");
  }
  return model;
}

void read_train(const Fields& fields, GraphFile& file) {
  fields.allow_only({"batch_size", "epochs", "shuffle", "seed", "accumulate", "clip_grad_norm",
                     "checkpoint_minutes", "precision"});
  file.model.uses_bf16 = fields.choice("precision", {"fp32", "bf16"}, "fp32") == 1;
  TrainSettings& train = file.train;
  train.batch_size = fields.integer("batch_size", kDimensionBounds, train.batch_size);
  train.epochs = fields.integer("epochs", kDimensionBounds, train.epochs);
  train.shuffle = fields.flag("shuffle", train.shuffle);
  train.seed = fields.unsigned_integer("seed", train.seed);
  train.checkpoint_minutes =
      fields.number("checkpoint_minutes", kNonNegative, train.checkpoint_minutes);
  file.model.batches_per_step = fields.integer("accumulate", {1, limits::kBatchesPerStep}, 1);
  if (!fields.has("clip_grad_norm")) return;
  file.model.largest_gradient_norm = fields.number("clip_grad_norm", kNonNegative);
  if (file.model.largest_gradient_norm == 0) {
    fields.fail(
        "a \"clip_grad_norm\" of 0 would stop all learning. To clip nothing, leave it out.");
  }
}

Budget read_budget(const Fields& fields, const std::string& key) {
  if (fields.kind(key) == Fields::Kind::number) return Budget(fields.unsigned_integer(key, 0));
  const std::string text = fields.text(key, "auto");
  try {
    return Budget::parse(text);
  } catch (const InputError& error) {
    fields.fail(key + ": " + error.what());
  }
}

MemorySettings read_memory(const Fields& fields, const fs::path& folder) {
  fields.allow_only({"device", "host", "disk", "spill_dir"});
  MemorySettings settings{read_budget(fields, "device"), read_budget(fields, "host")};
  settings.disk = read_budget(fields, "disk");
  if (fields.has("spill_dir")) settings.spill_dir = folder / read_path(fields, "spill_dir");
  return settings;
}

}  // namespace

std::string read_path(const Fields& fields, const std::string& key) {
  std::string path = fields.text(key);
  if (path.find('\0') != std::string::npos) {
    fields.fail(fmt::format(R"("{}" holds a NUL character, which no path can. Remove it.)", key));
  }
  std::ranges::replace(path, '\\', '/');
  return path;
}

GraphFile read_graph(const Fields& root, const fs::path& folder, Model traced) {
  // First, since a newer format may well have keys that are unknown here.
  if (const auto format = root.unsigned_integer("format", kFormat); format != kFormat) {
    root.fail(fmt::format("\"format\" is {}, but this version of ooc reads {}.", format, kFormat));
  }
  root.allow_only(
      {"format", "inputs", "layers", "model", "loss", "optimizer", "data", "train", "memory"});
  GraphFile file{read_model(root, folder, std::move(traced))};
  if (root.has("data")) read_data(root.object("data"), folder, file);
  if (root.has("train")) read_train(root.object("train"), file);
  if (root.has("memory")) file.memory = read_memory(root.object("memory"), folder);
  return file;
}

}  // namespace ooc
