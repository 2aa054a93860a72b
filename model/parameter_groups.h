// The optimizer's "groups": parameters with settings of their own.
#pragma once

#include <string>
#include <vector>

#include "base/fields.h"

namespace ooc {

class ParameterGroups {
 public:
  /// Throws InputError.
  explicit ParameterGroups(const Fields& optimizer);

  /// The optimizer's own settings, and then each group's, completed from those.
  [[nodiscard]] const std::vector<Fields>& settings() const { return settings_; }
  /// The position in `settings` of the first group that names the parameter, or else 0.
  [[nodiscard]] int group_of(const std::string& parameter) const;

  /// Throws InputError if a group names something that matches none of these.
  void check_names(const std::vector<std::string>& parameters) const;

 private:
  std::vector<Fields> settings_;
  std::vector<std::pair<std::string, int>> groups_by_pattern_;
};

}  // namespace ooc
