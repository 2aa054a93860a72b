// What the operators compute, against values worked out from their definitions.
#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/backends.h"
#include "tests/support/graphs.h"
#include "tests/support/rig.h"

namespace ooc::test {
namespace {

using testing::FloatNear;
using testing::Pointwise;

/// The loss of a pixel with the logits (0, y) and the label 0.
double softplus(double y) { return std::log1p(std::exp(y)); }

/// Runs `layers` on one grey image, and returns the mean softplus of what comes out.
float mean_softplus(Backend backend, const std::string& layers, const Dims& size,
                    const Values& image, const Dims& output) {
  const GraphText graph{
      {1, size[0], size[1]},
      layers +
          R"(, {"name": "head", "op": "conv2d", "out_channels": 2, "kernel_size": 1, "bias": false})",
      output,
      2};
  Rig rig(graph.model(), {backend, 1});
  rig.set("head.weight", {0, 1});
  rig.set_input("image", image);
  rig.set_input("mask", Values(output[0] * output[1], 0));
  return rig.step(0);
}

OOC_BACKEND_SUITE(Operator);

TEST_P(Operator, PoolsAndActivations) {
  const Values image{1, -2, 3, -4, 0.5F, -6};
  const auto loss = [&](const std::string& layer, const Dims& output) {
    return mean_softplus(GetParam(), layer, {2, 3}, image, output);
  };
  const std::string pool = R"(_pool2d", "kernel_size": 2)";
  EXPECT_NEAR(loss(R"({"op": "max)" + pool + "}", {1, 1}), softplus(1), 1e-6);
  EXPECT_NEAR(loss(R"({"op": "avg)" + pool + R"(, "ceil_mode": true})", {1, 2}),
              (softplus(-4.5 / 4) + softplus(-3.0 / 2)) / 2, 1e-6);
  EXPECT_NEAR(loss(R"({"op": "avg)" + pool + R"(, "padding": 1, "stride": 4})", {1, 1}),
              softplus(1.0 / 4), 1e-6);
  EXPECT_NEAR(loss(R"({"op": "max)" + pool + R"(}, {"op": "tanh"})", {1, 1}),
              softplus(std::tanh(1.0)), 1e-6);
  EXPECT_NEAR(loss(R"({"op": "relu"}, {"op": "avg)" + pool + "}", {1, 1}), softplus(1.5 / 4), 1e-6);
}

TEST_P(Operator, ChannelsAndSamplesAreDroppedWhole) {
  constexpr int kSamples = 4000;
  const auto mean_square = [&](const std::string& op, const std::string& averaged) {
    GraphText graph{{2, 3, 2},
                    R"({"op": "prelu"}, {"p": 0.25, "op": ")" + op +
                        R"("}, {"op": "mean", "dims": )" + averaged + "}"};
    graph.other_loss = R"({"op": "mse", "target": 0})";
    Rig rig(graph.model(), {GetParam(), kSamples});
    rig.set_input("image", Values(std::size_t{12} * kSamples, 1));
    return rig.step(0);
  };
  // One draw has the mean 1 and the variance 1 / 3. An average of two has half that variance.
  EXPECT_NEAR(mean_square("dropout2d", "[1, 2]"), 1 + 1.0 / 3, 0.04);
  EXPECT_NEAR(mean_square("dropout2d", "[0, 1, 2]"), 1 + 1.0 / 6, 0.04);
  EXPECT_NEAR(mean_square("stochastic_depth", "[0, 1, 2]"), 1 + 1.0 / 3, 0.04);
}

TEST_P(Operator, CrossEntropyIsExactFarFromZero) {
  Rig rig(GraphText{{2}, R"({"op": "prelu"})", {}, 2}.model(), {GetParam(), 1});
  rig.set_input("image", {1e7F, 1e7F + 1});
  rig.set_input("mask", {0});
  EXPECT_NEAR(rig.step(0), softplus(1), 1e-6);
}

TEST_P(Operator, BatchNormIsStableFarFromZero) {
  const std::string layer = R"({"op": "batch_norm", "affine": false, "eps": 0})";
  EXPECT_NEAR(mean_softplus(GetParam(), layer, {1, 2}, {99999, 100001}, {1, 2}),
              (softplus(-1) + softplus(1)) / 2, 1e-6);
}

TEST_P(Operator, BatchNormTracksTheUnbiasedVariance) {
  const GraphText graph{{2}, R"({"name": "norm", "op": "batch_norm", "momentum": 0.5})", {}, 2};
  Rig rig(graph.model(), {GetParam(), 2});
  rig.set("norm.running_mean", {0, 10});
  rig.set("norm.running_var", {1, 1});
  rig.set_input("image", {1, 0, 3, 6});
  rig.step(0);
  EXPECT_THAT(rig.get("norm.running_mean"), Pointwise(FloatNear(1e-6F), {1.0F, 6.5F}));
  EXPECT_THAT(rig.get("norm.running_var"), Pointwise(FloatNear(1e-6F), {1.5F, 9.5F}));
}

TEST_P(Operator, BatchNormWithNoMomentumTracksThePlainAverage) {
  const GraphText graph{{1}, R"({"name": "norm", "op": "batch_norm", "momentum": null})", {}, 1};
  Rig rig(graph.model(), {GetParam(), 2});
  for (const float mean : {1.0F, 2.0F, 9.0F}) {
    rig.set_input("image", {mean - 1, mean + 1});
    rig.step(0);
  }
  EXPECT_FLOAT_EQ(rig.get("norm.running_mean").front(), 4);
  EXPECT_FLOAT_EQ(rig.get("norm.running_var").front(), 2);
}

TEST_P(Operator, NormalDrawsHaveTheirMoments) {
  const auto mean_of = [&](const std::string& layer, const std::string& loss) {
    GraphText graph{{3, 100, 100}, R"({"op": "randn_like"}, {"op": "prelu"}, )" + layer};
    graph.other_loss = R"({"target": 0, "op": ")" + loss + "\"}";
    Rig rig(graph.model(), {GetParam(), 4});
    rig.set("1.weight", {1});
    return rig.step(0);
  };
  EXPECT_NEAR(mean_of(R"({"op": "scale", "offset": 10})", "l1"), 10, 0.01);
  EXPECT_NEAR(mean_of(R"({"op": "scale"})", "mse"), 1, 0.02);
  EXPECT_NEAR(mean_of(R"({"op": "pow", "exponent": 2})", "mse"), 3, 0.1);
}

/// Two classes from one pixel of value 0, so that the logits are the biases, which start at 0.
class BiasRig : public Rig {
 public:
  BiasRig(Backend backend, const std::string& optimizer, const Values& labels,
          const std::string& loss_attributes = "")
      : Rig(GraphText{{1, 1, 1},
                      R"({"name": "a", "op": "conv2d", "out_channels": 2, "kernel_size": 1})",
                      {1, 1},
                      2,
                      optimizer,
                      loss_attributes}
                .model(),
            {backend, static_cast<int>(labels.size())}) {
    set("a.bias", {0, 0});
    set_input("image", Values(labels.size(), 0));
    set_input("mask", labels);
  }
};

/// The second bias's gradient when it is `bias`, the first is `-bias`, and the label is 0.
double slope_at(double bias) { return 1 / (1 + std::exp(-2 * bias)); }

TEST_P(Operator, CrossEntropyWeighsClassesAndSkipsIgnoredLabels) {
  BiasRig rig(GetParam(), R"({"op": "sgd"})", {0, 1, 255}, R"(, "weight": [1, 3], "factor": 2)");
  rig.set("a.bias", {0, 1});
  EXPECT_NEAR(rig.step(0), 2 * (softplus(1) + 3 * softplus(-1)) / 4, 1e-6);
  rig.set_input("mask", {255, 255, 255});
  EXPECT_EQ(rig.step(1), 0);
  EXPECT_EQ(rig.get("a.bias"), (Values{0, 1}));
}

TEST_P(Operator, SgdWithMomentumDampeningAndDecay) {
  BiasRig rig(GetParam(),
              R"({"op": "sgd", "momentum": 0.5, "dampening": 0.25, "weight_decay": 0.1})", {0});
  rig.step(1);
  rig.step(1);
  const double velocity = 0.5 * 0.5 + 0.75 * (slope_at(-0.5) + 0.1 * -0.5);
  EXPECT_NEAR(rig.get("a.bias")[1], -0.5 - velocity, 1e-6);
}

TEST_P(Operator, SgdWithNesterovMomentum) {
  BiasRig rig(GetParam(), R"({"op": "sgd", "momentum": 0.5, "nesterov": true})", {0});
  rig.step(1);
  EXPECT_NEAR(rig.get("a.bias")[1], -(0.5 + 0.5 * 0.5), 1e-6);
}

TEST_P(Operator, AdamCorrectsItsBias) {
  for (const bool amsgrad : {false, true}) {
    BiasRig rig(GetParam(),
                std::string(R"({"op": "adam", "betas": [0.5, 0.75], "eps": 0.125, "amsgrad": )") +
                    (amsgrad ? "true}" : "false}"),
                {0});
    rig.step(1);
    const double first = -0.5 / (0.5 + 0.125);
    EXPECT_NEAR(rig.get("a.bias")[1], first, 1e-6);
    rig.step(1);
    const double mean = (0.25 * 0.5 + 0.5 * slope_at(first)) / (1 - 0.5 * 0.5);
    const double square = amsgrad ? 0.0625 : 0.75 * 0.0625 + 0.25 * std::pow(slope_at(first), 2);
    EXPECT_NEAR(rig.get("a.bias")[1],
                first - mean / (std::sqrt(square / (1 - 0.75 * 0.75)) + 0.125), 1e-6);
  }
}

TEST_P(Operator, ABadLossChangesNoState) {
  for (const char* optimizer : {R"({"op": "adam"})", R"({"op": "sgd", "momentum": 0.9})"}) {
    GraphText graph = small_unet();
    graph.optimizer = optimizer;
    Rig rig(graph.model(), {GetParam(), 2, 2048, 0.3, 0.3});
    rig.step(0.01);
    const auto before = rig.all_state();
    rig.set_input("image", {std::nanf("")});
    EXPECT_TRUE(std::isnan(rig.step(0.01)));
    EXPECT_EQ(rig.all_state(), before);
  }
}

}  // namespace
}  // namespace ooc::test
