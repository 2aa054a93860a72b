#include "model/trace/patterns.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "model/trace/masks.h"

namespace ooc {
namespace {

using CurveKind = Curve::Kind;
using traced::Combine;

constexpr std::array kGates{CurveKind::silu, CurveKind::gelu, CurveKind::gelu_by_tanh};

/// A node that applies a curve of one kind.
struct Mapped {
  TraceId x = 0;
  float a = 1;
  float b = 0;
};

std::optional<Mapped> as_map(const Trace& trace, TraceId id, CurveKind kind) {
  const auto* map = trace[id].as<traced::Map>();
  if (map == nullptr || map->curve.kind != kind) return {};
  return Mapped{trace[id].inputs.front(), map->curve.a, map->curve.b};
}

/// Any node is a line of something, if only of itself.
Mapped as_line(const Trace& trace, TraceId id) {
  return as_map(trace, id, CurveKind::line).value_or(Mapped{id});
}

/// NaN for a curve with a kink, since a few points could not show where two such curves differ.
double value_of_smooth(const Curve& curve, double x) {
  // clang-format off
  switch (curve.kind) {
    case CurveKind::line: return curve.a * x + curve.b;
    case CurveKind::power: return std::pow(x, curve.a);
    case CurveKind::tanh: return std::tanh(x);
    case CurveKind::erf: return std::erf(x);
    case CurveKind::sigmoid: return 1 / (1 + std::exp(-x));
    case CurveKind::silu: return x / (1 + std::exp(-x));
    case CurveKind::gelu: return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
    case CurveKind::gelu_by_tanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    default: return NAN;
  }
  // clang-format on
}

/// The node's value where `variable` is x. NaN unless it is a short formula of that alone.
// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it.
double value_of_formula(const Trace& trace, TraceId id, TraceId variable, double x,
                        int depth = 10) {
  if (id == variable) return x;
  const TraceNode& node = trace[id];
  const auto* map = node.as<traced::Map>();
  const bool is_binary = node.is(Combine::add) || node.is(Combine::multiply);
  if (id < variable || depth == 0 || (map == nullptr && !is_binary)) return NAN;
  const double first = value_of_formula(trace, node.inputs[0], variable, x, depth - 1);
  if (map != nullptr) return value_of_smooth(map->curve, first);
  const double second = value_of_formula(trace, node.inputs[1], variable, x, depth - 1);
  return node.is(Combine::add) ? first + second : first * second;
}

/// There are many ways to spell a GELU, so the formula is known by its values.
std::optional<TraceId> match_smooth_gate(Trace& trace, TraceId a, TraceId b) {
  constexpr std::array kPoints{-30.0, -3.1, -1.3, -0.4, 0.6, 1.1, 2.7};
  constexpr double kFarOut = 30;  // Where each of the curves is x itself.
  for (const TraceId x : {a, as_line(trace, a).x}) {
    const auto product_at = [&](double point) {
      return value_of_formula(trace, a, x, point) * value_of_formula(trace, b, x, point);
    };
    const double factor = product_at(kFarOut) / kFarOut;
    for (const CurveKind kind : kGates) {
      const auto agrees_at = [&](double point) {
        return std::abs(product_at(point) / factor - value_of_smooth({kind}, point)) < 1e-6;
      };
      if (std::ranges::all_of(kPoints, agrees_at)) return trace.scale(trace.map(x, {kind}), factor);
    }
  }
  return {};
}

std::optional<TraceId> match_gated(Trace& trace, TraceId gate, TraceId x) {
  for (const CurveKind kind : kGates) {
    const std::optional<Mapped> curve = as_map(trace, gate, kind);
    if (curve && trace.dims(gate) == trace.dims(x))
      return trace.append(traced::Gated{kind}, {curve->x, x}, trace.dims(x));
  }
  return {};
}

/// x * (mean(x^2) + eps)^-0.5, over the last axis.
std::optional<TraceId> match_rms_norm(Trace& trace, TraceId x, TraceId factor) {
  const std::optional<Mapped> root = as_map(trace, factor, CurveKind::power);
  Dims rows = trace.dims(x);
  if (!root || root->a != -0.5F || rows.empty()) return {};
  const Mapped mean = as_line(trace, root->x);
  const auto count = static_cast<float>(std::exchange(rows.back(), 1));
  if (!trace[mean.x].is(traced::Reduce::sum) || trace.dims(mean.x) != rows ||
      std::abs(mean.a * count - 1) > 1e-6F) {
    return {};
  }
  const std::optional<Mapped> square =
      as_map(trace, trace[mean.x].inputs.front(), CurveKind::power);
  if (!square || square->a != 2 || square->x != x) return {};
  return trace.normalize(x, 1, false, mean.b);
}

std::optional<TraceId> match_norm_parameter(Trace& trace, Combine kind, TraceId norm,
                                            TraceId parameter) {
  TraceNode node = trace[norm];
  const Dims dims = trace.dims(parameter);
  if (node.as<traced::RowNorm>() == nullptr || dims.empty() || dims.size() > node.dims.size() ||
      count_elements(dims) != dims.back() || dims.back() != node.dims.back() ||
      trace.uniform_value(node.inputs[2]) != 0 ||
      (kind == Combine::multiply && trace.uniform_value(node.inputs[1]) != 1)) {
    return {};
  }
  node.inputs[kind == Combine::multiply ? 1 : 2] = parameter;
  return trace.append(node.operation, node.inputs, node.dims);
}

/// The x of concat(-x[half:], x[:half]), along the last axis.
std::optional<TraceId> source_of_turned_halves(const Trace& trace, TraceId id) {
  const TraceNode& node = trace[id];
  const auto* concat = node.as<traced::Concat>();
  if (concat == nullptr || concat->axis != 3 || node.inputs.size() != 2) return {};
  const Mapped negated = as_line(trace, node.inputs[0]);
  const TraceNode& second = trace[negated.x];
  const TraceNode& first = trace[node.inputs[1]];
  const auto starts_at = [](const TraceNode& half, std::int64_t start) {
    const auto* slice = half.as<traced::Slice>();
    return slice != nullptr && slice->axis == 3 && slice->start == start;
  };
  if (negated.a != -1 || negated.b != 0 || first.dims != second.dims || !starts_at(first, 0) ||
      !starts_at(second, first.dims[3]) || first.inputs != second.inputs ||
      trace.dims(first.inputs.front()) != node.dims) {
    return {};
  }
  return first.inputs.front();
}

/// x * cos + turned(x) * sin, where neither table learns or differs among the heads.
std::optional<TraceId> match_rotary(Trace& trace, TraceId straight, TraceId turned) {
  const Dims dims = trace.dims(turned);
  if (!trace[straight].is(Combine::multiply) || !trace[turned].is(Combine::multiply) ||
      dims.size() != 4 || trace.dims(straight) != dims) {
    return {};
  }
  for (const std::size_t side : {0, 1}) {
    const std::optional<TraceId> x = source_of_turned_halves(trace, trace[turned].inputs[side]);
    const std::vector<TraceId> factors = trace[straight].inputs;
    if (!x || trace.dims(*x) != dims || std::ranges::count(factors, *x) != 1) continue;
    const TraceId cos = factors[factors[0] == *x ? 1 : 0];
    const TraceId sin = trace[turned].inputs[1 - side];
    const Dims tables =
        trace.broadcast(trace.broadcast(trace.dims(cos), trace.dims(sin)), Dims(4, 1));
    if (trace[cos].learns || trace[sin].learns || (tables[1] > 1 && tables[2] > 1)) continue;
    return trace.append(traced::Rotary{tables[1] == 1 ? 1 : 2}, {*x, cos, sin}, dims);
  }
  return {};
}

/// Scores as factor * q @ k' + masks.
class ScoreFormula {
 public:
  ScoreFormula(Trace& trace, TraceId scores)
      : trace_(trace), dims_(trace.dims(scores)), id_(scores) {
    for (int left = kDeepest; left > 0 && unwrap(); --left) {
    }
  }

  [[nodiscard]] bool is_product() const { return trace_[id_].as<traced::MatMul>() != nullptr; }

  TraceId attend(TraceId v, float dropout) {
    const Dims product = trace_.dims(id_);
    const std::vector<TraceId> factors = trace_[id_].inputs;
    const TraceId keys = at_scores(factors[1], product);
    const int rank = trace_.rank(keys);
    return trace_.attention(at_scores(factors[0], product),
                            trace_.transpose(keys, rank - 2, rank - 1), v,
                            {mask_, false, factor_, dropout});
  }

 private:
  static constexpr int kDeepest = 8;

  /// For a tensor that broadcasts to `wide` along the axes before its last two.
  TraceId at_scores(TraceId x, Dims wide) {
    if (wide == dims_) return x;
    Dims wanted = dims_;
    const Dims own = trace_.broadcast(trace_.dims(x), {1, 1});
    std::copy(own.end() - 2, own.end(), wide.end() - 2);
    std::copy(own.end() - 2, own.end(), wanted.end() - 2);
    return trace_.reshape(trace_.expand(x, wide), wanted);
  }

  void add_mask(TraceId mask) {
    mask = at_scores(trace_.scale(mask, factor_), trace_.dims(id_));
    mask_ = mask_ ? trace_.add(*mask_, mask) : mask;
  }

  // NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it.
  [[nodiscard]] bool leads_to_product(TraceId id, int depth = kDeepest / 2) const {
    const TraceNode& node = trace_[id];
    if (count_elements(node.dims) != count_elements(dims_) || node.dims.size() < 2 ||
        !std::equal(dims_.end() - 2, dims_.end(), node.dims.end() - 2)) {
      return false;
    }
    if (node.as<traced::MatMul>() != nullptr) return true;
    bool leads = false;
    for (const TraceId input : node.inputs)
      leads = leads || (depth > 0 && leads_to_product(input, depth - 1));
    return leads;
  }

  /// Goes one node towards the product. Returns whether it could.
  bool unwrap() {
    const TraceNode node = trace_[id_];
    const auto inner =
        std::ranges::find_if(node.inputs, [&](TraceId x) { return leads_to_product(x); });
    if (inner == node.inputs.end()) return false;
    const auto side = static_cast<std::size_t>(inner - node.inputs.begin());
    if (const auto line = as_map(trace_, id_, CurveKind::line); line && line->b == 0) {
      factor_ *= line->a;
    } else if (node.is(Combine::add)) {
      add_mask(node.inputs[1 - side]);
    } else if (node.as<traced::Select>() != nullptr && side > 0 && factor_ == 1 &&
               hides_score(trace_.uniform_value(node.inputs[3 - side]).value_or(0))) {
      std::vector<TraceId> choices = node.inputs;
      choices[side] = trace_.scalar(0);
      const TraceId mask = trace_.select(choices[0], choices[1], choices[2]);
      // A row that is all replaced by a finite value passes no gradient, but would with a sum.
      const bool is_finite = std::isfinite(*trace_.uniform_value(choices[3 - side]));
      if (is_finite && split_mask(trace_, mask, dims_[dims_.size() - 2], dims_.back()).rest)
        return false;
      add_mask(mask);
    } else if (node.as<traced::Reshape>() == nullptr) {
      return false;
    }
    id_ = *inner;
    return true;
  }

  Trace& trace_;
  Dims dims_;
  TraceId id_;
  double factor_ = 1;
  std::optional<TraceId> mask_;
};

/// The x of where(x == x, x, 0), in either order. Attention needs no such guard.
TraceId without_nan_guard(const Trace& trace, TraceId id) {
  const TraceNode& node = trace[id];
  if (node.as<traced::Select>() == nullptr) return id;
  const std::optional<Mapped> negated = as_map(trace, node.inputs[0], CurveKind::is_zero);
  const TraceNode& test = trace[negated ? negated->x : node.inputs[0]];
  const TraceId x = node.inputs[negated ? 2 : 1];
  const bool is_guard = test.is(Combine::equal) && test.inputs == std::vector{x, x} &&
                        trace.uniform_value(node.inputs[negated ? 1 : 2]) == 0;
  return is_guard ? x : id;
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): only a quotient leads to another combination.
std::optional<TraceId> match_combination(Trace& trace, Combine kind, TraceId a, TraceId b) {
  if (kind == Combine::divide) {
    const std::optional<Mapped> root = as_map(trace, b, CurveKind::power);
    if (!root || root->a != 0.5F || !trace[a].has_weights) return {};
    return trace.multiply(a, trace.map(root->x, {CurveKind::power, -0.5F}));
  }
  if (kind != Combine::add && kind != Combine::multiply) return {};
  if (const auto norm = match_norm_parameter(trace, kind, a, b)) return norm;
  if (kind == Combine::add) return match_rotary(trace, a, b);
  if (a == b) return trace.map(a, {CurveKind::power, 2});
  if (const auto norm = match_rms_norm(trace, a, b)) return norm;
  if (const auto curve = match_smooth_gate(trace, a, b)) return curve;
  return match_gated(trace, a, b);
}

std::optional<TraceId> match_attention(Trace& trace, TraceId shares, TraceId v,
                                       const Dims& result) {
  const Dims dims = trace.dims(shares);
  float dropout = 0;
  if (const auto* dropped = trace[shares].as<traced::Dropout>()) {
    dropout = dropped->share;
    shares = trace[shares].inputs.front();
  }
  shares = without_nan_guard(trace, shares);
  const auto* softmax = trace[shares].as<traced::Softmax>();
  if (softmax == nullptr || softmax->is_log || result.size() != dims.size() ||
      !std::equal(dims.begin(), dims.end() - 1, result.begin())) {
    return {};
  }
  ScoreFormula scores(trace, trace[shares].inputs.front());
  if (!scores.is_product()) return {};
  return trace.expand(scores.attend(v, dropout), result);
}

}  // namespace ooc
