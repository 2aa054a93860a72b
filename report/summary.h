#pragma once

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "ooc/plan.h"
#include "train/scores.h"

namespace ooc::report {

const char* name_of(Backend backend);

using Figure =
    std::variant<std::nullptr_t, std::int64_t, double, Validation, std::vector<ClassScore>>;
using Figures = std::vector<std::pair<std::string, Figure>>;

/// What the run needs and what it has, tier by tier, in a few lines. `loading_seconds` is how long
/// a step's samples take to read, where that was measured.
std::string summary_text(const PlanSummary& plan, double loading_seconds = 0);

/// How much so many steps write to the disk, with a warning if that wears an SSD.
std::string wear_text(const PlanSummary& plan, std::int64_t steps);

/// The object that `--json` prints: the plan's keys, then those of the run.
std::string summary_json(const PlanSummary& plan, const Figures& run);

/// "loss 0.2130, accuracy 0.9312, mean IoU 0.7104".
std::string describe_validation(const Validation& validation);

/// "unlimited", or the size.
std::string describe_budget(std::uint64_t bytes);

/// "1,024".
std::string with_commas(std::uint64_t number);

/// "85 ms", "12.3 s", "4 min 05 s" or "2 h 10 min".
std::string describe_seconds(double seconds);

}  // namespace ooc::report
