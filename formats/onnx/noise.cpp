// Exporters spell out channel dropout and stochastic depth: a draw, a comparison or a floor, a
// cast, a division and a product. This follows those steps back to one layer. Normal draws are data
// at once.
#include <cmath>

#include "formats/onnx/layout.h"
#include "formats/onnx/operators.h"

namespace ooc::onnx_import {
namespace {

[[noreturn]] void refuse_noise(const Translation& node) {
  node.refuse("random numbers that are not a dropout mask");
}

double uniform_value(Translation& node, std::size_t index) {
  const Elements elements = node.frozen_elements(node.constant(index));
  if (!elements.is_uniform()) refuse_noise(node);
  return elements[0];
}

Noise drawn(Translation& node) {
  if (node.op() == "Bernoulli") return {node.dims_of(0), uniform_value(node, 0)};
  if (node.number("low", 0) != 0 || node.number("high", 1) != 1) refuse_noise(node);
  return {node.dims_of(0)};
}

Data normal(Translation& node) {
  const Dims dims = node.dims_of(0);
  if (dims.empty() || dims.front() != node.batch())
    node.refuse("random numbers whose first axis is not the batch");
  const Dims sample(dims.begin() + 1, dims.end());
  node.check_dims(sample);
  const Data draws =
      node.add("randn_like", {node.any_data()}, sample, {{"shape", held_form(sample)}});
  return scaled(node, draws, node.number("scale", 1), node.number("mean", 0));
}

double mean_of(const Noise& mask) {
  const double mean = mask.factor * *mask.kept_share;
  return std::abs(mean - 1) < 1e-6 ? 1 : mean;
}

Data masked(Translation& node, const Data& x, const Noise& mask) {
  const double kept = *mask.kept_share;
  if (std::ssize(mask.dims) != x.rank() + 1 || mask.dims.front() != node.batch() ||
      !(kept > 0 && kept <= 1)) {
    refuse_noise(node);
  }
  const Dims sample(mask.dims.begin() + 1, mask.dims.end());
  std::string op = product_of(sample) == 1 ? "stochastic_depth" : "dropout";
  Axes order = cheapest_order(x);
  if (product_of(sample) > 1 && sample != x.dims()) {
    const auto channels = static_cast<int>(std::ranges::max_element(sample) - sample.begin());
    if (product_of(sample) != x.dims()[channels] || sample[channels] != x.dims()[channels])
      refuse_noise(node);
    op = "dropout2d";
    order = cheapest_order(x, channels);
  }
  const Data y = restored(node, mapped(node, op, held(node, x, order), {{"p", 1 - kept}}), order);
  return scaled(node, y, mean_of(mask));  // The layer divides by the share itself.
}

}  // namespace

bool draws_noise(const std::string& op) {
  return op == "RandomUniformLike" || op == "Bernoulli" || op == kNormalDraw;
}

void import_noise(Translation& node) {
  if (node.op() == kNormalDraw) return node.give(normal(node));
  if (draws_noise(node.op())) return node.give(drawn(node));
  const std::size_t own = node.is<Noise>(0) ? 0 : 1;
  if (!node.is<Noise>(own)) refuse_noise(node);
  Noise noise = std::get<Noise>(node.input(own));
  const bool is_mask = noise.kept_share.has_value();
  if (node.op() == "Mul" && is_mask && node.is<Data>(1 - own)) {
    node.note_random(own, mean_of(noise));
    return node.give(masked(node, node.data(1 - own), noise));
  }
  if (node.op() == "Less" && own == 0 && !is_mask) {
    noise.kept_share = uniform_value(node, 1) - noise.offset;
  } else if (node.op() == "Add" && !is_mask) {
    noise.offset += uniform_value(node, 1 - own);
  } else if (node.op() == "Floor" && !is_mask) {
    noise.kept_share = noise.offset;
  } else if (node.op() == "Div" && own == 0 && is_mask) {
    noise.factor /= uniform_value(node, 1);
  } else if (node.op() == "Mul" && is_mask) {
    noise.factor *= uniform_value(node, 1 - own);
  } else if (own != 0 || (!node.op().starts_with("Cast") && node.op() != "Identity")) {
    refuse_noise(node);
  }
  node.give(noise);
}

}  // namespace ooc::onnx_import
