#include "data/sample_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace ooc {

SampleCheck::SampleCheck(Dataset& dataset, std::vector<InputSpec> inputs)
    : dataset_(dataset), inputs_(std::move(inputs)), labels_(inputs_.size()) {}

void SampleCheck::add(std::int64_t sample) {
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    dataset_.read(sample, input, {}, [&](std::int64_t, std::span<const float> values) {
      for (auto run = values.begin(); inputs_[input].is_labels() && run != values.end();) {
        const auto end =
            std::find_if(run, values.end(), [&](float label) { return label != *run; });
        labels_[input][static_cast<int>(*run)] += end - run;
        run = end;
      }
    });
  }
  ++samples_;
}

std::vector<std::string> SampleCheck::warnings() const {
  std::vector<std::string> warnings;
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    const InputSpec& spec = inputs_[input];
    const std::map<int, std::int64_t>& labels = labels_[input];
    const auto seen = std::distance(labels.lower_bound(0), labels.lower_bound(spec.classes));
    // A rare class may lie in the samples that were not read.
    if (seen == spec.classes || (seen > 1 && samples_ < dataset_.size())) continue;
    int missing = 0;
    while (labels.contains(missing)) ++missing;
    warnings.push_back(fmt::format(
        R"(Warning: only {} of the {} classes of "{}" occur in {} samples, and class {} does not.{} See "ooc-run data".)",
        seen, spec.classes, spec.name, samples_, missing,
        std::ssize(labels) > seen ? " Is it stored as the label that is ignored?" : ""));
  }
  return warnings;
}

}  // namespace ooc
