#pragma once

#include "base/random.h"
#include "data/augmentation.h"
#include "data/dataset.h"

namespace ooc {

/// Turns, scales and shades samples. What it does to one depends only on its `Random`.
class Augmenter {
 public:
  /// Large samples pass through a file in `spill_dir`.
  Augmenter(Augmentation settings, std::vector<InputSpec> inputs, std::filesystem::path spill_dir);

  [[nodiscard]] static Bytes working_bytes(const Augmentation& settings,
                                           std::span<const InputSpec> inputs);

  /// Gives `sink` the changed form of what `read` gives. All inputs of a sample move alike.
  void apply(std::size_t input, const Random& random,
             const std::function<void(const BandSink&)>& read, const BandSink& sink) const;

 private:
  Augmentation settings_;
  std::vector<InputSpec> inputs_;
  std::filesystem::path spill_dir_;
};

}  // namespace ooc
