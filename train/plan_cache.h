// Keeps what searches have found in the user's cache folder. A plan is always built and verified
// anew, so an entry can only save time.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "scheduler/planner.h"

namespace ooc {

class PlanCache {
 public:
  /// `conditions` names all else that decides the plans, such as the machine and the budgets.
  PlanCache(std::span<const Program> programs, const std::string& conditions);

  /// Empty if nothing is known.
  [[nodiscard]] Findings load() const;
  /// Does nothing where the folder cannot be written.
  void save(const Findings& findings) const;

 private:
  std::size_t key_;
  std::filesystem::path path_;
};

}  // namespace ooc
