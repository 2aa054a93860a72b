#include "model/tensor_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "graph/ops/arithmetic.h"
#include "graph/ops/reshape.h"
#include "graph/ops/routing.h"
#include "ooc/error.h"

namespace ooc {
namespace {

using AxisParts = std::vector<AxisPart>;

/// With neighbours that step evenly as one part.
AxisParts merged(const AxisParts& parts) {
  AxisParts result;
  for (const AxisPart& inner : parts) {
    if (inner.size == 1) continue;
    if (!result.empty() && result.back().axis == inner.axis &&
        (inner.is_repeated() || result.back().step == inner.step * inner.size)) {
      result.back() = {result.back().size * inner.size, inner.axis, inner.step};
    } else {
      result.push_back(inner);
    }
  }
  return result;
}

/// Removes and returns an innermost part of this size, which must divide the last one's.
AxisPart take_inner(AxisParts& parts, int size) {
  AxisPart& last = parts.back();
  const AxisPart taken{size, last.axis, last.step};
  last.size /= size;
  if (!last.is_repeated()) last.step *= size;
  if (last.size == 1) parts.pop_back();
  return taken;
}

/// The last axis is the channels. An `isolated` one shares its stored axis with no other.
Arrangement plain_places(std::size_t rank, std::size_t isolated = 0) {
  Arrangement places(rank, Axis::v);
  if (rank > 2) places[rank - 3] = Axis::d;
  if (rank > 1) places[rank - 2] = Axis::h;
  if (rank > 2) places.front() = Axis::n;
  if (rank > 0) places.back() = Axis::c;
  if (rank > 5 && places[isolated] == Axis::v) {
    std::fill_n(places.begin(), isolated, Axis::n);
    std::fill(places.begin() + static_cast<int>(isolated) + 1, places.end() - 2, Axis::d);
  }
  return places;
}

/// Empty if an axis is split in two ways, as 6 is by [2, 3] and [3, 2].
std::optional<std::vector<Factor>> common_factors(const TensorView& x, const TensorView& y) {
  std::vector<Factor> factors;
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    AxisParts from = merged(x.axes[axis]);
    AxisParts to = merged(y.axes[axis]);
    const auto outermost = std::ssize(factors);
    while (!from.empty()) {
      const int size = std::min(from.back().size, to.back().size);
      if (from.back().size % size != 0 || to.back().size % size != 0) return {};
      const AxisPart source = take_inner(from, size);
      const AxisPart target = take_inner(to, size);
      factors.insert(factors.begin() + outermost,
                     {size, {source.axis, source.step}, {target.axis, target.step}});
    }
  }
  return factors;
}

/// Reshape sees that it keeps an axis only if that is one factor.
void join_factors(std::vector<Factor>& factors) {
  for (std::size_t index = 0; index < factors.size();) {
    Factor& inner = factors[index];
    const auto outer = std::ranges::find_if(factors, [&](const Factor& other) {
      return other.x == Factor::Place{inner.x.axis, inner.x.step * inner.size} &&
             other.y == Factor::Place{inner.y.axis, inner.y.step * inner.size};
    });
    if (outer == factors.end()) {
      ++index;
      continue;
    }
    inner.size *= outer->size;
    factors.erase(outer);
    index = 0;
  }
}

/// Lays the repeats along a spare axis of x, so that a reshape can place them.
void spell_out_repeats(Builder& builder, TensorView& x, std::vector<Factor>& factors) {
  const auto is_repeated = [](const Factor& one) { return one.x.axis == AxisPart::kRepeated; };
  if (std::ranges::none_of(factors, is_repeated)) return;
  constexpr std::array<int, kAxes> kSpare{Axis::v, Axis::d, Axis::n, Axis::h, Axis::w, Axis::c};
  const auto* const spare =
      std::ranges::find_if(kSpare, [&](int axis) { return x.stored[axis] == 1; });
  if (spare == kSpare.end()) builder.fields().fail("it repeats a tensor that has six long axes.");
  for (Factor& factor : factors) {
    if (!is_repeated(factor)) continue;
    factor.x = {*spare, x.stored[*spare]};
    x.stored[*spare] *= factor.size;
  }
  x.id = builder.apply(Broadcast(), {x.id}, x.stored);
}

TensorId moved(Builder& builder, TensorView x, std::vector<Factor> factors, const Shape& shape) {
  std::vector<int> key{x.id};
  for (const Factor& factor : factors)
    key.insert(key.end(),
               {factor.size, factor.x.axis, factor.x.step, factor.y.axis, factor.y.step});
  const auto [known, is_new] = builder.moved_tensors().try_emplace(key);
  if (!is_new) return known->second;

  spell_out_repeats(builder, x, factors);
  if (std::ranges::all_of(factors, [](const Factor& factor) { return factor.x == factor.y; }))
    return known->second = x.id;
  join_factors(factors);
  return known->second = builder.apply(Reshape(factors, x.stored, shape), {x.id}, shape);
}

TensorView restored(Builder& builder, const TensorView& x, const TensorView& layout,
                    std::span<const int> broadcast = kEveryAxis) {
  const TensorId id = stored_like(builder, x, layout, broadcast);
  return layout.showing(id, builder.network().program.shape(id));
}

/// Whether a range of the axis is one range of a stored axis. Narrow columns cannot be routed.
bool can_slice_in_place(const TensorView& x, std::size_t axis, Range range) {
  const AxisPart& outer = x.axes[axis].front();
  const auto inner = static_cast<int>(x.dims()[axis] / outer.size);
  return range.begin % inner == 0 && range.end % inner == 0 &&
         (outer.is_repeated() ||
          (outer.axis != Axis::w && outer.size * outer.step == x.stored[outer.axis]));
}

/// Empty unless each long axis is a whole stored one. Those of size 1 get spare ones.
std::optional<Arrangement> arrangement_of(const TensorView& x) {
  std::vector<int> spare;
  for (const int axis : {Axis::w, Axis::v, Axis::d, Axis::c, Axis::h, Axis::n}) {
    if (x.stored[axis] == 1) spare.push_back(axis);
  }
  Arrangement places;
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    if (x.axes[axis].empty() && !spare.empty()) {
      places.push_back(spare.back());
      spare.pop_back();
    } else if (const std::optional<int> place = x.place_of(axis)) {
      places.push_back(*place);
    } else {
      return {};
    }
  }
  return places;
}

}  // namespace

TensorView TensorView::laid_out(const Dims& dims, const Arrangement& places) {
  constexpr std::int64_t kLongestAxis = std::int64_t{1} << 30;
  TensorView layout{.axes = std::vector<AxisParts>(dims.size())};
  for (std::size_t axis = dims.size(); axis-- > 0;) {
    int& inside = layout.stored[places[axis]];
    if (inside * dims[axis] > kLongestAxis) {
      throw InputError(fmt::format(
          "a reshape mixes {} values, past the limit of {}. Keep more of the sizes as they are.",
          inside * dims[axis], kLongestAxis));
    }
    if (dims[axis] > 1) layout.axes[axis] = {{static_cast<int>(dims[axis]), places[axis], inside}};
    inside *= static_cast<int>(dims[axis]);
  }
  return layout;
}

TensorView TensorView::plain(const Dims& dims) { return laid_out(dims, plain_places(dims.size())); }

TensorView TensorView::of(const Value& value) {
  Arrangement places = value.axes;
  places.insert(places.begin(), Axis::n);
  return laid_out(dims_of(value.shape, places), places).showing(value.id, value.shape);
}

Dims TensorView::dims() const {
  Dims sizes(rank(), 1);
  for (std::size_t axis = 0; axis < rank(); ++axis) {
    for (const AxisPart& part : axes[axis]) sizes[axis] *= part.size;
  }
  return sizes;
}

bool TensorView::has_repeats() const {
  return std::ranges::any_of(axes, [](const AxisParts& parts) {
    return std::ranges::any_of(parts, &AxisPart::is_repeated);
  });
}

std::optional<int> TensorView::place_of(std::size_t axis) const {
  const AxisParts parts = merged(axes[axis]);
  if (parts.size() != 1 || parts[0].is_repeated() || parts[0].size != stored[parts[0].axis])
    return {};
  return parts[0].axis;
}

TensorView TensorView::showing(TensorId tensor, const Shape& shape) const {
  TensorView view{tensor, shape, axes};
  for (AxisParts& parts : view.axes) {
    for (AxisPart& part : parts) {
      if (!part.is_repeated() && shape[part.axis] == 1) part = {part.size};
    }
  }
  return view;
}

TensorView permuted(TensorView x, std::span<const int> order) {
  const std::vector<AxisParts> before = x.axes;
  for (std::size_t axis = 0; axis < order.size(); ++axis) x.axes[axis] = before[order[axis]];
  return x;
}

TensorView expanded(TensorView x, const Dims& dims) {
  x.axes.insert(x.axes.begin(), dims.size() - x.rank(), {});
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (x.axes[axis].empty() && dims[axis] > 1) x.axes[axis] = {{static_cast<int>(dims[axis])}};
  }
  return x;
}

std::optional<TensorView> regrouped(TensorView x, const Dims& dims) {
  AxisParts left;
  for (const AxisParts& parts : x.axes) left.insert(left.end(), parts.begin(), parts.end());
  left = merged(left);
  x.axes.assign(dims.size(), {});
  for (std::size_t axis = dims.size(); axis-- > 0;) {
    for (std::int64_t missing = dims[axis]; missing > 1;) {
      const auto size = static_cast<int>(std::min<std::int64_t>(missing, left.back().size));
      if (missing % size != 0 || left.back().size % size != 0) return {};
      x.axes[axis].insert(x.axes[axis].begin(), take_inner(left, size));
      missing /= size;
    }
  }
  return x;
}

Dims common_merger(const Dims& a, const Dims& b) {
  Dims dims;
  std::int64_t from_b = 1;
  std::int64_t from_a = 1;
  auto next = b.begin();
  for (const std::int64_t size : a) {
    for (from_a *= size; from_b < from_a; ++next) from_b *= *next;
    if (from_a != from_b || from_a == 1) continue;
    dims.push_back(from_a);
    from_a = from_b = 1;
  }
  return dims;
}

// NOLINTNEXTLINE(misc-no-recursion): any view has common factors with a plain layout.
TensorId stored_like(Builder& builder, TensorView x, const TensorView& layout,
                     std::span<const int> broadcast) {
  std::optional<std::vector<Factor>> factors = common_factors(x, layout);
  if (!factors) {
    const TensorView plain = TensorView::plain(x.dims());
    const TensorId id = stored_like(builder, x, plain, kEveryAxis);
    x = plain.showing(id, builder.network().program.shape(id));
    factors = common_factors(x, layout);
  }
  Shape least = layout.stored.as(x.stored.type);
  Shape wanted = least;
  for (int axis = 0; axis < kAxes; ++axis) {
    const auto moves_along_it = [&](const Factor& factor) {
      return factor.y.axis == axis && factor.x.axis != AxisPart::kRepeated;
    };
    if (std::ranges::any_of(*factors, moves_along_it)) continue;
    std::erase_if(*factors, [&](const Factor& factor) { return factor.y.axis == axis; });
    least[axis] = 1;
    if (std::ranges::count(broadcast, axis) > 0) wanted[axis] = 1;
  }
  const TensorId id = moved(builder, std::move(x), *std::move(factors), least);
  return least == wanted ? id : builder.apply(Broadcast(), {id}, wanted);
}

TensorView reshaped(Builder& builder, const TensorView& x, const Dims& dims) {
  if (std::optional<TensorView> view = regrouped(x, dims)) return *std::move(view);
  // Each group of axes that the two shapes have in common gets a stored axis.
  const Dims from = x.dims();
  const Dims groups = common_merger(from, dims);
  const Arrangement of_groups = plain_places(groups.size());
  Arrangement places;
  std::size_t group = 0;
  for (std::int64_t filled = 1; const std::int64_t size : from) {
    if (filled == groups[group] && group + 1 < groups.size()) {
      ++group;
      filled = 1;
    }
    filled *= size;
    places.push_back(of_groups[group]);
  }
  return regrouped(restored(builder, x, TensorView::laid_out(from, places)), dims).value();
}

TensorView sliced(Builder& builder, TensorView x, std::size_t axis, Range range) {
  const Dims dims = x.dims();
  if (range.size() == dims[axis]) return x;
  x.axes[axis] = merged(x.axes[axis]);
  if (!can_slice_in_place(x, axis, range))
    x = restored(builder, x, TensorView::laid_out(dims, plain_places(dims.size(), axis)));

  AxisPart& outer = x.axes[axis].front();
  const Range kept = range.coarsened(static_cast<int>(dims[axis] / outer.size));
  outer.size = kept.size();
  if (!outer.is_repeated()) {
    Point start;
    start[outer.axis] = kept.begin * outer.step;
    x.stored[outer.axis] = kept.size() * outer.step;
    x.id = builder.apply(Slice(start), {x.id}, x.stored);
  }
  x.axes[axis] = merged(x.axes[axis]);
  return x;
}

TensorView concatenated(Builder& builder, std::span<const TensorView> parts, std::size_t axis) {
  const TensorView& largest = *std::ranges::max_element(
      parts, {}, [](const TensorView& part) { return part.stored.elements(); });
  std::optional<Arrangement> places = arrangement_of(largest);
  if (!places || (*places)[axis] == Axis::w) places = plain_places(largest.rank(), axis);

  Dims dims = largest.dims();
  dims[axis] = 0;
  std::vector<TensorId> inputs;
  std::vector<int> starts;
  for (const TensorView& part : parts) {
    inputs.push_back(stored_like(builder, part, TensorView::laid_out(part.dims(), *places)));
    starts.push_back(static_cast<int>(dims[axis]));
    dims[axis] += part.dims()[axis];
  }
  TensorView whole = TensorView::laid_out(dims, *places);
  whole.id = builder.apply(Concat(starts, (*places)[axis]), inputs, whole.stored);
  return whole;
}

TensorView with_last_as_channels(Builder& builder, const TensorView& x) {
  if (x.axes.back().empty() ? x.stored.c == 1 : x.place_of(x.rank() - 1) == Axis::c) return x;
  return restored(builder, x, TensorView::plain(x.dims()), std::span(kEveryAxis).first(Axis::c));
}

TensorView common_layout(std::span<const TensorView> operands) {
  const auto whole = std::ranges::find(operands, false, &TensorView::has_repeats);
  return whole == operands.end() ? TensorView::plain(operands.front().dims()) : *whole;
}

}  // namespace ooc
