// What a folder of images and masks holds, for writing a graph that fits it.
#pragma once

#include "data/dataset.h"

namespace ooc {

struct Survey {
  Extent size;              ///< The commonest among the images.
  Extent largest{0, 0, 0};  ///< Along each axis.
  bool sizes_differ = false;
  int channels = 1;
  bool has_rasters = false;  ///< Which cannot be resized.
  bool has_levels = true;    ///< The images' values are from 0 to 1.
  InputSpec labels;          ///< Only the classes, and their colours if the masks hold no indices.
  /// 1 or 255, if the masks have only that grey and black.
  std::optional<int> foreground;

  [[nodiscard]] bool has_volumes() const { return largest.planes > 1; }
};

/// Each sample is an image and its mask. Reads every mask. Pixels of the index or grey `ignored`
/// need no class. Throws InputError.
Survey survey_samples(const FileSamples& samples, std::optional<int> ignored = {});

}  // namespace ooc
