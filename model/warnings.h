#pragma once

#include <string>
#include <vector>

#include "model/model.h"

namespace ooc {

/// The layer of this name, or the one behind it if it is an identity. Null if that is an input.
const LayerSpec* source_of(const Model& model, std::string name);

/// One warning for each thing in a valid model that is probably a mistake.
std::vector<std::string> warnings_about(const Model& model);
/// Those that still hold where the caller may read any layer.
std::vector<std::string> warnings_about_losses(const Model& model);

/// About imported weights that are meant to learn, but that no step's loss depends on.
std::vector<std::string> warnings_about_weights(std::span<const Model> steps);

}  // namespace ooc
