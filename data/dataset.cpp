#include "data/dataset.h"

#include <fmt/format.h>

#include <cmath>

#include "data/column.h"
#include "data/file_pairs.h"
#include "data/raster.h"

namespace ooc {
namespace {

std::vector<std::string> files_at(const FileSamples& samples, std::size_t position) {
  std::vector<std::string> files;
  files.reserve(samples.size());
  for (const std::vector<std::string>& sample : samples) files.push_back(sample[position]);
  return files;
}

std::unique_ptr<Column> open_files_column(std::vector<std::string> files, const SampleSpec& spec,
                                          std::size_t input) {
  if (names_npy(files.front())) return open_array_files_column(std::move(files), spec, input);
  const bool are_pictures =
      spec.inputs[input].can_be_image_file() && std::ranges::none_of(files, holds_raster);
  return (are_pictures ? open_image_column : open_raster_column)(std::move(files), spec, input);
}

std::unique_ptr<Dataset> open_patterns(const PatternSource& source, const SampleSpec& spec,
                                       const Notify& notify) {
  const PatternSource paired = without_whole_arrays(source);
  Pairing pairing = paired.patterns.empty() ? Pairing{} : pair_files(paired, notify);
  std::vector<std::unique_ptr<Column>> columns;
  std::size_t position = 0;
  for (const std::string& pattern : source.patterns) {
    const std::size_t input = columns.size();
    columns.push_back(is_whole_array(pattern)
                          ? open_array_column(source.folder / pattern, spec, input)
                          : open_files_column(files_at(pairing.samples, position++), spec, input));
  }
  if (position > 0 && position < columns.size()) {
    notify(
        "The samples of an array are paired with files in the order of their names, where 10 comes "
        "before 2.");
  }
  return join_columns(std::move(columns), spec, std::move(pairing.names));
}

}  // namespace

std::optional<int> SampleSpec::ignored_label(std::size_t input) const {
  const auto found = ignored_labels.find(inputs[input].name);
  return found == ignored_labels.end() ? std::nullopt : std::optional(found->second);
}

float SampleSpec::padding_of(std::size_t input) const {
  const int classes = inputs[input].classes;
  return classes == 0
             ? 0
             : static_cast<float>(ignored_label(input).value_or(classes <= kWhite ? kWhite : -1));
}

Extent stored_image_size(const std::string& file, const InputSpec& input) {
  return input.can_be_image_file() && !holds_raster(file)
             ? read_image_header(file, {input.level}).size
             : read_raster_header(file, input.level).size;
}

std::string describe_bad_label(const InputSpec& input, std::optional<int> ignored_label,
                               float label) {
  return fmt::format("{}, but \"{}\" has the classes 0 to {}{}", label, input.name,
                     input.classes - 1,
                     ignored_label ? fmt::format(", with {} ignored", *ignored_label) : "");
}

std::optional<std::string> find_bad_value(const InputSpec& input, std::optional<int> ignored_label,
                                          std::span<const float> values) {
  const auto bad = std::ranges::find_if_not(values, [&](float value) {
    if (!input.is_labels()) return std::isfinite(value);
    if (ignored_label && value == static_cast<float>(*ignored_label)) return true;
    return std::trunc(value) == value && value >= 0 && value < static_cast<float>(input.classes);
  });
  if (bad == values.end()) return {};
  if (!input.is_labels())
    return fmt::format("of \"{}\" holds {}. Replace it by a number.", input.name, *bad);
  return fmt::format(R"(has the label {}. Correct the data, "classes" or "ignore_index".)",
                     describe_bad_label(input, ignored_label, *bad));
}

std::unique_ptr<Dataset> open_image_files(const FileSamples& samples, const SampleSpec& spec) {
  std::vector<std::unique_ptr<Column>> columns;
  columns.reserve(spec.inputs.size());
  for (std::size_t input = 0; input < spec.inputs.size(); ++input) {
    columns.push_back(open_files_column(files_at(samples, input), spec, input));
  }
  return join_columns(std::move(columns), spec);
}

std::unique_ptr<Dataset> open_dataset(const DataSource& source, const SampleSpec& spec,
                                      std::int64_t samples_per_step, const Notify& notify) {
  if (const auto* file = std::get_if<ArraySource>(&source)) {
    std::vector<std::unique_ptr<Column>> columns;
    columns.reserve(spec.inputs.size());
    for (std::size_t input = 0; input < spec.inputs.size(); ++input) {
      columns.push_back(open_array_column(file->path, spec, input));
    }
    return join_columns(std::move(columns), spec);
  }
  if (const auto* files = std::get_if<PatternSource>(&source))
    return open_patterns(*files, spec, notify);
  constexpr std::int64_t kSyntheticSteps = 32;
  notify("The data is synthetic: generated road scenes of the inputs' shapes.");
  return make_road_scenes(spec, 0, kSyntheticSteps * samples_per_step);
}

}  // namespace ooc
