// The file of --trace.
#pragma once

#include <filesystem>

#include "report/timeline.h"

namespace ooc::cli {

/// Throws InputError unless the path can take a trace: it ends in ".json", ".svg" or ".txt", and it
/// is new or holds an earlier one.
void check_trace_path(const std::filesystem::path& path);

/// A picture if the name ends in ".svg", a listing for ".txt", and else the JSON trace events that
/// Perfetto opens.
void write_traces(const std::filesystem::path& path, const Plan& plan,
                  std::span<const report::Trace> traces);

}  // namespace ooc::cli
