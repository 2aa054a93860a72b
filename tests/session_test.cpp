// The API for trainers of the caller's own.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "storage/safetensors.h"
#include "tests/support/command_line.h"
#include "tests/support/rig.h"
#include "tests/support/training.h"

namespace ooc::test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

class Sessions : public ApiTest {
 protected:
  Sessions() { options.batch_size = 2; }

  /// From "x" of [2, 6, 5] to "out", which is compared with "y" of the same shape.
  static Graph small_graph() {
    GraphBuilder graph;
    std::string x = graph.input("x", {{"shape", {2, 6, 5}}});
    graph.input("y", {{"shape", {2, 6, 5}}});
    x = graph.layer("conv2d", x,
                    {{"name", "stem"}, {"out_channels", 4}, {"kernel_size", 3}, {"padding", 1}});
    x = graph.layer("dropout",
                    graph.layer("tanh", graph.layer("batch_norm", x, {{"name", "norm"}})),
                    {{"p", 0.25}});
    graph.layer("conv2d", x, {{"name", "out"}, {"out_channels", 2}, {"kernel_size", 1}});
    graph.loss({"mse", {{"target", "y"}}});
    graph.optimizer({"sgd", {{"lr", 0.1}, {"momentum", 0.9}}});
    return graph.build();
  }

  void feed(Session& session) const {
    session.feed("x", x);
    session.feed("y", y);
  }

  Values x = random_values(120, 1);
  Values y = random_values(120, 2);
};

INSTANTIATE_TEST_SUITE_P(, Sessions, testing::Values(Backend::cpu, Backend::cuda), backend_name);

TEST_P(Sessions, TrainAsATrainerDoesOnTheSameBatches) {
  const Values pixels = random_values(Shape{3, 32, 24, 3}.elements(), 0);
  std::vector<std::int64_t> labels(pixels.size() / 3);
  for (std::size_t i = 0; i < labels.size(); ++i)
    labels[i] = pixels[i] > 0 ? 2 : 255 * static_cast<int>(i % 2);
  write_hdf5(folder / "data.h5", {{"image", {3, 3, 32, 24}, {pixels.begin(), pixels.end()}},
                                  {"mask", {3, 32, 24}, {labels.begin(), labels.end()}}});
  GraphText text = small_unet();
  text.more_keys =
      R"(, "data": {"train": "data.h5"}, "train": {"shuffle": false, "accumulate": 2, "clip_grad_norm": 0.1})";
  Trainer trainer(load(text), options);
  Session session(load(text), options, {{.outputs = {"head"}, .other_batch_sizes = {1}}});
  for (const double expected : losses(trainer, 2)) {
    double sum = 0;
    for (const auto& [start, count] :
         {std::pair(0, 2 * 32 * 24), std::pair(2 * 32 * 24, 32 * 24)}) {
      session.feed("image", std::span(pixels).subspan(3 * start, 3 * count));
      session.feed("mask", std::span(labels).subspan(start, count));
      sum += session.step();
    }
    EXPECT_NEAR(sum / 2, expected, 1e-6);
  }
  EXPECT_EQ(session.steps_done(), 2);
  EXPECT_THAT(session.output("head").shape, ElementsAre(1, 3, 32, 24));
}

TEST_P(Sessions, AndTrainersResumeEachOtherWithTheSameBits) {
  std::vector<float> masks(x.size() / 2);
  for (std::size_t i = 0; i < masks.size(); ++i) masks[i] = x[i] > 0 ? 1 : 0;
  write_hdf5(folder / "data.h5", {{"image", {2, 2, 6, 5}, {x.begin(), x.end()}},
                                  {"mask", {2, 6, 5}, {masks.begin(), masks.end()}}});
  GraphText text{
      {2, 6, 5},
      R"({"op": "batch_norm"}, {"op": "dropout"}, {"op": "conv2d", "out_channels": 2, "kernel_size": 1})",
      {6, 5},
      2,
      R"({"op": "adam", "lr": 0.1, "schedule": {"op": "step", "step_size": 2}})"};
  text.more_keys = R"(, "data": {"train": "data.h5"}, "train": {"shuffle": false, "seed": 5})";
  Trainer unbroken(load(text), options);
  losses(unbroken, 2);
  options.resume = folder / "checkpoint.h5";
  unbroken.save_checkpoint(*options.resume);

  Session session(load(text), options);
  session.feed("image", x);
  session.feed("mask", masks);
  for (const double expected : losses(unbroken, 2)) EXPECT_EQ(session.step(), expected);
  session.save_checkpoint(*options.resume);

  Trainer resumed(load(text), options);
  EXPECT_EQ(losses(resumed, 2), losses(unbroken, 2));
  EXPECT_EQ(resumed.step().epoch, unbroken.step().epoch);
  EXPECT_EQ(weights_of(resumed), weights_of(unbroken));
  EXPECT_THAT(notices, testing::Not(HasSubstr("differs")));
}

TEST_P(Sessions, UpdateFromFewerBatchesThanTheyAccumulate) {
  Session whole(small_graph(), options, {{.accumulate = 2}});
  Session cut_short(small_graph(), options, {{.accumulate = 5}});
  for (Session* session : {&whole, &cut_short}) {
    feed(*session);
    session->step();
    session->step();
  }
  EXPECT_FALSE(whole.update());
  EXPECT_TRUE(cut_short.update());
  EXPECT_EQ(cut_short.steps_done(), 1);
  for (const std::string& name : whole.parameter_names())
    EXPECT_EQ(cut_short.parameter(name).values, whole.parameter(name).values) << name;
}

TEST_P(Sessions, ResumeAmidTheBatchesThatTheyAccumulate) {
  const std::vector<StepSpec> steps{{.accumulate = 2}};
  Session unbroken(small_graph(), options, steps);
  feed(unbroken);
  unbroken.step();
  unbroken.save_checkpoint(folder / "amid.h5");
  options.resume = folder / "amid.h5";
  Session resumed(small_graph(), options, steps);
  std::swap(x, y);
  for (Session* session : {&unbroken, &resumed}) {
    feed(*session);
    session->step();
  }
  EXPECT_EQ(resumed.steps_done(), 1);
  EXPECT_EQ(weights_of(resumed), weights_of(unbroken));
}

TEST_P(Sessions, GiveAndTakeValuesInPyTorchsOrder) {
  GraphBuilder graph;
  graph.layer("conv2d", graph.input("x", {{"shape", {2, 1, 3}}}),
              {{"out_channels", 2}, {"kernel_size", {1, 2}}, {"bias", false}});
  graph.loss({"l1", {{"target", -1000}, {"factor", 4}}});
  graph.optimizer({"sgd", {{"lr", 1}}});
  options.batch_size = 1;
  Session session(graph.build(), options, {{.outputs = {"0"}, .keeps_gradients = true}});
  EXPECT_THAT(session.parameter_names(), ElementsAre("0.weight"));
  session.set_parameter("0.weight", Values{0, 1, 0, 0, 0, 0, 1, 0});
  session.feed("x", std::vector<std::uint8_t>{1, 2, 3, 10, 20, 30});
  EXPECT_EQ(session.evaluate(), 4035);
  EXPECT_THAT(session.output("0").values, ElementsAre(2, 3, 10, 20));
  session.set_learning_rate(2);
  session.step();
  EXPECT_THAT(session.gradient("0.weight").values, ElementsAre(3, 5, 30, 50, 3, 5, 30, 50));
  EXPECT_THAT(session.parameter("0.weight").values,
              ElementsAre(-6, -9, -60, -100, -6, -10, -59, -100));
}

TEST_P(Sessions, ALossOfTheCallersOwnTrainsAsTheSameOneInTheGraph) {
  Session inside(small_graph(), options);
  const std::vector<StepSpec> pausing{{.pauses_at = {"out"}}};
  const PlanSummary roomy = Session(small_graph(), options, pausing).summary();
  options.device_memory = Budget(roomy.minimum_device_bytes);
  options.host_memory = Budget(roomy.minimum_host_bytes);
  Session outside(small_graph(), options, pausing);
  feed(inside);
  outside.feed("x", x);
  for (int step = 0; step < 3; ++step) {
    outside.forward();
    Values gradient = outside.output("out").values;
    EXPECT_NEAR(std::pow(distance(gradient, y), 2) / 120, inside.step(), 1e-5);
    for (std::size_t i = 0; i < y.size(); ++i) gradient[i] = 2 * (gradient[i] - y[i]) / 120;
    outside.feed_gradient("out", gradient);
    outside.backward();
  }
  for (const std::string& name : inside.parameter_names()) {
    EXPECT_THAT(outside.parameter(name).values,
                Pointwise(FloatNear(1e-5F), inside.parameter(name).values))
        << name;
  }
}

TEST_P(Sessions, EachStepTrainsOnlyItsOwnLayersAndAllResume) {
  const std::vector<StepSpec> steps{{.name = "a", .trains = {"stem", "norm"}},
                                    {.name = "b", .optimizer = OpSpec{"adam"}, .trains = {"out"}}};
  Session session(small_graph(), options, steps);
  feed(session);
  const Values stem = session.parameter("stem.weight").values;
  session.step("b");
  EXPECT_EQ(session.parameter("stem.weight").values, stem);
  session.step("a");
  EXPECT_NE(session.parameter("stem.weight").values, stem);
  session.set_learning_rate(0.02, "b");
  session.save_checkpoint(folder / "both.h5");

  options.resume = folder / "both.h5";
  Session resumed(small_graph(), options, steps);
  feed(resumed);
  for (const char* step : {"b", "a", "b"}) EXPECT_EQ(resumed.step(step), session.step(step));
  EXPECT_EQ(weights_of(resumed), weights_of(session));
  session.load_weights(folder / "both.h5");
  Session again(small_graph(), options, steps);
  EXPECT_EQ(weights_of(session), weights_of(again));
}

TEST_P(Sessions, EvaluateWithoutTargetsAndChangeNothing) {
  Session session(small_graph(), options, {{.outputs = {"out"}}});
  const std::string before = weights_of(session);
  session.feed("x", x);
  EXPECT_EQ(session.evaluate(), std::nullopt);
  const Values predicted = session.output("out").values;
  session.feed("y", y);
  EXPECT_NEAR(*session.evaluate(), std::pow(distance(predicted, y), 2) / 120, 1e-6);
  EXPECT_EQ(weights_of(session), before);
}

TEST_P(Sessions, MistakesAreNamedAndChangeNothing) {
  Session session(
      small_graph(), options,
      {{.name = "plain", .other_batch_sizes = {1}}, {.name = "own", .pauses_at = {"out"}}});
  const std::string before = weights_of(session);
  const auto expect = [](const std::function<void()>& action, const char* words) {
    EXPECT_THAT(input_error_of(action), HasSubstr(words));
  };
  expect([&] { session.step("plan"); }, "Did you mean \"plain\"?");
  expect([&] { session.step("plain"); }, "has not been fed");
  expect([&] { session.feed("x", Values(180)); }, "other_batch_sizes");
  expect([&] { session.feed("x", Values(60, NAN)); }, "sample 0 of \"x\" holds nan");
  session.feed("x", x);
  session.feed("y", Values(60));
  expect([&] { session.step("plain"); }, "must be equal");
  expect([&] { session.step("own"); }, "this step pauses");
  expect([&] { session.feed_gradient("out", y); }, "call forward first");
  session.forward("own");
  expect([&] { session.backward("own"); }, "gradient of out");
  session.feed_gradient("out", y);
  session.feed("x", y);
  expect([&] { session.backward("own"); }, "has changed since");
  expect([&] { session.set_parameter("out.bias", x); }, "takes 2 values");
  expect([&] { static_cast<void>(session.gradient("out.bias", "plain")); }, "keeps_gradients");
  expect([&] { Session(small_graph(), options, {{.trains = {"stam"}}}); },
         "Did you mean \"stem\"?");
  session.feed("y", Values(120, 3e38F));
  EXPECT_THROW(session.step("plain"), RunError);
  EXPECT_EQ(weights_of(session), before);
}

TEST_F(CommandLine, TheExampleGansFirstStepsMatchPyTorchs) {
  const auto expected = nlohmann::json::parse(read_text(beside_tests("../share/gan_values.json")));
  program = "../bin/ooc-example-gan";
  ASSERT_EQ(run("6 weights"), 0) << err;
  std::istringstream printed(out);
  for (const double loss : expected["losses"]) {
    std::string name;
    double found = 0;
    printed >> name >> found;
    EXPECT_NEAR(found, loss, 2e-5 * loss) << name;
  }
  const TensorFile file = open_safetensors(folder / "weights");
  for (const auto& item : expected["weights"].items()) {
    Values found(item.value().size());
    file.read(item.key(), 0, std::span(found));
    EXPECT_THAT(found, Pointwise(FloatNear(1e-5F), item.value().get<Values>())) << item.key();
  }
  std::int64_t batches = 0;
  file.read("critic.3.num_batches_tracked", 0, std::span(&batches, 1));
  EXPECT_EQ(batches, expected["batches_tracked"]);
}

}  // namespace
}  // namespace ooc::test
