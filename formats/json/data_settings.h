// The "data" section of graph.json.
#pragma once

#include "formats/json/graph_file.h"

namespace ooc {

/// Fills the file's data settings, and the augmentation among its training settings. Its model must
/// be read already. Throws InputError.
void read_data(const Fields& fields, const std::filesystem::path& folder, GraphFile& file);

}  // namespace ooc
