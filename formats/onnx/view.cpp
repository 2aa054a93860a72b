#include "formats/onnx/view.h"

#include <numeric>

namespace ooc::onnx_import {
namespace {

/// The runs of each axis.
std::optional<std::vector<Runs>> runs_by_axis(const View& view) {
  Runs rest(view.runs.rbegin(), view.runs.rend());
  std::vector<Runs> axes;
  for (std::int64_t size : view.dims) {
    Runs& axis = axes.emplace_back();
    while (size > 1) {
      Run& next = rest.back();
      const std::int64_t taken = std::min(size, next.size);
      if (size % taken != 0 || next.size % taken != 0) return {};
      size /= taken;
      next.size /= taken;
      axis.push_back({taken, next.stride * next.size});
      if (next.size == 1) rest.pop_back();
    }
  }
  return axes;
}

}  // namespace

Runs merged(const Runs& runs) {
  Runs fewest;
  for (const Run run : runs) {
    if (run.size == 1) continue;
    if (!fewest.empty() && fewest.back().stride == run.stride * run.size) {
      fewest.back() = {fewest.back().size * run.size, run.stride};
    } else {
      fewest.push_back(run);
    }
  }
  return fewest;
}

View View::of(const Dims& held) { return {held, held, merged({{product_of(held), 1}})}; }

std::optional<View> View::transposed(const Axes& order) const {
  if (std::ranges::is_sorted(order)) return *this;
  const auto axes = runs_by_axis(*this);
  if (!axes) return {};
  Runs all;
  for (const int axis : order) all.insert(all.end(), (*axes)[axis].begin(), (*axes)[axis].end());
  return View{held, permuted(dims, order), merged(all)};
}

std::optional<View> View::tiled(const Dims& repeats) const {
  const auto axes = runs_by_axis(*this);
  if (!axes) return {};
  View result{held, dims};
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    result.dims[axis] *= repeats[axis];
    result.runs.push_back({repeats[axis], 0});
    result.runs.insert(result.runs.end(), (*axes)[axis].begin(), (*axes)[axis].end());
  }
  result.runs = merged(result.runs);
  return result;
}

Dims held_form(const Dims& dims) {
  if (dims.size() < 2) return {product_of(dims)};
  return {dims[0], dims[1], product_of(std::span(dims).subspan(2))};
}

Axes axes_in_order(std::size_t rank) {
  Axes order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Axes inverse_of(const Axes& order) {
  Axes inverse(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

Dims permuted(const Dims& dims, const Axes& order) {
  Dims result(order.size());
  for (std::size_t axis = 0; axis < order.size(); ++axis) result[axis] = dims[order[axis]];
  return result;
}

std::int64_t product_of(std::span<const std::int64_t> dims) {
  return std::accumulate(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies<>());
}

}  // namespace ooc::onnx_import
