// Line charts as SVG, for report.html.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace ooc::report {

/// Any number of points in bounded memory: once there are many, neighbours are averaged.
class Curve {
 public:
  struct Point {
    double x = 0;
    double y = 0;
    double weight = 1;
  };

  explicit Curve(std::string name) : name_(std::move(name)) {}

  /// A value that is not finite is left out.
  void add(double x, double y);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::vector<Point>& points() const { return points_; }

 private:
  std::string name_;
  std::vector<Point> points_;
  double full_weight_ = 1;
};

/// A <figure> over steps, or nothing if no curve has a point. The names must be plain words.
std::string chart_html(std::string_view title, std::span<const Curve> curves,
                       bool may_use_logarithm);

}  // namespace ooc::report
