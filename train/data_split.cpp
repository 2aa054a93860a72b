#include "train/data_split.h"

#include <fmt/format.h>

#include <utility>

#include "ooc/error.h"
#include "storage/checkpoint.h"
#include "train/progress.h"

namespace ooc {
namespace {

/// The rule that keeps a saved run's split, if it has one that can be kept.
std::optional<HoldOutRule> rule_of(const Progress& saved, const Dataset& whole, double share,
                                   const Notify& notify) {
  if (saved.held_out) {
    if (saved.held_out->share == share) return saved.held_out;
    notify(fmt::format(
        R"(Warning: "validation" was {} and is now {}, so the samples are split anew. Some that were trained on may now be held out, and the scores too good.)",
        saved.held_out->share, share));
    return {};
  }
  const bool splits_by_position = !saved.end;
  const std::int64_t held = HoldOutRule::count(whole.size(), share);
  if (splits_by_position && saved.layout.samples == whole.size() - held &&
      (saved.validation_samples == held || saved.validation_samples == 0)) {
    notify(
        "The checkpoint's run held samples out by position. Unless a file has been renamed since, "
        "they stay held out.");
    return HoldOutRule::by_position(whole, share);
  }
  notify(fmt::format(
      "Warning: {}, so samples that were trained on may now be held out, and the scores too "
      "good.{}",
      splits_by_position ? "the checkpoint's run held samples out by position, and their number or "
                           "the share has changed"
                         : "the checkpoint's run held no samples out",
      splits_by_position ? " To keep its split, resume once from that checkpoint with the files "
                           "named as they were."
                         : ""));
  return {};
}

DataSplit split_by_share(std::unique_ptr<Dataset> whole, double share, const Notify& notify,
                         const std::optional<std::filesystem::path>& checkpoint) {
  std::optional<HoldOutRule> rule;
  if (checkpoint) {
    const Fields saved = read_checkpoint_progress(*checkpoint);
    if (saved.has("trainer")) {
      rule = rule_of(read_progress(saved), *whole, share, notify);
    } else {
      notify(
          "Warning: the checkpoint's run fed its own batches, so it may have trained on samples "
          "that are now held out.");
    }
  }
  if (!rule) rule = HoldOutRule::by_name(*whole, share);
  DataSplit split = hold_out(std::move(whole), *std::move(rule));
  if (!split.train) {
    throw InputError(
        "all samples that are left were held out by the checkpoint's run. Add samples, or start a "
        "new run.");
  }
  if (!split.validation) notify("None of the held-out samples is left, so there is no validation.");
  return split;
}

}  // namespace

DataSplit open_data(const GraphFile& file, const std::map<std::string, int>& ignored_labels,
                    int batch_size, const Notify& notify,
                    const std::optional<std::filesystem::path>& checkpoint) {
  const DataSettings& data = file.data;
  const SampleSpec spec{file.model.inputs, ignored_labels, data.fit};
  const std::int64_t samples_per_step = std::int64_t{batch_size} * file.model.batches_per_step;
  DataSplit split{open_dataset(data.train, spec, samples_per_step, notify)};
  if (data.held_out > 0) {
    if (split.train->size() > 1) {
      return split_by_share(std::move(split.train), data.held_out, notify, checkpoint);
    }
    notify("One sample is too few to hold any out, so there is no validation.");
  } else if (data.validation && std::holds_alternative<SyntheticSource>(*data.validation)) {
    constexpr std::int64_t kBatches = 4;
    notify("The validation data is synthetic.");
    split.validation = make_road_scenes(spec, split.train->size(), kBatches * batch_size);
  } else if (data.validation) {
    split.validation = open_dataset(*data.validation, spec, samples_per_step, notify);
  }
  return split;
}

void prepare_data(const DataSplit& data, const Notify& notify) {
  MaskReadings readings;
  data.train->prepare(readings, notify);
  if (data.validation) data.validation->prepare(readings, notify);
}

}  // namespace ooc
