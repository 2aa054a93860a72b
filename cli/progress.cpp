#include "cli/progress.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "cli/console.h"
#include "platform/system.h"
#include "report/summary.h"

namespace ooc::cli {

ProgressBar::ProgressBar(std::int64_t total, std::string unit, std::int64_t done)
    : total_(total), unit_(std::move(unit)), done_(done) {
  if (total > done && platform::terminal_columns()) draw("starting");
}

ProgressBar::~ProgressBar() { end_line(); }

void ProgressBar::end_line() {
  if (std::exchange(line_is_open_, false)) say("\n");
}

void ProgressBar::update(std::int64_t done, double seconds, const std::string& remark) {
  const std::int64_t before = std::exchange(done_, done);
  // The first update pays for warming up, so the second replaces it.
  const double weight =
      std::max(0.1, 1 / static_cast<double>(std::max<std::int64_t>(updates_++, 1)));
  smoothed_seconds_ += weight * (seconds / static_cast<double>(done - before) - smoothed_seconds_);
  seconds_since_drawn_ += seconds;
  const double interval = platform::terminal_columns() ? 0.1 : 2;
  const std::int64_t tenth = std::max<std::int64_t>(total_ / 10, 1);
  const bool is_milestone = updates_ == 1 || done / tenth > before / tenth;
  if (seconds_since_drawn_ < interval && !is_milestone && done < total_) return;
  seconds_since_drawn_ = 0;

  std::string figures =
      fmt::format("{}{}/{}", remark, report::describe_seconds(smoothed_seconds_), unit_);
  if (const auto left = static_cast<double>(total_ - done); left > 0) {
    figures +=
        fmt::format("  {} left", report::describe_seconds(std::max(1.0, left * smoothed_seconds_)));
  }
  draw(figures);
  if (is_milestone) end_line();
}

void ProgressBar::draw(const std::string& figures) {
  constexpr std::int64_t kCells = 20;
  const std::int64_t filled = kCells * done_ / total_;
  const std::string total = std::to_string(total_);
  const std::string line =
      fmt::format("[{}{}] {:>{}}/{}  {}", std::string(filled, '#'),
                  std::string(kCells - filled, '.'), done_, total.size(), total, figures);
  if (const std::optional<int> columns = platform::terminal_columns()) {
    say("\r{}\x1b[K", line.substr(0, *columns - 1));
    line_is_open_ = true;
  } else {
    say("{}\n", line);
  }
}

void BatchProgress::operator()(double done, double seconds_left) {
  constexpr int kCallsPerLine = 15;
  calls_ = done < 1 ? calls_ + 1 : 0;
  const std::string line = done < 1
                               ? fmt::format("This batch: {:.0f}%  {} left", std::floor(100 * done),
                                             report::describe_seconds(std::max(1.0, seconds_left)))
                               : "";
  if (platform::terminal_columns()) {
    say("\r{}\x1b[K", line);
  } else if (done < 1 && calls_ % kCallsPerLine == 0) {
    say("{}\n", line);
  }
}

}  // namespace ooc::cli
