// The operations of a trace that compute.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/trace/lowering.h"
#include "model/trace/masks.h"
#include "model/trace/patterns.h"
#include "model/trace/trace.h"

namespace ooc {
namespace {

using traced::Combine;

bool is_power_of_two(float value) {
  int exponent = 0;
  return std::abs(std::frexp(value, &exponent)) == 0.5F;
}

/// For attention: all but the last three axes become one, and missing ones have the size 1.
TraceId with_four_axes(Trace& trace, TraceId x, const Dims& batch) {
  Dims dims = trace.dims(x);
  if (dims.size() <= 4 && batch.size() <= 1) {
    if (dims.size() == 4) return x;
    dims.insert(dims.begin(), 4 - dims.size(), 1);
    return trace.reshape(x, dims);
  }
  dims.insert(dims.begin(), batch.size() + 3 - dims.size(), 1);
  std::ranges::copy(batch, dims.begin());
  Dims merged(dims.end() - 3, dims.end());
  merged.insert(merged.begin(), count_elements(batch));
  return trace.reshape(trace.expand(x, dims), merged);
}

}  // namespace

// NOLINTBEGIN(misc-no-recursion): each call is on simpler operands, or of a simpler operation.

TraceId Trace::map(TraceId x, Curve curve) {
  using Kind = Curve::Kind;
  if (const auto* inner = nodes_.at(x).as<traced::Map>(); inner != nullptr) {
    const Curve first = inner->curve;
    const bool joins_line =
        first.kind == Kind::line && first.b == 0 && std::isnormal(first.a * curve.a);
    const bool inverts_root = first.kind == Kind::power && first.a == 0.5F && curve.a == -1;
    if (first.kind == curve.kind && (joins_line || inverts_root)) {
      curve.a *= first.a;
      x = nodes_[x].inputs.front();
    }
  }
  const bool does_nothing =
      (curve.kind == Kind::line || curve.kind == Kind::power) && curve.a == 1 && curve.b == 0;
  return does_nothing ? x : append(traced::Map{curve}, {x}, dims(x));
}

TraceId Trace::scale(TraceId x, double factor, double offset) {
  if (const std::optional<float> value = uniform_value(x))
    return expand(scalar(*value * factor + offset), dims(x));
  return map(x, {Curve::Kind::line, static_cast<float>(factor), static_cast<float>(offset)});
}

std::optional<TraceId> Trace::combine_with_number(Combine kind, TraceId x, TraceId number) {
  const std::optional<float> value = uniform_value(number);
  if (!value) return {};
  if (kind == Combine::add) return scale(x, 1, *value);
  if (kind == Combine::multiply) return scale(x, *value);
  // Whole numbers must divide exactly. Those have no weights, or their importer detaches them.
  const bool is_real = nodes_[x].has_weights && nodes_[x].as<traced::Detach>() == nullptr;
  if (kind == Combine::divide && (is_real || is_power_of_two(*value)))
    return scale(x, 1.0 / *value);
  return {};
}

TraceId Trace::combine(Combine kind, TraceId a, TraceId b) {
  const Dims result = broadcast(dims(a), dims(b));
  const bool commutes = kind == Combine::add || kind == Combine::multiply;
  std::optional<TraceId> simpler = combine_with_number(kind, a, b);
  if (!simpler && commutes) simpler = combine_with_number(kind, b, a);
  if (!simpler) simpler = match_combination(*this, kind, a, b);
  if (!simpler && commutes) simpler = match_combination(*this, kind, b, a);
  return simpler ? expand(*simpler, result) : append(kind, {a, b}, result);
}

TraceId Trace::select(TraceId condition, TraceId a, TraceId b) {
  const Dims result = broadcast(dims(condition), broadcast(dims(a), dims(b)));
  if (const std::optional<float> value = uniform_value(condition))
    return expand(*value == 0 ? b : a, result);
  return append(traced::Select{}, {condition, a, b}, result);
}

TraceId Trace::truncate(TraceId x) {
  const TraceId whole = map(map(x, {Curve::Kind::abs}), {Curve::Kind::floor});
  return detach(select(combine(Combine::less, x, scalar(0)), scale(whole, -1), whole));
}

TraceId Trace::triangle(TraceId x, std::int64_t diagonal, bool is_lower) {
  require(rank(x) >= 2, "triangle", {x});
  std::vector<float> on_diagonal(
      *nodes_[positions(dims(x)[rank(x) - 2])].as<traced::Constant>()->values);
  for (float& column : on_diagonal) column += static_cast<float>(diagonal);
  const TraceId limits = constant(on_diagonal, {std::ssize(on_diagonal), 1});
  const TraceId columns = positions(dims(x).back());
  const TraceId kept = is_lower ? combine(Combine::less_or_equal, columns, limits)
                                : combine(Combine::less_or_equal, limits, columns);
  return select(kept, x, scalar(0));
}

TraceId Trace::dropout(TraceId x, double share) {
  require(share >= 0 && share <= 1, "dropout rate", {x});
  return share == 0 ? x : append(traced::Dropout{static_cast<float>(share)}, {x}, dims(x));
}

TraceId Trace::reduce(traced::Reduce kind, TraceId x, const std::vector<int>& axes) {
  Dims result = dims(x);
  for (const int axis : axes) {
    require(Range{0, rank(x)}.contains(axis), "reduction", {x});
    result[axis] = 1;
  }
  return result == dims(x) ? x : append(kind, {x}, result);
}

TraceId Trace::mean(TraceId x, const std::vector<int>& axes) {
  const TraceId sums = reduce(traced::Reduce::sum, x, axes);
  return scale(sums, static_cast<double>(count_elements(dims(sums))) /
                         static_cast<double>(count_elements(dims(x))));
}

// Each round doubles the number of terms that every position holds.
TraceId Trace::running_sum(TraceId x, int axis) {
  require(Range{0, rank(x)}.contains(axis), "running sum", {x});
  for (std::int64_t shift = 1; shift < dims(x)[axis]; shift *= 2)
    x = add(x, pad(x, axis, shift, -shift, 0));
  return x;
}

TraceId Trace::matmul(TraceId a, TraceId b) {
  Dims of_a = dims(a);
  Dims of_b = dims(b);
  require(rank(a) > 0 && rank(b) > 0 && of_a.back() == of_b[std::max(rank(b) - 2, 0)],
          "matrix product", {a, b});
  if (rank(a) == 1 || rank(b) == 1) {
    const bool is_column = rank(b) == 1;
    const TraceId y =
        is_column ? matmul(a, reshape(b, {of_b[0], 1})) : matmul(reshape(a, {1, of_a[0]}), b);
    Dims result = dims(y);
    result.erase(result.end() - (is_column ? 1 : 2));
    return reshape(y, result);
  }
  Dims result = broadcast({of_a.begin(), of_a.end() - 2}, {of_b.begin(), of_b.end() - 2});
  result.insert(result.end(), {of_a[rank(a) - 2], of_b.back()});
  if (const std::optional<TraceId> attended = match_attention(*this, a, b, result))
    return *attended;
  return append(traced::MatMul{}, {a, b}, result);
}

TraceId Trace::softmax(TraceId x, int axis, bool is_log) {
  const int last = rank(x) - 1;
  const TraceId rows = transpose(x, axis, last);
  return transpose(append(traced::Softmax{is_log}, {rows}, dims(rows)), axis, last);
}

TraceId Trace::normalize(TraceId x, int rank, bool centers, double eps) {
  const Dims whole = dims(x);
  require(rank > 0 && rank <= std::ssize(whole), "norm", {x});
  Dims rows(whole.begin(), whole.end() - rank);
  rows.push_back(count_elements(std::span(whole).last(rank)));
  return reshape(
      append(traced::RowNorm{centers, eps}, {reshape(x, rows), scalar(1), scalar(0)}, rows), whole);
}

TraceId Trace::cross_entropy(TraceId logits, TraceId labels) {
  require(rank(logits) == rank(labels) + 1 &&
              std::ranges::equal(dims(labels), std::span(nodes_[logits].dims).first(rank(labels))),
          "cross-entropy", {logits, labels});
  return append(traced::CrossEntropy{}, {logits, labels}, dims(labels));
}

TraceId Trace::attention(TraceId q, TraceId k, TraceId v, const AttentionSettings& settings) {
  require(rank(q) >= 2 && rank(k) >= 2 && rank(v) >= 2, "attention", {q, k, v});
  Dims batch;
  for (const TraceId x : {q, k, v}) {
    const Dims own = dims(x);
    batch = broadcast(batch, {own.begin(), own.end() - std::min(rank(x), 3)});
  }
  const auto result_rank = static_cast<std::size_t>(std::max({rank(q), rank(k), rank(v)}));
  std::vector<TraceId> operands;
  for (const TraceId x : {scale(q, settings.scale), k, v})
    operands.push_back(with_four_axes(*this, x, batch));
  const std::int64_t key_heads = std::max(dims(operands[1])[1], dims(operands[2])[1]);
  const std::int64_t heads = std::max(dims(operands[0])[1], key_heads);
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const Dims own = dims(operands[index]);
    operands[index] = expand(
        operands[index], {count_elements(batch), index == 0 ? heads : key_heads, own[2], own[3]});
  }
  Dims result = dims(operands[0]);
  const Dims keys = dims(operands[1]);
  require(heads % key_heads == 0 && keys[3] == result[3] && keys[2] == dims(operands[2])[2] &&
              settings.dropout >= 0 && settings.dropout <= 1,
          "attention", {q, k, v});

  const Dims scores{result[0], heads, result[2], keys[2]};
  SplitMask mask =
      settings.mask ? split_mask(*this, *settings.mask, scores[2], scores[3]) : SplitMask{};
  if (settings.is_causal) mask.band = mask.band.within({.most = 0});
  if (mask.rest) operands.push_back(expand(with_four_axes(*this, *mask.rest, batch), scores));
  result[3] = dims(v).back();
  const TraceId y =
      append(traced::Attention{mask.band, static_cast<float>(settings.dropout)}, operands, result);
  batch.insert(batch.end(), result.begin() + 1, result.end());
  return reshape(y, {batch.end() - static_cast<int>(result_rank), batch.end()});
}

// NOLINTEND(misc-no-recursion)

TraceId Trace::layer(const FieldValues& settings, TraceId x,
                     const std::map<std::string, TraceId>& parameters,
                     std::map<std::string, GivenWeight> buffers) {
  return layer(Fields(settings, {}), x, parameters, std::move(buffers));
}

TraceId Trace::layer(const Fields& settings, TraceId x,
                     const std::map<std::string, TraceId>& parameters,
                     std::map<std::string, GivenWeight> buffers) {
  traced::Layer layer{settings.renamed(where(module_)), {}, std::move(buffers)};
  require(rank(x) >= 2 && rank(x) <= kAxes, layer.fields.text("op"), {x});
  std::vector inputs{x};
  std::vector<Dims> all_dims{dims(x)};
  for (const auto& [suffix, id] : parameters) {
    layer.parameters.push_back(suffix);
    inputs.push_back(id);
    all_dims.push_back(dims(id));
  }
  Dims result = result_dims(layer, all_dims);
  return append(std::move(layer), std::move(inputs), std::move(result));
}

}  // namespace ooc
