#pragma once

#include <cstdint>
#include <limits>
#include <string>

namespace ooc::cli {

/// A bar with speed and time left, on standard error. On a terminal it is redrawn in place,
/// and a line stays at each tenth of the run. Anywhere else it adds a line every few seconds.
class ProgressBar {
 public:
  /// `unit` names what is counted.
  ProgressBar(std::int64_t total, std::string unit, std::int64_t done = 0);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// `seconds` have passed since the last call. `remark` goes before the speed.
  void update(std::int64_t done, double seconds, const std::string& remark);

  /// So that something else can be printed.
  void end_line();

 private:
  void draw(const std::string& figures);

  std::int64_t total_;
  std::string unit_;
  std::int64_t done_;
  std::int64_t updates_ = 0;
  double smoothed_seconds_ = 0;  // For one unit.
  double seconds_since_drawn_ = std::numeric_limits<double>::infinity();
  bool line_is_open_ = false;
};

/// For `Options::on_progress`. On a terminal its line is redrawn in place and gone at the end.
/// Anywhere else it adds a line every 15 seconds.
class BatchProgress {
 public:
  void operator()(double done, double seconds_left);

 private:
  int calls_ = 0;
};

}  // namespace ooc::cli
