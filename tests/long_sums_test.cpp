// Reductions over many terms. Equal terms are the worst case, since their roundings never cancel.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>

#include "tests/support/backends.h"
#include "tests/support/graphs.h"
#include "tests/support/rig.h"

namespace ooc::test {
namespace {

constexpr double kSumTolerance = 1e-5;
/// A filter's gradient adds up the parts of its tiles as floats.
constexpr double kFilterTolerance = 1e-4;

/// The stand-in for a GPU is slow, so it gets the fewest.
int term_count(Backend backend) {
  const char* wanted = std::getenv("OOC_TERMS");  // NOLINT(concurrency-mt-unsafe)
  if (wanted != nullptr) return std::stoi(wanted);
  return backend == Backend::cpu ? 2'000'000 : 100'000;
}

/// A network whose loss and gradients are means over an image.
struct MeanOverImage {
  std::string layers;  ///< SIDE stands for the image's.
  std::string loss = R"("mse", "target": 0.3)";
  int channels = 1;
};

struct StepOutcome {
  double loss = 0;
  std::map<std::string, Values> changes;  ///< By parameter.
};

/// One step on an image that repeats 2 x 2 pixels, so that its side changes nothing but rounding.
StepOutcome step_on_pattern(const MeanOverImage& network, int side, const Conditions& conditions) {
  GraphText graph{{network.channels, side, side}, network.layers, {side, side}, 2};
  for (std::size_t place = 0; (place = graph.layers.find("SIDE")) != std::string::npos;) {
    graph.layers.replace(place, 4, std::to_string(side));
  }
  graph.other_loss = R"({"op": )" + network.loss + "}";
  Rig rig(graph.model(), conditions);
  Values image(std::size_t{1} * side * side * network.channels);
  for (std::size_t i = 0; i < image.size(); ++i) {
    const std::size_t pixel = i / network.channels;
    image[i] = std::array{1.1F, 0.7F, 1.3F, -0.9F}[pixel / side % 2 * 2 + pixel % 2];
  }
  rig.set_input("image", image);
  if (network.loss.find("mask") != std::string::npos) {
    rig.set_input("mask", Values(image.size() / network.channels, 1));
  }
  const std::map<std::string, Values> before = rig.all_state();
  StepOutcome outcome{rig.step(100)};
  for (const StateSpec& spec : rig.state()) {
    if (spec.kind != StateSpec::Kind::parameter) continue;
    Values& change = outcome.changes[spec.name] = rig.get(spec.name);
    std::ranges::transform(change, before.at(spec.name), change.begin(), std::minus<>());
  }
  return outcome;
}

std::string convolution(int outputs, int size, int groups = 1) {
  return fmt::format(R"({{"op": "conv2d", "out_channels": {}, "kernel_size": {}, "groups": {}}})",
                     outputs, size, groups);
}

std::vector<MeanOverImage> means_over_images() {
  const std::string prelu = R"({"op": "prelu"})";
  const std::string one_value = R"({"op": "parameter", "shape": [1, 1, 1], "init": 0.8})";
  return {
      {prelu},
      {prelu, R"("l1", "target": 0.3)"},
      {prelu, R"("bce_with_logits", "target": 0.3)"},
      {prelu + R"(, {"op": "sigmoid"})", R"("bce", "target": 0.3)"},
      {convolution(2, 1), R"("cross_entropy", "target": "mask")"},
      {convolution(2, 1), R"("cross_entropy", "target": "mask", "label_smoothing": 0.1)"},
      {convolution(2, 1), R"("dice", "target": "mask", "smooth": 0)"},
      {prelu + R"(, {"op": "batch_norm"}, {"op": "exp"})"},
      {prelu + R"(, {"op": "group_norm", "num_groups": 1}, {"op": "exp"})"},
      {prelu + R"(, {"op": "global_avg_pool"})"},
      {prelu + R"(, {"op": "mean", "dims": [0, 1, 2]})"},
      {one_value + R"(, {"op": "mul", "inputs": ["image", "0"]})"},
      {one_value + R"(, {"op": "upsample", "size": SIDE})"},
      {one_value + R"(, {"op": "upsample", "size": SIDE, "mode": "bilinear"})"},
      // One for each way to find a filter's gradient.
      {convolution(1, 3)},
      {.layers = convolution(4, 3, 2), .channels = 2},
      {.layers = convolution(4, 3), .channels = 3},
      {.layers = convolution(8, 1), .channels = 8},
      {.layers = convolution(16, 3), .channels = 16},
      {.layers = convolution(16, 5), .channels = 16},
  };
}

OOC_BACKEND_SUITE(LongSums);

TEST_P(LongSums, OverAnImageEqualThoseOverItsPattern) {
  for (const MeanOverImage& network : means_over_images()) {
    const StepOutcome exact = step_on_pattern(network, 6, {Backend::cpu, 1});
    const int side = 2 * static_cast<int>(std::sqrt(term_count(GetParam()) / network.channels) / 2);
    for (const Bytes tile_bytes : {kGiB, Bytes{4} * side * side / 100}) {
      SCOPED_TRACE(fmt::format("{}; {}; tiles of {}", network.layers, network.loss, tile_bytes));
      const StepOutcome found = step_on_pattern(network, side, {GetParam(), 1, tile_bytes});
      EXPECT_NEAR(found.loss, exact.loss, kSumTolerance * exact.loss);
      for (const auto& [name, change] : exact.changes) {
        const bool is_filter =
            network.layers.find("conv2d") != std::string::npos && name.ends_with("weight");
        if (is_filter && GetParam() == Backend::cuda) continue;  // cuDNN and cuBLAS sum those.
        EXPECT_LE(distance(found.changes.at(name), change) / norm(change),
                  is_filter ? kFilterTolerance : kSumTolerance)
            << name;
      }
    }
  }
}

TEST_P(LongSums, OverClasses) {
  constexpr double kLogit = 16.5;
  for (const int classes : {60'000, std::min(term_count(GetParam()), 1 << 24)}) {
    const double others = classes - 1;
    const double loss = std::log1p(others * std::exp(-kLogit));
    const double mean_square = (loss * loss + others * std::pow(loss + kLogit, 2)) / classes;
    const std::vector<std::tuple<std::string, std::string, double>> cases{
        {"identity", R"("cross_entropy", "target": "mask")", loss},
        {"identity", R"("cross_entropy", "target": "mask", "label_smoothing": 0.1)",
         loss + 0.1 * kLogit * others / classes},
        {"softmax", R"("mse", "target": 0)",
         std::exp(-2 * loss) * (1 + others * std::exp(-2 * kLogit)) / classes},
        {"log_softmax", R"("mse", "target": 0)", mean_square},
        {"layer_norm", R"("mse", "target": 0)",
         1 / (1 + 1e-5 * classes * (classes / others) / kLogit / kLogit)}};
    for (const auto& [op, loss_keys, wanted] : cases) {
      GraphText graph{{classes}, R"({"op": "prelu"}, {"op": ")" + op + "\"}", {}, classes};
      graph.other_loss = R"({"op": )" + loss_keys + "}";
      Rig rig(graph.model(), {GetParam(), 1});
      Values logits(classes);
      logits.front() = kLogit;
      rig.set_input("image", logits);
      if (op == "identity") rig.set_input("mask", {0});
      // The sum of exponentials is near 1, so a small loss has the rounding of 1.
      EXPECT_NEAR(rig.step(0), wanted, kSumTolerance * wanted + (op == "identity" ? 1e-7 : 0))
          << op << " over " << classes;
    }
  }
}

TEST_P(LongSums, OverALinearLayersInputsAndInTheNormOfItsGradient) {
  const int features = std::min(term_count(GetParam()) / 8, 1 << 24);
  GraphText graph{{features}, R"({"name": "a", "op": "linear", "out_features": 8, "bias": false})"};
  graph.other_loss = R"({"op": "l1", "target": 0})";
  graph.more_keys = R"(, "train": {"clip_grad_norm": 1})";
  Rig rig(graph.model(), {GetParam(), 1});
  rig.set("a.weight", Values(std::size_t{8} * features, 0.3F));
  rig.set_input("image", Values(features, 1.1F));
  const double sum = double{0.3F} * 1.1F * features;
  const float loss = rig.step(std::sqrt(8.0 * features));
  if (GetParam() == Backend::cpu) {
    EXPECT_NEAR(loss, sum, kSumTolerance * sum);
  }
  EXPECT_NEAR(rig.get("a.weight").back(), 0.3 - 1, kSumTolerance);
}

TEST_P(LongSums, OverAPoolsWindow) {
  const int side = std::min(static_cast<int>(std::sqrt(term_count(GetParam()))), 1024);
  GraphText graph{
      {1, side, side},
      fmt::format(R"({{"op": "prelu"}}, {{"op": "avg_pool2d", "kernel_size": {}}})", side)};
  graph.other_loss = R"({"op": "l1", "target": 0})";
  Rig rig(graph.model(), {GetParam(), 1});
  rig.set_input("image", Values(std::size_t{1} * side * side, 1.1F));
  EXPECT_NEAR(rig.step(0), 1.1, 1.1 * kSumTolerance);
}

}  // namespace
}  // namespace ooc::test
