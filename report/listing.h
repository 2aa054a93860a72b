#pragma once

#include <ostream>

#include "scheduler/plan.h"

namespace ooc::report {

inline constexpr std::string_view kListingStart = "Nodes of a step";

/// A plan as text: its nodes, its tiles, and each command with its addresses and waits.
void write_listing(std::ostream& out, const Plan& plan);

}  // namespace ooc::report
