// What attention, the projected loss and bf16 must save. tiling_test.cpp checks their numbers.
#include <fmt/format.h>

#include "tests/support/training.h"

namespace ooc::test {
namespace {

GraphText decoder(int length, int classes, const std::string& attention) {
  return {{length, 32},
          fmt::format(R"({{"name": "q", "op": "linear", "out_features": 32}},
                         {{"op": "attention", "inputs": ["q", "q", "q"]{}}},
                         {{"op": "linear", "out_features": {}}},
                         {{"op": "permute", "dims": [1, 0]}})",
                      attention, classes),
          {length},
          classes};
}

using Transformers = ApiTest;
INSTANTIATE_TEST_SUITE_P(, Transformers, testing::Values(Backend::cpu, Backend::cuda),
                         backend_name);

TEST_P(Transformers, NeitherScoresNorLogitsExistWhole) {
  constexpr Bytes kEither = Bytes{16384} * 16384 * sizeof(float);
  const Network network = build_training_step(decoder(16384, 16384, "").model(), 1);
  for (const Node& node : network.program.nodes)
    EXPECT_LT(node.shapes.back().bytes(), kEither / 100) << node.op->name();
  EXPECT_LT(plan(load(decoder(16384, 16384, "")), options).device_bytes, kEither / 4);
}

TEST_P(Transformers, AWindowSkipsTheBlocksThatItHides) {
  options.device_memory = Budget(4 * kMiB);
  const PlanSummary all = plan(load(decoder(16384, 3, "")), options);
  const PlanSummary near = plan(load(decoder(16384, 3, R"(, "window": 256)")), options);
  EXPECT_LT(near.tasks, all.tasks);
  EXPECT_LT(near.predicted_in_core_seconds, all.predicted_in_core_seconds / 4);
}

TEST_P(Transformers, Bf16StaysCloseToFp32AndShrinksAConvolutionalNetworkToo) {
  for (const GraphText& text : {decoder(40, 5, R"(, "is_causal": true)"), small_unet()}) {
    std::vector<std::vector<double>> runs;
    for (const Precision precision : {Precision::fp32, Precision::bf16}) {
      options.precision = precision;
      Trainer trainer(load(text), options);
      runs.push_back(losses(trainer, 3));
    }
    EXPECT_NE(runs[0], runs[1]);
    for (int step = 0; step < 3; ++step)
      EXPECT_NEAR(runs[1][step], runs[0][step], 0.005 * runs[0][step]);
  }
  GraphText large = small_unet();
  large.image = {3, 2048, 2048};
  large.mask = {2048, 2048};
  options.device_memory = Budget(64 * kMiB);
  const auto traffic = [&](Precision precision) {
    options.precision = precision;
    return static_cast<double>(plan(load(large), options).traffic.to_device);
  };
  EXPECT_LT(traffic(Precision::bf16), 0.8 * traffic(Precision::fp32));
}

}  // namespace
}  // namespace ooc::test
