#include "train/prediction_inputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/limits.h"
#include "base/text.h"
#include "data/file_pairs.h"
#include "data/image.h"
#include "ooc/error.h"

namespace ooc {
namespace {

Extent size_of(const InputSpec& input) { return Extent::of(input.shape(1)); }

/// Graphs with inputs of several sizes take samples of just those sizes.
bool has_one_image_size(const Model& model) {
  return std::ranges::all_of(model.inputs, [&](const InputSpec& input) {
    return input.is_image() && !input.is_labels() &&
           size_of(input) == size_of(model.inputs.front());
  });
}

/// `source` names a sample of that size, for the message.
SampleGroup group_for(const Model& model, Extent size, const std::string& source) {
  const Extent own = size_of(model.inputs.front());
  if (size == own) return {model, {{}, Extent::of(build_prediction(model, 1).output.shape)}};
  if (const auto framing = has_one_image_size(model) ? frame(model, size) : std::nullopt) {
    return {resized(model, size), *framing};
  }
  throw InputError(fmt::format(
      "{}: it is {} wide and {} high, which the layers of {} cannot take. Make it {} wide and {} "
      "high, or, for image files, add \"fit\": \"resize\" to the graph's \"data\".",
      source, size.columns, size.rows, model.source, own.columns, own.rows));
}

FileSamples find_images(const Model& model, const std::vector<std::string>& sources,
                        const Notify& notify) {
  std::vector<std::string> names;
  for (const InputSpec& input : model.inputs) {
    if (!input.can_be_image_file()) {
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

void PredictionInputs::add_array_group(const Model& model) {
  const InputSpec& first = model.inputs.front();
  const Extent size = stored_image_size({array_path_}, first);
  SampleGroup& group = groups_.emplace_back(group_for(model, size, array_path_.string()));
  group.count = open(group)->size();
}

void PredictionInputs::add_image_groups(const Model& model) {
  std::map<Extent, std::size_t> group_of;
  for (const std::vector<std::string>& files : files_) {
    const ImageHeader header = read_image_header(files.front());
    const Extent size = resizes_ ? size_of(model.inputs.front()) : header.size;
    const auto [entry, is_new] = group_of.emplace(size, groups_.size());
    if (is_new) groups_.push_back(group_for(model, size, files.front()));
    SampleGroup& group = groups_[entry->second];
    group.samples.push_back(std::ssize(image_sizes_));
    ++group.count;
    image_sizes_.push_back(header.size);
  }
  std::ranges::stable_sort(groups_, std::greater<>(), [](const SampleGroup& group) {
    return group.model.inputs.front().shape(1).pixels();
  });
}

std::int64_t PredictionInputs::count() const {
  return files_.empty() ? groups_.front().count : std::ssize(files_);
}

std::unique_ptr<Dataset> PredictionInputs::open(const SampleGroup& group) const {
  const SampleSpec spec{group.model.inputs, {}, resizes_ ? Fit::resize : Fit::exact};
  if (files_.empty()) return open_dataset(ArraySource{array_path_}, spec, 1, {});
  FileSamples files;
  files.reserve(group.samples.size());
  for (const std::int64_t sample : group.samples) files.push_back(files_[sample]);
  return open_image_files(files, spec);
}

Extent PredictionInputs::result_size(const SampleGroup& group, std::int64_t sample) const {
  if (!scales_back_) return group.framing.kept;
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
