// The "model" of a graph.json. docs/onnx.md is its reference.
#pragma once

#include <filesystem>

#include "model/model.h"

namespace ooc {

/// Gives a model that has its inputs the layers of the ONNX file that `root` names. Relative paths
/// start from `folder`. Throws InputError.
void import_onnx(const Fields& root, const std::filesystem::path& folder, Model& model);

}  // namespace ooc
