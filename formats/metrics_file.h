// metrics.csv: one row a step.
#pragma once

#include <filesystem>
#include <functional>

#include "ooc/trainer.h"
#include "platform/file.h"

namespace ooc {

/// Visits the rows in order, and takes no memory for them. A last line with no end was cut off, and
/// is left out. Returns false if any other line cannot be read. A missing file has no rows.
bool read_metrics(const std::filesystem::path& path,
                  const std::function<void(const StepResult&)>& visit);

/// Failures throw RunError.
class MetricsLog {
 public:
  /// Keeps the rows of the steps that are done, and drops later ones, which will be taken again.
  MetricsLog(const std::filesystem::path& path, std::int64_t steps_done, bool validates);

  /// At once, so that the file can be watched.
  void add(const StepResult& result);

  /// Rewrites the row that `add` wrote last, once it has a validation too.
  void amend(const StepResult& result);

  /// Makes the rows survive a power cut.
  void sync() const { file_.sync(); }

 private:
  platform::File restart(const std::filesystem::path& path, std::int64_t steps_done);
  void append(const platform::File& file, const std::string& text);
  [[nodiscard]] std::string row_of(const StepResult& result) const;

  bool validates_;
  std::uint64_t size_ = 0;
  std::uint64_t last_row_ = 0;  // Where it begins.
  platform::File file_;
};

}  // namespace ooc
