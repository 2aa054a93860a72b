// Which samples a run trains on, and which it validates on.
#pragma once

#include <map>

#include "data/subsets.h"
#include "formats/json/graph_file.h"

namespace ooc {

/// Finds the samples. A run that goes on from `checkpoint` keeps that run's held-out samples.
/// Throws InputError.
DataSplit open_data(const GraphFile& file, const std::map<std::string, int>& ignored_labels,
                    int batch_size, const Notify& notify,
                    const std::optional<std::filesystem::path>& checkpoint = {});

/// Readies both parts for reading, so that they read their masks alike.
void prepare_data(const DataSplit& data, const Notify& notify);

}  // namespace ooc
