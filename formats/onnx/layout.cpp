#include "formats/onnx/layout.h"

#include <algorithm>

#include "base/limits.h"
#include "graph/ops/sampling.h"

namespace ooc::onnx_import {
namespace {

/// A layer that realises a view by itself.
struct Shortcut {
  std::string op;
  FieldValues settings;
};

/// Nearest-neighbour scaling computes its positions in single precision, as PyTorch's does.
bool repeats_exactly(std::int64_t size, std::int64_t times) {
  if (size * times > limits::kDimension) return false;
  const Sampling sampling{Sampling::Kind::nearest, static_cast<int>(size),
                          static_cast<int>(size * times), 0,
                          Spacing(1.0 / static_cast<double>(times))};
  for (int x = 1; x < size; ++x) {
    const int first = x * static_cast<int>(times);
    if (sampling.source(first).first != x || sampling.source(first - 1).first != x - 1)
      return false;
  }
  return true;
}

std::optional<Shortcut> shortcut_to(const View& view) {
  const Dims to = held_form(view.dims);
  if (view.is_in_order()) return Shortcut{"reshape", {{"shape", to}}};
  if (view.held.size() != 3 || to.size() != 3) return {};
  const std::int64_t c = view.held[0];
  const std::int64_t h = view.held[1];
  const std::int64_t w = view.held[2];
  const std::int64_t plane = h * w;
  const std::int64_t down = to[1] / h;
  const std::int64_t across = to[2] / w;
  if (to == Dims{c, h * down, w * across} &&
      view.runs == merged({{c * h, w}, {down, 0}, {w, 1}, {across, 0}}) &&
      repeats_exactly(h, down) && repeats_exactly(w, across)) {
    return Shortcut{"upsample", {{"size", {to[1], to[2]}}}};
  }
  if (down == across && to == Dims{to[0], h * down, w * down} && c == to[0] * down * down &&
      view.runs == merged({{to[0], down * down * plane},
                           {h, w},
                           {down, down * plane},
                           {w, 1},
                           {down, plane}})) {
    return Shortcut{"pixel_shuffle", {{"upscale_factor", down}}};
  }
  const std::int64_t factor = h / to[1];
  if (view.held == Dims{c, to[1] * factor, to[2] * factor} && to[0] == c * factor * factor &&
      view.runs ==
          merged({{c, plane}, {factor, w}, {factor, 1}, {to[1], factor * w}, {to[2], factor}})) {
    return Shortcut{"pixel_unshuffle", {{"downscale_factor", factor}}};
  }
  return {};
}

/// Makes all the copies that the view needs, side by side, so that no run repeats an element.
Data with_copies_made(Translation& node, const Data& x) {
  const std::int64_t copies = product_of(x.dims()) / product_of(x.view.held);
  if (copies == 1) return x;
  Dims dims = x.view.held;
  Data image = x;
  if (dims.size() == 1) {
    dims = {dims[0], 1, 1};
    image = node.add("reshape", {x}, dims, {{"shape", dims}});
  }
  if (!repeats_exactly(dims[2], copies)) node.refuse("so many repeats of a tensor");
  dims[2] *= copies;
  Data made = node.add("upsample", {image}, dims, {{"size", {dims[1], dims[2]}}});
  made.view.dims = x.dims();
  made.view.runs = x.view.runs;
  std::int64_t left = copies;
  for (Run& run : made.view.runs)
    run.stride = run.stride > 0 ? run.stride * copies : (left /= run.size);
  made.view.runs = merged(made.view.runs);
  return made;
}

Data permuted_by_layer(Translation& node, const Data& x) {
  constexpr std::size_t kMostRuns = 6;
  const Runs& runs = x.view.runs;
  if (runs.size() > kMostRuns) node.refuse("an input that is transposed in more than 6 axes");
  Axes by_stride = axes_in_order(runs.size());
  std::ranges::sort(by_stride, std::greater(), [&](int run) { return runs[run].stride; });
  Dims sizes(runs.size());
  std::ranges::transform(by_stride, sizes.begin(), [&](int run) { return runs[run].size; });
  return node.add(
      "permute", {x}, x.dims(),
      {{"view", sizes}, {"dims", inverse_of(by_stride)}, {"shape", held_form(x.dims())}});
}

bool is_held(const View& view) { return view.is_in_order() && view.held == held_form(view.dims); }

}  // namespace

Data held(Translation& node, const Data& x) {
  if (is_held(x.view)) return x;
  if (const auto shortcut = shortcut_to(x.view)) {
    return node.add(shortcut->op, {x}, x.dims(), shortcut->settings);
  }
  const Data whole = with_copies_made(node, x);
  if (!whole.view.is_in_order()) return permuted_by_layer(node, whole);
  return node.add("reshape", {whole}, x.dims(), {{"shape", held_form(x.dims())}});
}

Data transposed(Translation& node, const Data& x, const Axes& order) {
  if (const auto view = x.view.transposed(order)) return x.seen_as(*view);
  const Data plain = held(node, x);
  return plain.seen_as(*plain.view.transposed(order));
}

Data tiled(Translation& node, const Data& x, const Dims& repeats) {
  if (const auto view = x.view.tiled(repeats)) return x.seen_as(*view);
  const Data plain = held(node, x);
  return plain.seen_as(*plain.view.tiled(repeats));
}

Data held(Translation& node, const Data& x, const Axes& order) {
  return held(node, transposed(node, x, order));
}

Data restored(Translation& node, const Data& y, const Axes& order) {
  return transposed(node, y, inverse_of(order));
}

int cost_of(const Data& x, const Axes& order) {
  const std::optional<View> view = x.view.transposed(order);
  if (!view) return 4;
  if (is_held(*view)) return 0;
  if (view->is_in_order()) return 2;
  return shortcut_to(*view) ? 1 : 3;
}

Axes cheapest_order(const Data& x, std::optional<int> channels) {
  Axes best = axes_in_order(x.dims().size());
  if (channels) std::rotate(best.begin(), best.begin() + *channels, best.begin() + *channels + 1);
  Axes order = best;
  const int fixed = channels ? 1 : 0;
  while (x.rank() <= 4 && std::next_permutation(order.begin() + fixed, order.end())) {
    if (cost_of(x, order) < cost_of(x, best)) best = order;
  }
  return best;
}

}  // namespace ooc::onnx_import
