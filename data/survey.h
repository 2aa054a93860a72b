// What a folder of images and masks holds, for writing a graph that fits it.
#pragma once

#include "data/dataset.h"

namespace ooc {

struct Survey {
  Extent size;  ///< The commonest among the images.
  bool sizes_differ = false;
  bool is_grey = true;
  InputSpec labels;  ///< Only the classes, and their colours if the masks hold no indices.
  /// 1 or 255, if the masks have only that grey and black.
  std::optional<int> foreground;
};

/// Each sample is an image and its mask. Reads every mask. Pixels of the index or grey `ignored`
/// need no class. Throws InputError.
Survey survey_samples(const FileSamples& samples, std::optional<int> ignored = {});

}  // namespace ooc
