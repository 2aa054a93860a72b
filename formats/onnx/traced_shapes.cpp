// The operators of a traced model that only move or pick elements.

#include <algorithm>
#include <cmath>

#include "formats/onnx/operators.h"
#include "formats/onnx/tracing.h"

namespace ooc::onnx_import {
namespace {

void trace_slice(TracedNode& t) {
  TraceId x = t.id(0);
  for (int axis = 0; const Steps steps : steps_of_slice(t.node)) {
    if (steps.count == 0) t.node.refuse("data with no elements");
    if (steps.step > 0) {
      x = t.trace.slice(x, axis++, steps.first, steps.count, steps.step);
      continue;
    }
    std::vector<float> ids(t.node.afford({steps.count}));
    for (std::int64_t i = 0; i < steps.count; ++i)
      ids[i] = static_cast<float>(steps.first + i * steps.step);
    x = t.trace.take(x, axis++, t.trace.constant(ids, {steps.count}));
  }
  t.give(x);
}

void trace_split(TracedNode& t) {
  const int axis = t.axis("axis", 0);
  const bool drops_axis =
      t.node.op() != "Split" && !t.node.has_input(1) && !t.node.flag("keepdims", true);
  std::vector<Traced> parts;
  for (std::int64_t first = 0; const std::int64_t size : sizes_of_split(t.node)) {
    const TraceId part = t.trace.slice(t.id(0), axis, first, size);
    first += size;
    Dims dims = t.trace.dims(part);
    if (drops_axis) dims.erase(dims.begin() + axis);
    parts.push_back({t.trace.reshape(part, dims), dims, t.type(0)});
  }
  if (t.node.op() != "Split") return t.node.give(parts);
  for (std::size_t index = 0; index < parts.size(); ++index) t.node.give(parts[index], index);
}

void trace_sequence_at(TracedNode& t) {
  if (!t.node.is<std::vector<Traced>>(0)) t.node.refuse("a sequence that no split gives");
  const auto& parts = std::get<std::vector<Traced>>(t.node.input(0));
  t.node.give(parts[t.node.axis(std::llround(t.node.number("position", 0, 1)), parts.size())]);
}

void trace_concat(TracedNode& t) {
  std::vector<TraceId> parts;
  for (std::size_t index = 0; index < t.node.input_count(); ++index) {
    if (count_of(t.node.dims_of(index)) > 0) parts.push_back(t.id(index));
  }
  t.give(t.trace.concat(parts, t.axis("axis", 0)));
}

void trace_tile(TracedNode& t) {
  const Dims from = t.node.dims_of(0);
  const Dims repeats = t.node.required_integers("repeats", 1);
  if (repeats.size() != from.size())
    t.node.fail("it needs a count for each axis. Export the model again.");
  Dims spaced;
  Dims repeated;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    spaced.insert(spaced.end(), {1, from[axis]});
    repeated.insert(repeated.end(), {repeats[axis], from[axis]});
  }
  const TraceId all = t.trace.expand(t.trace.reshape(t.id(0), spaced), repeated);
  Dims dims = from;
  std::ranges::transform(from, repeats, dims.begin(), std::multiplies<>());
  t.give(t.trace.reshape(all, dims));
}

void trace_pad(TracedNode& t) {
  if (t.node.text("mode", "constant") != "constant")
    t.node.refuse("padding other than a constant in this model");
  const Dims amounts = t.node.required_integers("pads", 1);
  const Axes all = axes_in_order(t.rank(0));
  const Dims axes = t.node.integers("axes", 3).value_or(Dims(all.begin(), all.end()));
  if (amounts.size() != 2 * axes.size())
    t.node.fail("it needs two amounts for each axis. Export the model again.");
  TraceId x = t.id(0);
  for (std::size_t index = 0; index < axes.size(); ++index) {
    x = t.trace.pad(x, t.node.axis(axes[index], t.rank(0)), amounts[index],
                    amounts[index + axes.size()], t.node.number("value", 0, 2));
  }
  t.give(x);
}

/// The second input, counted from the start. Its entries take turns among axes of these sizes.
std::vector<float> constant_positions(TracedNode& t, const Dims& sizes) {
  std::vector<float> positions;
  for (const std::int64_t index : t.node.required_integers("indices", 1)) {
    const std::int64_t size = sizes[positions.size() % sizes.size()];
    positions.push_back(static_cast<float>(t.node.axis(index, size)));
  }
  return positions;
}

void trace_gather(TracedNode& t) {
  const int axis = t.axis("axis", 0);
  if (t.node.is<Traced>(1))
    return t.give(t.trace.take(t.rank(0) == 2 ? t.weight(0) : t.id(0), axis, t.id(1)));
  const TraceId ids =
      t.trace.constant(constant_positions(t, {t.node.dims_of(0)[axis]}), t.node.dims_of(1));
  t.give(t.trace.take(t.id(0), axis, ids));
}

/// As a lookup among the flattened leading axes.
void trace_gather_nd(TracedNode& t) {
  const Dims from = t.node.dims_of(0);
  Dims places = t.node.dims_of(1);
  if (places.empty() || places.back() < 1 || places.back() > std::ssize(from) ||
      t.node.integer("batch_dims", 0) != 0)
    t.node.refuse("a GatherND with batch axes");
  const Dims indexed(from.begin(), from.begin() + places.back());
  places.pop_back();
  Dims table(from.begin() + std::ssize(indexed), from.end());
  table.insert(table.begin(), product_of(indexed));
  const Dims strides = strides_of(indexed);
  TraceId ids = 0;
  if (t.node.is<Constant>(1)) {
    const std::vector<float> positions = constant_positions(t, indexed);
    std::vector<float> flat(positions.size() / indexed.size());
    for (std::size_t i = 0; i < positions.size(); ++i)
      flat[i / indexed.size()] += positions[i] * static_cast<float>(strides[i % indexed.size()]);
    ids = t.trace.constant(flat, places);
  } else {
    const TraceId terms = t.trace.multiply(
        t.id(1), t.trace.constant({strides.begin(), strides.end()}, {std::ssize(strides)}));
    ids = t.trace.reshape(t.trace.reduce(traced::Reduce::sum, terms, {t.rank(1) - 1}), places);
  }
  t.give(t.trace.take(t.trace.reshape(t.id(0), table), 0, ids));
}

void trace_gather_elements(TracedNode& t) {
  const Dims from = t.node.dims_of(0);
  const Dims places = t.node.dims_of(1);
  if (places.size() != from.size())
    t.node.fail("its indices need the axes of its data. Export the model again.");
  const int axis = t.axis("axis", 0);
  const Dims strides = strides_of(from);
  TraceId ids = t.node.is<Traced>(1)
                    ? t.id(1)
                    : t.trace.constant(constant_positions(t, {from[axis]}), places);
  ids = t.trace.scale(ids, static_cast<double>(strides[axis]));
  for (int other = 0; other < t.rank(0); ++other) {
    const TraceId own = t.trace.positions(places[other], from.size() - other);
    if (other != axis)
      ids = t.trace.add(ids, t.trace.scale(own, static_cast<double>(strides[other])));
  }
  t.give(t.trace.take(t.trace.reshape(t.id(0), {product_of(from)}), 0, ids));
}

}  // namespace

TraceRules traced_shapes() {
  const auto reshape = [](TracedNode& t) {
    t.give(t.trace.reshape(t.id(0), dims_after_reshape(t.node)));
  };
  return {
      {"Concat", trace_concat},
      {"Expand",
       [](TracedNode& t) {
         t.give(t.trace.expand(
             t.id(0), broadcast(t.node, t.node.dims_of(0), t.node.required_integers("shape", 1))));
       }},
      {"Flatten", reshape},
      {"Gather", trace_gather},
      {"GatherElements", trace_gather_elements},
      {"GatherND", trace_gather_nd},
      {"Identity", [](TracedNode& t) { t.node.give(t.node.input(0)); }},
      {"Pad", trace_pad},
      {"Reshape", reshape},
      {"SequenceAt", trace_sequence_at},
      {"Slice", trace_slice},
      {"Split", trace_split},
      {"SplitToSequence", trace_split},
      {"Squeeze", reshape},
      {"Tile", trace_tile},
      {"Transpose",
       [](TracedNode& t) { t.give(t.trace.permute(t.id(0), order_of_transpose(t.node))); }},
      {"Trilu",
       [](TracedNode& t) {
         t.give(t.trace.triangle(t.id(0), std::llround(t.node.number("k", 0, 1)),
                                 !t.node.flag("upper", true)));
       }},
      {"Unsqueeze", reshape},
  };
}

}  // namespace ooc::onnx_import
