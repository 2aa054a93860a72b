#include "model/trace/lowering.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/random.h"
#include "base/text.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/embedding.h"
#include "graph/ops/matmul.h"
#include "graph/ops/reduction.h"
#include "graph/ops/routing.h"
#include "model/layers/parts.h"
#include "model/layers/registry.h"
#include "model/rearranging.h"
#include "model/tensor_view.h"

namespace ooc {
namespace {

/// As state of these dims is stored.
TensorView layout_of_state(const Dims& dims) {
  Arrangement places = dims.size() == 1 ? Arrangement{} : standard_arrangement(dims.size() - 1);
  places.insert(places.begin(), dims.size() == 1 ? Axis::c : Axis::n);
  return TensorView::laid_out(dims, places);
}

Value build_layer(Builder& builder, const traced::Layer& layer) {
  return look_up(layer_definitions(), layer.fields, {"op", "trainable"}).build(builder);
}

/// Adds the operators of one node.
class NodeLowering {
 public:
  NodeLowering(Draft& draft, const Trace& trace, TraceId id, std::vector<TensorView> operands,
               const std::map<std::string, Value>& inputs)
      : draft_(draft),
        node_(trace[id]),
        id_(id),
        operands_(std::move(operands)),
        inputs_(inputs),
        name_(node_.module.empty() ? "model" : node_.module),
        builder_(draft, name_, {FieldValues{}, trace.where(node_.module)}, {}) {}

  TensorView operator()(const traced::Input& input) {
    const Value& value = inputs_.at(input.name);
    return regrouped(TensorView::of(value), node_.dims).value();
  }

  // A filter is stored as convolutions read it, and any other tensor as a matrix.
  TensorView operator()(const traced::Weight& weight) {
    const Dims& dims = node_.dims;
    const Dims matrix{count_elements(dims) / (dims.empty() ? 1 : dims.back()),
                      dims.empty() ? 1 : dims.back()};
    const Dims& held = (dims.size() == 4 || dims.size() == 5) && node_.has_weights ? dims : matrix;
    const TensorId id = Builder(draft_, name_, builder_.fields(), {}, {{"weight", weight.given}})
                            .parameter("weight", held, {});
    return regrouped(numbers(viewed(id, layout_of_state(held))), dims).value();
  }

  TensorView operator()(const traced::Constant& constant) {
    const TensorView layout = TensorView::plain(node_.dims);
    const std::shared_ptr<const std::vector<float>> values = constant.values;
    if (values->size() == 1) return applied(Fill(values->front()), {}, layout);
    const Transfer read = [values](std::int64_t first, std::span<float> part) {
      std::copy_n(values->begin() + first, part.size(), part.begin());
    };
    const std::string_view bytes(reinterpret_cast<const char*>(values->data()),
                                 values->size() * sizeof(float));
    // Traces of other sizes share the homes of the state, which go by name.
    const GivenWeight given{fmt::format("constant {:016x} {}", std::hash<std::string_view>()(bytes),
                                        describe_dims(node_.dims)),
                            node_.dims, GivenWeight::Use::constant, read};
    return (*this)(traced::Weight{given});
  }

  TensorView operator()(const traced::Noise& noise) {
    const TensorView layout = TensorView::plain(node_.dims);
    return applied(RandomNoise(noise.is_normal, random_key(), layout.stored), {}, layout);
  }

  TensorView operator()(traced::Reshape /*op*/) {
    return reshaped(builder_, operands_[0], node_.dims);
  }
  TensorView operator()(traced::Expand /*op*/) { return expanded(operands_[0], node_.dims); }
  TensorView operator()(const traced::Permute& op) { return permuted(operands_[0], op.order); }

  TensorView operator()(traced::Slice op) {
    const auto count = static_cast<int>(node_.dims[op.axis]);
    return sliced(builder_, operands_[0], op.axis, {op.start, op.start + count});
  }

  TensorView operator()(traced::Concat op) {
    for (TensorView& part : operands_) part = numbers(part);
    return concatenated(builder_, operands_, op.axis);
  }

  TensorView operator()(traced::Detach /*op*/) { return mapped(Detach()); }
  TensorView operator()(traced::Map op) { return mapped(Activation(op.curve)); }

  TensorView operator()(traced::Combine kind) {
    using traced::Combine;
    const auto [layout, x] = aligned(kEveryAxis);
    if (kind == Combine::add) return viewed(sum_of(builder_, x[0], x[1]), layout);
    if (kind == Combine::multiply) return viewed(product_of(builder_, x[0], x[1]), layout);
    if (kind == Combine::maximum) return viewed(maximum_of(builder_, x[0], x[1]), layout);
    if (kind == Combine::divide) return broadcasting(Divide(), x, layout);
    if (kind == Combine::equal) return broadcasting(Compare(Compare::Relation::equal), x, layout);
    return broadcasting(
        Compare(kind == Combine::less ? Compare::Relation::less : Compare::Relation::less_or_equal),
        x, layout);
  }

  TensorView operator()(traced::Select /*op*/) {
    const auto [layout, x] = aligned(kEveryAxis);
    return broadcasting(Select(), x, layout);
  }

  TensorView operator()(traced::Gated op) {
    const auto [layout, x] = aligned({});
    return applied(GatedProduct(op.curve), x, layout);
  }

  TensorView operator()(traced::Dropout op) {
    if (draft_.predicts) return operands_[0];
    const auto [layout, x] = aligned({});
    return applied(Dropout(op.share, random_key(), layout.stored), x, layout);
  }

  TensorView operator()(traced::Reduce kind) {
    TensorView layout = layout_to_reduce(operands_[0]);
    const TensorId x = stored_like(builder_, numbers(operands_[0]), layout);
    const auto terms = static_cast<double>(layout.stored.elements());
    for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
      if (node_.dims[axis] > 1) continue;
      for (const AxisPart& part : std::exchange(layout.axes[axis], {}))
        layout.stored[part.axis] = 1;
    }
    if (kind == traced::Reduce::maximum) return applied(AxisMaximum(), {x}, layout);
    if (layout.stored.elements() == 1) return viewed(scaled_mean(builder_, x, terms), layout);
    return applied(AxisSum(), {x}, layout);
  }

  TensorView operator()(traced::MatMul /*op*/) {
    return operands_[1].rank() == 2 ? times_matrix() : times_matrices();
  }

  TensorView operator()(traced::Take op) {
    const Dims table = operands_[0].dims();
    TensorView ids = with_last_as_channels(builder_, with_last_axis_added(operands_[1]));
    const std::vector operands{whole_numbers(ids.id), stored_like(builder_, numbers(operands_[0]),
                                                                  layout_of_state(table))};
    return applied(Embedding(op.fixed_row, {0, static_cast<int>(table[0])}), operands,
                   with_channels(std::move(ids), table[1]));
  }

  TensorView operator()(traced::Softmax op) {
    const TensorView x = rows(0);
    return viewed(op.is_log ? log_softmax_of(builder_, x.id) : softmax_of(builder_, x.id), x);
  }

  TensorView operator()(traced::RowNorm op) {
    const TensorView x = rows(0);
    const auto row = [&](std::size_t index) {
      const TensorView values = numbers(operands_[index]);
      const Dims dims{count_elements(values.dims())};
      return stored_like(builder_, reshaped(builder_, values, dims), TensorView::plain(dims));
    };
    return viewed(RowNorm{op.centers, op.eps, row(1), row(2)}.applied(builder_, x.id), x);
  }

  TensorView operator()(traced::CrossEntropy /*op*/) {
    TensorView logits = rows(0);
    if (logits.has_repeats()) {
      const TensorView plain = TensorView::plain(logits.dims());
      logits = viewed(stored_like(builder_, logits, plain), plain);
    }
    const TensorView layout = with_channels(logits, 1);
    const TensorId labels = stored_like(builder_, with_last_axis_added(operands_[1]), layout);
    TensorView losses = viewed(row_losses(builder_, logits.id, whole_numbers(labels)), layout);
    losses.axes.pop_back();
    return losses;
  }

  TensorView operator()(traced::Rotary op) {
    Arrangement places{Axis::n, Axis::h, Axis::h, Axis::c};
    places[op.head_axis] = Axis::c;
    const TensorView layout = TensorView::laid_out(node_.dims, places);
    std::vector operands{stored_like(builder_, numbers(operands_[0]), layout)};
    Dims one_head = node_.dims;
    one_head[op.head_axis] = 1;
    for (const std::size_t table : {1, 2}) {
      operands.push_back(stored_like(builder_, expanded(numbers(operands_[table]), one_head),
                                     TensorView::laid_out(one_head, places),
                                     std::array<int, 1>{Axis::n}));
    }
    return applied(Rotary(false), operands, layout);
  }

  TensorView operator()(traced::Attention op) {
    share_repeated_heads(operands_[1], operands_[2]);
    const Arrangement places{Axis::n, Axis::c, Axis::h, Axis::c};
    std::vector<TensorId> operands;
    for (const TensorView& x : std::span(operands_).first(3))
      operands.push_back(stored_like(builder_, numbers(x), TensorView::laid_out(x.dims(), places)));
    if (operands_.size() > 3) {
      operands.push_back(stored_like(builder_, numbers(operands_[3]),
                                     TensorView::plain(operands_[3].dims()), kEveryAxis));
    }
    const auto key_heads = static_cast<int>(operands_[1].dims()[1]);
    const AttentionForm form{key_heads, static_cast<int>(node_.dims[1]) / key_heads, op.band,
                             operands_.size() > 3};
    return viewed(attention_of(builder_, operands, form, op.dropout, random_key()),
                  TensorView::laid_out(node_.dims, places));
  }

  TensorView operator()(const traced::Layer& layer) {
    const TensorView x = numbers(operands_[0]);
    Builder builder(draft_, name_, layer.fields,
                    {value_of(builder_, x, standard_arrangement(x.rank() - 1))}, layer.buffers);
    for (std::size_t index = 0; index < layer.parameters.size(); ++index) {
      builder.supply(layer.parameters[index], [this, index](const Dims& dims) {
        return stored_like(builder_, reshaped(builder_, numbers(operands_[index + 1]), dims),
                           layout_of_state(dims));
      });
    }
    return TensorView::of(build_layer(builder, layer));
  }

 private:
  [[nodiscard]] Shape shape_of(TensorId id) const { return draft_.network.program.shape(id); }
  [[nodiscard]] TensorView viewed(TensorId id, const TensorView& layout) const {
    return layout.showing(id, shape_of(id));
  }
  /// Traces of other sizes number their nodes otherwise, and so draw otherwise.
  [[nodiscard]] std::uint64_t random_key() const { return Random(0).fork(name_).bits(id_); }

  template <class T>
  TensorView applied(T op, const std::vector<TensorId>& inputs, const TensorView& layout) {
    return viewed(builder_.apply(std::move(op), inputs, layout.stored.as(ElementType::f32)),
                  layout);
  }

  template <class T>
  TensorView mapped(T op) {
    const TensorView x = numbers(operands_[0]);
    return applied(std::move(op), {x.id}, x);
  }

  template <class T>
  TensorView broadcasting(T op, const std::vector<TensorId>& inputs, const TensorView& layout) {
    Shape shape;
    for (const TensorId input : inputs) {
      for (int axis = 0; axis < kAxes; ++axis)
        shape[axis] = std::max(shape[axis], shape_of(input)[axis]);
    }
    return viewed(builder_.apply(std::move(op), inputs, shape), layout);
  }

  TensorView numbers(const TensorView& x) {
    return x.stored.type == ElementType::f32 ? x : applied(Copy(), {x.id}, x);
  }

  TensorId whole_numbers(TensorId id) {
    const Shape shape = shape_of(id).as(ElementType::i32);
    return shape == shape_of(id) ? id : builder_.apply(Copy(), {id}, shape);
  }

  TensorView rows(std::size_t operand) {
    return with_last_as_channels(builder_, numbers(operands_[operand]));
  }

  static TensorView with_last_axis_added(TensorView x) {
    x.axes.emplace_back();
    return x;
  }

  /// The layout of a view whose last axis is the channels, with another number of those.
  static TensorView with_channels(TensorView layout, std::int64_t channels) {
    layout.stored.c = static_cast<int>(channels);
    layout.axes.back() = TensorView::plain({channels}).axes.front();
    return layout;
  }

  /// All operands in one layout.
  std::pair<TensorView, std::vector<TensorId>> aligned(std::span<const int> broadcast) {
    for (TensorView& x : operands_) x = expanded(numbers(x), node_.dims);
    const TensorView layout = common_layout(operands_);
    std::vector<TensorId> stored;
    stored.reserve(operands_.size());
    for (const TensorView& x : operands_)
      stored.push_back(stored_like(builder_, x, layout, broadcast));
    return {layout, stored};
  }

  /// One in which no stored axis has both reduced and kept parts.
  [[nodiscard]] TensorView layout_to_reduce(const TensorView& x) const {
    const auto separates = [&](const TensorView& layout) {
      std::array<std::array<bool, 2>, kAxes> has{};
      for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
        for (const AxisPart& part : layout.axes[axis])
          has[part.axis][node_.dims[axis] > 1 ? 1 : 0] = true;
      }
      return std::ranges::none_of(has, [](const auto& kinds) { return kinds[0] && kinds[1]; });
    };
    if (!x.has_repeats() && separates(x)) return x;
    if (TensorView plain = TensorView::plain(x.dims()); separates(plain)) return plain;
    Arrangement places;
    for (const std::int64_t size : node_.dims) places.push_back(size > 1 ? Axis::h : Axis::c);
    return TensorView::laid_out(x.dims(), places);
  }

  /// Grouped heads, as a model spells them out that repeats its keys and values.
  static void share_repeated_heads(TensorView& k, TensorView& v) {
    while (!k.axes[1].empty() && !v.axes[1].empty() && k.axes[1].back().is_repeated() &&
           k.axes[1].back() == v.axes[1].back()) {
      k.axes[1].pop_back();
      v.axes[1].pop_back();
    }
  }

  TensorView times_matrix() {
    const TensorView x = rows(0);
    const TensorView matrix = numbers(operands_[1]);
    const bool is_transposed = matrix.place_of(1) == Axis::c;
    const Arrangement places =
        is_transposed ? Arrangement{Axis::n, Axis::c} : Arrangement{Axis::c, Axis::n};
    const TensorId weight =
        stored_like(builder_, matrix, TensorView::laid_out(matrix.dims(), places));
    return applied(MatMul::by_weight(x.stored, is_transposed), {x.id, weight},
                   with_channels(x, node_.dims.back()));
  }

  TensorView times_matrices() {
    Arrangement places(node_.dims.size(), Axis::v);
    places[places.size() - 3] = Axis::d;
    places.front() = Axis::n;
    places[places.size() - 2] = Axis::h;
    places.back() = Axis::c;
    const TensorView layout = TensorView::laid_out(node_.dims, places);

    MatMulGeometry geometry{.b = {Axis::n, Axis::v, Axis::d, kDepthLoop, Axis::w, Axis::c}};
    std::vector<TensorId> factors;
    Shape y = layout.stored.with(Axis::n, 1).with(Axis::v, 1).with(Axis::d, 1);
    for (const TensorView& x : operands_) {
      Dims dims = node_.dims;
      std::ranges::copy(std::span<const std::int64_t>(x.dims()).last(2), dims.end() - 2);
      const auto& rows = x.axes[x.rank() - 2];
      if (!factors.empty() && !rows.empty() && rows.back().axis == Axis::c) {  // As keys lie.
        std::swap(places.back(), places[places.size() - 2]);
        std::swap(geometry.b[Axis::h], geometry.b[Axis::c]);
      }
      factors.push_back(stored_like(builder_, expanded(numbers(x), dims),
                                    TensorView::laid_out(dims, places),
                                    std::span(kEveryAxis).first(Axis::h)));
      for (int axis = 0; axis < Axis::h; ++axis)
        y[axis] = std::max(y[axis], shape_of(factors.back())[axis]);
    }
    return viewed(builder_.apply(MatMul(MatMul::Pass::forward, geometry), factors, y), layout);
  }

  Draft& draft_;
  const TraceNode& node_;
  TraceId id_;
  std::vector<TensorView> operands_;
  const std::map<std::string, Value>& inputs_;
  std::string name_;
  Builder builder_;
};

Value output_value(Builder& builder, TensorView x, Arranger arrange) {
  if (x.stored.type != ElementType::f32) {
    x.stored.type = ElementType::f32;
    x.id = builder.apply(Copy(), {x.id}, x.stored);
  }
  if (x.rank() > kAxes) builder.fields().fail("it has more than six axes. Reshape it.");
  x.axes.resize(std::max<std::size_t>(x.rank(), 2));
  return value_of(builder, x, arrange(x.rank() - 1));
}

}  // namespace

Dims traced_dims(const Value& input) {
  Dims dims = TensorView::of(input).dims();
  if (input.classes > 0) dims.erase(dims.begin() + 1);
  return dims;
}

std::map<std::string, Value> lower_trace(Draft& draft, const Trace& trace,
                                         const std::map<std::string, Value>& inputs,
                                         Arranger arrange) {
  const std::vector<bool> used = trace.nodes_in_use();
  std::vector<TensorView> views(used.size());
  for (TraceId id = 0; id < std::ssize(used); ++id) {
    if (!used[id]) continue;
    std::vector<TensorView> operands;
    for (const TraceId input : trace[id].inputs) operands.push_back(views[input]);
    views[id] = std::visit(NodeLowering(draft, trace, id, std::move(operands), inputs),
                           trace[id].operation);
  }
  std::map<std::string, Value> outputs;
  for (const auto& [name, id] : trace.outputs()) {
    Builder builder(draft, name, {FieldValues{}, trace.where(name)}, {});
    outputs[name] = output_value(builder, views[id], arrange);
  }
  return outputs;
}

Dims result_dims(const traced::Layer& layer, const std::vector<Dims>& operands) {
  Draft draft{.predicts = true};
  const auto any_tensor = [&](const Dims& dims) {
    return draft.network.program.add_tensor({"", layout_of_state(dims).stored});
  };
  const Dims& x = operands.front();
  Builder builder(draft, "", layer.fields,
                  {{any_tensor(x), layout_of_state(x).stored, standard_arrangement(x.size() - 1)}},
                  layer.buffers);
  for (std::size_t index = 0; index < layer.parameters.size(); ++index) {
    builder.supply(layer.parameters[index], [&, index](const Dims& dims) {
      if (count_elements(dims) != count_elements(operands[index + 1])) {
        layer.fields.fail(fmt::format("needs a {} of the shape {}, not {}.",
                                      layer.parameters[index], describe_dims(dims),
                                      describe_dims(operands[index + 1])));
      }
      return any_tensor(dims);
    });
  }
  return TensorView::of(build_layer(builder, layer)).dims();
}

}  // namespace ooc
