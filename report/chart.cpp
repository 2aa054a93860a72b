#include "report/chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace ooc::report {
namespace {

constexpr double kLeft = 62, kRight = 462, kTop = 12, kBottom = 212;

Curve::Point merged(const Curve::Point& a, const Curve::Point& b) {
  const double share = b.weight / (a.weight + b.weight);
  return {std::lerp(a.x, b.x, share), std::lerp(a.y, b.y, share), a.weight + b.weight};
}

struct Axis {
  double least = HUGE_VAL;
  double most = -HUGE_VAL;
  bool is_logarithmic = false;

  void include(double value) {
    least = std::min(least, value);
    most = std::max(most, value);
  }

  /// Gives a single value some room.
  void widen() {
    if (most - least > 1e-6 * std::abs(most) + 1e-30) return;
    const double room = std::abs(most) > 1e-30 ? std::abs(most) / 10 : 1;
    least -= room;
    most += room;
  }

  [[nodiscard]] double place(double value, double from, double to) const {
    const double share =
        is_logarithmic ? (std::log(value) - std::log(least)) / (std::log(most) - std::log(least))
                       : (value - least) / (most - least);
    return std::lerp(from, to, share);
  }

  [[nodiscard]] std::vector<double> ticks(double least_step) const {
    constexpr double kMostTicks = 6;
    std::vector<double> ticks;
    if (is_logarithmic) {
      const auto first = static_cast<int>(std::floor(std::log10(least)));
      const auto decades = static_cast<int>(std::ceil(std::log10(most))) - first;
      for (int decade = 0; decade <= decades; decade += 1 + decades / 8) {
        for (const double digit : decades > 3 ? std::vector{1.0} : std::vector{1.0, 2.0, 5.0})
          ticks.push_back(digit * std::pow(10, first + decade));
      }
    } else {
      const double rough = std::max((most - least) / kMostTicks, least_step);
      const double unit = std::pow(10, std::floor(std::log10(rough)));
      double step = 10 * unit;
      for (const double digit : {5, 2, 1}) step = digit * unit >= rough ? digit * unit : step;
      for (int index = 0; index <= kMostTicks; ++index)
        ticks.push_back((std::ceil(least / step) + index) * step);
    }
    std::erase_if(ticks, [&](double tick) { return tick < least || tick > most; });
    return ticks;
  }
};

std::string grid_svg(const Axis& x, const Axis& y) {
  std::string svg;
  for (const double tick : y.ticks(0)) {
    svg += fmt::format(
        R"(<path class="grid" d="M{0} {1:.1f}H{2}"/><text x="{3}" y="{1:.1f}" dy="4" text-anchor="end">{4:.6g}</text>)",
        kLeft, y.place(tick, kBottom, kTop), kRight, kLeft - 6, tick);
  }
  for (const double tick : x.ticks(1)) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:.0f}</text>)",
                       x.place(tick, kLeft, kRight), kBottom + 18, tick);
  }
  return svg +
         fmt::format(
             R"(<path class="axis" d="M{} {}H{}"/><text x="{}" y="{}" text-anchor="middle">step</text>)",
             kLeft, kBottom, kRight, (kLeft + kRight) / 2, kBottom + 35);
}

std::string curve_svg(const Curve& curve, const Axis& x, const Axis& y) {
  constexpr std::size_t kMostDots = 40;
  std::string line;
  std::string dots;
  for (const Curve::Point& point : curve.points()) {
    const double across = x.place(point.x, kLeft, kRight);
    const double down = y.place(point.y, kBottom, kTop);
    line += fmt::format("{:.1f},{:.1f} ", across, down);
    if (curve.points().size() > kMostDots) continue;
    dots += fmt::format(
        R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>step {:.0f}: {:.5g}</title></circle>)",
        across, down, point.x, point.y);
  }
  return fmt::format(R"(<polyline points="{}"/>{})", line, dots);
}

}  // namespace

void Curve::add(double x, double y) {
  constexpr std::size_t kMostPoints = 600;
  if (!(std::abs(y) < 1e300)) return;
  if (!points_.empty() && points_.back().weight < full_weight_) {
    points_.back() = merged(points_.back(), {x, y});
    return;
  }
  if (points_.size() == kMostPoints) {
    for (std::size_t i = 0; i < kMostPoints / 2; ++i)
      points_[i] = merged(points_[2 * i], points_[2 * i + 1]);
    points_.resize(kMostPoints / 2);
    full_weight_ *= 2;
  }
  points_.push_back({x, y});
}

std::string chart_html(std::string_view title, std::span<const Curve> curves,
                       bool may_use_logarithm) {
  constexpr double kWideRange = 20;
  Axis x{.least = 0};
  Axis y;
  for (const Curve& curve : curves) {
    for (const Curve::Point& point : curve.points()) {
      x.include(point.x);
      y.include(point.y);
    }
  }
  if (y.least > y.most) return "";
  y.widen();
  y.is_logarithmic = may_use_logarithm && y.least > 0 && y.most > kWideRange * y.least;
  std::string legend;
  std::string svg = grid_svg(x, y);
  for (std::size_t index = 0; index < curves.size(); ++index) {
    if (curves[index].points().empty()) continue;
    if (curves.size() > 1)
      legend += fmt::format(R"( <span class="series{}">{}</span>)", index, curves[index].name());
    svg += fmt::format(R"(<g class="series{}">{}</g>)", index, curve_svg(curves[index], x, y));
  }
  return fmt::format(
      R"(<figure><figcaption>{0}{1}</figcaption><svg viewBox="0 0 480 252" role="img" aria-label="{0}">{2}</svg></figure>)"
      "\n",
      title, legend, svg);
}

}  // namespace ooc::report
