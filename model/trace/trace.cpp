// A trace's nodes, and the operations that only provide or move elements.

#include "model/trace/trace.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <string_view>

#include "base/limits.h"
#include "base/text.h"
#include "ooc/error.h"

namespace ooc {
namespace {

/// Keeps the first entry along an axis, if all are equal.
void drop_repeats(std::vector<float>& values, Dims& dims, std::size_t axis) {
  const std::int64_t inner = count_elements(std::span(dims).subspan(axis + 1));
  const std::int64_t block = inner * dims[axis];
  for (auto first = values.begin(); first != values.end(); first += block) {
    if (!std::equal(first + inner, first + block, first)) return;
  }
  std::vector<float> kept;
  for (auto first = values.begin(); first != values.end(); first += block)
    kept.insert(kept.end(), first, first + inner);
  values = std::move(kept);
  dims[axis] = 1;
}

std::vector<int> unchanged_order(int rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

}  // namespace

std::int64_t count_elements(std::span<const std::int64_t> dims) {
  return std::accumulate(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies<>());
}

std::string Trace::where(const std::string& module) const {
  return module.empty() ? source_ : fmt::format("{}: \"{}\"", source_, module);
}

void Trace::require(bool holds, std::string_view operation,
                    const std::vector<TraceId>& operands) const {
  if (holds) return;
  std::vector<std::string> shapes;
  shapes.reserve(operands.size());
  for (const TraceId operand : operands) shapes.push_back(describe_dims(dims(operand)));
  throw InputError(fmt::format("{}: its {} does not fit {}. Check the inputs' shapes.",
                               where(module_), operation, fmt::join(shapes, " and ")));
}

TraceId Trace::append(traced::Operation operation, std::vector<TraceId> inputs, Dims dims) {
  const auto is_possible = [](std::int64_t size) {
    return size > 0 && size <= limits::kTracedAxis;
  };
  if (!std::ranges::all_of(dims, is_possible) ||
      std::accumulate(dims.begin(), dims.end(), 1.0, std::multiplies<>()) >
          limits::kTensorElements) {
    throw InputError(fmt::format(
        "{}: it gives the shape {}, which is empty or past the limits. Check the inputs' shapes.",
        where(module_), describe_dims(dims)));
  }
  if (nodes_.size() >= limits::kTracedOperations) {
    throw InputError(fmt::format("{}: it has more than the limit of {} operations.", source_,
                                 limits::kTracedOperations));
  }
  TraceNode node{std::move(operation), std::move(inputs), std::move(dims), module_};
  if (const auto* weight = node.as<traced::Weight>()) {
    node.has_weights = true;
    node.learns = weight->given.use == GivenWeight::Use::trained;
  }
  if (const auto* input = node.as<traced::Input>()) node.has_weights = node.learns = input->learns;
  for (const TraceId input : node.inputs) {
    node.has_weights = node.has_weights || nodes_.at(input).has_weights;
    node.learns = node.learns || (nodes_[input].learns && node.as<traced::Detach>() == nullptr);
  }
  nodes_.push_back(std::move(node));
  return static_cast<TraceId>(nodes_.size()) - 1;
}

std::optional<float> Trace::uniform_value(TraceId id) const {
  while (nodes_.at(id).as<traced::Expand>() != nullptr) id = nodes_[id].inputs.front();
  const auto* constant = nodes_[id].as<traced::Constant>();
  if (constant == nullptr || constant->values->size() > 1) return {};
  return constant->values->front();
}

std::vector<bool> Trace::nodes_in_use() const {
  std::vector<bool> used(nodes_.size());
  for (const auto& output : outputs_) used[output.second] = true;
  for (std::size_t index = nodes_.size(); index-- > 0;) {
    for (const TraceId input : nodes_[index].inputs) used[input] = used[input] || used[index];
  }
  return used;
}

std::vector<std::string> Trace::learners_behind(TraceId id) const {
  std::vector<bool> reached(nodes_.size());
  reached.at(id) = true;
  std::vector<std::string> names;
  for (; id >= 0; --id) {
    const TraceNode& node = nodes_[id];
    if (!reached[id] || !node.learns) continue;
    for (const TraceId input : node.inputs) reached[input] = true;
    if (const auto* input = node.as<traced::Input>()) names.push_back(input->name);
    if (const auto* weight = node.as<traced::Weight>()) names.push_back(weight->given.name);
  }
  return names;
}

bool Trace::draws() const {
  const std::vector<bool> used = nodes_in_use();
  for (std::size_t id = 0; id < used.size(); ++id) {
    const TraceNode& node = nodes_[id];
    const auto* attention = node.as<traced::Attention>();
    if (used[id] && (node.as<traced::Noise>() != nullptr || node.as<traced::Dropout>() != nullptr ||
                     (attention != nullptr && attention->dropout > 0))) {
      return true;
    }
  }
  return false;
}

Dims Trace::broadcast(Dims a, Dims b) const {
  if (a.size() < b.size()) std::swap(a, b);
  Dims both = a;
  for (std::size_t axis = 0; axis < b.size(); ++axis) {
    std::int64_t& size = both[a.size() - b.size() + axis];
    if (size != b[axis] && size != 1 && b[axis] != 1) {
      throw InputError(
          fmt::format("{}: the shapes {} and {} do not fit together. Check the inputs' shapes.",
                      where(module_), describe_dims(a), describe_dims(b)));
    }
    size = std::max(size, b[axis]);
  }
  return both;
}

TraceId Trace::input(const std::string& name, const Dims& dims) {
  return append(traced::Input{name}, {}, dims);
}

TraceId Trace::weight(const GivenWeight& weight) {
  if (!weights_.contains(weight.name))
    weights_[weight.name] = append(traced::Weight{weight}, {}, weight.dims);
  return weights_[weight.name];
}

TraceId Trace::constant(std::vector<float> values, const Dims& dims) {
  Dims least(dims.size(), 1);
  if (values.size() != 1) {
    if (values.empty()) return append(traced::Constant{}, {}, dims);  // Which refuses it.
    least = dims;
    for (std::size_t axis = 0; axis < dims.size(); ++axis) drop_repeats(values, least, axis);
  }
  const std::size_t hash = std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
  for (auto [known, end] = constants_.equal_range(hash); known != end; ++known) {
    const TraceNode& node = nodes_[known->second];
    if (node.dims == least && *node.as<traced::Constant>()->values == values)
      return expand(known->second, dims);
  }
  const TraceId id =
      append(traced::Constant{std::make_shared<std::vector<float>>(std::move(values))}, {}, least);
  constants_.emplace(hash, id);
  return expand(id, dims);
}

TraceId Trace::positions(std::int64_t count, std::size_t rank) {
  if (count > limits::kDimension) {
    throw InputError(fmt::format("{}: it counts {} positions, past the limit of {}.",
                                 where(module_), count, limits::kDimension));
  }
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  Dims dims(rank, 1);
  dims.front() = count;
  return constant(std::move(values), dims);
}

TraceId Trace::noise(const Dims& dims, bool is_normal) {
  return append(traced::Noise{is_normal}, {}, dims);
}

TraceId Trace::reshape(TraceId x, const Dims& dims) {
  require(std::accumulate(dims.begin(), dims.end(), 1.0, std::multiplies<>()) ==
              static_cast<double>(count_elements(this->dims(x))),
          "reshape to " + describe_dims(dims), {x});
  if (nodes_[x].as<traced::Reshape>() != nullptr) x = nodes_[x].inputs.front();
  if (dims == nodes_[x].dims) return x;
  if (const auto* known = nodes_[x].as<traced::Constant>()) return constant(*known->values, dims);
  if (const std::optional<float> value = uniform_value(x)) return constant({*value}, dims);
  return append(traced::Reshape{}, {x}, dims);
}

TraceId Trace::expand(TraceId x, const Dims& dims) {
  require(broadcast(this->dims(x), dims) == dims, "expansion to " + describe_dims(dims), {x});
  if (dims == nodes_[x].dims) return x;
  if (nodes_[x].as<traced::Expand>() != nullptr) x = nodes_[x].inputs.front();
  return append(traced::Expand{}, {x}, dims);
}

TraceId Trace::permute(TraceId x, std::vector<int> order) {
  require(std::ranges::is_permutation(order, unchanged_order(rank(x))), "order of axes", {x});
  if (const auto* earlier = nodes_[x].as<traced::Permute>()) {
    for (int& axis : order) axis = earlier->order[axis];
    x = nodes_[x].inputs.front();
  }
  if (std::ranges::is_sorted(order)) return x;
  Dims result;
  for (const int axis : order) result.push_back(nodes_[x].dims[axis]);
  return append(traced::Permute{std::move(order)}, {x}, result);
}

TraceId Trace::transpose(TraceId x, int first_axis, int second_axis) {
  std::vector<int> order = unchanged_order(rank(x));
  require(std::min(first_axis, second_axis) >= 0 && std::max(first_axis, second_axis) < rank(x),
          "transposition", {x});
  std::swap(order[first_axis], order[second_axis]);
  return permute(x, order);
}

// NOLINTNEXTLINE(misc-no-recursion): the inner slices have a step of 1.
TraceId Trace::slice(TraceId x, int axis, std::int64_t start, std::int64_t count,
                     std::int64_t step) {
  Dims result = dims(x);
  require(Range{0, rank(x)}.contains(axis) && start >= 0 && step > 0 && count > 0 &&
              (count == 1 || step < result[axis]) && count <= result[axis] &&
              start + (count - 1) * step < result[axis],
          "slice", {x});
  const std::int64_t size = std::exchange(result[axis], count);
  if (count == size) return x;
  if (step == 1 || count == 1)
    return append(traced::Slice{axis, static_cast<int>(start)}, {x}, result);

  // As the same entry of each of `count` blocks.
  const std::int64_t first = std::clamp<std::int64_t>(size - count * step, 0, start);
  const TraceId blocks = pad(x, axis, -first, first + count * step - size, 0);
  Dims split = result;
  split.insert(split.begin() + axis + 1, step);
  return reshape(slice(reshape(blocks, split), axis + 1, start - first, 1), result);
}

TraceId Trace::concat(const std::vector<TraceId>& parts, int axis) {
  require(!parts.empty() && Range{0, rank(parts.front())}.contains(axis), "concatenation", parts);
  Dims result = dims(parts.front());
  std::int64_t size = 0;
  for (const TraceId part : parts) {
    if (rank(part) == std::ssize(result)) size += result[axis] = dims(part)[axis];
    require(dims(part) == result, "concatenation", {parts.front(), part});
  }
  result[axis] = size;
  return parts.size() == 1 ? parts.front() : append(traced::Concat{axis}, parts, result);
}

// NOLINTNEXTLINE(misc-no-recursion): its slice has a step of 1.
TraceId Trace::pad(TraceId x, int axis, std::int64_t before, std::int64_t after, double value) {
  require(Range{0, rank(x)}.contains(axis), "padding", {x});
  Dims sizes = dims(x);
  const std::int64_t start = std::max<std::int64_t>(-before, 0);
  const std::int64_t kept = sizes[axis] - start + std::min<std::int64_t>(after, 0);
  sizes[axis] += before + after;
  if (kept < 1) return expand(scalar(value), sizes);
  std::vector parts{slice(x, axis, start, kept)};
  for (const bool is_first : {true, false}) {
    sizes[axis] = is_first ? before : after;
    if (sizes[axis] > 0)
      parts.insert(is_first ? parts.begin() : parts.end(), expand(scalar(value), sizes));
  }
  return concat(parts, axis);
}

TraceId Trace::take(TraceId x, int axis, TraceId ids, int fixed_row) {
  require(Range{0, rank(x)}.contains(axis) && dims(x)[axis] <= limits::kDimension, "lookup",
          {x, ids});
  Dims result = dims(x);
  const Dims of_ids = dims(ids);
  const std::int64_t rows = result[axis];
  result.insert(result.erase(result.begin() + axis), of_ids.begin(), of_ids.end());

  const auto* known = nodes_[ids].as<traced::Constant>();
  if (known != nullptr && fixed_row < 0) {
    const std::vector<float>& values = *known->values;
    const auto skips = [](float id, float next) { return next != id + 1; };
    if (std::ranges::adjacent_find(values, skips) == values.end())
      return reshape(slice(x, axis, std::llround(values.front()), std::ssize(values)), result);
  }

  std::vector<int> order = unchanged_order(rank(x));
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  const TraceId table = permute(x, order);
  Dims taken = dims(table);
  taken.insert(taken.erase(taken.begin()), of_ids.begin(), of_ids.end());
  Dims flat = of_ids;
  flat.push_back(count_elements(dims(x)) / rows);
  const TraceId found =
      append(traced::Take{fixed_row}, {reshape(table, {rows, flat.back()}), ids}, flat);
  order = unchanged_order(static_cast<int>(taken.size()));
  std::rotate(order.begin(), order.begin() + rank(ids), order.begin() + rank(ids) + axis);
  return permute(reshape(found, taken), order);
}

TraceId Trace::detach(TraceId x) {
  return nodes_.at(x).has_weights ? append(traced::Detach{}, {x}, dims(x)) : x;
}

int batches_worth_joining(const Trace& trace) {
  constexpr std::int64_t kMost = 16;  // The plan grows with them.
  std::int64_t weights = 0;
  std::int64_t activations = 1;
  const std::vector<bool> used = trace.nodes_in_use();
  for (TraceId id = 0; id < std::ssize(used); ++id) {
    if (!used[id]) continue;
    const auto* layer = trace[id].as<traced::Layer>();
    if (layer != nullptr && !layer->buffers.empty()) return 1;
    if (trace[id].as<traced::Weight>() != nullptr) weights += count_elements(trace[id].dims);
    if (layer != nullptr || trace[id].as<traced::MatMul>() != nullptr)
      activations += count_elements(trace[id].dims);
  }
  return static_cast<int>(std::clamp<std::int64_t>(weights / activations, 1, kMost));
}

std::vector<LayerSpec> layers_of(const Trace& trace) {
  const std::vector<bool> used = trace.nodes_in_use();
  std::vector<std::string> inputs;
  for (std::size_t index = 0; index < used.size(); ++index) {
    const auto* input = trace.nodes()[index].as<traced::Input>();
    if (input != nullptr && used[index]) inputs.push_back(input->name);
  }
  std::vector<LayerSpec> layers;
  for (const auto& [name, id] : trace.outputs()) {
    layers.insert(layers.begin(),
                  {name, inputs, {FieldValues{{"op", TracedModel::kOp}}, trace.where(name)}});
  }
  return layers;
}

}  // namespace ooc
