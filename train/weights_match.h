// Which of a file's tensors have a place in a graph, and how to tell the user about the rest.
#pragma once

#include <string>

#include "ooc/session.h"
#include "storage/tensor_file.h"

namespace ooc {

/// Batch norm's counters are taken where they fit and never reported, as no kernel reads them.
struct WeightsMatch {
  /// Throws InputError for a tensor that fits but for its type.
  WeightsMatch(const std::filesystem::path& path, const StoredTensors& found,
               const StoredTensors& needed);

  [[nodiscard]] bool is_exact() const { return differences.empty(); }

  StoredTensors fitting;    ///< As the file has them.
  std::size_t weights = 0;  ///< How many of those are no counters.
  WeightsReport report;
  std::string differences;  ///< The report in a few sentences, with any likely cause.
};

}  // namespace ooc
