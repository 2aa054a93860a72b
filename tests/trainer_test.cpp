// The public API, from graph file to weights file.
#include <gmock/gmock.h>

#include <cmath>

#include "storage/safetensors.h"
#include "tests/support/rig.h"
#include "tests/support/training.h"

namespace ooc::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Trains : public ApiTest {
 protected:
  /// Five samples of one pixel, of value 1 to 5, with the given labels.
  GraphText five_pixels(const std::vector<double>& labels, const std::string& train) {
    std::filesystem::remove(folder / "data.h5");  // An earlier trainer may still have it open.
    write_hdf5(folder / "data.h5",
               {{"image", {5, 1, 1, 1}, {1, 2, 3, 4, 5}}, {"mask", {5, 1, 1}, labels}});
    GraphText graph{
        {1, 1, 1}, R"({"op": "conv2d", "out_channels": 2, "kernel_size": 1})", {1, 1}, 2};
    graph.optimizer = R"({"op": "sgd", "lr": 0})";
    graph.more_keys = R"(, "data": {"train": "data.h5"}, "train": )" + train;
    return graph;
  }
};

INSTANTIATE_TEST_SUITE_P(, Trains, testing::Values(Backend::cpu, Backend::cuda), backend_name);

TEST_P(Trains, AndLearnsRoadScenes) {
  GraphText graph = small_unet();
  graph.optimizer = R"({"op": "adam", "lr": 0.01})";
  options.batch_size = 4;
  Trainer trainer(load(graph), options);
  const std::vector<double> curve = losses(trainer, 60);
  EXPECT_LT(curve.back(), curve.front() / 5);
}

TEST_P(Trains, AShortLastBatchAtTheMinimumBudgetsAsInCore) {
  GraphText text = small_unet();
  text.optimizer = R"({"op": "sgd", "lr": 0.01, "momentum": 0.9})";
  text.more_keys = R"(, "data": {"train": "data.h5"}, "train": {"batch_size": 2, "epochs": 2})";
  const Values pixels = random_values(Shape{3, 32, 24, 3}.elements(), 0);
  std::vector<double> labels(pixels.size() / 3);
  for (std::size_t i = 0; i < labels.size(); ++i) labels[i] = static_cast<double>(i / 7 % 3 == 0);
  write_hdf5(folder / "data.h5", {{"image", {3, 3, 32, 24}, {pixels.begin(), pixels.end()}},
                                  {"mask", {3, 32, 24}, labels}});
  const Graph graph = load(text);
  Trainer in_core(graph, options);
  use_minimum_budgets(graph);
  Trainer squeezed(graph, options);
  EXPECT_GT(squeezed.summary().traffic.disk_write, 0);
  ASSERT_EQ(squeezed.planned_steps(), 4);
  for (int step = 0; step < 4; ++step) {
    const StepResult expected = in_core.step();
    EXPECT_NEAR(squeezed.step().loss, expected.loss, 2e-5 * expected.loss);
    EXPECT_EQ(expected.epoch, 1 + step / 2);
  }
}

TEST_P(Trains, EachEpochSeesEverySampleOnceInANewOrder) {
  Trainer in_order(load(five_pixels({0, 0, 0, 0, 0}, R"({"shuffle": false})")), options);
  const std::vector<double> each = losses(in_order, 5);
  EXPECT_EQ(losses(in_order, 5), each);

  Trainer shuffled(load(five_pixels({0, 0, 0, 0, 0}, "{}")), options);
  const std::vector<double> first = losses(shuffled, 5);
  const std::vector<double> second = losses(shuffled, 5);
  EXPECT_NE(first, second);
  EXPECT_THAT(first, testing::UnorderedElementsAreArray(each));
  EXPECT_THAT(second, testing::UnorderedElementsAreArray(each));

  Trainer batched(load(five_pixels({0, 0, 0, 0, 0}, R"({"shuffle": false, "batch_size": 3})")),
                  options);
  EXPECT_NEAR(batched.step().loss, (each[0] + each[1] + each[2]) / 3, 1e-6);
  EXPECT_NEAR(batched.step().loss, (each[3] + each[4]) / 2, 1e-6);
}

TEST_P(Trains, AStepAveragesItsBatchesAndEndsWithItsEpoch) {
  Trainer singly(load(five_pixels({0, 1, 0, 1, 0}, R"({"shuffle": false})")), options);
  const std::vector<double> each = losses(singly, 5);
  const std::string train = R"({"shuffle": false, "accumulate": 3, "epochs": 2})";
  Trainer trainer(load(five_pixels({0, 1, 0, 1, 0}, train)), options);
  EXPECT_EQ(trainer.planned_steps(), 4);
  const auto first = testing::DoubleNear((each[0] + each[1] + each[2]) / 3, 1e-6);
  EXPECT_THAT(losses(trainer, 3),
              ElementsAre(first, testing::DoubleNear((each[3] + each[4]) / 2, 1e-6), first));
}

TEST_P(Trains, ABadSecondBatchUndoesTheFirstOnesStatistics) {
  write_hdf5(folder / "data.h5",
             {{"image", {2, 1, 1, 2}, {1, 2, 3e38, 3e38}}, {"mask", {2, 1, 2}, {0, 1, 0, 1}}});
  GraphText graph{{1, 1, 2},
                  R"({"op": "scale", "factor": 10}, {"op": "batch_norm"},
                     {"op": "conv2d", "out_channels": 2, "kernel_size": 1})",
                  {1, 2},
                  2};
  graph.more_keys =
      R"(, "data": {"train": "data.h5"}, "train": {"shuffle": false, "accumulate": 2})";
  Trainer trainer(load(graph), options);
  trainer.save_weights(folder / "before");
  EXPECT_THROW(trainer.step(), RunError);
  trainer.save_weights(folder / "after");
  EXPECT_EQ(read_text(folder / "after"), read_text(folder / "before"));
}

TEST_P(Trains, DropoutKeepsItsShareAndTheMeanAndDrawsAnewForEachBatchAndSeed) {
  // Against a target of 0, a kept 1 costs (1 / 0.75)^2.
  write_hdf5(folder / "data.h5", {{"image", {1, 4, 100, 100}, std::vector<double>(40000, 1)},
                                  {"mask", {1}, {0}},
                                  {"zeros", {1, 4, 100, 100}, std::vector<double>(40000, 0)}});
  GraphText graph{{4, 100, 100}, R"({"op": "prelu"}, {"op": "dropout", "p": 0.25})"};
  graph.more_inputs = R"(, "zeros": {"shape": [4, 100, 100]})";
  graph.other_loss = R"({"op": "mse", "target": "zeros"})";
  graph.more_keys = R"(, "data": {"train": "data.h5"})";
  Trainer trainer(load(graph), options);
  const std::vector<double> drawn = losses(trainer, 2);
  EXPECT_THAT(drawn, testing::Each(testing::DoubleNear(1 / 0.75, 0.015)));
  EXPECT_NE(drawn[0], drawn[1]);
  EXPECT_EQ(Trainer(load(graph), options).step().loss, drawn[0]);
  options.seed = 1;
  EXPECT_NE(Trainer(load(graph), options).step().loss, drawn[0]);
}

TEST_P(Trains, ABadLabelIsFoundBeforeTheFirstStep) {
  const Graph graph = load(five_pixels({0, 1, 0, 1, 9}, R"({"shuffle": false})"));
  options.steps = 1;
  EXPECT_THAT(input_error_of([&] { Trainer(graph, options); }),
              HasSubstr("sample 4 has the label 9"));
}

TEST_P(Trains, WeightsDependOnTheSeedAndSurviveARoundTripAtAnotherBudget) {
  const Graph graph = load(small_unet());
  Trainer(graph, options).save_weights(folder / "seed0");
  options.seed = 1;
  Trainer trainer(graph, options);
  trainer.save_weights(folder / "seed1");
  EXPECT_NE(read_text(folder / "seed0"), read_text(folder / "seed1"));
  losses(trainer, 2);
  trainer.save_weights(folder / "trained");

  const TensorFile file = open_safetensors(folder / "trained");
  EXPECT_THAT(file.tensors.at("b.weight").dims, ElementsAre(16, 8, 3, 3));
  EXPECT_THAT(file.tensors.at("up.weight").dims, ElementsAre(16, 8, 2, 2));
  std::int64_t batches = 0;
  file.read("a.norm.num_batches_tracked", 0, std::span(&batches, 1));
  EXPECT_EQ(batches, 2);

  use_minimum_budgets(graph);
  Trainer(graph, options).save_weights(folder / "seed1 again");
  EXPECT_EQ(read_text(folder / "seed1 again"), read_text(folder / "seed1"));
  options.weights = folder / "trained";
  Trainer(graph, options).save_weights(folder / "copy");
  EXPECT_EQ(read_text(folder / "copy"), read_text(folder / "trained"));
}

TEST_P(Trains, FiltersAreStoredInPyTorchsOrder) {
  // Weight [1][0][0][1] alone meets the 7, at channel 0 and column 1, so the logits are 0 and 7.
  write_hdf5(folder / "data.h5", {{"image", {1, 2, 1, 2}, {0, 7, 3, 0}}, {"mask", {1, 1, 1}, {0}}});
  GraphText graph{{2, 1, 2},
                  R"({"op": "conv2d", "out_channels": 2, "kernel_size": [1, 2], "bias": false})",
                  {1, 1},
                  2};
  graph.more_keys = R"(, "data": {"train": "data.h5"})";
  SafetensorsWriter file(folder / "w", {{"0.weight", {kFloat32, {2, 2, 1, 2}}}});
  Values weights{0, 0, 0, 0, 0, 1, 0, 0};
  file.write("0.weight", 0, std::span(weights));
  file.commit();
  options.weights = folder / "w";
  EXPECT_NEAR(Trainer(load(graph), options).step().loss, std::log1p(std::exp(7.0)), 1e-5);
}

TEST_P(Trains, WeightsOfAnotherGraphAreRefused) {
  Trainer(load(small_unet()), options).save_weights(folder / "w");
  options.weights = folder / "w";
  const auto error_with = [&](const std::string& from, const std::string& to) {
    GraphText graph = small_unet();
    graph.layers.replace(graph.layers.find(from), from.size(), to);
    return input_error_of([&] { Trainer(load(graph), options); });
  };
  EXPECT_THAT(error_with(R"("head")", R"("heads")"),
              HasSubstr(R"("heads.weight". Unexpected in the file (2): "head.bias")"));
  EXPECT_THAT(error_with("16", "12"), HasSubstr("([16] in the file, [12] in the graph)"));
  EXPECT_THAT(error_with(R"("head")", R"("head", "bias": false)"),
              HasSubstr(R"(Unexpected in the file (1): "head.bias")"));
}

TEST_P(Trains, ADivergedStepThrowsAndKeepsTheWeights) {
  GraphText graph = small_unet();
  graph.optimizer = R"({"op": "sgd", "lr": 1e30})";
  Trainer trainer(load(graph), options);
  trainer.step();
  trainer.save_weights(folder / "before");
  EXPECT_THROW(trainer.step(), RunError);
  trainer.save_weights(folder / "after");
  EXPECT_EQ(read_text(folder / "after"), read_text(folder / "before"));
}

TEST_P(Trains, WithVoidLabelsThatNoLossReads) {
  GraphText graph = five_pixels({0, 1, 255, 1, 0}, "{}");
  graph.layers = R"({"op": "conv2d", "out_channels": 1, "kernel_size": 1})";
  graph.other_loss = R"({"op": "mse", "target": "image"})";
  EXPECT_GT(Trainer(load(graph), options).step().loss, 0);
}

}  // namespace
}  // namespace ooc::test
