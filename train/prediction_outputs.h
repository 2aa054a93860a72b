#pragma once

#include "data/results.h"
#include "train/prediction_inputs.h"

namespace ooc {

/// Checks that `output` can take every result and would replace no input, weights or training data,
/// creates its folders, and returns the writer, which refers to `inputs`. Throws InputError.
std::unique_ptr<ResultWriter> open_results(const GraphFile& graph, const PredictionInputs& inputs,
                                           const std::filesystem::path& output,
                                           const Options& options);

/// What writing a group's results of up to this shape to a folder takes beyond
/// `result_writing_bytes`.
Bytes tiled_writing_bytes(const Model& model, const PredictionInputs& inputs,
                          const SampleGroup& group, Shape result, const Options& options);

}  // namespace ooc
