#include "formats/onnx/translation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "base/text.h"
#include "ooc/error.h"

namespace ooc::onnx_import {
namespace {

/// Ends of slices are often the largest int64. This is as good, and leaves room to add.
std::int64_t saturated(double value) {
  constexpr double kLargest = 0x1p60;
  return std::isnan(value) ? 0 : static_cast<std::int64_t>(std::clamp(value, -kLargest, kLargest));
}

/// "encoder.0" for "encoder.0.weight".
std::optional<std::string> module_of(const std::map<std::string, GivenWeight>& given) {
  const std::string suffix = ".weight";
  const auto weight = given.find("weight");
  if (weight == given.end()) return {};
  const std::string& name = weight->second.name;
  if (name.size() <= suffix.size() || !name.ends_with(suffix)) return {};
  return name.substr(0, name.size() - suffix.size());
}

}  // namespace

Elements::Elements(std::vector<double> values) {
  if (!values.empty() && std::ranges::count(values, values.front()) == std::ssize(values)) {
    values = std::vector<double>(1, values.front());
  }
  values_ = std::make_shared<const std::vector<double>>(std::move(values));
}

Translation::Translation(const Document& document, const WeightChoices& choices, std::int64_t batch,
                         std::set<std::string> taken)
    : document_(document), choices_(choices), batch_(batch), taken_(std::move(taken)) {
  for (const auto& [name, tensor] : document.initializers) {
    values_[name] = Constant{tensor->type, tensor->dims, {}, tensor};
  }
}

std::string Translation::where() const {
  if (node_ == nullptr) return document_.name();
  return fmt::format(R"({}: node "{}" ({}))", document_.name(), node_->name, node_->op);
}

void Translation::fail(const std::string& message) const {
  throw InputError(where() + ": " + message);
}

void Translation::refuse(const std::string& what) const {
  fail(fmt::format("ooc cannot import {}. Change the model there{}.", what, and_export_again()));
}

bool Translation::has_input(std::size_t index) const {
  return index < input_count() && !node_->inputs[index].empty();
}

const Operand& Translation::value(const std::string& name) const {
  const auto found = values_.find(name);
  if (found == values_.end())
    refuse(fmt::format(R"(a use of "{}", a node's optional output)", name));
  return found->second;
}

const Operand& Translation::input(std::size_t index) const {
  if (!has_input(index))
    fail(fmt::format("its input {} is missing. Export the model again.", index));
  return value(node_->inputs[index]);
}

const Data& Translation::data(std::size_t index) const {
  if (const auto* x = std::get_if<Data>(&input(index))) return *x;
  if (is<Moved>(index) || is<Rows>(index) || is<Stack>(index)) refuse_moved_batch();
  refuse(fmt::format(R"(this node on "{}", which is no tensor computed from the model's inputs)",
                     node_->inputs[index]));
}

const Data& Translation::samples(std::size_t index) const {
  return is<Rows>(index) ? std::get<Rows>(input(index)).samples : data(index);
}

Moved Translation::moved(std::size_t index) const {
  return is<Moved>(index) ? std::get<Moved>(input(index)) : Moved{data(index), 0};
}

const Constant& Translation::constant(std::size_t index) const {
  if (const auto* known = std::get_if<Constant>(&input(index))) return *known;
  refuse(
      fmt::format(R"(this node with "{}", which is no weight or constant)", node_->inputs[index]));
}

Dims Translation::dims_of(std::size_t index) const {
  if (is<Noise>(index)) return std::get<Noise>(input(index)).dims;
  if (is<Traced>(index)) return std::get<Traced>(input(index)).dims;
  if (is<Constant>(index)) return constant(index).dims;
  if (is<Rows>(index)) {
    const Dims& sample = samples(index).dims();
    if (std::get<Rows>(input(index)).is_flat) return {batch_ * product_of(sample)};
    return {batch_ * product_of(sample) / sample.back(), sample.back()};
  }
  const Moved x = moved(index);
  Dims dims = x.samples.dims();
  dims.insert(dims.begin() + x.batch_axis, batch_);
  return dims;
}

const Attribute* Translation::attribute(const std::string& name) const {
  const auto found = node_->attributes.find(name);
  return found == node_->attributes.end() ? nullptr : &found->second;
}

std::string Translation::text(const std::string& name, const std::string& fallback) const {
  return attribute(name) == nullptr ? fallback : attribute(name)->text;
}

std::optional<std::vector<double>> Translation::numbers(const std::string& name,
                                                        std::optional<std::size_t> index) {
  if (const Attribute* found = attribute(name)) return found->numbers;
  if (!index || !has_input(*index)) return {};
  const Elements elements = frozen_elements(constant(*index));
  std::vector<double> values(afford(constant(*index).dims));
  for (std::int64_t i = 0; i < std::ssize(values); ++i) values[i] = elements[i];
  return values;
}

std::optional<Dims> Translation::integers(const std::string& name,
                                          std::optional<std::size_t> index) {
  const auto values = numbers(name, index);
  if (!values) return {};
  Dims whole(values->size());
  std::ranges::transform(*values, whole.begin(), saturated);
  return whole;
}

Dims Translation::required_integers(const std::string& name, std::optional<std::size_t> index) {
  std::optional<Dims> values = integers(name, index);
  if (!values) fail(fmt::format(R"(it lacks "{}". Export the model again.)", name));
  return *std::move(values);
}

double Translation::number(const std::string& name, double fallback,
                           std::optional<std::size_t> index) {
  const auto values = numbers(name, index);
  if (values && (values->size() != 1 || std::isnan(values->front()))) {
    fail(fmt::format(R"("{}" must be one number. Export the model again.)", name));
  }
  return values ? values->front() : fallback;
}

std::int64_t Translation::integer(const std::string& name, std::int64_t fallback) {
  return saturated(number(name, static_cast<double>(fallback)));
}

int Translation::axis(std::int64_t position, std::size_t rank) const {
  const auto count = static_cast<std::int64_t>(rank);
  if (position < -count || position >= count) {
    fail(fmt::format("there is no axis {} among {}. Export the model again.", position, rank));
  }
  return static_cast<int>(position < 0 ? position + count : position);
}

int Translation::sample_axis(std::int64_t position, const Data& x) const {
  const int found = axis(position, x.dims().size() + 1);
  if (found == 0) refuse("this node along the batch axis");
  return found - 1;
}

void Translation::give(Operand result, std::size_t index) {
  if (const auto* x = std::get_if<Data>(&result)) check_dims(x->dims());
  if (const auto* known = std::get_if<Constant>(&result)) check_dims(known->dims);
  if (index < output_count()) define(node_->outputs[index], std::move(result));
}

void Translation::check_dims(const Dims& dims) const {
  double count = 1;
  for (const std::int64_t size : dims) count *= std::max(static_cast<double>(size), 1.0);
  if (dims.size() > limits::kOnnxRank || count > limits::kTensorElements ||
      std::ranges::any_of(dims, [](std::int64_t size) { return size < 0; })) {
    fail(fmt::format(
        "it gives the shape {}, which is impossible or past the limits. Check the input's shape.",
        describe_dims(
            std::span(dims).first(std::min<std::size_t>(dims.size(), limits::kOnnxRank + 1)))));
  }
}

std::int64_t Translation::afford(const Dims& dims) {
  check_dims(dims);
  constant_elements_ += count_of(dims);
  if (constant_elements_ > limits::kOnnxConstants) {
    fail(
        fmt::format("the model computes more than the limit of {:.0f} elements from its constants. "
                    "Store the results as buffers{}.",
                    limits::kOnnxConstants, and_export_again()));
  }
  return product_of(dims);
}

Constant Translation::loaded(const Constant& constant) {
  if (!constant.stored) return constant;
  const Tensor& tensor = *constant.stored;
  if (element_bytes(tensor.type) == 0) {
    fail(fmt::format(R"("{}" has the type {}. Export the model in float32.)", tensor.name,
                     describe(tensor.type)));
  }
  afford(constant.dims);
  std::vector<double> values = tensor.read_all();
  if (constant.is_transposed) {
    const std::vector<double> stored = values;
    const std::int64_t columns = constant.dims[1];
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = stored[i % columns * constant.dims[0] + i / columns];
    }
  }
  Constant result{constant.type, constant.dims, Elements(std::move(values))};
  if (tensor.type == Type::float32) result.sources = {tensor.name};
  return result;
}

Elements Translation::frozen_elements(const Constant& constant) {
  const Constant known = loaded(constant);
  for (const std::string& source : known.sources) held_fixed_.emplace(source, where());
  return known.elements;
}

GivenWeight Translation::fixed_weight(const Constant& constant) {
  return {free_name(node_->outputs.front() + ":constant"), constant.dims,
          GivenWeight::Use::constant,
          [elements = frozen_elements(constant)](std::int64_t first, std::span<float> values) {
            for (float& value : values) value = static_cast<float>(elements[first++]);
          }};
}

GivenWeight Translation::weight(const Constant& constant) {
  if (constant.type != Type::float32) {
    fail(fmt::format("its weight has the type {}. Export the model in float32.",
                     describe(constant.type)));
  }
  if (!constant.stored || constant.is_transposed) {
    // It looks like a weight, so holding it fixed takes the user's word.
    trained_.merge(loaded(constant).sources);
    return fixed_weight(constant);
  }
  const std::shared_ptr<const Tensor> tensor = constant.stored;
  const bool learns = choices_.about(tensor->name).value_or(true);
  trained_.insert(tensor->name);
  return {tensor->name, tensor->dims, learns ? GivenWeight::Use::trained : GivenWeight::Use::frozen,
          [tensor](std::int64_t first, std::span<float> values) { tensor->read(first, values); }};
}

std::string Translation::free_name(const std::string& wanted) {
  std::string name = wanted;
  for (int number = 2; !taken_.insert(name).second; ++number)
    name = fmt::format("{}#{}", wanted, number);
  return name;
}

Data Translation::add(const std::string& op, const std::vector<Data>& inputs, const Dims& dims,
                      FieldValues settings, std::map<std::string, GivenWeight> given) {
  check_dims(dims);
  const Dims held = held_form(dims);
  if (std::ranges::min(held) < 1 || std::ranges::max(held) > limits::kDimension) {
    fail(fmt::format(
        "it gives the shape {}, but each size must be from 1 to {}. Check the input's shape.",
        describe_dims(dims), limits::kDimension));
  }
  if (layers_.size() >= limits::kLayers) {
    document_.fail(fmt::format("it needs more than the limit of {} layers.", limits::kLayers));
  }
  Layer layer{
      free_name(module_of(given).value_or(node_->outputs.front())), op, {}, std::move(settings)};
  bool has_learned = std::ranges::any_of(
      given, [](const auto& entry) { return entry.second.use != GivenWeight::Use::constant; });
  for (const Data& x : inputs) {
    layer.inputs.push_back(x.layer);
    has_learned = has_learned || x.stage != Data::Stage::prepared;
  }
  layer.given = std::move(given);
  layer.where = where();
  return {layers_.emplace_back(std::move(layer)).name, View::of(held).reshaped(dims),
          has_learned ? Data::Stage::learned : Data::Stage::prepared};
}

const Layer* Translation::layer_of(const Data& x) const {
  const auto found = std::ranges::find(layers_, x.layer, &Layer::name);
  return found == layers_.end() ? nullptr : &*found;
}

std::vector<Layer> Translation::finish(const std::vector<Data>& outputs) {
  for (const auto& [name, place] : held_fixed_) {
    if (!choices_.about(name).value_or(trained_.contains(name))) continue;
    throw InputError(fmt::format(
        R"({}: it computes with the weight "{}" in a way that ooc cannot train through. Remove that, such as a weight norm{}, or {}.)",
        place, name, hint_in_words("before_export", ", before the export"),
        hint_in_words("freeze", R"(list the weight as "frozen")")));
  }
  for (std::size_t index = outputs.size(); index-- > 0;) {
    const std::string& name = document_.outputs[index];
    layers_.push_back({name,
                       "identity",
                       {outputs[index].layer},
                       {},
                       {},
                       fmt::format(R"({}: output "{}")", document_.name(), name)});
  }
  std::set<std::string> needed(document_.outputs.begin(), document_.outputs.end());
  for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer) {
    if (needed.contains(layer->name)) needed.insert(layer->inputs.begin(), layer->inputs.end());
  }
  std::erase_if(layers_, [&](const Layer& layer) { return !needed.contains(layer.name); });
  return std::move(layers_);
}

}  // namespace ooc::onnx_import
