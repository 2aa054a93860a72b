#include "model/trace/masks.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace ooc {
namespace {

// NOLINTBEGIN(misc-no-recursion): `visits_` bounds it.
class MaskReader {
 public:
  MaskReader(Trace& trace, int queries, int keys) : trace_(trace), queries_(queries), keys_(keys) {}

  SplitMask split(TraceId mask) {
    read_addend(mask);
    // With finite addends, a query that sees no key attends to all, also those outside the band.
    const bool may_see_none = rest_ || band_.keys_of({0, 1}).end <= 0 ||
                              band_.keys_of({queries_ - 1, queries_}).begin >= keys_;
    if (band_ == Band{} ? rest_.has_value() : is_finite_ && may_see_none) return {{}, mask};
    return {band_, rest_};
  }

 private:
  [[nodiscard]] TraceId unexpanded(TraceId id) const {
    return trace_[id].as<traced::Expand>() != nullptr ? trace_[id].inputs.front() : id;
  }

  bool may_go_deeper() { return ++visits_ < 64; }

  void keep(TraceId addend) { rest_ = rest_ ? trace_.add(*rest_, addend) : addend; }

  void narrow(Band band, float hiding) {
    if (band.least <= 1 - queries_) band.least = -Band::kOpen;
    if (band.most >= keys_ - 1) band.most = Band::kOpen;
    band_ = band_.within(band);
    is_finite_ = is_finite_ || std::isfinite(hiding);
  }

  void read_addend(TraceId id) {
    const TraceNode node = trace_[id = unexpanded(id)];
    if (trace_.uniform_value(id) == 0) return;
    if (node.is(traced::Combine::add) && may_go_deeper()) {
      read_addend(node.inputs[0]);
      return read_addend(node.inputs[1]);
    }
    for (std::size_t side = 1; node.as<traced::Select>() != nullptr && side <= 2; ++side) {
      const float hiding = trace_.uniform_value(node.inputs[3 - side]).value_or(0);
      if (trace_.uniform_value(node.inputs[side]) == 0 && hides_score(hiding))
        return read_condition(node.inputs[0], side == 1, hiding);
    }
    if (const auto* constant = node.as<traced::Constant>()) {
      const float hiding = std::ranges::min(*constant->values);
      const auto is_either = [&](float x) { return x == 0 || x == hiding; };
      const std::optional<Band> band = band_of_matrix(node, false);
      if (band && hides_score(hiding) && std::ranges::all_of(*constant->values, is_either))
        return narrow(*band, hiding);
    }
    keep(id);
  }

  /// A score is shown where the condition's truth is `shown`.
  void read_condition(TraceId id, bool shown, float hiding) {
    const TraceNode node = trace_[id = unexpanded(id)];
    if (shown && node.is(traced::Combine::multiply) && may_go_deeper()) {
      read_condition(node.inputs[0], true, hiding);
      return read_condition(node.inputs[1], true, hiding);
    }
    const auto* map = node.as<traced::Map>();
    if (map != nullptr && map->curve.kind == Curve::Kind::is_zero && may_go_deeper())
      return read_condition(node.inputs[0], !shown, hiding);
    std::optional<Band> band = band_of_matrix(node, shown);
    if (!band) band = band_of_comparison(node, shown);
    if (band) return narrow(*band, hiding);
    const TraceId hidden = trace_.scalar(hiding);
    const TraceId zero = trace_.scalar(0);
    keep(trace_.select(id, shown ? zero : hidden, shown ? hidden : zero));
  }

  [[nodiscard]] std::optional<Band> band_of_matrix(const TraceNode& node, bool shown) const {
    const auto* constant = node.as<traced::Constant>();
    if (constant == nullptr || node.dims.size() < 2 || node.dims.back() != keys_ ||
        node.dims[node.dims.size() - 2] != queries_ ||
        count_elements(node.dims) != std::int64_t{queries_} * keys_) {
      return {};
    }
    const auto for_each_pair = [&](const auto& visit) {
      auto value = constant->values->begin();
      for (int query = 0; query < queries_; ++query) {
        for (int key = 0; key < keys_; ++key) visit(query, key, (*value++ != 0) == shown);
      }
    };
    Band band{keys_, -queries_};
    for_each_pair([&](int query, int key, bool is_shown) {
      if (is_shown) band = {std::min(band.least, key - query), std::max(band.most, key - query)};
    });
    bool is_band = band.least <= band.most;
    for_each_pair([&](int query, int key, bool is_shown) {
      is_band = is_band && is_shown == band.allows(query, key);
    });
    return is_band ? std::optional(band) : std::nullopt;
  }

  /// The first value of a constant that counts the keys, or else the queries.
  [[nodiscard]] std::optional<int> start_of_count(TraceId id, bool of_keys) const {
    const TraceNode& node = trace_[unexpanded(id)];
    const auto* constant = node.as<traced::Constant>();
    const std::size_t from_end = of_keys ? 1 : 2;
    if (constant == nullptr || node.dims.size() < from_end) return {};
    const std::vector<float>& values = *constant->values;
    const auto skips = [](float position, float next) { return next != position + 1; };
    if (std::ssize(values) != (of_keys ? keys_ : queries_) ||
        node.dims[node.dims.size() - from_end] != std::ssize(values) ||
        values.front() != std::floor(values.front()) || std::abs(values.front()) > 0x1p24F ||
        std::ranges::adjacent_find(values, skips) != values.end()) {
      return {};
    }
    return static_cast<int>(values.front());
  }

  [[nodiscard]] std::optional<Band> band_of_comparison(const TraceNode& node, bool shown) const {
    const bool is_less = node.is(traced::Combine::less);
    if (!is_less && !node.is(traced::Combine::less_or_equal)) return {};
    // The opposite of a < b is b <= a.
    const TraceId lower = node.inputs[shown ? 0 : 1];
    const TraceId upper = node.inputs[shown ? 1 : 0];
    const int gap = is_less == shown ? 1 : 0;
    for (const bool keys_are_lower : {true, false}) {
      const std::optional<int> low = start_of_count(lower, keys_are_lower);
      const std::optional<int> high = start_of_count(upper, !keys_are_lower);
      if (!low || !high) continue;
      return keys_are_lower ? Band{.most = *high - *low - gap} : Band{.least = *low - *high + gap};
    }
    return {};
  }

  Trace& trace_;
  int queries_;
  int keys_;
  Band band_;
  std::optional<TraceId> rest_;
  bool is_finite_ = false;
  int visits_ = 0;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

SplitMask split_mask(Trace& trace, TraceId mask, std::int64_t queries, std::int64_t keys) {
  return MaskReader(trace, static_cast<int>(queries), static_cast<int>(keys)).split(mask);
}

}  // namespace ooc
