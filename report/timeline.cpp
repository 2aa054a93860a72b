#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "report/summary.h"
#include "report/timeline.h"
#include "scheduler/simulate.h"

namespace ooc::report {
namespace {

constexpr int kColumns = 760;
constexpr int kLabelWidth = 90;
constexpr int kRemarkWidth = 110;
constexpr PerStream<const char*> kStreamColors{
    {"#2f7fd8", "#2a9d6f", "#e0741b", "#8a5cc9", "#c9457a", "#b59a1a"}};

class TimelinePicture {
 public:
  TimelinePicture(const Plan& plan, double seconds) : plan_(plan), scale_(kColumns / seconds) {}

  void add(const Trace& trace) {
    const double seconds = length_of(trace.timeline);
    top_ += 22;
    svg_ += fmt::format(R"(<text x="8" y="{}" font-weight="bold">{}: {}</text>)", top_, trace.title,
                        describe_seconds(seconds));
    top_ += 8;
    for (const Stream stream : plan_.streams()) {
      const double share = busy_seconds(plan_.body, trace.timeline, stream) / seconds;
      add_lane(kStreamNames[stream], busy_shares(trace.timeline, stream), 16, kStreamColors[stream],
               fmt::format("{:.0f}% busy", 100 * share));
    }
    for (const auto& [tier, name] : kTierNames)
      add_memory(name, memory_levels(plan_, trace.timeline, tier), seconds);
  }

  [[nodiscard]] std::string svg() const {
    return fmt::format(
        R"(<svg class="ooc" xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {} {}" role="img" aria-label="Timeline of a step" )"
        R"(font-family="sans-serif" font-size="12" color="#222"><rect width="100%" height="100%" fill="#fff"/>{}</svg>)"
        "\n",
        kLabelWidth + kColumns + kRemarkWidth, top_ + 6, svg_);
  }

 private:
  [[nodiscard]] std::vector<double> busy_shares(const Timeline& timeline, Stream stream) const {
    std::vector<double> shares(kColumns);
    for (std::size_t index = 0; index < timeline.size(); ++index) {
      if (plan_.body[index].stream != stream) continue;
      const double begin = timeline[index].begin * scale_;
      const double end = timeline[index].end * scale_;
      for (auto column = static_cast<int>(begin); column < end && column < kColumns; ++column) {
        shares[column] += std::min<double>(end, column + 1) - std::max<double>(begin, column);
      }
    }
    return shares;
  }

  void add_memory(std::string_view tier, const std::vector<MemoryLevel>& levels, double seconds) {
    const Bytes peak = std::ranges::max(levels, {}, &MemoryLevel::bytes).bytes;
    if (peak == 0) return;
    std::vector<double> shares(kColumns);
    for (std::size_t index = 0; index < levels.size(); ++index) {
      const double end = scale_ * (index + 1 < levels.size() ? levels[index + 1].time : seconds);
      const double share = static_cast<double>(levels[index].bytes) / static_cast<double>(peak);
      for (auto column = static_cast<int>(scale_ * levels[index].time);
           column < end && column < kColumns; ++column) {
        shares[column] = std::max(shares[column], share);
      }
    }
    add_lane(fmt::format("{} holds", tier), shares, 32, "#7a8694", "up to " + describe_bytes(peak));
  }

  /// Each column is filled to its share of the height.
  void add_lane(std::string_view name, const std::vector<double>& shares, int height,
                std::string_view color, std::string_view remark) {
    std::string outline;
    std::int64_t level = 0;
    for (int column = 0; column <= kColumns; ++column) {
      const std::int64_t next =
          column < kColumns ? std::lround(std::min(shares[column], 1.0) * height) : 0;
      if (next != level) outline += fmt::format("H{}v{}", kLabelWidth + column, level - next);
      level = next;
    }
    svg_ += fmt::format(
        "\n"
        R"(<text x="{0}" y="{1}" text-anchor="end">{2}</text><rect x="{3}" y="{4}" width="{5}" height="{6}" fill="#f1f2f4"/>)"
        R"(<path fill="{7}" d="M{3} {8}{9}z"/><text x="{10}" y="{1}">{11}</text>)",
        kLabelWidth - 6, top_ + height / 2 + 4, name, kLabelWidth, top_, kColumns, height, color,
        top_ + height, outline, kLabelWidth + kColumns + 6, remark);
    top_ += height + 3;
  }

  const Plan& plan_;
  double scale_;  // Columns a second.
  int top_ = 0;
  std::string svg_;
};

}  // namespace

std::vector<Trace> traces_of(const Plan& plan, const Target& rates, const Timeline& measured) {
  std::vector<Trace> traces{{"Simulated"}};
  simulate(plan, plan.body, rates, &traces.front().timeline);
  if (!measured.empty()) traces.push_back({"Measured", measured});
  return traces;
}

std::string timeline_svg(const Plan& plan, std::span<const Trace> traces) {
  double seconds = 0;
  for (const Trace& trace : traces) seconds = std::max(seconds, length_of(trace.timeline));
  TimelinePicture picture(plan, seconds);
  for (const Trace& trace : traces) picture.add(trace);
  return picture.svg();
}

}  // namespace ooc::report
