// PyTorch spells out an adaptive average pool whose sizes do not divide: it gathers each window's
// pixels, masks those past its end, and adds them one by one. This checks each of those steps, and
// then averages through two small matrices. A nearest-exact resize starts with the same nodes.
#include "formats/onnx/layout.h"
#include "formats/onnx/operators.h"

namespace ooc::onnx_import {
namespace {

using Stage = Windows::Stage;

/// The windows along the rows or along the columns.
struct Cover {
  std::int64_t size = 1;
  std::int64_t windows = 1;

  [[nodiscard]] std::int64_t start(std::int64_t window) const { return window * size / windows; }
  [[nodiscard]] std::int64_t length(std::int64_t window) const {
    return ceil_div((window + 1) * size, windows) - start(window);
  }
};

/// `side` is 0 for the rows and 1 for the columns.
Cover cover_of(const Windows& all, std::size_t side) {
  return {all.source.dims()[side + 1], all.dims[2 * side]};
}

void require_pooling(const Translation& node, bool holds) {
  if (!holds) node.refuse("a transpose that moves the batch axis, or a gather of single pixels");
}

/// Whether `holds(element, window, tap)` for each element of the windows' shape, along one side.
template <class Predicate>
bool holds_along(const Windows& all, std::size_t side, const Predicate& holds) {
  const Dims strides = strides_of(all.dims);
  for (std::int64_t i = product_of(all.dims); i-- > 0;) {
    const auto position = [&](std::size_t axis) { return i / strides[axis] % all.dims[axis]; };
    if (!holds(i, position(2 * side), position(2 * side + 1))) return false;
  }
  return true;
}

/// The indices have a row and a column for each pixel of the result.
void gather_pixels(Translation& node, Windows& all) {
  const Dims& dims = node.constant(1).dims;
  require_pooling(
      node, dims.back() == 2 && node.constant(1).count() > 0 && node.integer("batch_dims", 0) == 0);
  const Dims pixels = node.required_integers("indices", 1);
  Dims rows(dims[0]);
  Dims columns(dims[1]);
  for (std::int64_t i = 0; i < dims[0] * dims[1]; ++i) {
    std::int64_t& row = rows[i / dims[1]];
    std::int64_t& column = columns[i % dims[1]];
    if (i % dims[1] == 0) row = pixels[2 * i];
    if (i < dims[1]) column = pixels[2 * i + 1];
    require_pooling(node, row == pixels[2 * i] && column == pixels[2 * i + 1]);
  }
  const std::optional<Data> resized = resized_by_picking(node, all.source, rows, columns);
  require_pooling(node, resized.has_value());
  all = {*resized, Stage::resized};
}

void gather_windows(Translation& node, Windows& all) {
  const Dims& dims = node.constant(1).dims;
  require_pooling(node, dims.size() == 5 && dims.back() == 2 && node.constant(1).count() > 0 &&
                            node.integer("batch_dims", 0) == 0);
  all.dims = {dims.begin(), dims.end() - 1};
  const Dims pixels = node.required_integers("indices", 1);
  for (const std::size_t side : {0, 1}) {
    const Cover cover = cover_of(all, side);
    const auto is_its_pixel = [&](std::int64_t i, std::int64_t window, std::int64_t tap) {
      return all.dims[2 * side + 1] >= cover.length(window) &&
             (tap >= cover.length(window) || pixels[2 * i + side] == cover.start(window) + tap);
    };
    require_pooling(node, holds_along(all, side, is_its_pixel));
    all.has_spare_taps.at(side) = !holds_along(
        all, side, [&](auto, auto window, auto tap) { return tap < cover.length(window); });
  }
  all.stage = Stage::gathered;
}

Elements spread_over(Translation& node, std::size_t index, const Dims& dims) {
  require_pooling(node, broadcast(node, dims, node.constant(index).dims) == dims);
  return node.frozen_elements(expanded(node, node.constant(index), dims));
}

void mask_spare_taps(Translation& node, Windows& all) {
  const Elements mask = spread_over(node, 0, all.dims);
  require_pooling(node, node.number("value", 1, 1) == 0);
  bool is_known = false;
  for (const std::size_t side : {0, 1}) {
    const Cover cover = cover_of(all, side);
    const bool fits = holds_along(all, side, [&](auto i, auto window, auto tap) {
      return (mask[i] != 0) == (tap >= cover.length(window));
    });
    if (fits) all.has_spare_taps.at(side) = false;
    is_known = is_known || fits;
  }
  require_pooling(node, is_known);
}

void pick_tap(Translation& node, Windows& all) {
  const bool picks_row = all.stage == Stage::whole;
  const std::int64_t taps = all.dims[picks_row ? 1 : 3];
  require_pooling(node,
                  node.constant(1).dims.empty() && node.integer("axis", 0) == (picks_row ? 3 : 4));
  const int tap = node.axis(node.required_integers("indices", 1).front(), taps);
  all.first_tap = all.first_tap * taps + tap;
  all.end_tap = all.first_tap + 1;
  all.stage = picks_row ? Stage::one_row : Stage::sum;
}

void add_taps(Translation& node, Windows& all) {
  require_pooling(node, node.is<Windows>(1));
  const auto& next = std::get<Windows>(node.input(1));
  require_pooling(node, next.stage == Stage::sum && next.first_tap == all.end_tap &&
                            next.source.layer == all.source.layer &&
                            next.source.view == all.source.view && next.dims == all.dims &&
                            next.has_spare_taps == all.has_spare_taps);
  all.end_tap = next.end_tap;
}

void check_divisors(Translation& node, const Windows& all) {
  const Cover rows = cover_of(all, 0);
  const Cover columns = cover_of(all, 1);
  const Elements divisors = spread_over(node, 1, {rows.windows, columns.windows});
  require_pooling(node, all.first_tap == 0 && all.end_tap == all.dims[1] * all.dims[3]);
  for (std::int64_t i = 0; i < rows.windows * columns.windows; ++i) {
    const std::int64_t area =
        rows.length(i / columns.windows) * columns.length(i % columns.windows);
    require_pooling(node, divisors[i] == static_cast<double>(area));
  }
}

void check_mean_axes(Translation& node) {
  std::set<int> axes;
  for (const std::int64_t axis : node.required_integers("axes", 1)) axes.insert(node.axis(axis, 6));
  require_pooling(node, axes == std::set{3, 5} && !node.flag("keepdims", true));
}

Data averaged_along(Translation& node, const Data& x, int axis, Cover cover) {
  const Dims shape{cover.windows, cover.size};
  std::vector<double> shares(node.afford(shape));
  for (std::int64_t window = 0; window < cover.windows; ++window) {
    std::fill_n(shares.begin() + window * cover.size + cover.start(window), cover.length(window),
                1 / static_cast<double>(cover.length(window)));
  }
  const Axes order = cheapest_order(x, axis);
  Dims dims = permuted(x.dims(), order);
  dims.front() = cover.windows;
  const GivenWeight matrix = node.fixed_weight({Type::float32, shape, Elements(std::move(shares))});
  return restored(node,
                  node.add("conv2d", {held(node, x, order)}, dims,
                           {{"out_channels", cover.windows}, {"kernel_size", 1}, {"bias", false}},
                           {{"weight", matrix}}),
                  order);
}

Data averaged(Translation& node, const Windows& all) {
  require_pooling(node, !all.has_spare_taps[0] && !all.has_spare_taps[1]);
  return averaged_along(node, averaged_along(node, all.source, 1, cover_of(all, 0)), 2,
                        cover_of(all, 1));
}

}  // namespace

bool opens_windows(const Node& node) {
  const auto order = node.attributes.find("perm");
  return node.op == "Transpose" && order != node.attributes.end() &&
         order->second.numbers == std::vector<double>{2, 3, 0, 1};
}

bool closes_windows(const Node& node) {
  return node.op == "Div" || node.op == "ReduceMean" || opens_windows(node);
}

void import_windows(Translation& node) {
  const std::string& op = node.op();
  if (op == "Transpose" && node.is<Data>(0)) {
    require_pooling(node, node.data(0).rank() == 3);
    return node.give(Windows{node.data(0)});
  }
  const std::size_t own = op == "Where" ? 2 : 0;
  require_pooling(node, node.is<Windows>(own));
  Windows all = std::get<Windows>(node.input(own));
  const auto is = [&](const char* wanted, Stage stage) {
    return op == wanted && all.stage == stage;
  };
  if (is("GatherND", Stage::opened)) {
    node.constant(1).dims.size() == 3 ? gather_pixels(node, all) : gather_windows(node, all);
  } else if (is("Transpose", Stage::resized)) {
    require_pooling(node, node.integers("perm") == Dims{2, 3, 0, 1});
    return node.give(all.source);
  } else if (is("Transpose", Stage::gathered)) {
    require_pooling(node, node.integers("perm") == Dims{4, 5, 0, 1, 2, 3});
    all.stage = Stage::whole;
  } else if (is("Where", Stage::whole)) {
    mask_spare_taps(node, all);
  } else if (is("Gather", Stage::whole) || is("Gather", Stage::one_row)) {
    pick_tap(node, all);
  } else if (is("Add", Stage::sum)) {
    add_taps(node, all);
  } else {
    require_pooling(node, is("Div", Stage::sum) || is("ReduceMean", Stage::whole));
    op == "Div" ? check_divisors(node, all) : check_mean_axes(node);
    return node.give(averaged(node, all));
  }
  node.give(all);
}

}  // namespace ooc::onnx_import
