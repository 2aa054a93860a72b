// Timelines of one step, as pictures.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "scheduler/timeline.h"

namespace ooc::report {

struct Trace {
  std::string title;  ///< Plain words.
  Timeline timeline;  ///< Of the plan's body.
};

inline constexpr PerStream<const char*> kStreamNames{
    {"compute", "to device", "to host", "disk read", "disk write", "network"}};
inline constexpr std::array kTierNames{std::pair(Tier::device, "device"),
                                       std::pair(Tier::host, "host"),
                                       std::pair(Tier::disk, "disk")};

/// The simulated timeline, and the measured one if it is not empty.
std::vector<Trace> traces_of(const Plan& plan, const Target& rates, const Timeline& measured = {});

/// The five streams and the memory of each tier, on one time axis. Its size does not grow with the
/// plan's.
std::string timeline_svg(const Plan& plan, std::span<const Trace> traces);

}  // namespace ooc::report
