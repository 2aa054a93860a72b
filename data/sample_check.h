#pragma once

#include "data/dataset.h"

namespace ooc {

/// Reads samples, to throw InputError for any that is bad and to count their labels.
class SampleCheck {
 public:
  SampleCheck(Dataset& dataset, std::vector<InputSpec> inputs);

  void add(std::int64_t sample);

  /// Those that are no class are the ignored ones. Empty for an input of numbers.
  [[nodiscard]] const std::map<int, std::int64_t>& labels_of(std::size_t input) const {
    return labels_[input];
  }

  /// Warnings of labels that are valid, but hardly what was meant.
  [[nodiscard]] std::vector<std::string> warnings() const;

 private:
  Dataset& dataset_;
  std::vector<InputSpec> inputs_;
  std::vector<std::map<int, std::int64_t>> labels_;
  std::int64_t samples_ = 0;
};

}  // namespace ooc
