// What every front end gets from the one engine: groups, schedules, the folder, other sizes and
// hints.
#include <gmock/gmock.h>

#include <future>

#include "formats/metrics_file.h"
#include "ooc/ooc.h"
#include "tests/support/backends.h"
#include "tests/support/graphs.h"
#include "tests/support/rig.h"

namespace ooc::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Graph unet_with(const std::string& optimizer, int rows = 32, const std::string& more_keys = {}) {
  GraphText text = small_unet();
  text.image[1] = text.mask[0] = rows;
  text.optimizer = optimizer;
  text.more_keys = more_keys;
  return Graph::parse(text.json());
}

struct Samples {
  Samples(int count, int rows, int seed)
      : image(random_values(std::size_t{3} * count * rows * 24, seed)), mask(image.size() / 3) {
    for (std::size_t i = 0; i < mask.size(); ++i) mask[i] = static_cast<float>(image[i] > 0);
  }
  double train(Session& session) const {
    session.feed("image", image);
    session.feed("mask", mask);
    return session.step();
  }

  Values image, mask;
};

std::vector<StepResult> rows_in(const std::filesystem::path& folder) {
  std::vector<StepResult> rows;
  EXPECT_TRUE(
      read_metrics(folder / "metrics.csv", [&](const StepResult& row) { rows.push_back(row); }));
  return rows;
}

OOC_BACKEND_SUITE(OneTrainer);

TEST_P(OneTrainer, EachGroupStepsAsAnOptimizerOfItsSettingsWould) {
  const auto after_a_step = [&](const std::string& optimizer, const std::string& parameter) {
    Session session(unet_with(optimizer), {GetParam()});
    Samples(1, 32, 0).train(session);
    return session.parameter(parameter).values;
  };
  const std::string grouped = R"({"op": "sgd", "lr": 0.1, "weight_decay": 0.5, "groups": [
      {"params": ["a"], "lr": 0.3}, {"params": "*.bias", "op": "adam", "weight_decay": 0}]})";
  EXPECT_EQ(after_a_step(grouped, "a.weight"),
            after_a_step(R"({"op": "sgd", "lr": 0.3, "weight_decay": 0.5})", "a.weight"));
  EXPECT_EQ(after_a_step(grouped, "up.bias"),
            after_a_step(R"({"op": "adam", "lr": 0.1})", "up.bias"));
  EXPECT_EQ(after_a_step(grouped, "up.weight"),
            after_a_step(R"({"op": "sgd", "lr": 0.1, "weight_decay": 0.5})", "up.weight"));
  EXPECT_THAT([] { unet_with(R"({"op": "sgd", "groups": {"params": "up.wieght"}})"); },
              testing::ThrowsMessage<InputError>(HasSubstr("up.weight")));
}

TEST(Groups, FollowTheScheduleAndResumeWithTheirRates) {
  const TemporaryFolder folder;
  const Graph graph = unet_with(R"({"op": "sgd", "lr": 0.5, "groups": {"params": "a", "lr": 0.125},
      "schedule": {"op": "step", "step_size": 1, "gamma": 0.5}})");
  Session session(graph, {Backend::cpu});
  session.follow_schedule();
  Samples(1, 32, 0).train(session);
  EXPECT_THAT(session.learning_rates(), ElementsAre(0.5, 0.125));
  session.end_epoch();
  EXPECT_THAT(session.learning_rates(), ElementsAre(0.25, 0.0625));
  session.save_checkpoint(folder / "saved.h5");
  session.set_learning_rate(1);
  session.end_epoch();
  EXPECT_THAT(session.learning_rates(), ElementsAre(1, 0.25));

  Session resumed(graph, {.backend = Backend::cpu, .resume = folder / "saved.h5"});
  EXPECT_THAT(resumed.learning_rates(), ElementsAre(0.25, 0.0625));
  resumed.follow_schedule();
  resumed.end_epoch();
  EXPECT_THAT(resumed.learning_rates(), ElementsAre(0.125, 0.03125));
}

TEST(Folder, ASessionKeepsItAsOocRunDoes) {
  const TemporaryFolder folder;
  const Graph graph =
      unet_with(R"({"op": "adam"})", 32, R"(, "train": {"checkpoint_minutes": 1e-9})");
  Options options{.backend = Backend::cpu, .out = folder / "run"};
  const Samples samples(1, 32, 0);
  Values best;
  {
    Session session(graph, options);
    EXPECT_THAT([&] { Session(graph, options); },
                testing::ThrowsMessage<InputError>(HasSubstr("another run")));
    const double loss = samples.train(session);
    EXPECT_TRUE(session.end_epoch(0.5));
    best = session.parameter("a.weight").values;
    samples.train(session);
    EXPECT_FALSE(session.end_epoch(0.75));
    const std::vector<StepResult> rows = rows_in(*options.out);
    ASSERT_EQ(rows.size(), 2);
    EXPECT_NEAR(rows[0].loss, loss, 1e-8);
    EXPECT_EQ(rows[1].epoch, 2);
    EXPECT_EQ(rows[1].validation->loss, 0.75);
  }
  EXPECT_THAT([&] { Session(graph, options); },
              testing::ThrowsMessage<InputError>(HasSubstr("Options::earlier_run = resume")));
  options.earlier_run = EarlierRun::resume;
  Session session(graph, options);  // From the timed checkpoint.
  EXPECT_EQ(session.steps_done(), 2);
  EXPECT_FALSE(session.end_epoch(0.6));
  session.finish();
  EXPECT_THAT(read_text(*options.out / "report.html"), HasSubstr("Epoch 1 is the best"));
  session.load_weights(*options.out / "best.safetensors");
  EXPECT_EQ(session.parameter("a.weight").values, best);
}

TEST(Groups, TakeTheRateOfACheckpointThatHasNone) {
  const TemporaryFolder folder;
  Session plain(unet_with(R"({"op": "sgd", "lr": 1})"), {Backend::cpu});
  plain.set_learning_rate(0.25);
  plain.save_checkpoint(folder / "saved.h5");
  const Session grouped(unet_with(R"({"op": "sgd", "lr": 1, "groups": {"params": "a"}})"),
                        {.backend = Backend::cpu, .resume = folder / "saved.h5"});
  EXPECT_THAT(grouped.learning_rates(), ElementsAre(0.25, 0.25));
}

TEST(Folder, HasTheLossOfAStepThatWasResumedHalfway) {
  const TemporaryFolder folder;
  const Graph graph = unet_with(R"({"op": "sgd"})", 32, R"(, "train": {"accumulate": 3})");
  Session first(graph, {Backend::cpu});
  const double loss = Samples(1, 32, 0).train(first);
  first.save_checkpoint(folder / "saved.h5");
  Session(graph, {.backend = Backend::cpu, .resume = folder / "saved.h5", .out = folder / "run"})
      .update();
  EXPECT_NEAR(rows_in(folder / "run").at(0).loss, loss, 1e-8);
}

TEST(OtherSizes, ThatTheDiskCannotTakeLeaveEachParameterUnderItsName) {
  const TemporaryFolder folder;
  GraphText text = small_unet();
  text.layers += R"(, {"op": "batch_norm", "momentum": null}, {"name": "last", "op": "prelu"})";
  const Graph graph = Graph::parse(text.json());
  Session session(graph, {Backend::cpu, Budget(kMiB), Budget(2 * kMiB), folder / "spill"});
  write_text(folder / "spill", "not a folder");
  EXPECT_THAT([&] { session.switch_to(graph, 200); },
              testing::ThrowsMessage<InputError>(HasSubstr("spill folder")));
  EXPECT_THAT(session.parameter("last.weight").values, ElementsAre(0.25));
  EXPECT_GT(Samples(1, 32, 0).train(session), 0);
}

TEST(Folder, ATrainerKeepsItAndResumes) {
  const TemporaryFolder folder;
  const Options options{.backend = Backend::cpu,
                        .steps = 2,
                        .out = folder / "run",
                        .earlier_run = EarlierRun::resume};
  for (const int steps : {1, 2}) {
    Trainer trainer(unet_with(R"({"op": "sgd"})"), options);
    EXPECT_EQ(trainer.step().step, steps);
    trainer.finish();
    EXPECT_EQ(rows_in(*options.out).size(), steps);
  }
  EXPECT_THAT(read_text(*options.out / "report.html"), HasSubstr("2 of 2"));
  EXPECT_TRUE(std::filesystem::exists(*options.out / "weights.safetensors"));
}

TEST_P(OneTrainer, OtherSizesTrainAsFreshSessionsFromCheckpointsDo) {
  const std::string optimizer = R"({"op": "adam", "eps": 0.1})";
  const std::string accumulates = R"(, "train": {"accumulate": 2})";
  const std::array sizes{std::pair(1, 32), std::pair(3, 32),  std::pair(2, 128),
                         std::pair(1, 32), std::pair(2, 128), std::pair(3, 8)};
  const TemporaryFolder folder;
  Options options{.backend = GetParam(), .spill_dir = folder.path()};
  std::vector<double> expected;
  for (const auto& [count, rows] : sizes) {
    options.batch_size = count;
    Session fresh(unet_with(optimizer, rows, accumulates), options);
    expected.push_back(Samples(count, rows, rows).train(fresh));
    fresh.save_checkpoint(options.resume.emplace(folder / "between.h5"));
  }
  options.resume.reset();
  options.batch_size = 2;
  const PlanSummary most = Session(unet_with(optimizer, 128, accumulates), options).summary();
  options.batch_size = 1;
  // The state is on the disk, on the host with the batches on the disk, and on the host with them.
  for (const Bytes room : {Bytes{0}, 192 * kKiB, kGiB}) {
    options.device_memory = Budget(room == kGiB ? room : 2 * most.minimum_device_bytes);
    options.host_memory = Budget(most.minimum_host_bytes + room);
    Session session(unet_with(optimizer, 32, accumulates), options);
    for (std::size_t turn = 0; turn < sizes.size(); ++turn) {
      const auto [count, rows] = sizes[turn];
      session.switch_to(unet_with(optimizer, rows, accumulates), count);
      EXPECT_NEAR(Samples(count, rows, rows).train(session), expected[turn], 1e-5) << room;
      EXPECT_LE(session.summary().host_bytes, options.host_memory->bytes());
    }
  }
}

TEST(OtherSizes, ArePlannedOnceAndAFailureChangesNothing) {
  const Graph graph = unet_with(R"({"op": "sgd"})", 32, R"(, "train": {"accumulate": 2})");
  Session session(graph, {Backend::cpu});
  session.switch_to(graph, 2);
  const PlanSummary* const of_two = &session.summary();
  Samples(2, 32, 0).train(session);
  session.switch_to(graph, 5, /*trains=*/false);
  EXPECT_THROW(Samples(5, 32, 0).train(session), InputError);
  EXPECT_TRUE(session.evaluate());
  const Values before = session.parameter("a.weight").values;
  EXPECT_TRUE(session.update());
  EXPECT_NE(session.parameter("a.weight").values, before);
  session.switch_to(graph, 2);
  EXPECT_EQ(&session.summary(), of_two);

  GraphText wider = small_unet();
  wider.image[0] = 4;
  EXPECT_THAT([&] { session.switch_to(Graph::parse(wider.json()), 2); },
              testing::ThrowsMessage<InputError>(HasSubstr("a.weight")));
  EXPECT_GT(Samples(2, 32, 0).train(session), 0);
}

TEST_P(OneTrainer, ABatchFedBesideAStepGivesTheSameBits) {
  const Graph graph = unet_with(R"({"op": "adam"})");
  Session plain(graph, {GetParam()});
  Session ahead(graph, {GetParam()});
  const auto feed_next = [&](int seed) {
    const Samples samples(1, 32, seed);
    ahead.feed_next("image", samples.image);
    ahead.feed_next("mask", samples.mask);
  };
  EXPECT_FALSE(ahead.take_next());
  feed_next(0);
  for (int seed = 0; seed < 4; ++seed) {
    ASSERT_TRUE(ahead.take_next());
    std::future<void> loading = std::async(std::launch::async, feed_next, seed + 1);
    EXPECT_EQ(ahead.step(), Samples(1, 32, seed).train(plain));
    loading.get();
  }
}

TEST(Outputs, ThoseForEvaluationAreNotDownloadedInTraining) {
  const Graph graph = unet_with(R"({"op": "sgd"})");
  Session asked(graph, {Backend::cpu}, {{.outputs = {"a"}}});
  Session session(graph, {Backend::cpu}, {{.evaluation_outputs = {"a"}}});
  EXPECT_LT(session.summary().traffic.to_host, 64);
  EXPECT_GT(asked.summary().traffic.to_host, 32 * 24 * sizeof(float));
  Samples(1, 32, 0).train(session);
  EXPECT_THROW(static_cast<void>(session.output("a")), InputError);
  session.evaluate();
  EXPECT_THAT(session.output("a").shape, ElementsAre(1, 8, 32, 24));
}

TEST(Hints, AreWordedByEachFrontEnd) {
  try {
    const Session session(unet_with(R"({"op": "sgd"})"), {Backend::cpu, Budget(1)});
    FAIL();
  } catch (const BudgetError& error) {
    EXPECT_THAT(error.what(),
                testing::ContainsRegex("Use Options::device_memory = [0-9]+KiB or more"));
    EXPECT_THAT(error.worded([](const Hint& hint) { return "<" + hint.name + ">"; }),
                HasSubstr("Use <device_memory> or more."));
  }
}

}  // namespace
}  // namespace ooc::test
