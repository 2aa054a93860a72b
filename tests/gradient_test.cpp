// Each parameter's gradient, read off one step of plain SGD, against finite differences.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "tests/support/backends.h"
#include "tests/support/graphs.h"
#include "tests/support/rig.h"

namespace ooc::test {
namespace {

Values plus(Values base, double factor, const Values& direction) {
  for (std::size_t i = 0; i < base.size(); ++i)
    base[i] += static_cast<float>(factor * direction[i]);
  return base;
}

/// A difference quotient equals the mean slope over its interval, also across a kink.
struct Exactness {
  double step;
  double share_of_gradient;
  std::vector<double> nodes;  ///< Where that mean is sampled, in steps from the middle.
};
const Exactness kSmooth{1e-2, 2e-3, {-0.57735, 0.57735}};  // Gauss's rule.
/// The slope jumps wherever a unit crosses a kink, so the samples are denser and the bound wider.
const Exactness kKinked{2e-3, 2e-2, {-0.8, -0.4, 0, 0.4, 0.8}};

constexpr double kMostLossChange = 2e-3;
constexpr double kLossRounding = 2e-7;

void expect_gradients_match(GraphText graph, Backend backend, const Exactness& precision) {
  graph.optimizer = R"({"op": "sgd"})";
  graph.more_keys = "";
  SCOPED_TRACE(graph.json());
  const Model model = graph.model();
  Rig rig(model, {backend, std::max(2, graph.least_batch_size)});
  const auto start = rig.all_state();

  for (const StateSpec& spec : rig.state()) {
    const auto freezes_it = [&](const LayerSpec& layer) {
      return is_part_of(spec.name, layer.name) && !layer.fields.flag("trainable", true);
    };
    if (spec.kind != StateSpec::Kind::parameter || std::ranges::any_of(model.layers, freezes_it))
      continue;
    const Values& weights = start.at(spec.name);
    const auto loss_and_gradient = [&](const Values& point) {
      for (const auto& [name, values] : start) rig.set(name, name == spec.name ? point : values);
      const double loss = rig.step(1);
      return std::pair(loss, plus(point, -1, rig.get(spec.name)));
    };
    const Values gradient = loss_and_gradient(weights).second;
    // A steep loss also bends quickly.
    const double step = std::min(precision.step, kMostLossChange / norm(gradient));
    for (const Values& direction : {gradient, random_values(weights.size(), 1)}) {
      if (norm(direction) == 0) continue;  // A gradient of 0 is checked along the random direction.
      const auto at = [&](double steps) {
        return loss_and_gradient(plus(weights, steps * step / norm(direction), direction));
      };
      double claimed = 0;
      for (const double node : precision.nodes) {
        claimed +=
            std::inner_product(direction.begin(), direction.end(), at(node).second.begin(), 0.0);
      }
      claimed /= norm(direction) * static_cast<double>(precision.nodes.size());
      EXPECT_NEAR(claimed, (at(1).first - at(-1).first) / (2 * step),
                  precision.share_of_gradient * norm(gradient) + kLossRounding / step)
          << spec.name;
    }
  }
}

OOC_BACKEND_SUITE(Gradient);

TEST_P(Gradient, OfAUnet) { expect_gradients_match(small_unet(), GetParam(), kKinked); }

TEST_P(Gradient, OfRandomSmoothGraphs) {
  for (int seed = 0; seed < 40; ++seed) {
    expect_gradients_match(random_graph(seed, true), GetParam(), kSmooth);
  }
}

TEST_P(Gradient, OfRandomGraphsWithKinks) {
  for (int seed = 100; seed < 130; ++seed) {
    expect_gradients_match(random_graph(seed, false), GetParam(), kKinked);
  }
}

TEST_P(Gradient, OfAWeightedAndScaledLoss) {
  GraphText graph{{2, 6, 5}, R"({"op": "conv2d", "out_channels": 3, "kernel_size": 1})", {6, 5}};
  graph.loss_attributes = R"(, "weight": [1, 0.25, 3], "factor": 0.5, "ignore_index": 0)";
  expect_gradients_match(graph, GetParam(), kSmooth);
}

TEST_P(Gradient, ReachesEveryTrainableParameterAndNoFrozenOne) {
  GraphText graph = small_unet();
  graph.layers += R"(, {"name": "frozen", "op": "batch_norm", "trainable": false})";
  Rig rig(graph.model(), {GetParam()});
  const auto start = rig.all_state();
  rig.step(1);
  for (const StateSpec& spec : rig.state()) {
    const bool stays = spec.name.starts_with("frozen") || !spec.is_weight();
    EXPECT_EQ(rig.get(spec.name) == start.at(spec.name), stays) << spec.name;
  }
}

}  // namespace
}  // namespace ooc::test
