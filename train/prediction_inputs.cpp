#include "train/prediction_inputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/limits.h"
#include "base/text.h"
#include "data/file_pairs.h"
#include "data/sample_sizes.h"
#include "ooc/error.h"

namespace ooc {
namespace {

Extent size_of(const InputSpec& input) { return Extent::of(input.shape(1)); }

/// Graphs with inputs of several sizes take samples of just those sizes.
bool has_one_image_size(const Model& model) {
  return std::ranges::all_of(model.inputs, [&](const InputSpec& input) {
    return input.is_spatial() && !input.is_labels() &&
           size_of(input) == size_of(model.inputs.front());
  });
}

/// `source` names a sample of that size, for the message.
SampleGroup group_for(const Model& model, Extent size, const std::string& source) {
  const Extent own = size_of(model.inputs.front());
  if (size == own) return {model, {size, Extent::of(build_prediction(model, 1).output.shape)}};
  if (const auto framing = has_one_image_size(model) ? frame(model, size) : std::nullopt) {
    return {resized(model, size), *framing};
  }
  const bool is_volume = model.inputs.front().is_volume();
  throw InputError(fmt::format(
      "{}: it is {}, which the layers of {} cannot take. Make it {}{}.", source,
      describe_size(size, is_volume), model.source, describe_size(own, is_volume),
      is_volume ? "" : R"(, or, for image files, add "fit": "resize" to the graph's "data")"));
}

FileSamples find_images(const Model& model, const std::vector<std::string>& sources,
                        const Notify& notify) {
  std::vector<std::string> names;
  for (const InputSpec& input : model.inputs) {
    if (!input.is_spatial()) {
      throw InputError(fmt::format(
          "{}: \"{}\" has the shape {}, but image files give 1 or 3 channels. Use an HDF5 file.",
          model.source, input.name, describe_dims(input.dims)));
    }
    names.push_back(input.name);
  }
  if (names.size() == 1) return list_images(sources);
  if (sources.size() != names.size()) {
    throw InputError(fmt::format(
        "{}: the layers read {}. Give one pattern in quotes for each, in that order, or one HDF5 "
        "file.",
        model.source, fmt::join(names, " and ")));
  }
  return pair_files({{}, sources}, notify).samples;
}

}  // namespace

PredictionInputs::PredictionInputs(const GraphFile& file, const std::vector<std::string>& sources,
                                   const Notify& notify)
    : resizes_(file.data.fit == Fit::resize && std::ranges::none_of(sources, is_whole_array)),
      pads_(has_one_image_size(without_targets(file.model)) &&
            (file.data.fit == Fit::pad || without_targets(file.model).inputs.front().is_volume())),
      scales_back_(resizes_ && build_prediction(file.model, 1).output.is_image()) {
  if (sources.empty()) throw InputError("there is nothing to predict. Give a pattern or a file.");
  const Model model = without_targets(file.model);
  if (std::ranges::any_of(sources, is_whole_array)) {
    if (sources.size() > 1)
      throw InputError("give one HDF5 or .npy file at a time, and nothing beside it.");
    array_path_ = sources.front();
    add_array_group(model);
  } else {
    files_ = find_images(model, sources, notify);
    add_image_groups(model);
  }
}

Extent PredictionInputs::reading_size(const Model& model, Extent stored,
                                      const std::string& source) const {
  const Extent own = size_of(model.inputs.front());
  if (resizes_) return own;
  if (!pads_) return stored;
  for (const auto side : kSides) stored.*side = std::max(stored.*side, own.*side);
  return group_for(model, stored, source).framing.padded;
}

void PredictionInputs::add_array_group(const Model& model) {
  const Extent stored =
      image_sizes_.emplace_back(stored_image_size(ArraySource{array_path_}, model.inputs.front()));
  SampleGroup& group =
      groups_.emplace_back(group_for(model, reading_size(model, stored, array_path_), array_path_));
  group.count = open(group)->size();
}

void PredictionInputs::add_image_groups(const Model& model) {
  std::map<Extent, Extent> reading_sizes;
  std::map<Extent, std::size_t> group_of;
  for (const std::vector<std::string>& files : files_) {
    const Extent stored = stored_image_size(files.front(), model.inputs.front());
    if (stored.planes > 1 && !model.inputs.front().is_volume())
      throw InputError(fmt::format("{}: it is a volume, but the layers of {} take images.",
                                   files.front(), model.source));
    if (!reading_sizes.contains(stored))
      reading_sizes[stored] = reading_size(model, stored, files.front());
    const Extent size = reading_sizes[stored];
    const auto [entry, is_new] = group_of.emplace(size, groups_.size());
    if (is_new) groups_.push_back(group_for(model, size, files.front()));
    SampleGroup& group = groups_[entry->second];
    group.samples.push_back(std::ssize(image_sizes_));
    ++group.count;
    image_sizes_.push_back(stored);
  }
  std::ranges::stable_sort(groups_, std::greater<>(), [](const SampleGroup& group) {
    return group.model.inputs.front().shape(1).pixels();
  });
}

std::int64_t PredictionInputs::count() const {
  return files_.empty() ? groups_.front().count : std::ssize(files_);
}

std::unique_ptr<Dataset> PredictionInputs::open(const SampleGroup& group) const {
  SampleSpec spec{group.model.inputs, {}, pads_ ? Fit::pad : Fit::exact};
  if (resizes_) spec.fit = Fit::resize;
  if (files_.empty()) return open_dataset(ArraySource{array_path_}, spec, 1, {});
  FileSamples files;
  files.reserve(group.samples.size());
  for (const std::int64_t sample : group.samples) files.push_back(files_[sample]);
  return open_image_files(files, spec);
}

Extent PredictionInputs::kept_size(const SampleGroup& group, std::int64_t sample) const {
  Extent kept = group.framing.kept;
  if (!pads_) return kept;
  const Extent stored = image_sizes_[files_.empty() ? 0 : sample];
  for (const auto side : kSides)
    kept.*side = static_cast<int>(ceil_div<std::int64_t>(std::int64_t{kept.*side} * stored.*side,
                                                         group.framing.padded.*side));
  return kept;
}

Extent PredictionInputs::result_size(const SampleGroup& group, std::int64_t sample) const {
  if (!scales_back_) return kept_size(group, sample);
  const auto scale_back = [&](int Extent::*axis) {
    const double size = 1.0 * (group.framing.kept.*axis) * (image_sizes_[sample].*axis) /
                        (size_of(group.model.inputs.front()).*axis);
    return static_cast<int>(std::clamp<double>(std::round(size), 1, limits::kDimension));
  };
  return {scale_back(&Extent::rows), scale_back(&Extent::columns)};
}

Bytes PredictionInputs::working_bytes() const {
  return bytes_of(files_) + files_.size() * (sizeof(Extent) + sizeof(std::int64_t));
}

}  // namespace ooc
