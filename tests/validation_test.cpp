// Scores, schedules, and what is done to samples at random.
#include <gmock/gmock.h>

#include <cmath>

#include "formats/json/json_file.h"
#include "model/rate_schedule.h"
#include "storage/safetensors.h"
#include "tests/support/training.h"
#include "train/scores.h"

namespace ooc::test {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

using Validates = ApiTest;
INSTANTIATE_TEST_SUITE_P(, Validates, testing::Values(Backend::cpu, Backend::cuda), backend_name);

TEST_P(Validates, OverAllPixelsOfAllBatchesButTheIgnored) {
  // The scores are -x and x, so a positive pixel is class 1. Dropout must be off.
  write_hdf5(folder / "data.h5", {{"image", {3, 1, 1, 2}, {1, 1, -1, 1, -1, -1}},
                                  {"mask", {3, 1, 2}, {1, 0, 0, 1, 0, 255}}});
  GraphText graph{
      {1, 1, 2},
      R"({"op": "conv2d", "out_channels": 2, "kernel_size": 1, "bias": false}, {"op": "dropout"})",
      {1, 2}};
  graph.classes = 2;
  graph.optimizer = R"({"op": "sgd", "lr": 0})";
  graph.more_keys =
      R"(, "data": {"train": "data.h5", "validation": "data.h5"}, "train": {"batch_size": 2})";
  SafetensorsWriter file(folder / "w", {{"0.weight", {kFloat32, {2, 1, 1, 1}}}});
  std::vector<float> weights{-1, 1};
  file.write("0.weight", 0, std::span(weights));
  file.commit();
  options.weights = folder / "w";
  Trainer trainer(load(graph), options);
  EXPECT_FALSE(trainer.step().validation);
  const StepResult result = trainer.step();
  ASSERT_TRUE(result.validation && result.is_best && !result.validation->psnr);
  const double right = std::log1p(std::exp(-2));
  EXPECT_NEAR(result.validation->loss, (2 * (right + 0.5) + right) / 3, 1e-6);
  EXPECT_DOUBLE_EQ(*result.validation->accuracy, 4 / 5.0);
  EXPECT_DOUBLE_EQ(*result.validation->mean_iou, 2 / 3.0);
  trainer.step();
  EXPECT_FALSE(trainer.step().is_best);
}

TEST_P(Validates, WithoutChangingWhatIsLearned) {
  GraphText graph = small_unet();
  graph.more_keys =
      R"(, "data": {"train": {"image": "images/*.png", "mask": "masks/*.png"}, "fit": "crop", "validation": "synthetic"})";
  write_road_pairs(folder.path(), 2);
  Trainer validating(load(graph), options);
  graph.more_keys.replace(graph.more_keys.find("\"synthetic\""), 11, "null");
  Trainer plain(load(graph), options);
  EXPECT_EQ(losses(validating, 5), losses(plain, 5));
  EXPECT_EQ(weights_of(validating), weights_of(plain));
}

TEST_P(Validates, FlipsAndCropsMoveAnImageAndItsTargetTogether) {
  // The target is the image at twice the size, so the first loss is 0. The second tells crops
  // apart.
  std::vector<double> small(3UL * 3);
  std::vector<double> large(6UL * 6);
  for (int i = 0; i < 3 * 3; ++i) small[i] = i * i;
  for (int i = 0; i < 6 * 6; ++i) large[i] = small[i / 12 * 3 + i % 6 / 2];
  write_hdf5(folder / "data.h5",
             {{"image", {1, 1, 3, 3}, small}, {"large", {1, 1, 6, 6}, large}, {"mask", {1}, {0}}});
  GraphText graph{
      {1, 2, 2},
      R"({"name": "same", "op": "prelu"}, {"name": "up", "op": "upsample", "scale_factor": 2},
                                {"op": "flatten"}, {"op": "linear", "out_features": 1})"};
  graph.more_inputs = R"(, "large": {"shape": [1, 4, 4]})";
  graph.optimizer = R"({"op": "sgd", "lr": 0})";
  graph.more_keys = R"(, "data": {"train": "data.h5", "fit": "crop", "flip": "both"})";
  graph.other_loss = R"({"op": "mse", "input": "up", "target": "large"})";
  Trainer aligned(load(graph), options);
  EXPECT_THAT(losses(aligned, 30), testing::Each(0));
  graph.other_loss = R"({"op": "mse", "target": 0})";
  Trainer varied(load(graph), options);
  const std::vector<double> seen = losses(varied, 150);
  EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), 4 * 4);
}

TEST(Scores, OfNumbersAreAPsnrInTheFilesOwnLevelsOrElseOverlapsOfProbabilities) {
  const std::vector<float> predicted{0.2F, -0.2F, 3, 3};
  const std::vector<float> wanted{0, 0, 1, 1};
  Scores picture({{.deviation = {0.5}}}, 1, false);
  picture.add(std::span(predicted).first(2), std::span(wanted).first(2));
  EXPECT_NEAR(*picture.result(0).overall.psnr, 20, 1e-6);
  Scores mask({{}, OutputMeaning::Form::logits}, 1, false);
  mask.add(predicted, wanted);
  EXPECT_DOUBLE_EQ(*mask.result(0).overall.mean_iou, (1 / 2.0 + 2 / 3.0) / 2);
}

/// Over 6 epochs of 2 steps, at each epoch's first step. The losses only rise after the second.
std::vector<double> rates_of(const std::string& schedule) {
  const RateSchedule rates(
      parse_json(R"({"op": "sgd", "lr": 1, "schedule": )" + schedule + "}", "test"));
  Plateau plateau;
  std::vector<double> result;
  for (int epoch = 0; epoch < 6; ++epoch) {
    result.push_back(rates.rates({2 * epoch, epoch}, {12, 6}, plateau).front());
    rates.end_epoch(std::abs(epoch - 1) + 1, plateau);
  }
  return result;
}

TEST(Schedules, FollowTheirDefinitions) {
  const auto are = [](const std::vector<double>& rates) {
    return Pointwise(DoubleNear(1e-6), rates);
  };
  EXPECT_THAT(rates_of(R"({"op": "step", "step_size": 2, "gamma": 0.5})"),
              are({1, 1, 0.5, 0.5, 0.25, 0.25}));
  EXPECT_THAT(rates_of(R"({"op": "step", "step_size": 5, "interval": "step"})"),
              are({1, 1, 1, 0.1, 0.1, 0.01}));
  EXPECT_THAT(rates_of(R"({"op": "cosine"})"), are({1, 0.933013, 0.75, 0.5, 0.25, 0.066987}));
  EXPECT_THAT(rates_of(R"({"op": "cosine", "T_max": 2, "eta_min": 0.2, "warmup_steps": 2})"),
              are({0.5, 0.6, 0.2, 0.2, 0.2, 0.2}));
  EXPECT_THAT(rates_of(R"({"op": "warmup", "warmup_steps": 4})"), are({0.25, 0.75, 1, 1, 1, 1}));
  EXPECT_THAT(rates_of(R"({"op": "plateau", "patience": 1})"), are({1, 1, 1, 1, 0.1, 0.1}));
  EXPECT_THAT(
      rates_of(R"({"op": "plateau", "patience": 0, "factor": 0.5, "cooldown": 1, "min_lr": 0.3})"),
      are({1, 1, 1, 0.5, 0.5, 0.3}));
  EXPECT_THAT(input_error_of([] { rates_of(R"({"op": "cosin"})"); }),
              testing::HasSubstr("Did you mean \"cosine\"?"));
}

}  // namespace
}  // namespace ooc::test
