// Constants, and arithmetic on them and on shapes.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "formats/onnx/operators.h"

namespace ooc::onnx_import {

Dims broadcast(Translation& node, Dims a, Dims b) {
  if (a.size() < b.size()) std::swap(a, b);
  Dims both = a;
  for (std::size_t axis = 0; axis < b.size(); ++axis) {
    std::int64_t& size = both[a.size() - b.size() + axis];
    if (size != b[axis] && size != 1 && b[axis] != 1) {
      node.fail(fmt::format("the shapes {} and {} do not fit together. Check the input's shape.",
                            describe_dims(a), describe_dims(b)));
    }
    if (size == 1) size = b[axis];
  }
  node.check_dims(both);
  return both;
}

Dims strides_of(const Dims& dims) {
  Dims strides(dims.size());
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    strides[axis] = product_of(std::span(dims).subspan(axis + 1));
  }
  return strides;
}

Constant strided(Translation& node, const Constant& source, const Dims& dims, const Dims& strides,
                 std::int64_t offset) {
  Constant result = node.loaded(source);
  result.dims = dims;
  if (result.elements.is_uniform()) return result;
  std::vector<double> values(node.afford(dims));
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    std::int64_t position = offset;
    std::int64_t rest = i;
    for (std::size_t axis = dims.size(); axis-- > 0; rest /= dims[axis]) {
      position += rest % dims[axis] * strides[axis];
    }
    values[i] = result.elements[position];
  }
  result.elements = Elements(std::move(values));
  return result;
}

Constant expanded(Translation& node, const Constant& source, const Dims& dims) {
  Dims own = source.dims;
  own.insert(own.begin(), dims.size() - own.size(), 1);
  if (own == dims) return reshaped(node, source, dims);
  Dims strides = strides_of(own);
  for (std::size_t axis = 0; axis < own.size(); ++axis) strides[axis] *= own[axis] == 1 ? 0 : 1;
  return strided(node, source, dims, strides);
}

Constant reshaped(Translation& node, const Constant& source, const Dims& dims) {
  Constant result = source.is_transposed && dims != source.dims ? node.loaded(source) : source;
  result.dims = dims;
  return result;
}

Constant transposed(Translation& node, const Constant& source, const Axes& order) {
  const Dims dims = permuted(source.dims, order);
  Axes moved = order;
  std::erase_if(moved, [&](int axis) { return source.dims[axis] == 1; });
  if (source.stored && order == Axes{1, 0}) {
    const bool moves = moved.size() == 2;
    return {source.type, dims, {}, source.stored, moves && !source.is_transposed};
  }
  if (std::ranges::is_sorted(moved)) return reshaped(node, source, dims);
  return strided(node, source, dims, permuted(strides_of(source.dims), order));
}

namespace {

double rounded_to(Type type, double value) {
  if (type == Type::boolean) return value != 0 ? 1 : 0;
  if (type == Type::float32) return static_cast<float>(value);
  return type == Type::float64 ? value : std::trunc(value);
}

using Formula = std::function<double(std::span<const double>)>;

/// Applies a formula to the node's first `count` inputs, element by element.
void fold(Translation& node, std::size_t count, Type type, const Formula& formula) {
  Constant result{type};
  for (std::size_t index = 0; index < count; ++index) {
    result.dims = broadcast(node, result.dims, node.constant(index).dims);
  }
  std::vector<Elements> operands(count);
  for (std::size_t index = 0; index < count; ++index) {
    Constant operand = expanded(node, node.loaded(node.constant(index)), result.dims);
    operands[index] = operand.elements;
    result.sources.merge(operand.sources);
  }
  const bool is_uniform = std::ranges::all_of(operands, &Elements::is_uniform);
  std::vector<double> values(is_uniform ? 1 : node.afford(result.dims));
  std::vector<double> arguments(count);
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    for (std::size_t index = 0; index < count; ++index) arguments[index] = operands[index][i];
    values[i] = rounded_to(type, formula(arguments));
  }
  result.elements = Elements(std::move(values));
  node.give(result);
}

Operator unary(const char* name, double (*formula)(double)) {
  return {name, {}, [=](Translation& node) {
            fold(node, 1, node.constant(0).type, [&](auto x) { return formula(x[0]); });
          }};
}

Operator binary(const char* name, double (*formula)(double, double),
                std::optional<Type> type = {}) {
  return {name, {}, [=](Translation& node) {
            fold(node, 2, type.value_or(node.constant(0).type),
                 [&](auto x) { return formula(x[0], x[1]); });
          }};
}

void fold_extreme(Translation& node) {
  const Type type = node.constant(0).type;
  fold(node, node.input_count(), type,
       [&](auto x) { return node.op() == "Min" ? std::ranges::min(x) : std::ranges::max(x); });
}

void fold_remainder(Translation& node) {
  const bool follows_dividend = node.flag("fmod");
  fold(node, 2, node.constant(0).type, [&](auto x) {
    const double rest = std::fmod(x[0], x[1]);
    return follows_dividend || rest == 0 || (rest < 0) == (x[1] < 0) ? rest : rest + x[1];
  });
}

void fold_choice(Translation& node) {
  fold(node, 3, node.constant(1).type, [](auto x) { return x[0] != 0 ? x[1] : x[2]; });
}

Type target_type(Translation& node) {
  if (node.op() == "CastLike" && node.is<Traced>(1)) return std::get<Traced>(node.input(1)).type;
  if (node.op() == "CastLike") return node.is<Constant>(1) ? node.constant(1).type : Type::float32;
  return as_computed(static_cast<Type>(std::clamp<std::int64_t>(node.integer("to", 0), 0, 255)));
}

void fold_cast(Translation& node) {
  const Type type = target_type(node);
  if (element_bytes(type) < sizeof(float) && type != Type::boolean) {
    node.refuse("a cast to " + describe(type));
  }
  if (type == node.constant(0).type) return node.give(node.constant(0));
  fold(node, 1, type, [](auto x) { return x[0]; });
}

void cast_data(Translation& node) {
  const Type type = target_type(node);
  if (type != Type::float32) node.refuse("a cast of data to " + describe(type));
  node.give(node.data(0));
}

Constant constant_of(Translation& node, const Tensor& tensor) {
  if (element_bytes(tensor.type) == 0)
    node.refuse("a constant of the type " + describe(tensor.type));
  return {tensor.type, tensor.dims, Elements(tensor.listed)};
}

void fold_constant(Translation& node) {
  if (const Attribute* value = node.attribute("value"); value != nullptr && value->tensor) {
    return node.give(constant_of(node, *value->tensor));
  }
  for (const std::string_view name : {"value_float", "value_floats", "value_int", "value_ints"}) {
    const auto values = node.numbers(std::string(name));
    if (!values || (!name.ends_with('s') && values->size() != 1)) continue;
    return node.give(Constant{name.starts_with("value_f") ? Type::float32 : Type::int64,
                              name.ends_with('s') ? Dims{std::ssize(*values)} : Dims{},
                              Elements(*values)});
  }
  node.refuse("a constant that is sparse or text");
}

void fold_fill(Translation& node) {
  const Attribute* value = node.attribute("value");
  Constant result = value != nullptr && value->tensor
                        ? constant_of(node, *value->tensor)
                        : Constant{Type::float32, {}, Elements({0.0})};
  if (result.count() != 1) node.fail(R"("value" must be one number. Export the model again.)");
  result.dims = node.required_integers("shape", 0);
  node.give(result);
}

void fold_range(Translation& node) {
  const double start = node.number("start", 0, 0);
  const double step = node.number("delta", 1, 2);
  const double count = std::ceil((node.number("limit", 0, 1) - start) / step);
  if (!(count < 0x1p60)) node.fail("the range has no end. Export the model again.");
  const Dims dims{static_cast<std::int64_t>(std::max(count, 0.0))};
  const Type type = node.constant(0).type;
  std::vector<double> values(node.afford(dims));
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = rounded_to(type, start + static_cast<double>(i) * step);
  node.give(Constant{type, dims, Elements(std::move(values))});
}

void fold_product(Translation& node) {
  Constant result = node.loaded(node.constant(0));
  const Dims from = result.dims;
  std::set<int> axes;
  for (const std::int64_t axis : node.integers("axes", 1).value_or(Dims{}))
    axes.insert(node.axis(axis, from.size()));
  const bool takes_all = axes.empty() && !node.flag("noop_with_empty_axes");
  Dims kept = from;
  for (int axis = static_cast<int>(from.size()); axis-- > 0;) {
    if (!takes_all && !axes.contains(axis)) continue;
    kept[axis] = result.dims[axis] = 1;
    if (!node.flag("keepdims", true)) result.dims.erase(result.dims.begin() + axis);
  }
  const Dims strides = strides_of(from);
  std::vector<double> products(node.afford(kept), 1);
  for (std::int64_t i = node.afford(from); i-- > 0;) {
    std::int64_t place = 0;
    for (std::size_t axis = 0; axis < from.size(); ++axis)
      place = place * kept[axis] + i / strides[axis] % kept[axis];
    products[place] = rounded_to(result.type, products[place] * result.elements[i]);
  }
  result.elements = Elements(std::move(products));
  node.give(result);
}

double truth(bool holds) { return holds ? 1 : 0; }

}  // namespace

std::vector<Operator> constant_operators() {
  return {
      {"Cast", cast_data, fold_cast},
      {"CastLike", cast_data, fold_cast},
      {"Constant", {}, fold_constant},
      {"ConstantOfShape", {}, fold_fill},
      {"Max", {}, fold_extreme},
      {"Min", {}, fold_extreme},
      {"Mod", {}, fold_remainder},
      {"Range", {}, fold_range},
      {"ReduceProd", {}, fold_product},
      {"Where", {}, fold_choice},
      unary("Abs", [](double x) { return std::abs(x); }),
      unary("Ceil", [](double x) { return std::ceil(x); }),
      unary("Cos", [](double x) { return std::cos(x); }),
      unary("Sin", [](double x) { return std::sin(x); }),
      unary("Exp", [](double x) { return std::exp(x); }),
      unary("Floor", [](double x) { return std::floor(x); }),
      unary("Log", [](double x) { return std::log(x); }),
      unary("Neg", [](double x) { return -x; }),
      unary("Not", [](double x) { return truth(x == 0); }),
      unary("Reciprocal", [](double x) { return 1 / x; }),
      unary("Sign", [](double x) { return truth(x > 0) - truth(x < 0); }),
      unary("Sqrt", [](double x) { return std::sqrt(x); }),
      binary("Add", [](double a, double b) { return a + b; }),
      binary("Div", [](double a, double b) { return a / b; }),
      binary("Mul", [](double a, double b) { return a * b; }),
      binary("Pow", [](double a, double b) { return std::pow(a, b); }),
      binary("Sub", [](double a, double b) { return a - b; }),
      binary(
          "And", [](double a, double b) { return truth(a != 0 && b != 0); }, Type::boolean),
      binary(
          "Or", [](double a, double b) { return truth(a != 0 || b != 0); }, Type::boolean),
      binary(
          "Equal", [](double a, double b) { return truth(a == b); }, Type::boolean),
      binary(
          "Greater", [](double a, double b) { return truth(a > b); }, Type::boolean),
      binary(
          "GreaterOrEqual", [](double a, double b) { return truth(a >= b); }, Type::boolean),
      binary(
          "LessOrEqual", [](double a, double b) { return truth(a <= b); }, Type::boolean),
      binary(
          "Less", [](double a, double b) { return truth(a < b); }, Type::boolean),
  };
}

}  // namespace ooc::onnx_import
