// Resuming, and what becomes of a checkpoint when the storage fails.
#include <gmock/gmock.h>

#include <cerrno>
#include <nlohmann/json.hpp>

#include "storage/checkpoint.h"
#include "tests/support/command_line.h"
#include "tests/support/faults.h"
#include "tests/support/training.h"

namespace ooc::test {
namespace {

using testing::AllOf;
using testing::AnyOf;
using testing::HasSubstr;

class Checkpoints : public ApiTest {
 protected:
  Checkpoints() { write_road_pairs(folder.path(), 9); }

  /// After a few steps, with its checkpoint saved.
  Trainer started(int steps = 3) {
    Trainer trainer(load(restless_unet()), options);
    losses(trainer, steps);
    trainer.save_checkpoint(path);
    return trainer;
  }

  Trainer resumed(const GraphText& text = restless_unet()) {
    Options again = options;
    again.resume = path;
    return Trainer(load(text), again);
  }

  static std::string run_error_of(const std::function<void()>& action) {
    try {
      action();
    } catch (const RunError& error) {
      return error.what();
    }
    return "no error";
  }

  std::filesystem::path path = folder / "checkpoint.h5";
};

INSTANTIATE_TEST_SUITE_P(, Checkpoints, testing::Values(Backend::cpu, Backend::cuda), backend_name);

TEST_P(Checkpoints, ResumingAfterAnyStepGivesTheSameBits) {
  constexpr int kSteps = 7;
  Trainer unbroken = started(0);
  options.seed = 99;  // The checkpoint's must win.
  double first_rate = 0;
  for (int step = 0; step < kSteps; ++step) {
    const StepResult expected = unbroken.step();
    Trainer trainer = resumed();
    const StepResult found = trainer.step();
    trainer.save_checkpoint(path);
    ASSERT_EQ(std::tuple(found.step, found.epoch, found.loss, found.learning_rate, found.is_best),
              std::tuple(expected.step, expected.epoch, expected.loss, expected.learning_rate,
                         expected.is_best));
    ASSERT_EQ(weights_of(trainer), weights_of(unbroken));
    ASSERT_EQ(trainer.planned_steps(), unbroken.planned_steps());
    if (step == 1) first_rate = found.learning_rate;
    if (step == kSteps - 1) {
      EXPECT_LT(found.learning_rate, first_rate) << "the plateau schedule never acted";
    }
  }
  EXPECT_THAT(notices, HasSubstr("keeps its seed"));
}

TEST_P(Checkpoints, ResumeAtAnotherBudgetAndOnAnotherBackend) {
  Trainer unbroken = started();
  options.backend = Backend::cpu;
  use_minimum_budgets(load(restless_unet()));
  Trainer trainer = resumed();
  EXPECT_GT(trainer.summary().disk_bytes, 0);
  EXPECT_EQ(weights_of(trainer), weights_of(unbroken));
  for (const double expected : losses(unbroken, 2))
    EXPECT_NEAR(trainer.step().loss, expected, 1e-4 * expected);
  EXPECT_THAT(notices, HasSubstr("in rounding"));
}

TEST_P(Checkpoints, AnotherBatchSizeStartsTheEpochAgain) {
  started(3);
  options.batch_size = 1;
  Trainer trainer = resumed();
  EXPECT_THAT(notices, HasSubstr("epoch 2 starts again"));
  EXPECT_EQ(trainer.planned_steps(), 3 + 3 * 4);
  EXPECT_THAT(trainer.step(),
              AllOf(testing::Field(&StepResult::step, 4), testing::Field(&StepResult::epoch, 2)));
}

TEST_P(Checkpoints, AnotherOptimizerCanTakeOnlyTheWeights) {
  Trainer first = started();
  GraphText text = restless_unet();
  text.optimizer = R"({"op": "sgd"})";
  EXPECT_THAT(input_error_of([&] { resumed(text); }),
              AllOf(HasSubstr("another optimizer"), HasSubstr("Options::weights")));
  options.weights = path;
  Trainer trainer(load(text), options);
  EXPECT_EQ(weights_of(trainer), weights_of(first));
}

TEST_P(Checkpoints, AFailedSaveNamesTheCauseAndKeepsTheLastOne) {
  Trainer trainer = started();
  const std::string before = read_text(path);
  trainer.step();
  int failures = 0;
  // HDF5's own writes come first. The program's tests cover those, since HDF5 cannot recover.
  for (int spared = 30;; spared += 3) {
    const Fault fault(Fault::Call::write, "checkpoint.h5", spared % 2 == 0 ? ENOSPC : EIO, spared);
    const std::string error = run_error_of([&] { trainer.save_checkpoint(path); });
    if (!Fault::has_struck()) break;
    ++failures;
    ASSERT_THAT(error, AllOf(HasSubstr("checkpoint.h5"),
                             HasSubstr(spared % 2 == 0 ? "No space left" : "Input/output error")));
    ASSERT_EQ(read_text(path), before);
    ASSERT_FALSE(std::filesystem::exists(folder / "checkpoint.h5.partial"));
  }
  EXPECT_GT(failures, 5);
  trainer.step();
  const Fault fault(Fault::Call::sync, "checkpoint.h5", EIO);
  EXPECT_THAT(run_error_of([&] { trainer.save_checkpoint(path); }),
              HasSubstr("write it to the disk"));
  EXPECT_EQ(resumed().steps_done(), 4);
}

TEST_P(Checkpoints, ShortTransfersAreCompleted) {
  use_minimum_budgets(load(restless_unet()));
  Trainer expected = started(1);
  for (const Fault::Call call : {Fault::Call::read, Fault::Call::write}) {
    const Fault fault(call, folder.path(), Fault::kOnlyShort);
    started(1);
    Trainer trainer = resumed();
    EXPECT_TRUE(Fault::has_struck());
    EXPECT_EQ(weights_of(trainer), weights_of(expected));
  }
}

TEST_P(Checkpoints, AFailedSpillEndsTheRunAndNothingTornIsSaved) {
  use_minimum_budgets(load(restless_unet()));
  started(1);
  const std::string before = read_text(path);
  for (const auto& [call, error, cause] :
       {std::tuple(Fault::Call::write, ENOSPC, "No space left"),
        std::tuple(Fault::Call::read, EIO, "Input/output error"),
        std::tuple(Fault::Call::read, Fault::kEndOfFile, "ends sooner")}) {
    Trainer trainer = resumed();
    {
      const Fault fault(call, "ooc-spill", error, 150);
      EXPECT_THAT(run_error_of([&] { trainer.step(); }),
                  AllOf(HasSubstr("ooc-spill"), HasSubstr(cause)));
    }
    EXPECT_THAT(run_error_of([&] { trainer.save_checkpoint(path); }), HasSubstr("no longer whole"));
    EXPECT_EQ(read_text(path), before);
  }
}

TEST_P(Checkpoints, AFailedReadOfOneIsNamed) {
  started();
  const Fault fault(Fault::Call::read, "checkpoint.h5", EIO, 40);
  try {
    resumed();
    FAIL();
  } catch (const Error& error) {
    EXPECT_THAT(error.what(),
                AllOf(HasSubstr("checkpoint.h5"),
                      AnyOf(HasSubstr("Input/output error"), HasSubstr("unreadable"))));
  }
}

TEST(Checkpoint, DamageIsRefusedOrChangesNothing) {
  const TemporaryFolder folder;
  const std::vector<float> values{1, 2, 3, 4, 5, 6};
  CheckpointWriter writer(folder / "whole.h5", {{"a/b%.weight", {kFloat32, {2, 3}}}}, {},
                          {{"mark", 1234}});
  writer.write("a/b%.weight", std::as_bytes(std::span(values)));
  writer.commit();
  EXPECT_THAT(read_hdf5(folder / "whole.h5", "weights/a%2Fb%25.weight").values,
              testing::ElementsAreArray(values));
  const std::string whole = read_text(folder / "whole.h5");
  int refused = 0;
  for (std::size_t position = 0; position < whole.size(); position += 3) {
    write_text(folder / "bad.h5", whole.substr(0, position));
    ASSERT_THAT(input_error_of([&] { open_checkpoint(folder / "bad.h5"); }),
                HasSubstr("bad.h5: this checkpoint is damaged"));
    std::string flipped = whole;
    flipped[position] = static_cast<char>(flipped[position] ^ 1 << position % 7);
    write_text(folder / "bad.h5", flipped);
    const std::string error = input_error_of([&] {
      const Checkpoint checkpoint = open_checkpoint(folder / "bad.h5");
      std::vector<float> found(6);
      checkpoint.contents.read("a/b%.weight", 0, std::span(found));
      EXPECT_EQ(std::pair(found, checkpoint.progress.number("mark", {})), std::pair(values, 1234.0))
          << position;
    });
    refused += static_cast<int>(error != "no error");
  }
  EXPECT_GT(refused, 100);
}

TEST_P(Checkpoints, OneOfFormatOneResumes) {
  options.resume = beside_tests("../share/checkpoint-format-1.h5");
  Trainer trainer(Graph::load(beside_tests("../share/checkpoint-format-1.json")), options);
  EXPECT_EQ(trainer.steps_done(), 40);
  // What the run that wrote it went on to do.
  const StepResult result = trainer.step();
  EXPECT_EQ(result.epoch, 2);
  EXPECT_EQ(result.learning_rate, 0.005);
  EXPECT_NEAR(result.loss, 0.471917301, 1e-5);
  EXPECT_NEAR(trainer.step().loss, 0.566087663, 1e-5);
}

TEST_P(Checkpoints, EachKindOfFormatOneOpensInTheOtherClient) {
  const Graph graph = Graph::load(beside_tests("../share/checkpoint-format-1.json"));
  options.resume = beside_tests("../share/checkpoint-format-1.h5");
  EXPECT_EQ(Session(graph, options).steps_done(), 40);
  options.resume = beside_tests("../share/session-format-1.h5");
  EXPECT_EQ(Trainer(graph, options).step().step, 3);
}

TEST_P(Checkpoints, OneOfFormatOneFromASessionResumes) {
  options.resume = beside_tests("../share/session-format-1.h5");
  Session session(Graph::load(beside_tests("../share/checkpoint-format-1.json")), options);
  std::vector<float> image(std::size_t{2} * 3 * 8 * 8);
  std::vector<std::int64_t> mask(image.size() / 3);
  for (int i = 0; i < std::ssize(image); ++i) image[i] = static_cast<float>(i % 7);
  for (int i = 0; i < std::ssize(mask); ++i) mask[i] = i % 3;
  session.feed("image", image);
  session.feed("mask", mask);
  EXPECT_EQ(session.steps_done(), 2);
  // What the session that wrote it went on to do.
  EXPECT_NEAR(session.step(), 1.18637705, 1e-5);
  EXPECT_NEAR(session.step(), 1.11258662, 1e-5);
}

}  // namespace
}  // namespace ooc::test
