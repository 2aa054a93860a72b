#pragma once

#include "data/results.h"
#include "train/prediction_inputs.h"

namespace ooc {

/// Checks that `output` can take every result and would replace no input, weights or training data,
/// creates its folders, and returns the writer, which refers to `inputs`. Throws InputError.
std::unique_ptr<ResultWriter> open_results(const GraphFile& graph, const PredictionInputs& inputs,
                                           const std::filesystem::path& output,
                                           const Options& options);

}  // namespace ooc
