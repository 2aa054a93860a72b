#include "model/rearranging.h"

#include <fmt/format.h>

#include <utility>

#include "graph/ops/reshape.h"

namespace ooc {
namespace {

/// The factors of each axis of a view, the outermost first. Only their places in x are set.
using FactoredAxes = std::vector<std::vector<Factor>>;

/// A view of a stored tensor, which no node has computed yet.
struct Pending {
  TensorId id = 0;
  Shape stored;
  FactoredAxes axes;

  static Pending of(const Value& x) {
    Pending view{x.id, x.shape, FactoredAxes(x.rank())};
    for (std::size_t index = 0; index < x.rank(); ++index) {
      const int size = x.shape[x.axes[index]];
      if (size > 1) view.axes[index].push_back({size, {x.axes[index]}});
    }
    return view;
  }

  [[nodiscard]] Dims dims() const {
    Dims sizes(axes.size(), 1);
    for (std::size_t index = 0; index < axes.size(); ++index) {
      for (const Factor& factor : axes[index]) sizes[index] *= factor.size;
    }
    return sizes;
  }
};

/// Empty if a new axis would begin in the middle of a factor that its size does not divide.
std::optional<FactoredAxes> regrouped(const FactoredAxes& axes, const Dims& dims) {
  std::vector<Factor> left;
  for (const std::vector<Factor>& axis : axes) left.insert(left.end(), axis.begin(), axis.end());
  FactoredAxes result(dims.size());
  for (std::size_t index = dims.size(); index-- > 0;) {
    for (std::int64_t missing = dims[index]; missing > 1;) {
      Factor& next = left.back();
      const auto size = static_cast<int>(std::min<std::int64_t>(missing, next.size));
      if (missing % size != 0 || next.size % size != 0) return {};
      result[index].insert(result[index].begin(), {size, next.x});
      missing /= size;
      next.size /= size;
      next.x.step *= size;
      if (next.size == 1) left.pop_back();
    }
  }
  return result;
}

/// The most axes of which both `a` and `b` are splits: [2, 24] for [2, 6, 4] and [2, 4, 6].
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

Value stored_as(Builder& builder, const Pending& view, const Arrangement& axes) {
  const Shape shape = shape_of(view.stored.n, view.dims(), axes).as(view.stored.type);
  std::vector<Factor> factors;
  for (std::size_t index = 0; index < axes.size(); ++index) {
    int step = shape[axes[index]];
    for (Factor factor : view.axes[index]) {
      factor.y = {axes[index], step /= factor.size};
      factors.push_back(factor);
    }
  }
  const auto stays = [](const Factor& factor) { return factor.x == factor.y; };
  if (std::ranges::all_of(factors, stays)) return {view.id, shape, axes};
  return {builder.apply(Reshape(factors, view.stored, shape), {view.id}, shape), shape, axes};
}

/// Keeps on the channels whichever end of the axes lies there now, so that little has to move.
Arrangement arrangement_for(const Value& x, std::size_t rank) {
  return x.rank() > 1 && x.axes.back() == Axis::c ? row_major(rank) : standard_arrangement(rank);
}

Pending viewed_as(Builder& builder, const Value& x, Pending view, const Dims& dims) {
  constexpr std::int64_t kLongestAxis = std::int64_t{1} << 30;
  if (!regrouped(view.axes, dims)) {
    const Dims between = common_merger(view.dims(), dims);
    if (std::ranges::max(between) > kLongestAxis) {
      builder.fields().fail(
          fmt::format("it mixes {} values of a sample, past the limit of {}. Keep more of the "
                      "sizes as they are.",
                      std::ranges::max(between), kLongestAxis));
    }
    view.axes = regrouped(view.axes, between).value();
    view = Pending::of(stored_as(builder, view, arrangement_for(x, between.size())));
  }
  view.axes = regrouped(view.axes, dims).value();
  return view;
}

template <class T>
std::vector<T> in_order(const std::vector<T>& items, std::span<const int> order) {
  std::vector<T> result;
  for (const int index : order) result.push_back(items[index]);
  return result;
}

}  // namespace

Value permuted(Value x, std::span<const int> order) {
  x.axes = in_order(x.axes, order);
  return x;
}

Value arranged(Builder& builder, const Value& x, const Arrangement& axes) {
  return x.axes == axes ? x : stored_as(builder, Pending::of(x), axes);
}

Value with_channels_along(Builder& builder, const Value& x, std::size_t axis) {
  // The others keep their order in memory.
  const Arrangement places = row_major(x.rank());
  Arrangement axes(x.rank(), Axis::c);
  for (std::size_t index = 0; index < x.rank(); ++index) {
    const auto outside = std::ranges::count_if(
        x.axes, [&](int other) { return other < x.axes[index] && other != x.axes[axis]; });
    if (index != axis) axes[index] = places[outside];
  }
  return arranged(builder, x, axes);
}

Value reshaped(Builder& builder, const Value& x, const Dims& dims) {
  if (dims == x.dims()) return x;
  return stored_as(builder, viewed_as(builder, x, Pending::of(x), dims),
                   arrangement_for(x, dims.size()));
}

Value reshaped(Builder& builder, const Value& x, const Dims& view, std::span<const int> order,
               const Dims& dims) {
  Pending pending = viewed_as(builder, x, Pending::of(x), view);
  pending.axes = in_order(pending.axes, order);
  return stored_as(builder, viewed_as(builder, x, std::move(pending), dims),
                   arrangement_for(x, dims.size()));
}

}  // namespace ooc
