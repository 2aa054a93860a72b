// The public API in several processes, which here are threads.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "runtime/launch.h"
#include "tests/support/rig.h"
#include "tests/support/thread_group.h"
#include "tests/support/training.h"

namespace ooc::test {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::HasSubstr;
using testing::Pointwise;

/// Nine training samples in batches of 4, so that the last has one.
class Processes : public ApiTest {
 protected:
  Processes() {
    options.on_notice = {};
    write_road_pairs(folder.path(), 9);
    text.layers =
        R"({"op": "conv2d", "out_channels": 16, "kernel_size": 3, "padding": 1, "bias": false},
                     {"op": "batch_norm"}, {"op": "gelu"}, {"op": "dropout", "p": 0.2},
                     {"op": "conv2d", "out_channels": 3, "kernel_size": 5, "padding": 2})";
    text.optimizer = R"({"op": "adam", "lr": 0.01, "eps": 1e-4})";
    text.more_keys = R"(, "data": {"train": {"image": "images/*.png", "mask": "masks/*.png"},
        "validation": {"image": "images/*.png", "mask": "masks/*.png"}, "fit": "crop", "flip": "both"},
        "train": {"batch_size": 4, "accumulate": 2, "clip_grad_norm": 0.1, "epochs": 4})";
  }

  /// Each step's loss, and each validation's figures.
  static std::vector<double> figures_of(Trainer& trainer, int steps) {
    std::vector<double> figures;
    for (int step = 0; step < steps; ++step) {
      const StepResult result = trainer.step();
      figures.push_back(result.loss);
      if (result.validation)
        figures.insert(figures.end(), {result.validation->loss, *result.validation->accuracy / 10});
    }
    return figures;
  }

  GraphText text = small_unet();
};
INSTANTIATE_TEST_SUITE_P(, Processes, testing::Values(Backend::cpu, Backend::cuda), backend_name);

TEST_P(Processes, TrainAndValidateAsOneDoesAndResumeInAnyNumber) {
  const Graph graph = load(text);
  Trainer alone(graph, options);
  const std::vector<double> first = figures_of(alone, 4);
  const std::vector<double> rest = figures_of(alone, 4);
  options.device_memory = Budget(256 * kKiB);
  run_as_processes(3, [&](int /*rank*/) {
    Trainer trainer(graph, options);
    EXPECT_THAT(trainer.summary().shares, testing::ElementsAre(2, 1, 1));
    EXPECT_LT(trainer.summary().optimizer_bytes, 0.4 * alone.summary().optimizer_bytes);
    EXPECT_THAT(figures_of(trainer, 4), Pointwise(DoubleNear(2e-5), first));
    trainer.save_checkpoint(folder / "three.h5");
  });
  options.resume = folder / "three.h5";
  options.shares = {1, 3};
  for (const int count : {2, 1}) {
    run_as_processes(count, [&](int /*rank*/) {
      Trainer trainer(graph, options);
      EXPECT_EQ(trainer.summary().shares.back(), count == 2 ? 3 : 4);
      EXPECT_THAT(figures_of(trainer, 4), Pointwise(DoubleNear(2e-5), rest));
    });
  }
}

TEST_P(Processes, PredictAsOneDoes) {
  const Graph graph = load(text);
  Trainer(graph, options).save_weights(folder / "weights");
  options.weights = folder / "weights";
  options.batch_size = 4;
  for (const int count : {1, 3}) {
    run_as_processes(count, [&](int /*rank*/) {
      for (const char* output : {"{}.h5", "{}"}) {
        Predictor predictor(graph, {folder / "images"},
                            folder / fmt::format(fmt::runtime(output), count), options);
        while (predictor.samples_done() < predictor.samples()) predictor.step();
      }
    });
  }
  EXPECT_THAT(read_hdf5(folder / "3.h5", "output").values,
              Pointwise(DoubleNear(1e-5), read_hdf5(folder / "1.h5", "output").values));
  for (int sample = 0; sample < 9; ++sample) {
    EXPECT_TRUE(std::filesystem::exists(folder / fmt::format("3/{}.png", sample)));
  }
}

TEST_P(Processes, ASessionGivesWholeOutputsAndGradientsAndSavesAmidAStep) {
  text.layers += R"(, {"name": "last", "op": "tanh"})";
  const Graph graph = load(text);
  const std::vector<StepSpec> steps{{.outputs = {"last"}}};
  const auto step = [&](Session& session) {
    for (const InputSpec& input : text.model().inputs)
      session.feed(input.name, random_input(input, 4));
    return session.step();
  };
  Session alone(graph, options, steps);
  step(alone);
  const std::string weight = alone.parameter_names().front();
  const Values output = alone.output("last").values;
  const Values gradient = alone.gradient(weight).values;
  step(alone);
  const Values trained = alone.parameter(weight).values;
  run_as_processes(3, [&](int /*rank*/) {
    Session session(graph, options, steps);
    step(session);
    EXPECT_LT(distance(session.output("last").values, output), 1e-5 * norm(output));
    EXPECT_LT(distance(session.gradient(weight).values, gradient), 1e-4 * norm(gradient));
    session.save_checkpoint(folder / "amid.h5");
  });
  options.resume = folder / "amid.h5";
  run_as_processes(2, [&](int /*rank*/) {
    Session session(graph, options, steps);
    step(session);
    EXPECT_LT(distance(session.parameter(weight).values, trained), 1e-5 * norm(trained));
  });
}

TEST_P(Processes, OneBadLossLeavesAllUnchanged) {
  const Graph graph =
      Graph::parse(R"({"inputs": {"image": {"shape": [3, 4, 4]}, "mask": {"shape": [64, 4, 4]}},
      "layers": [{"name": "a", "op": "conv2d", "out_channels": 64, "kernel_size": 1}],
      "loss": {"op": "mse", "target": "mask"}, "optimizer": {"op": "adam"}, "train": {"batch_size": 2}})");
  run_as_processes(2, [&](int /*rank*/) {
    Session session(graph, options);
    const Values before = session.parameter("a.weight").values;
    Values images(std::size_t{2} * 3 * 4 * 4, 1);
    images.back() = 1e30F;
    session.feed("image", images);
    session.feed("mask", Values(std::size_t{2} * 64 * 4 * 4));
    EXPECT_THROW(session.step(), RunError);
    EXPECT_EQ(session.parameter("a.weight").values, before);
    images.back() = 1;
    session.feed("image", images);
    session.step();
    EXPECT_NE(session.parameter("a.weight").values, before);
  });
}

TEST_P(Processes, ThatDifferAreRefusedByName) {
  const Graph graph = load(text);
  const auto failures_with = [&](const std::function<void(Options&)>& change) {
    return failures_as_processes(2, [&](int rank) {
      Options own = options;
      if (rank == 1) change(own);
      Trainer(graph, own).step();
    });
  };
  EXPECT_THAT(failures_with([](Options& own) { own.batch_size = 3; }),
              Each(HasSubstr("0 and 1 differ in their model")));
  EXPECT_THAT(failures_with([](Options& own) { own.seed = 7; }), Each(HasSubstr("their seed")));
  EXPECT_THAT(failures_with([](Options& own) { own.device_memory = Budget(1); }),
              Each(HasSubstr("in process 1, the device memory budget")));
  EXPECT_THAT(failures_as_processes(2,
                                    [&](int rank) {
                                      Session session(graph, options);
                                      for (const InputSpec& input : text.model().inputs) {
                                        Values values = random_input(input, 4);
                                        if (rank == 1) std::ranges::reverse(values);
                                        session.feed(input.name, values);
                                      }
                                      session.step();
                                    }),
              Each(HasSubstr("differ in their batch of")));
  EXPECT_THAT(failures_with([](Options& own) {
                own.shares = {3, 1};
              }),
              Each(HasSubstr("differ in their")));
}

TEST_P(Processes, ACallByOneAloneIsNamed) {
  const Graph graph = load(text);
  EXPECT_THAT(failures_as_processes(2,
                                    [&](int rank) {
                                      Trainer trainer(graph, options);
                                      if (rank == 0) trainer.save_weights(folder / "weights");
                                      trainer.step();
                                    }),
              Each(HasSubstr("is in another call")));
}

TEST(ProcessGroups, OneThatEndsEarlyAnswersUntilAllHaveEnded) {
  run_as_processes(3, [](int rank) {
    ProcessGroup& processes = current_processes();
    for (int call = 0; call < rank; ++call) {
      EXPECT_THAT([&] { processes.gather("late"); },
                  testing::ThrowsMessage<RunError>(HasSubstr("process 0 has come to its end")));
    }
    processes.finish();
  });
}

}  // namespace
}  // namespace ooc::test
