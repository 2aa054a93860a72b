// The order of the elements within tiles. Whatever has a home is channels last, like the home.
// Temporary images are in the layout that operators with `Traits::dense_inputs` run in.
#pragma once

#include <vector>

#include "graph/program.h"

namespace ooc {

/// Whether the node could not use this operand as it would lie in a home.
bool needs_transpose(const Node& node, std::size_t operand, Layout layout);

/// Gives such nodes a temporary to write in place of an output, and a copy from there.
void copy_dense_results_home(Program& program, Layout layout);

/// By tensor.
std::vector<Layout> choose_layouts(const Program& program, Layout layout);

}  // namespace ooc
