// Operators that take parts of a tensor, or join them.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/limits.h"
#include "base/text.h"
#include "formats/onnx/layout.h"
#include "formats/onnx/operators.h"

namespace ooc::onnx_import {
namespace {

std::vector<Steps> all_of(const Dims& dims) {
  std::vector<Steps> steps(dims.size());
  for (std::size_t axis = 0; axis < dims.size(); ++axis) steps[axis].count = dims[axis];
  return steps;
}

Steps steps_between(std::int64_t start, std::int64_t end, std::int64_t step, std::int64_t size) {
  const std::int64_t shift = step < 0 ? -1 : 0;
  if (size == 0) return {0, 0};
  start = std::clamp<std::int64_t>(start < 0 ? start + size : start, 0, size + shift);
  end = std::clamp(end < 0 ? end + size : end, shift, size + shift);
  const std::int64_t count =
      ceil_div(std::max<std::int64_t>(step < 0 ? start - end : end - start, 0), std::abs(step));
  return {start, count, count > 1 ? step : 1};
}

/// `steps` leaves out the batch. Axes of size 1 are set aside, so that more of them may be there.
Data sliced(Translation& node, Data x, std::vector<Steps> steps) {
  if (steps == all_of(x.dims())) return x;
  Dims result(steps.size());
  std::ranges::transform(steps, result.begin(), &Steps::count);
  if (product_of(result) == 0) node.refuse("data with no elements");
  for (int axis = x.rank() - 1; axis >= 0 && x.rank() > 3; --axis) {
    if (x.dims()[axis] != 1) continue;
    x.view.dims.erase(x.view.dims.begin() + axis);
    steps.erase(steps.begin() + axis);
  }
  if (x.rank() > 3) node.refuse("a slice of data with more than 4 axes");
  const Axes order = cheapest_order(x);
  Dims start;
  Dims stop;
  Dims step;
  Dims dims;
  for (std::size_t axis = 0; axis < held_form(x.dims()).size(); ++axis) {
    const Steps taken = axis < order.size() ? steps[order[axis]] : Steps{};
    start.push_back(taken.first);
    stop.push_back(taken.first + taken.count * taken.step);
    step.push_back(taken.step);
    if (axis < order.size()) dims.push_back(taken.count);
  }
  const Data y = restored(node,
                          node.add("slice", {held(node, x, order)}, dims,
                                   {{"start", start}, {"stop", stop}, {"step", step}}),
                          order);
  return y.seen_as(y.view.reshaped(result));
}

/// Of the node's first input.
Operand part_of(Translation& node, const std::vector<Steps>& steps) {
  if (!node.is<Constant>(0)) {
    if (steps.front() != Steps{0, node.batch()}) node.refuse("a part of the batch");
    return sliced(node, node.data(0), {steps.begin() + 1, steps.end()});
  }
  Dims dims(steps.size());
  Dims strides = strides_of(node.dims_of(0));
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < steps.size(); ++axis) {
    dims[axis] = steps[axis].count;
    offset += steps[axis].first * strides[axis];
    strides[axis] *= steps[axis].step;
  }
  return strided(node, node.constant(0), dims, strides, offset);
}

void import_slice(Translation& node) { node.give(part_of(node, steps_of_slice(node))); }

Constant gathered(Translation& node, int axis, const Dims& indices, const Dims& dims) {
  Constant result = node.loaded(node.constant(0));
  const std::int64_t inner = strides_of(result.dims)[axis];
  std::vector<double> values(node.afford(dims));
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    const std::int64_t row = i / inner;
    const std::int64_t source =
        row / std::ssize(indices) * result.dims[axis] + indices[row % std::ssize(indices)];
    values[i] = result.elements[source * inner + i % inner];
  }
  return {result.type, dims, Elements(std::move(values)), {}, false, result.sources};
}

/// Taking all elements in their order is a reshape.
Data unflattened(Translation& node, const Dims& indices, const Dims& dims) {
  Dims all(indices.size());
  std::iota(all.begin(), all.end(), 0);
  if (indices != all || std::ssize(all) != node.dims_of(0).front() || dims.empty() ||
      dims.front() != node.batch()) {
    node.refuse("a part of the batch");
  }
  const Data& x = node.samples(0);
  return x.seen_as(x.view.reshaped({dims.begin() + 1, dims.end()}));
}

void import_gather(Translation& node) {
  const Dims from = node.dims_of(0);
  const int axis = node.axis(node.integer("axis", 0), from.size());
  const Dims& index_dims = node.constant(1).dims;
  Dims indices = node.required_integers("indices", 1);
  for (std::int64_t& index : indices) {
    if (index < -from[axis] || index >= from[axis]) {
      node.fail(fmt::format("there is no index {} among {}. Check the input's shape.", index,
                            from[axis]));
    }
    if (index < 0) index += from[axis];
  }
  Dims dims = from;
  dims.insert(dims.erase(dims.begin() + axis), index_dims.begin(), index_dims.end());
  if (node.is<Constant>(0)) return node.give(gathered(node, axis, indices, dims));
  if (from.size() == 1) return node.give(unflattened(node, indices, dims));

  const std::int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  const auto differs = [&](std::int64_t a, std::int64_t b) { return b - a != step; };
  if (axis == 0) node.refuse("a part of the batch");
  if (indices.empty() || step == 0 ||
      std::ranges::adjacent_find(indices, differs) != indices.end()) {
    node.refuse("a gather from data at uneven indices");
  }
  std::vector<Steps> steps = all_of(from);
  steps[axis] = {indices.front(), std::ssize(indices), step};
  const Data y = std::get<Data>(part_of(node, steps));
  node.give(y.seen_as(y.view.reshaped({dims.begin() + 1, dims.end()})));
}

Dims sizes_of_at_most(Translation& node, std::int64_t most, std::int64_t total) {
  if (most < 1 || total / most > limits::kLayers) node.refuse("a split into so many parts");
  Dims sizes(total / most, most);
  if (total % most > 0) sizes.push_back(total % most);
  return sizes;
}

std::vector<Operand> split(Translation& node, int axis, const Dims& sizes) {
  const Dims dims = node.dims_of(0);
  if (std::accumulate(sizes.begin(), sizes.end(), 0.0) != static_cast<double>(dims[axis]) ||
      std::ranges::any_of(sizes, [](std::int64_t size) { return size < 0; })) {
    node.fail(fmt::format("its parts do not add up to {}. Check the input's shape.", dims[axis]));
  }
  std::vector<Steps> steps = all_of(dims);
  std::vector<Operand> parts;
  parts.reserve(sizes.size());
  for (const std::int64_t size : sizes) {
    steps[axis].count = size;
    parts.push_back(part_of(node, steps));
    steps[axis].first += size;
  }
  return parts;
}

void import_split(Translation& node) {
  const int axis = node.axis(node.integer("axis", 0), node.dims_of(0).size());
  std::size_t index = 0;
  for (Operand& part : split(node, axis, sizes_of_split(node))) node.give(std::move(part), index++);
}

void import_split_to_sequence(Translation& node) {
  const Data& x = node.data(0);
  const int axis = node.sample_axis(node.integer("axis", 0), x);
  const bool drops_axis = !node.has_input(1) && !node.flag("keepdims", true);
  Sequence parts;
  for (const Operand& part : split(node, axis + 1, sizes_of_split(node))) {
    Dims& dims = parts.emplace_back(std::get<Data>(part)).view.dims;
    if (drops_axis) dims.erase(dims.begin() + axis);
  }
  node.give(parts);
}

void import_sequence_at(Translation& node) {
  if (!node.is<Sequence>(0)) node.refuse("a sequence that no split gives");
  const auto& parts = std::get<Sequence>(node.input(0));
  const Dims position = node.required_integers("position", 1);
  if (position.size() != 1) node.fail("it needs one position. Export the model again.");
  node.give(parts[node.axis(position.front(), parts.size())]);
}

/// Checks that the inputs differ along this axis alone.
Dims joined_dims(Translation& node, int axis) {
  Dims dims = node.dims_of(0);
  for (std::size_t index = 1; index < node.input_count(); ++index) {
    Dims next = node.dims_of(index);
    const std::int64_t size =
        next.size() == dims.size() ? std::exchange(next[axis], dims[axis]) : 0;
    if (next != dims) {
      node.fail(fmt::format("{} and {} cannot be joined along axis {}. Check the input's shape.",
                            describe_dims(node.dims_of(0)), describe_dims(node.dims_of(index)),
                            axis));
    }
    dims[axis] += size;
    node.check_dims(dims);
  }
  return dims;
}

void fold_concat(Translation& node) {
  const int axis = node.axis(node.integer("axis", 0), node.dims_of(0).size());
  Constant result{node.constant(0).type, joined_dims(node, axis)};
  std::vector<double> values(node.afford(result.dims));
  const std::int64_t row = product_of(std::span(result.dims).subspan(axis));
  std::int64_t start = 0;
  for (std::size_t index = 0; index < node.input_count(); ++index) {
    Constant part = node.loaded(node.constant(index));
    const std::int64_t width = product_of(std::span(part.dims).subspan(axis));
    for (std::int64_t i = part.count(); i-- > 0;)
      values[i / width * row + start + i % width] = part.elements[i];
    start += width;
    result.sources.merge(part.sources);
  }
  result.elements = Elements(std::move(values));
  node.give(result);
}

/// With a batch of one, a new first axis looks like a new second one.
Stack stacked(Translation& node) {
  Stack all;
  for (std::size_t index = 0; index < node.input_count(); ++index) {
    if (node.is<Stack>(index)) {
      std::ranges::copy(std::get<Stack>(node.input(index)).parts, std::back_inserter(all.parts));
    } else if (const Dims dims = node.dims_of(index);
               dims.size() > 1 && dims[0] == 1 && dims[1] == 1) {
      const Data& x = node.data(index);
      all.parts.push_back(x.seen_as(x.view.reshaped({dims.begin() + 2, dims.end()})));
    } else {
      node.refuse("this node along the batch axis");
    }
    if (all.parts.size() > limits::kLayerInputs) node.refuse("a stack of so many tensors");
  }
  return all;
}

void import_concat(Translation& node) {
  if (node.integer("axis", 0) == 0 && node.input_count() > 1) return node.give(stacked(node));
  std::size_t first = 0;
  while (node.is<Constant>(first)) ++first;
  const Data& x = node.data(first);
  const int axis = node.sample_axis(node.integer("axis", 0), x);
  if (node.input_count() == 1) return node.give(x);
  const Dims dims = joined_dims(node, axis + 1);
  const Axes order = cheapest_order(x, axis);
  std::vector<Data> parts(node.input_count());
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const bool is_fixed = node.is<Constant>(index);
    parts[index] =
        held(node, is_fixed ? as_data(node, x, node.constant(index)) : node.data(index), order);
  }
  node.give(restored(
      node, node.add("concat", parts, permuted({dims.begin() + 1, dims.end()}, order)), order));
}

}  // namespace

std::vector<Steps> steps_of_slice(Translation& node) {
  const Dims dims = node.dims_of(0);
  const Dims starts = node.required_integers("starts", 1);
  const Dims ends = node.required_integers("ends", 2);
  const Axes leading = axes_in_order(starts.size());
  const Dims axes = node.integers("axes", 3).value_or(Dims(leading.begin(), leading.end()));
  const Dims strides = node.integers("steps", 4).value_or(Dims(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      strides.size() != starts.size() || std::ranges::count(strides, 0) > 0) {
    node.fail("its starts, ends, axes and steps do not fit together. Export the model again.");
  }
  std::vector<Steps> steps = all_of(dims);
  for (std::size_t index = 0; index < starts.size(); ++index) {
    const int axis = node.axis(axes[index], dims.size());
    steps[axis] = steps_between(starts[index], ends[index], strides[index], dims[axis]);
  }
  return steps;
}

Dims sizes_of_split(Translation& node) {
  const Dims dims = node.dims_of(0);
  const std::int64_t total = dims[node.axis(node.integer("axis", 0), dims.size())];
  std::optional<Dims> sizes = node.integers("split", 1);
  if (node.op() == "SplitToSequence") {
    if (node.has_input(1) && !node.constant(1).dims.empty()) return *sizes;
    return sizes_of_at_most(node, !sizes ? 1 : sizes->empty() ? 0 : sizes->front(), total);
  }
  const auto count = static_cast<std::int64_t>(node.output_count());
  if (!sizes)
    sizes = sizes_of_at_most(node, std::max<std::int64_t>(ceil_div(total, count), 1), total);
  sizes->resize(count);
  return *sizes;
}

std::vector<Operator> part_operators() {
  return {{"Concat", import_concat, fold_concat}, {"Gather", import_gather, import_gather},
          {"SequenceAt", import_sequence_at},     {"Slice", import_slice, import_slice},
          {"Split", import_split, import_split},  {"SplitToSequence", import_split_to_sequence}};
}

}  // namespace ooc::onnx_import
