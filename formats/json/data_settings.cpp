#include "formats/json/data_settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/file_names.h"
#include "base/text.h"
#include "model/framing.h"

namespace ooc {
namespace {

PatternSource read_patterns(const Fields& fields, const Model& model,
                            const std::filesystem::path& folder) {
  std::vector<std::string> names;
  names.reserve(model.inputs.size());
  for (const InputSpec& input : model.inputs) names.push_back(input.name);
  fields.allow_only(names);
  PatternSource source{folder};
  for (const InputSpec& input : model.inputs) {
    const std::string& pattern = source.patterns.emplace_back(read_path(fields, input.name));
    const bool may_be_raster =
        names_nifti(pattern) || names_tiff(pattern) || pattern.ends_with('*');
    if (input.can_be_image_file() || names_npy(pattern) || names_hdf5(pattern) ||
        (input.is_spatial() && may_be_raster))
      continue;
    fields.fail(fmt::format(
        "\"{}\" has the shape {}, but image files give 1 or 3 channels. Use {}.npy or HDF5.",
        input.name, describe_dims(input.dims), input.is_spatial() ? "NIfTI, TIFF, " : ""));
  }
  return source;
}

DataSource read_source(const Fields& data, const std::string& key, const Model& model,
                       const std::filesystem::path& folder) {
  if (data.kind(key) == Fields::Kind::object) return read_patterns(data.object(key), model, folder);
  const std::string text = read_path(data, key);
  if (text == "synthetic") return SyntheticSource{};
  if (names_npy(text) && model.inputs.size() > 1) {
    data.fail(fmt::format(
        R"(a .npy file holds one input. Give "{}" one for each, as {{"{}": "a.npy", ...}}.)", key,
        model.inputs.front().name));
  }
  return ArraySource{folder / text};
}

void read_motion(const Fields& fields, const Model& model, Augmentation& settings) {
  const auto is_flat = [](const InputSpec& input) { return input.is_image(); };
  if (fields.has("rotation")) {
    const std::vector<double> degrees = fields.numbers("rotation", {0, 180});
    if (degrees.size() != 1 && (degrees.size() != 3 || std::ranges::any_of(model.inputs, is_flat)))
      fields.fail(
          R"("rotation" is one number of degrees, or for volumes one for each of the three axes.)");
    std::ranges::copy(degrees, settings.degrees.begin());
  }
  if (fields.has("scale")) {
    const std::vector<double> scale = fields.numbers("scale", {0.1, 10});
    if (scale.size() != 2 || scale[0] > scale[1])
      fields.fail(R"("scale" must be [least, largest], such as [0.8, 1.25].)");
    settings.scale = {scale[0], scale[1]};
  }
  settings.quarter_turns = fields.flag("quarter_turns", false);
  const auto oblong = std::ranges::find_if(model.inputs, [](const InputSpec& input) {
    return input.is_spatial() && input.size().rows != input.size().columns;
  });
  if (settings.quarter_turns && oblong != model.inputs.end()) {
    fields.fail(fmt::format(
        R"("quarter_turns" needs as many rows as columns, but "{}" has the shape {}. Make it square, or use "flip".)",
        oblong->name, describe_dims(oblong->dims)));
  }
}

Augmentation read_augmentation(const Fields& fields, const Model& model) {
  fields.allow_only(
      {"rotation", "scale", "quarter_turns", "brightness", "contrast", "gamma", "noise"});
  Augmentation settings{.brightness = fields.number("brightness", kFraction, 0),
                        .contrast = fields.number("contrast", kFraction, 0),
                        .gamma = fields.number("gamma", kFraction, 0),
                        .noise = fields.number("noise", kFraction, 0)};
  read_motion(fields, model, settings);
  for (const InputSpec& input : without_targets(model).inputs) {
    if (input.is_spatial() && !input.is_labels()) settings.pictures.push_back(input.name);
  }
  if (settings.is_any() && std::ranges::none_of(model.inputs, &InputSpec::is_spatial))
    fields.fail("it is for images and volumes, and the graph has none. Remove it.");
  return settings;
}

}  // namespace

void read_data(const Fields& fields, const std::filesystem::path& folder, GraphFile& file) {
  fields.allow_only({"train", "validation", "fit", "flip", "augment"});
  DataSettings& data = file.data;
  const std::vector<InputSpec>& inputs = file.model.inputs;
  if (fields.has("train")) data.train = read_source(fields, "train", file.model, folder);
  if (fields.has("fit"))
    data.fit = static_cast<Fit>(1 + fields.choice("fit", {"resize", "crop", "pad"}));
  if (data.fit == Fit::resize && std::ranges::any_of(inputs, &InputSpec::is_volume))
    fields.fail(R"(volumes cannot be resized. Leave "fit" out to pad them, or use "crop".)");
  file.train.moves_crops = data.fit == Fit::crop;
  if (fields.has("flip")) {
    const std::size_t flip = fields.choice("flip", {"horizontal", "vertical", "both", "all"});
    file.train.mirrors = flip != 1;
    file.train.upends = flip != 0;
    file.train.reverses_planes = flip == 3;
  }
  if (fields.has("augment"))
    file.train.augmentation = read_augmentation(fields.object("augment"), file.model);
  if ((fields.has("flip") || fields.has("fit") || fields.has("augment")) &&
      std::ranges::any_of(inputs, [](const InputSpec& input) { return input.rank() > 4; }))
    fields.fail(
        R"("flip", "fit" and "augment" are for inputs of up to three sizes besides the channels. Remove them.)");
  if (fields.kind("validation") == Fields::Kind::number) {
    data.held_out = fields.number("validation", kFraction);
    if (data.held_out == 1)
      fields.fail(R"(a "validation" of 1 leaves nothing to train on. Give a share such as 0.1.)");
  } else if (fields.has("validation")) {
    data.validation = read_source(fields, "validation", file.model, folder);
  }
}

}  // namespace ooc
