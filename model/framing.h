// How a graph that was written for one image size takes an image of another.
#pragma once

#include <optional>

#include "model/network.h"

namespace ooc {

struct Framing {
  Extent padded;  ///< The image with a margin below it, to its right and behind it.
  Extent kept;    ///< The part of the output that belongs to the image.
};

/// The model with only the inputs that its layers read.
Model without_targets(Model model);

/// The model with every input of this size.
Model resized(Model model, Extent image);

/// Where the output's size follows the input's, the margin is the least that makes it do so for
/// this image, as when every pooling layer of a U-Net must divide it. Empty if the layers or the
/// weights are tied to the graph's own size. The model's inputs must be images or volumes of one
/// size.
std::optional<Framing> frame(const Model& model, Extent image);

}  // namespace ooc
