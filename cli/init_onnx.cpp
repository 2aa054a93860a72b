// ooc-run init net.onnx.
#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "cli/console.h"
#include "cli/init.h"
#include "formats/json/graph_file.h"
#include "model/warnings.h"
#include "ooc/error.h"
#include "ooc/onnx.h"

namespace ooc::cli {
namespace {

/// Most encoders halve an image five times, and their decoders need that to come out even.
constexpr int kUsualStride = 32;
constexpr Extent kUsualSize{256, 256};
constexpr Extent kUsualVolume{96, 96, 96};

Extent extent_of(const Dims& shape) {
  return InputSpec{{}, shape}.is_spatial() ? InputSpec{{}, shape}.size() : Extent{1, 1};
}

/// The sizes for an input with this many axes.
Dims usual_shape(std::size_t rank, const Survey* survey) {
  const bool fits = survey != nullptr && survey->has_volumes() == (rank == 4);
  const Extent usual = rank == 4 ? kUsualVolume : kUsualSize;
  Dims shape = sides_of(fits ? size_for(*survey, kUsualStride) : usual);
  shape.insert(shape.begin(), fits ? survey->channels : rank == 4 ? 1 : 3);
  shape.resize(rank, shape.back());
  return shape;
}

/// The model with its open sizes filled in.
OnnxPorts settled(const std::string& file, const OnnxPorts& open, const Survey* survey) {
  std::vector<Dims> shapes;
  shapes.reserve(open.inputs.size());
  for (const OnnxPort& input : open.inputs) {
    Dims& shape = shapes.emplace_back(input.shape);
    if (shape == Dims{-1}) {
      throw InputError(fmt::format(
          R"({}: it leaves the number of features of "{}" open. Export it with that fixed.)", file,
          input.name));
    }
    const Dims usual = usual_shape(shape.size(), survey);
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      shape[axis] = shape[axis] < 0 ? usual[axis] : shape[axis];
  }
  return inspect_onnx(file, shapes);
}

void check_fit(const std::string& file, const OnnxPorts& ports, const Survey& survey) {
  const InputSpec& labels = survey.labels;
  const Dims& input = ports.inputs.front().shape;
  const Dims& output = ports.outputs.front().shape;
  const std::size_t rank = survey.has_volumes() ? 4 : 3;
  const bool takes_them = input.size() == rank && (InputSpec{{}, input}.can_be_image_file() ||
                                                   input.front() == survey.channels);
  if (ports.inputs.size() != 1 || !takes_them || output.size() != rank) {
    throw InputError(fmt::format(
        R"({}: --images and --masks are for a model from one image to an image of classes, but this one takes {}{} and gives {}. Leave them out, and name your files under "data".)",
        file, describe_dims(input), ports.inputs.size() > 1 ? " and more," : "",
        describe_dims(output)));
  }
  // Only indices can leave classes out. Of two classes, one may be 255, which is then none.
  const std::int64_t channels = output.front();
  const bool leaves_some_out =
      labels.class_colors.empty() && labels.classes > 2 && channels > labels.classes;
  if (channels == labels.classes || leaves_some_out || (channels == 1 && survey.foreground)) return;
  throw InputError(fmt::format(
      "{}: it gives {} channel{}, but the masks have {} classes. Export it with one for each.",
      file, channels, channels == 1 ? "" : "s", labels.classes));
}

std::string unused_name(std::string name, const Model& model) {
  while (std::ranges::count(model.inputs, name, &InputSpec::name) > 0 ||
         std::ranges::count(model.layers, name, &LayerSpec::name) > 0) {
    name += '_';
  }
  return name;
}

void add_model(GraphBuilder& builder, const std::string& file, const OnnxPorts& ports) {
  for (const OnnxPort& input : ports.inputs) builder.input(input.name, {{"shape", input.shape}});
  builder.section("model", {{"file", file}});
}

/// The loss that the first output suggests.
struct Guess {
  OpSpec loss;
  std::string target;
  Settings target_settings;  ///< Empty where the target is the model's own input.
};

Guess guess_loss(const Model& model, const Dims& output, const Survey* survey) {
  const LayerSpec* last = source_of(model, model.layers.back().name);
  const std::string last_op = last == nullptr ? "" : last->fields.text("op");
  const bool gives_shares = last_op == "softmax" || last_op == "log_softmax";
  if (survey == nullptr && !gives_shares && output == model.inputs.front().dims) {
    const std::string& input = model.inputs.front().name;
    return {{"mse", {{"target", input}}}, input};
  }
  Guess guess{.target = unused_name(survey == nullptr ? "target" : "mask", model)};
  const bool is_binary = output.front() == 1 || (survey == nullptr && last_op == "sigmoid");
  guess.loss = {is_binary ? "bce_with_logits" : "cross_entropy", {{"target", guess.target}}};
  if (gives_shares || last_op == "sigmoid")
    guess.loss.settings.emplace_back("input", last->inputs.front());
  if (is_binary) {
    guess.target_settings = {{"shape", output}};
    if (survey != nullptr && survey->foreground == 1)
      guess.target_settings.emplace_back("std", 1.0 / 255);  // Undoes the scaling of bytes.
  } else if (output.size() == 1) {
    guess.target_settings = {{"shape", Dims{}}, {"classes", output.front()}};
  } else {
    InputSpec labels = survey == nullptr ? InputSpec{} : survey->labels;
    labels.classes = static_cast<int>(output.front());
    guess.target_settings = mask_settings(labels, extent_of(output));
  }
  return guess;
}

}  // namespace

void init_onnx(const Arguments& arguments) {
  constexpr int kSmallestBatch = 2;  // A batch norm after a global pool needs two samples.
  if (arguments.width || arguments.depth)
    throw InputError(R"(--width and --depth are for "unet". Leave them out.)");
  NewGraph graph(arguments);
  const std::string& file = arguments.model;
  const OnnxPorts open = inspect_onnx(file);
  const bool has_files = !arguments.images.empty() || !arguments.masks.empty();
  const Survey* survey = has_files ? &graph.survey() : nullptr;
  const OnnxPorts ports = open.outputs.empty() ? settled(file, open, survey) : open;
  if (has_files) check_fit(file, ports, *survey);
  const OnnxPort& input = ports.inputs.front();
  const OnnxPort& output = ports.outputs.front();

  GraphBuilder bare;
  add_model(bare, file, ports);
  const Guess guess = guess_loss(contents_of(bare.build())->model, output.shape, survey);
  add_model(graph.builder, graph.rebased(file), ports);
  if (!guess.target_settings.empty()) graph.builder.input(guess.target, guess.target_settings);
  graph.add_loss(guess.loss);
  const Extent size = extent_of(input.shape);
  if (has_files) {
    const bool resizes_masks = !survey->has_rasters && size != extent_of(output.shape);
    graph.feed_from_files(input.name, guess.target,
                          resizes_masks ? Fit::resize : fit_for(*survey, size));
  }
  const Graph written = graph.write(size.with_channels(1).pixels(), kSmallestBatch);

  for (const std::string& remark : contents_of(written)->model.remarks) say("{}\n", remark);
  say("Wrote {}: {} takes \"{}\" {}{} and gives \"{}\" {}.\nThe loss is a guess: {} against "
      "\"{}\".\n",
      graph.name(), file, input.name, describe_dims(input.shape),
      open.outputs.empty() ? ", where you may change the open sizes," : "", output.name,
      describe_dims(output.shape), guess.loss.op, guess.target);
  if (ports.inputs.size() > 1)
    say("The model has {} inputs, and each needs data.\n", ports.inputs.size());
  if (has_files) {
    say("If the model expects normalised images, give the input its \"mean\" and \"std\".\n"
        "Check the labels:  ooc-run data {}\n",
        graph.name());
  } else {
    say("Its data is synthetic, until you name your files under \"data\".\n");
  }
  say("Train:             ooc-run {}\n", graph.name());
}

}  // namespace ooc::cli
