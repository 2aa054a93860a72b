// report.html: one page that needs no other file, no script and no network.
#pragma once

#include <span>
#include <string>

#include "train/scoring.h"

namespace ooc::report {

struct Report {
  std::string graph;
  std::string status;
  const PlanSummary& plan;
  std::optional<std::int64_t> planned_steps;
  std::filesystem::path metrics;
  std::span<const Preview> previews;
  bool previews_are_unseen = false;  ///< Of validation samples.
  std::string timeline_svg;
};

std::string report_html(const Report& report);

}  // namespace ooc::report
