// Assignments to a slice, which exporters write as a scatter at constant indices.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "formats/onnx/layout.h"
#include "formats/onnx/operators.h"

namespace ooc::onnx_import {
namespace {

/// Says where each element of the updates goes.
class Destinations {
 public:
  explicit Destinations(Translation& node)
      : whole_(node.dims_of(0)),
        part_(node.dims_of(2)),
        strides_(strides_of(part_)),
        indices_(node.frozen_elements(node.constant(1))) {
    Dims leading = node.constant(1).dims;
    bool fits = leading == part_ && part_.size() == whole_.size();
    if (node.op() == "ScatterElements") {
      axis_ = node.axis(node.integer("axis", 0), whole_.size());
    } else if (fits = !leading.empty() && leading.back() <= std::ssize(whole_); fits) {
      indexed_axes_ = leading.back();
      leading.pop_back();
      listing_axes_ = std::ssize(leading);
      leading.insert(leading.end(), whole_.begin() + indexed_axes_, whole_.end());
      fits = leading == part_;
    }
    if (!fits) node.fail("its indices and updates do not fit together. Export the model again.");
    row_ = axis_ ? 1 : product_of(std::span(part_).subspan(listing_axes_));
    for (std::int64_t element = 0; element < product_of(part_); element += index_step()) {
      for (int axis = 0; axis < std::ssize(whole_); ++axis) {
        if (const std::int64_t place = along(axis, element); place >= 0 && place < whole_[axis])
          continue;
        node.fail("an index lies outside its data. Check the input's shape.");
      }
    }
  }

  [[nodiscard]] const Dims& whole() const { return whole_; }
  [[nodiscard]] const Dims& part() const { return part_; }
  /// From one element of the updates to the next that may have other indices.
  [[nodiscard]] std::int64_t index_step() const { return row_; }

  /// The element's own position along an axis of the updates.
  [[nodiscard]] std::int64_t position(std::int64_t axis, std::int64_t element) const {
    return element / strides_[axis] % part_[axis];
  }

  [[nodiscard]] std::int64_t along(int axis, std::int64_t element) const {
    const bool is_indexed = axis_ ? axis == *axis_ : axis < indexed_axes_;
    if (!is_indexed) return position(axis - indexed_axes_ + listing_axes_, element);
    const double index = indices_[axis_ ? element : element / row_ * indexed_axes_ + axis];
    if (!(std::abs(index) <= static_cast<double>(whole_[axis]))) return -1;
    return static_cast<std::int64_t>(index) + (index < 0 ? whole_[axis] : 0);
  }

 private:
  Dims whole_, part_, strides_;
  Elements indices_;
  std::optional<int> axis_;        // Of ScatterElements.
  std::int64_t indexed_axes_ = 0;  // Of ScatterND's data,
  std::int64_t listing_axes_ = 0;  // and of its updates, which stand in their place.
  std::int64_t row_ = 1;
};

void fold_scatter(Translation& node) {
  node.afford(node.dims_of(2));
  const Destinations places(node);
  Constant result = node.loaded(node.constant(0));
  Constant updates = node.loaded(node.constant(2));
  std::vector<double> values(node.afford(result.dims));
  for (std::int64_t i = 0; i < std::ssize(values); ++i) values[i] = result.elements[i];
  const Dims strides = strides_of(result.dims);
  const std::string reduction = node.text("reduction", "none");
  if (!std::set<std::string>{"none", "add", "mul", "max", "min", "mean"}.contains(reduction))
    node.refuse("this kind of reduction");
  std::map<std::int64_t, double> terms;  // Of each mean, besides the original value.
  for (std::int64_t i = 0; i < updates.count(); ++i) {
    std::int64_t place = 0;
    for (int axis = 0; axis < std::ssize(strides); ++axis)
      place += places.along(axis, i) * strides[axis];
    double value = updates.elements[i];
    if (reduction == "add" || reduction == "mean") value += values[place];
    if (reduction == "mul") value *= values[place];
    if (reduction == "max") value = std::max(value, values[place]);
    if (reduction == "min") value = std::min(value, values[place]);
    if (reduction == "mean") ++terms[place];
    values[place] = value;
  }
  const bool is_real = result.type == Type::float32 || result.type == Type::float64;
  for (const auto& [place, count] : terms) {
    const double mean = values[place] / (count + 1);
    values[place] = is_real ? mean : std::floor(mean);
  }
  result.elements = Elements(std::move(values));
  result.sources.merge(updates.sources);
  node.give(result);
}

struct Box {
  Dims start, step;
};

/// Refuses destinations that are not evenly spaced along each axis.
Box box_of(Translation& node, const Destinations& places) {
  const Dims& part = places.part();
  if (part.size() != places.whole().size() || product_of(part) == 0)
    node.refuse("a scatter that is no slice");
  const Dims strides = strides_of(part);
  Box box;
  for (int axis = 0; axis < std::ssize(part); ++axis) {
    const std::int64_t start = box.start.emplace_back(places.along(axis, 0));
    const std::int64_t step =
        box.step.emplace_back(part[axis] > 1 ? places.along(axis, strides[axis]) - start : 1);
    for (std::int64_t element = 0; element < product_of(part); element += places.index_step()) {
      if (step != 0 && places.along(axis, element) == start + step * places.position(axis, element))
        continue;
      node.refuse("a scatter that is no slice");
    }
  }
  return box;
}

void import_scatter(Translation& node) {
  if (node.text("reduction", "none") != "none") node.refuse("a scatter that combines its values");
  const Moved some = node.moved(node.is<Constant>(0) ? 2 : 0);
  const int batch = some.batch_axis;
  const Destinations places(node);
  const Box box = box_of(node, places);
  if (places.whole()[batch] != node.batch() || places.part()[batch] != node.batch() ||
      box.step[batch] != 1) {
    node.refuse("a part of the batch");
  }
  if (some.samples.rank() > 3) node.refuse("a slice of data with more than 4 axes");
  Axes sample_axes = axes_in_order(box.start.size());
  sample_axes.erase(sample_axes.begin() + batch);
  const Axes order = cheapest_order(some.samples);
  const auto operand = [&](std::size_t index) {
    if (!node.is<Constant>(index)) {
      if (node.moved(index).batch_axis != batch) node.refuse_moved_batch();
      return held(node, node.moved(index).samples, order);
    }
    Axes batch_first = sample_axes;
    batch_first.insert(batch_first.begin(), batch);
    return held(node,
                as_data(node, some.samples, transposed(node, node.constant(index), batch_first)),
                order);
  };
  const Data whole = operand(0);
  Dims start(whole.view.held.size(), 0);
  Dims stop(start.size(), 1);
  Dims step(start.size(), 1);
  for (std::size_t held_axis = 0; held_axis < order.size(); ++held_axis) {
    const int axis = sample_axes[order[held_axis]];
    start[held_axis] = box.start[axis];
    step[held_axis] = box.step[axis];
    stop[held_axis] = box.start[axis] + box.step[axis] * places.part()[axis];
  }
  const Data y = node.add("slice_scatter", {whole, operand(2)}, whole.dims(),
                          {{"start", start}, {"stop", stop}, {"step", step}});
  node.give_moved({restored(node, y, order), batch});
}

}  // namespace

std::vector<Operator> scatter_operators() {
  return {{"ScatterElements", import_scatter, fold_scatter},
          {"ScatterND", import_scatter, fold_scatter}};
}

}  // namespace ooc::onnx_import
