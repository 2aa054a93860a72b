// Sums and products of data with data, weights and constants.
#include <algorithm>
#include <limits>

#include "formats/onnx/layout.h"
#include "formats/onnx/operators.h"

namespace ooc::onnx_import {
namespace {

/// Axes past the third are held as one, which broadcasts only as a whole.
void check_holdable(Translation& node, const Dims& part, const Dims& whole) {
  if (whole.size() <= 3) return;
  const std::int64_t width = held_form(part).back();
  if (width != 1 && width != held_form(whole).back())
    node.refuse("this broadcast over more than 4 axes");
}

Data combined(Translation& node, const std::string& op, const Data& a, const Data& b) {
  if (a.rank() != b.rank())
    node.refuse("data of different ranks in one node, which mixes up the batch");
  const Dims dims = broadcast(node, a.dims(), b.dims());
  const Axes order = cheapest_order(product_of(a.dims()) >= product_of(b.dims()) ? a : b);
  check_holdable(node, permuted(a.dims(), order), permuted(dims, order));
  check_holdable(node, permuted(b.dims(), order), permuted(dims, order));
  return restored(node,
                  node.add(op, {held(node, a, order), held(node, b, order)}, permuted(dims, order)),
                  order);
}

/// The constant with exactly the axes of a sample of `x`.
Constant aligned(Translation& node, const Data& x, Constant constant) {
  Dims dims = constant.dims;
  if (std::ssize(dims) > x.rank() + 1) node.refuse("a constant with more axes than the data");
  dims.insert(dims.begin(), x.rank() + 1 - dims.size(), 1);
  if (dims.front() != 1) {
    constant = node.loaded(constant);
    const std::int64_t sample = product_of(std::span(dims).subspan(1));
    bool varies = dims.front() != node.batch();
    for (std::int64_t i = sample; !constant.elements.is_uniform() && i < constant.count(); ++i)
      varies = varies || constant.elements[i] != constant.elements[i - sample];
    if (varies) node.refuse("a constant that varies along the batch");
  }
  return reshaped(node, constant, {dims.begin() + 1, dims.end()});
}

/// Holds the constant in a layer, and gives it to `use` in the order in which `x` is held.
Data with_parameter(Translation& node, const Data& x, const Constant& constant, bool is_weight,
                    const std::function<Data(const Data&, const Data&)>& use) {
  Axes order = cheapest_order(x);
  Axes varying = order;
  std::erase_if(varying, [&](int axis) { return constant.dims[axis] == 1; });
  if (is_weight && !std::ranges::is_sorted(varying))
    order = axes_in_order(order.size());  // As it is stored.
  const Constant values = transposed(node, constant, order);
  const Data source = held(node, x, order);
  const Data parameter =
      node.add("parameter", {source}, values.dims, {{"shape", held_form(values.dims)}},
               {{"weight", is_weight ? node.weight(values) : node.fixed_weight(values)}});
  return restored(node, use(source, parameter), order);
}

/// `factor` * x + `offset`, where one of the two is the constant as `change` turns it.
Data combined_with_fixed(Translation& node, const std::string& op, const Data& x,
                         const Constant& constant, double (*change)(double)) {
  Constant fixed = aligned(node, x, constant);
  const Elements elements = node.frozen_elements(fixed);
  if (elements.is_uniform() && broadcast(node, x.dims(), fixed.dims) == x.dims()) {
    return op == "mul" ? scaled(node, x, change(elements[0]))
                       : scaled(node, x, 1, change(elements[0]));
  }
  std::vector<double> values(node.afford(fixed.dims));
  for (std::int64_t i = 0; i < std::ssize(values); ++i) values[i] = change(elements[i]);
  return with_parameter(node, x, {Type::float32, fixed.dims, Elements(std::move(values))}, false,
                        [&](const Data& a, const Data& b) { return combined(node, op, a, b); });
}

double unchanged(double value) { return value; }

/// The file does not say whether an initializer here is a parameter or a buffer. It is taken for a
/// parameter if it is a filter's bias, or a tensor that is added or multiplied past the first
/// filter.
bool is_weight_for(Translation& node, const Data& x, const Constant& constant) {
  if (!constant.stored || constant.type != Type::float32) return false;
  if (const auto learns = node.choices().about(constant.stored->name)) {
    return *learns || node.op() == "Add" || node.op() == "Mul";
  }
  if (node.op() == "Add" && x.stage == Data::Stage::product && !constant.dims.empty()) return true;
  const bool seems_one = (node.op() == "Add" || node.op() == "Mul") && constant.count() > 1 &&
                         x.stage != Data::Stage::prepared;
  if (seems_one) node.note_guess(constant.stored->name);
  return seems_one;
}

/// x times its own sigmoid, as exporters write SiLU. One layer keeps one tensor less.
bool is_gate_of(Translation& node, const Data& gate, const Data& x) {
  const Layer* layer = node.layer_of(gate);
  return layer != nullptr && layer->op == "sigmoid" && layer->inputs.front() == x.layer &&
         gate.view == x.view;
}

/// Sub and Div are Add and Mul with their second input inverted.
struct Arithmetic {
  std::string op;
  bool inverts = false;

  Data second(Translation& node, const Data& b) const {
    if (!inverts) return b;
    return op == "add" ? scaled(node, b, -1) : mapped(node, "pow", b, {{"exponent", -1}});
  }

  Data with_constant(Translation& node, std::size_t index) const {
    const Constant& constant = node.constant(index);
    const Data x = index == 0 ? second(node, node.data(1)) : node.data(0);
    if (is_weight_for(node, x, constant)) {
      return with_parameter(node, x, aligned(node, x, constant), true,
                            [&](const Data& a, const Data& b) {
                              return combined(node, op, a, index == 0 ? b : second(node, b));
                            });
    }
    if (!inverts || index == 0) return combined_with_fixed(node, op, x, constant, unchanged);
    if (op == "add")
      return combined_with_fixed(node, op, x, constant, [](double value) { return -value; });
    return combined_with_fixed(node, op, x, constant, [](double value) { return 1 / value; });
  }

  void operator()(Translation& node) const {
    if (node.is<Constant>(0)) return node.give(with_constant(node, 0));
    if (node.is<Constant>(1)) return node.give(with_constant(node, 1));
    const Data& a = node.data(0);
    const Data& b = node.data(1);
    if (node.op() == "Mul" && is_gate_of(node, b, a)) return node.give(mapped(node, "silu", a));
    if (node.op() == "Mul" && is_gate_of(node, a, b)) return node.give(mapped(node, "silu", b));
    node.give(combined(node, op, a, second(node, b)));
  }
};

void import_sum(Translation& node) {
  std::vector<Data> terms(std::max<std::size_t>(node.input_count(), 1));
  for (std::size_t index = 0; index < terms.size(); ++index) terms[index] = node.data(index);
  node.give(summed(node, terms, node.op() == "Mean"));
}

/// The smallest is the largest with all signs turned.
void import_extreme(Translation& node) {
  constexpr double kWidest = std::numeric_limits<float>::max();
  const double sign = node.op() == "Max" ? 1 : -1;
  std::optional<Data> result;
  std::optional<double> bound;
  for (std::size_t index = 0; index < node.input_count(); ++index) {
    if (!node.is<Constant>(index)) {
      const Data x = node.data(index);
      result = result ? scaled(node,
                               combined(node, "maximum", scaled(node, *result, sign),
                                        scaled(node, x, sign)),
                               sign)
                      : x;
    } else if (bound || node.constant(index).count() != 1) {
      node.refuse("this node with more than one constant number");
    } else {
      bound = std::clamp(node.number("bound", 0, index), -kWidest, kWidest);
    }
  }
  if (!bound) return node.give(*result);
  node.give(mapped(
      node, "hardtanh", *result,
      {{"min_val", sign > 0 ? *bound : -kWidest}, {"max_val", sign > 0 ? kWidest : *bound}}));
}

}  // namespace

Data combined_with_weight(Translation& node, const std::string& op, const Data& x,
                          const Constant& weight) {
  if (!weight.stored && weight.sources.empty())
    return combined_with_fixed(node, op, x, weight, unchanged);
  return with_parameter(node, x, aligned(node, x, weight), true,
                        [&](const Data& a, const Data& b) { return combined(node, op, a, b); });
}

Data summed(Translation& node, const std::vector<Data>& terms, bool averages) {
  Data sum = terms.front();
  for (const Data& term : std::span(terms).subspan(1)) sum = combined(node, "add", sum, term);
  return averages ? scaled(node, sum, 1.0 / static_cast<double>(terms.size())) : sum;
}

Data as_data(Translation& node, const Data& neighbour, const Constant& constant) {
  const Constant values = aligned(node, neighbour, constant);
  return node.add("parameter", {neighbour}, values.dims, {{"shape", held_form(values.dims)}},
                  {{"weight", node.fixed_weight(values)}});
}

std::vector<Operator> arithmetic_operators() {
  return {{"Add", Arithmetic{"add"}},       {"Div", Arithmetic{"mul", true}},
          {"Max", import_extreme},          {"Mean", import_sum},
          {"Min", import_extreme},          {"Mul", Arithmetic{"mul"}},
          {"Sub", Arithmetic{"add", true}}, {"Sum", import_sum}};
}

}  // namespace ooc::onnx_import
