#include "model/builder.h"

#include <fmt/format.h>

#include <numeric>
#include <utility>

#include "base/limits.h"
#include "base/text.h"
#include "model/weight_sources.h"

namespace ooc {
namespace {

Shape storage_shape(const Dims& dims) {
  if (dims.size() == 1) return {.c = static_cast<int>(dims.front())};
  return shape_of(static_cast<int>(dims.front()), {dims.begin() + 1, dims.end()},
                  standard_arrangement(dims.size() - 1));
}

}  // namespace

std::string Value::describe() const {
  const Dims sizes = dims();
  return describe_dims(std::span(sizes).subspan(classes > 0 ? 1 : 0));
}

Builder::Builder(Draft& draft, std::string name, Fields fields, std::vector<Value> inputs,
                 std::map<std::string, GivenWeight> given)
    : draft_(draft),
      name_(std::move(name)),
      fields_(std::move(fields)),
      inputs_(std::move(inputs)),
      given_(std::move(given)) {}

const Value& Builder::input() const {
  if (inputs_.size() != 1) {
    fields_.fail(fmt::format(R"(takes one input, not {}. Join them with "concat" or "add" first.)",
                             inputs_.size()));
  }
  return inputs_.front();
}

const Value& Builder::image_input() const {
  if (!input().is_image()) {
    fields_.fail(fmt::format("needs an input of shape [C, H, W], not {}.", input().describe()));
  }
  return input();
}

Arrangement Builder::spatial_axes(std::optional<std::size_t> count) const {
  constexpr std::array kShapes{"[C, L]", "[C, H, W]", "[C, D, H, W]"};
  const Arrangement& axes = input().axes;
  if (count ? axes.size() != *count + 1 : axes.size() < 2 || axes.size() > kShapes.size() + 1) {
    fields_.fail(fmt::format("needs an input of shape {}, not {}.",
                             count ? kShapes.at(*count - 1) : "[C, H, W], [C, L] or [C, D, H, W]",
                             input().describe()));
  }
  return {axes.begin() + 1, axes.end()};
}

int Builder::dimension(std::int64_t size) const {
  if (size > limits::kDimension) {
    fields_.fail(fmt::format("gives a dimension of {}, past the limit of {}. Make it smaller.",
                             size, limits::kDimension));
  }
  return static_cast<int>(size);
}

void Builder::check_size(Shape shape) const {
  double elements = 1;
  for (int axis = 0; axis < kAxes; ++axis) elements *= shape[axis];
  if (elements > limits::kTensorElements) {
    fields_.fail(
        fmt::format("needs a tensor of {:.3g} elements, past the limit of {:.3g}. "
                    "Make it or the batch smaller.",
                    elements, limits::kTensorElements));
  }
}

std::vector<TensorId> Builder::apply_each(std::shared_ptr<const Op> op,
                                          std::vector<TensorId> inputs,
                                          const std::vector<Shape>& shapes) {
  std::vector<TensorId> outputs;
  for (const Shape& shape : shapes) {
    check_size(shape);
    outputs.push_back(network().program.add_tensor({name_, shape}));
  }
  network().program.add_node(std::move(op), std::move(inputs), outputs, name_);
  return outputs;
}

std::string Builder::weight_name(const std::string& suffix) const {
  const auto given = given_.find(suffix);
  return given == given_.end() ? owner() + "." + suffix : given->second.name;
}

TensorId Builder::given_state(const GivenWeight& weight, const Dims& dims, StateSpec::Kind kind) {
  const Shape shape = storage_shape(dims);
  check_size(shape);
  const double elements =
      std::accumulate(weight.dims.begin(), weight.dims.end(), 1.0, std::multiplies<>());
  const auto known = draft_.state_by_name.find(weight.name);
  const bool is_new = known == draft_.state_by_name.end();
  if (elements != static_cast<double>(shape.elements()) ||
      (!is_new && storage_shape(known->second.second) != shape)) {
    fields_.fail(fmt::format(R"(needs "{}" in the shape {}, but it has the shape {}.)", weight.name,
                             describe_dims(dims),
                             describe_dims(is_new ? weight.dims : known->second.second)));
  }
  if (!is_new) return known->second.first;
  const TensorId id = network().program.add_tensor(
      weight.source ? Tensor{weight.name, shape.as(weight.source->type), Role::state,
                             in_stored_order(weight.source, shape)}
                    : Tensor{weight.name, shape, Role::state});
  draft_.state_by_name[weight.name] = {id, dims};
  if (weight.use == GivenWeight::Use::constant) kind = StateSpec::Kind::internal;
  if (!weight.source)
    network().state.push_back({weight.name, weight.dims, shape, kind, {.read = weight.read}});
  return id;
}

TensorId Builder::state(const std::string& suffix, Dims dims, StateSpec::Kind kind,
                        Initial initial) {
  if (const auto given = given_.find(suffix); given != given_.end()) {
    return given_state(given->second, dims, kind);
  }
  const Shape shape = storage_shape(dims);
  check_size(shape);
  StateSpec spec{{}, std::move(dims), shape, kind, std::move(initial)};
  // The colon keeps other names apart from PyTorch's.
  spec.name = spec.is_weight() ? weight_name(suffix) : name_ + ":" + suffix + draft_.session.tag;
  if (owner() != name_) {
    const auto shared = draft_.state_by_name.find(spec.name);
    if (shared != draft_.state_by_name.end() && shared->second.second == spec.dims) {
      return shared->second.first;
    }
    fields_.fail(
        fmt::format(R"(needs a {} of shape {}, which the layer "{}" that it shares lacks.)", suffix,
                    describe_dims(spec.dims), owner()));
  }
  const TensorId id = network().program.add_tensor({spec.name, shape, Role::state});
  draft_.state_by_name[spec.name] = {id, spec.dims};
  network().state.push_back(std::move(spec));
  return id;
}

Value Builder::read_sample_shape(const std::string& key) const {
  const std::vector<int> sizes = fields_.integers(key, {1, limits::kDimension});
  if (sizes.empty() || sizes.size() > kMostRank) {
    fields_.fail(
        fmt::format(R"("{}" must be 1 to {} sizes without the batch, such as [C, H, W] or [F].)",
                    key, kMostRank));
  }
  const Arrangement axes = standard_arrangement(sizes.size());
  return {.shape = shape_of(1, {sizes.begin(), sizes.end()}, axes), .axes = axes};
}

std::int64_t Builder::given_count(const std::string& suffix) const {
  float count = 0;
  const auto given = given_.find(suffix);
  if (given != given_.end() && given->second.read) given->second.read(0, {&count, 1});
  return static_cast<std::int64_t>(count);
}

TensorId Builder::parameter(const std::string& suffix, Dims dims, Initial initial) {
  if (supplied_.contains(suffix)) return supplied_.at(suffix)(dims);
  const TensorId id =
      state(suffix, std::move(dims), StateSpec::Kind::parameter, std::move(initial));
  const std::vector<std::string>& trained = draft_.session.trained;
  const bool is_chosen =
      trained.empty() || std::ranges::any_of(trained, [&](const auto& module) {
        return is_part_of(name_, module) || is_part_of(weight_name(suffix), module);
      });
  const auto given = given_.find(suffix);
  const bool learns = given == given_.end()
                          ? trainable() && owner() == name_
                          : given->second.use == GivenWeight::Use::trained &&
                                std::ranges::count(draft_.trained_parameters, id) == 0;
  if (learns && is_chosen) draft_.trained_parameters.push_back(id);
  return id;
}

TensorId Builder::flat_parameter(const std::string& suffix, const Dims& dims, Initial initial) {
  const std::size_t known = network().state.size();
  const Dims row{std::accumulate(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies<>())};
  const TensorId id = parameter(suffix, row, std::move(initial));
  if (network().state.size() > known && !given_.contains(suffix))
    network().state.back().dims = dims;
  return id;
}

}  // namespace ooc
