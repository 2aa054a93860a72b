#include "graph/ops/attention.h"

#include <fmt/format.h>

#include <cmath>

#include "base/limits.h"
#include "base/random.h"
#include "graph/ops/arithmetic.h"
#include "model/layers/parts.h"
#include "model/layers/registry.h"
#include "model/rearranging.h"

namespace ooc {
namespace {

AttentionForm read_heads(const Fields& fields, const Value& q, const Value& k, const Value& v) {
  const int heads = fields.integer("num_heads", {1, limits::kDimension}, 1);
  if (q.shape.c % heads != 0) {
    fields.fail(
        fmt::format(R"("num_heads" is {}, but must divide the last size of the queries {}.)", heads,
                    q.describe()));
  }
  const int head_size = q.shape.c / heads;
  const int key_heads = k.shape.c / head_size;
  if (k.shape.c % head_size != 0 || heads % key_heads != 0 || v.shape.c % key_heads != 0 ||
      k.shape.h != v.shape.h) {
    fields.fail(fmt::format(
        "the keys {} and the values {} do not fit {} heads of {} channels. They need the same "
        "length, and a number of heads that divides that of the queries.",
        k.describe(), v.describe(), heads, head_size));
  }
  return {key_heads, heads / key_heads};
}

TensorId read_mask(Builder& layer, const Value& mask, const Shape& scores) {
  Arrangement places{Axis::d, Axis::h, Axis::c};
  if (mask.rank() <= places.size()) {
    places.erase(places.begin(), places.end() - static_cast<int>(mask.rank()));
    const Value stored = arranged(layer, mask, places);
    const auto fits = [&](int axis) {
      return stored.shape[axis] == 1 || stored.shape[axis] == scores[axis];
    };
    if (std::ranges::all_of(places, fits)) return stored.id;
  }
  layer.fields().fail(
      fmt::format("its mask is {}, but must broadcast to [{}, {}, {}]: heads, queries, keys.",
                  mask.describe(), scores.d, scores.h, scores.c));
}

/// Pairs the channels of each head's two halves, with the angles position * base^(-2i / size).
TensorId with_rotary(Builder& layer, const Value& x, int head_size, double base) {
  if (head_size % 2 != 0)
    layer.fields().fail(fmt::format(R"("rope_theta" needs an even head size, not {}.)", head_size));
  std::vector operands{x.id};
  for (const bool is_sine : {false, true}) {
    // State is stored with its second axis last, so this is read with the channels first.
    const Transfer read = [=, length = x.shape.h](std::int64_t first, std::span<float> values) {
      for (float& value : values) {
        const std::int64_t pair = first / length % (head_size / 2);
        const double angle = static_cast<double>(first++ % length) *
                             std::pow(base, -2.0 * static_cast<double>(pair) / head_size);
        value = static_cast<float>(is_sine ? std::sin(angle) : std::cos(angle));
      }
    };
    operands.push_back(layer.common_state(
        fmt::format("rotary {} {} {} {}", is_sine ? "sin" : "cos", base, head_size, x.shape.h),
        {1, head_size, x.shape.h}, read));
  }
  return layer.apply(Rotary(false), operands, x.shape);
}

Value build_attention(Builder& layer) {
  const Fields& fields = layer.fields();
  const std::vector<Value>& inputs = layer.inputs();
  if (inputs.size() != 3 && inputs.size() != 4)
    fields.fail(R"(needs three "inputs": queries, keys and values. A fourth is a mask.)");
  std::vector<Value> x;
  for (const Value& input : std::span(inputs).first(3)) {
    if (input.rank() != 2)
      fields.fail(fmt::format("needs inputs of the shape [L, E], not {}.", input.describe()));
    x.push_back(arranged(layer, input, row_major(2)));
  }
  AttentionForm form = read_heads(fields, x[0], x[1], x[2]);
  if (fields.flag("is_causal", false)) form.band.most = 0;
  if (fields.has("window")) {
    const int reach = fields.integer("window", {1, limits::kDimension}) - 1;
    form.band = form.band.within({-reach, reach});
  }
  const int heads = form.key_heads * form.group;
  const int head_size = x[0].shape.c / heads;
  for (std::size_t index = 0; fields.has("rope_theta") && index < 2; ++index)
    x[index].id =
        with_rotary(layer, x[index], head_size, fields.number("rope_theta", {.least = 1}));

  const double scale = fields.number("scale", {}, 1 / std::sqrt(head_size));
  std::vector operands{layer.apply(Activation::scale(scale), {x[0].id}, x[0].shape), x[1].id,
                       x[2].id};
  form.has_mask = inputs.size() == 4;
  if (form.has_mask)
    operands.push_back(
        read_mask(layer, inputs[3], {.h = x[0].shape.h, .c = x[1].shape.h, .d = heads}));
  const TensorId y = attention_of(layer, operands, form, fields.real("dropout_p", kFraction, 0),
                                  Random(0).fork(layer.name()).bits(0));
  return {y, layer.network().program.shape(y), row_major(2)};
}

Value build_gated(Builder& layer) {
  constexpr std::array kCurves{Curve::Kind::silu, Curve::Kind::gelu, Curve::Kind::gelu_by_tanh};
  const std::vector<Value>& inputs = layer.inputs();
  if (inputs.size() != 2 || inputs[0].dims() != inputs[1].dims())
    layer.fields().fail(R"(needs two "inputs" of one shape: the gate, and what it multiplies.)");
  const GatedProduct op(
      kCurves.at(layer.fields().choice("activation", {"silu", "gelu", "gelu_tanh"}, "silu")));
  return layer.result(op, {inputs[0].id, arranged(layer, inputs[1], inputs[0].axes).id},
                      inputs[0].shape);
}

}  // namespace

TensorId attention_of(Builder& builder, const std::vector<TensorId>& operands, AttentionForm form,
                      float dropout, std::uint64_t random_key) {
  const Shape q = builder.network().program.shape(operands[0]);
  const Shape v = builder.network().program.shape(operands[2]);
  if (dropout > 0 && !builder.predicts())
    form.dropout.emplace(dropout, random_key, form.scores(q.n, q.h, v.h));
  const Shape by_head = q.with_channels(form.key_heads * form.group);
  return builder
      .apply_each(std::make_shared<Attention>(Attention::Pass::forward, form), operands,
                  {q.with_channels(v.c * form.group), by_head, by_head})
      .front();
}

std::vector<LayerDefinition> attention_layers() {
  return {
      in_any_arrangement({"attention",
                          {"num_heads", "is_causal", "window", "scale", "dropout_p", "rope_theta"},
                          build_attention}),
      in_any_arrangement({"gated", {"activation"}, build_gated})};
}

}  // namespace ooc
