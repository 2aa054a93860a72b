#include "graph/builder.h"

#include <fmt/format.h>

#include <utility>

#include "graph/limits.h"
#include "graph/text.h"

namespace ooc {
namespace {

Shape storage_shape(const Dims& dims) {
  const auto size = [&](std::size_t axis) { return static_cast<int>(dims[axis]); };
  if (dims.size() == 1) return {.c = size(0)};
  if (dims.size() == 2) return {.n = size(0), .c = size(1)};
  return {size(0), size(2), size(3), size(1)};
}

}  // namespace

std::string Value::describe() const {
  const Dims dims{shape.c, shape.h, shape.w};
  return describe_dims(std::span(dims).first(is_image ? 3 : 1).subspan(classes > 0 ? 1 : 0));
}

Builder::Builder(Draft& draft, std::string name, Fields fields, std::vector<Value> inputs)
    : draft_(draft),
      name_(std::move(name)),
      fields_(std::move(fields)),
      inputs_(std::move(inputs)) {}

const Value& Builder::input() const {
  if (inputs_.size() != 1) {
    fields_.fail(fmt::format(R"(takes one input, not {}. Join them with "concat" or "add" first.)",
                             inputs_.size()));
  }
  return inputs_.front();
}

const Value& Builder::image_input() const {
  if (!input().is_image) {
    fields_.fail(fmt::format("needs an input of shape [C, H, W], not {}.", input().describe()));
  }
  return input();
}

int Builder::dimension(std::int64_t size) const {
  if (size > limits::kDimension) {
    fields_.fail(fmt::format("gives a dimension of {}, past the limit of {}. Make it smaller.",
                             size, limits::kDimension));
  }
  return static_cast<int>(size);
}

void Builder::check_size(Shape shape) const {
  const double elements = static_cast<double>(shape.n) * shape.h * shape.w * shape.c;
  if (elements > limits::kTensorElements) {
    fields_.fail(
        fmt::format("needs a tensor of {:.3g} elements, past the limit of {:.3g}. "
                    "Make it or the batch smaller.",
                    elements, limits::kTensorElements));
  }
}

TensorId Builder::state(const std::string& suffix, Dims dims, StateSpec::Kind kind,
                        Initial initial) {
  const Shape shape = storage_shape(dims);
  check_size(shape);
  StateSpec spec{{}, std::move(dims), shape, kind, std::move(initial)};
  // The colon keeps other names apart from PyTorch's.
  spec.name = spec.is_weight() ? owner() + "." + suffix : name_ + ":" + suffix + draft_.wishes.tag;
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

TensorId Builder::parameter(const std::string& suffix, Dims dims, Initial initial) {
  const TensorId id =
      state(suffix, std::move(dims), StateSpec::Kind::parameter, std::move(initial));
  const std::vector<std::string>& trained = draft_.wishes.trained;
  const bool is_chosen = trained.empty() || std::ranges::any_of(trained, [&](const auto& module) {
                           return is_part_of(name_, module);
                         });
  if (trainable() && is_chosen && owner() == name_) draft_.trained_parameters.push_back(id);
  return id;
}

}  // namespace ooc
