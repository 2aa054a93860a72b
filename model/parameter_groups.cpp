#include "model/parameter_groups.h"

#include <fmt/format.h>

#include "base/text.h"
#include "model/layers/registry.h"

namespace ooc {
namespace {

/// A parameter, a layer or a module, or with a leading * the end of a name.
bool matches(const std::string& pattern, const std::string& parameter) {
  return is_part_of(parameter, pattern) ||
         (pattern.starts_with('*') && parameter.ends_with(std::string_view(pattern).substr(1)));
}

}  // namespace

ParameterGroups::ParameterGroups(const Fields& optimizer) : settings_{optimizer} {
  look_up(optimizer_definitions(), optimizer,
          {"op", "lr", "weight_decay", "maximize", "schedule", "groups"});
  if (!optimizer.has("groups")) return;
  for (const Fields& group : optimizer.objects("groups")) {
    if (group.has("schedule"))
      group.fail(R"(all groups follow the optimizer's "schedule". Move it there.)");
    for (const std::string& pattern : group.texts("params"))
      groups_by_pattern_.emplace_back(pattern, settings_.size());
    settings_.push_back(optimizer.overlaid(group, "groups"));
    look_up(optimizer_definitions(), settings_.back(),
            {"op", "lr", "weight_decay", "maximize", "schedule", "params"});
  }
}

int ParameterGroups::group_of(const std::string& parameter) const {
  for (const auto& [pattern, group] : groups_by_pattern_) {
    if (matches(pattern, parameter)) return group;
  }
  return 0;
}

void ParameterGroups::check_names(const std::vector<std::string>& parameters) const {
  for (const auto& entry : groups_by_pattern_) {
    const auto is_named = [&](const std::string& name) { return matches(entry.first, name); };
    if (std::ranges::any_of(parameters, is_named)) continue;
    settings_[entry.second].fail(
        fmt::format(R"("params" lists "{}", which matches no parameter. {})", entry.first,
                    suggest(entry.first, parameters)));
  }
}

}  // namespace ooc
