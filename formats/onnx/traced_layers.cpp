// The products, attention, norms, filters and losses of a traced model.

#include <cmath>

#include "formats/onnx/operators.h"
#include "formats/onnx/tracing.h"

namespace ooc::onnx_import {
namespace {

constexpr double kUsualEpsilon = 1e-5;

/// A constant is a weight only where it meets what the inputs give, and not a table of angles.
TraceId factor(TracedNode& t, std::size_t index) {
  return t.node.is<Traced>(1 - index) && t.rank(index) == 2 ? t.weight(index) : t.id(index);
}

void trace_gemm(TracedNode& t) {
  if (t.rank(0) != 2 || t.rank(1) != 2) t.node.refuse("a Gemm of anything but matrices");
  const auto side = [&](std::size_t index, const char* flag) {
    return t.trace.transpose(factor(t, index), 0, t.node.flag(flag) ? 1 : 0);
  };
  const TraceId product = t.trace.scale(t.trace.matmul(side(0, "transA"), side(1, "transB")),
                                        t.node.number("alpha", 1));
  const TraceId bias = t.node.has_input(2) ? t.weight(2) : t.trace.scalar(0);
  t.give(t.trace.add(product, t.trace.scale(bias, t.node.number("beta", 1))));
}

void trace_softmax(TracedNode& t) {
  constexpr int kFirstAlongOneAxis = 13;
  const bool is_log = t.node.op() == "LogSoftmax";
  if (t.node.opset() >= kFirstAlongOneAxis)
    return t.give(t.trace.softmax(t.id(0), t.axis("axis", -1), is_log));
  const Dims dims = t.node.dims_of(0);
  const int axis = t.axis("axis", 1);
  Dims rows(dims.begin(), dims.begin() + axis);
  rows.push_back(product_of(std::span(dims).subspan(axis)));
  t.give(t.trace.reshape(t.trace.softmax(t.trace.reshape(t.id(0), rows), axis, is_log), dims));
}

void trace_row_norm(TracedNode& t) {
  const TraceId y = t.trace.normalize(t.id(0), t.rank(0) - t.axis("axis", -1),
                                      t.node.op() == "LayerNormalization",
                                      t.node.number("epsilon", kUsualEpsilon));
  t.give(t.trace.add(t.trace.multiply(y, t.weight(1)),
                     t.node.has_input(2) ? t.weight(2) : t.trace.scalar(0)));
}

/// A sequence is an image of one column.
void give_layer(TracedNode& t, const FieldValues& settings,
                const std::map<std::string, TraceId>& parameters = {},
                std::map<std::string, GivenWeight> buffers = {}) {
  Dims dims = t.node.dims_of(0);
  if (dims.size() == 3) dims.push_back(1);
  const TraceId y =
      t.trace.layer(settings, t.trace.reshape(t.id(0), dims), parameters, std::move(buffers));
  dims = t.trace.dims(y);
  dims.resize(t.rank(0));
  t.give(t.trace.reshape(y, dims));
}

void trace_convolution(TracedNode& t) {
  FieldValues settings = settings_of_window(t.node);
  settings.emplace_back("bias", t.node.has_input(2));
  std::map<std::string, TraceId> parameters{{"weight", t.weight(1)}};
  if (t.node.has_input(2)) parameters["bias"] = t.weight(2);
  give_layer(t, settings, parameters);
}

void trace_batch_norm(TracedNode& t) {
  give_layer(t,
             {{"op", "batch_norm"},
              {"eps", t.node.number("epsilon", kUsualEpsilon)},
              {"momentum", 1 - t.node.number("momentum", 0.9)},
              {"trainable", t.node.flag("training_mode") || t.node.output_count() > 1}},
             {{"weight", t.weight(1)}, {"bias", t.weight(2)}},
             {{"running_mean", t.node.weight(t.node.constant(3))},
              {"running_var", t.node.weight(t.node.constant(4))}});
}

void trace_prelu(TracedNode& t) {
  const auto positive_part = [&](TraceId x) { return t.trace.map(x, {Curve::Kind::rectifier}); };
  const TraceId below = t.trace.scale(positive_part(t.trace.scale(t.id(0), -1)), -1);
  t.give(t.trace.add(positive_part(t.id(0)), t.trace.multiply(below, t.id(1))));
}

void trace_group_norm(TracedNode& t) {
  give_layer(t,
             {{"op", "group_norm"},
              {"num_groups", t.node.integer("num_groups", 1)},
              {"eps", t.node.number("epsilon", kUsualEpsilon)}},
             {{"weight", t.weight(1)}, {"bias", t.weight(2)}});
}

/// Exporters spell a group norm so too, with constants for the weight and the bias.
void trace_instance_norm(TracedNode& t) {
  const double epsilon = t.node.number("epsilon", kUsualEpsilon);
  // A volume keeps its layout, and its sums are long.
  const TraceId y = t.rank(0) == 5
                        ? t.trace.layer({{"op", "instance_norm"}, {"eps", epsilon}}, t.id(0))
                        : t.trace.normalize(t.id(0), t.rank(0) - 2, true, epsilon);
  Dims by_channel(t.rank(0) - 1, 1);
  by_channel.front() = t.node.dims_of(0)[1];
  t.give(t.trace.add(t.trace.multiply(y, t.trace.reshape(t.id(1), by_channel)),
                     t.trace.reshape(t.id(2), by_channel)));
}

void trace_resize(TracedNode& t) {
  const Dims from = t.node.dims_of(0);
  const std::string mode = t.node.text("mode", "nearest");
  const std::string grid = t.node.text("coordinate_transformation_mode", "half_pixel");
  const bool is_nearest =
      mode == "nearest" && grid == "asymmetric" && t.node.text("nearest_mode", "") == "floor";
  constexpr double kPytorchsCubic = -0.75;
  const bool blends =
      mode != "nearest" && !t.node.flag("antialias") && !t.node.flag("exclude_outside") &&
      t.node.number("cubic_coeff_a", kPytorchsCubic) == kPytorchsCubic &&
      (grid == "half_pixel" || grid == "pytorch_half_pixel" || grid == "align_corners");
  const bool has_sizes = t.node.has_input(3);
  const std::vector<double> given =
      t.node.numbers("sizes", has_sizes ? 3 : 2).value_or(std::vector<double>{});
  if (from.size() < 3 || from.size() > 5 || given.size() != from.size() ||
      (!is_nearest && !blends) ||
      given[0] * given[1] != (has_sizes ? static_cast<double>(from[0] * from[1]) : 1)) {
    t.node.refuse("a resize other than those of PyTorch in this model");
  }
  std::vector<double> sizes(given.begin() + 2, given.end());
  for (std::size_t axis = 2; axis < from.size() && grid == "pytorch_half_pixel"; ++axis) {
    if (from[axis] > 1 && given[axis] * static_cast<double>(has_sizes ? 1 : from[axis]) < 2)
      t.node.refuse("a resize to one pixel in this model");
  }
  if (sizes.size() == 1) sizes.push_back(1);
  FieldValues settings{{"op", "upsample"},
                       {"mode", is_nearest ? mode : "bi" + mode},
                       {has_sizes ? "size" : "scale_factor", sizes}};
  if (grid == "align_corners") settings.emplace_back("align_corners", true);
  give_layer(t, settings);
}

/// [N, L, H * D] as [N, H, L, D]. Four axes are that already.
TraceId by_heads(TracedNode& t, std::size_t index, const char* count) {
  const Dims dims = t.node.dims_of(index);
  if (dims.size() != 3) return t.id(index);
  const std::int64_t heads = std::max<std::int64_t>(t.node.integer(count, 1), 1);
  return t.trace.transpose(t.trace.reshape(t.id(index), {dims[0], dims[1], heads, dims[2] / heads}),
                           1, 2);
}

/// The inverse, if the node's first input has three axes.
void give_heads(TracedNode& t, TraceId y) {
  const Dims dims = t.trace.dims(y);
  t.give(t.rank(0) != 3
             ? y
             : t.trace.reshape(t.trace.transpose(y, 1, 2), {dims[0], dims[2], dims[1] * dims[3]}));
}

void trace_attention(TracedNode& t) {
  if (t.node.has_input(4) || t.node.has_input(6) || t.node.number("softcap", 0) != 0 ||
      t.rank(0) < 3 || t.node.integer("left_window_size", -1) >= 0 ||
      t.node.integer("right_window_size", -1) >= 0) {
    t.node.refuse("attention with a cache, a soft cap or a window of its own");
  }
  const TraceId q = by_heads(t, 0, "q_num_heads");
  AttentionSettings settings{t.id_or(3, 0), t.node.flag("is_causal"),
                             t.node.number("scale", 1 / std::sqrt(t.trace.dims(q).back()))};
  if (t.node.has_input(3) && t.type(3) == Type::boolean)
    settings.mask = t.trace.select(t.id(3), t.trace.scalar(0), t.trace.scalar(-HUGE_VAL));
  give_heads(t, t.trace.attention(q, by_heads(t, 1, "kv_num_heads"), by_heads(t, 2, "kv_num_heads"),
                                  settings));
}

void trace_rotary(TracedNode& t) {
  Trace& trace = t.trace;
  const TraceId x = by_heads(t, 0, "num_heads");
  if (t.node.flag("interleaved") || trace.rank(x) != 4)
    t.node.refuse("an interleaved rotary embedding");
  const std::int64_t size = trace.dims(x).back();
  const std::int64_t listed = t.node.integer("rotary_embedding_dim", 0);
  const std::int64_t half = (listed == 0 ? size : listed) / 2;
  const auto table = [&](std::size_t index) {
    const TraceId rows = t.node.has_input(3) ? trace.take(t.id(index), 0, t.id(3)) : t.id(index);
    const TraceId for_heads = trace.reshape(
        rows, {trace.rank(rows) == 3 ? trace.dims(rows)[0] : 1, 1, trace.dims(x)[2], half});
    return trace.concat({for_heads, for_heads}, 3);
  };
  const TraceId part = trace.slice(x, 3, 0, 2 * half);
  const TraceId turned = trace.concat(
      {trace.scale(trace.slice(part, 3, half, half), -1), trace.slice(part, 3, 0, half)}, 3);
  std::vector parts{trace.add(trace.multiply(part, table(1)), trace.multiply(turned, table(2)))};
  if (2 * half < size) parts.push_back(trace.slice(x, 3, 2 * half, size - 2 * half));
  give_heads(t, trace.concat(parts, 3));
}

void trace_cross_entropy(TracedNode& t) {
  Trace& trace = t.trace;
  if (t.node.has_input(2) || t.rank(0) < 2)
    t.node.refuse("a cross-entropy with class weights in this model");
  Axes order = axes_in_order(t.rank(0));
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  const TraceId ignored = trace.combine(traced::Combine::equal, t.id(1),
                                        trace.scalar(t.node.number("ignore_index", HUGE_VAL)));
  const TraceId counts = trace.map(ignored, {Curve::Kind::is_zero});
  const TraceId losses = trace.select(
      counts, trace.cross_entropy(trace.permute(t.id(0), order), t.id(1)), trace.scalar(0));
  const std::string reduction = t.node.text("reduction", "mean");
  if (reduction == "none") return t.give(losses);
  const auto total = [&](TraceId x) {
    return trace.reshape(trace.reduce(traced::Reduce::sum, x, axes_in_order(t.rank(1))), {});
  };
  t.give(reduction == "sum"
             ? total(losses)
             : trace.combine(traced::Combine::divide, total(losses),
                             trace.map(total(counts), {Curve::Kind::clamp, 1, HUGE_VALF})));
}

}  // namespace

TraceRules traced_layers() {
  const auto pool = [](TracedNode& t) { give_layer(t, settings_of_window(t.node)); };
  return {
      {"Attention", trace_attention},
      {"AveragePool", pool},
      {"BatchNormalization", trace_batch_norm},
      {"Conv", trace_convolution},
      {"ConvTranspose", trace_convolution},
      {"Gemm", trace_gemm},
      {"GlobalAveragePool",
       [](TracedNode& t) {
         give_layer(t, {{"op", "global_avg_pool"}});
       }},
      {"GroupNormalization", trace_group_norm},
      {"InstanceNormalization", trace_instance_norm},
      {"LayerNormalization", trace_row_norm},
      {"LogSoftmax", trace_softmax},
      {"MatMul", [](TracedNode& t) { t.give(t.trace.matmul(factor(t, 0), factor(t, 1))); }},
      {"MaxPool", pool},
      {"PRelu", trace_prelu},
      {"Resize", trace_resize},
      {"RMSNormalization", trace_row_norm},
      {"RotaryEmbedding", trace_rotary},
      {"Softmax", trace_softmax},
      {"SoftmaxCrossEntropyLoss", trace_cross_entropy},
  };
}

}  // namespace ooc::onnx_import
