// Finds the nodes of a program that work sample by sample, from their loop nests alone.
#pragma once

#include <optional>
#include <vector>

#include "graph/program.h"

namespace ooc {

inline constexpr int kNoAxis = -1;

/// By operand: the axis along which each sample has an equal, consecutive part. An input with none
/// is read whole by every sample, and an output with none is a sum over the samples.
using BatchAxes = std::vector<int>;

/// Whether this output has a part for each sample, as all but the loss and the gate do.
bool is_by_sample(const Tensor& tensor);

/// By node. It is empty for one that does not depend on the batch, or that mixes its samples.
std::vector<std::optional<BatchAxes>> find_batch_axes(const Program& program, int batch_size);

}  // namespace ooc
