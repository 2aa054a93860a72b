// A program written against commit 6b2e2e6, which must compile and work as it stands. Never edit it
// to suit a change: add another. The losses are those that it printed with that commit.
#include <gtest/gtest.h>

#include <cmath>

#include "ooc/ooc.h"
#include "tests/support/files.h"

namespace ooc::test {
namespace {

Graph released_graph() {
  GraphBuilder builder;
  const std::string image = builder.input("image", {{"shape", {2, 4, 6}}});
  builder.input("label", {{"shape", std::vector<int>{}}, {"classes", 3}});
  std::string x = builder.module("stem", [&] {
    return builder.layer("conv2d", image, {{"out_channels", 4}, {"kernel_size", {3, 1}}});
  });
  x = builder.layer("layer_norm", x, {{"eps", 0.1}});
  x = builder.layer("permute", x,
                    {{"view", {2, 2, 12}}, {"dims", {1, 0, 2}}, {"shape", {4, 6, 2}}});
  builder.layer("linear", builder.layer("flatten", x), {{"name", "head"}, {"out_features", 3}});
  builder.loss({"cross_entropy", {{"target", "label"}}});
  builder.optimizer({"sgd", {{"lr", 0.1}, {"schedule", Settings{{"op", "cosine"}}}}});
  builder.section("train", {{"batch_size", 2}});
  return Graph::parse(builder.json());
}

TEST(ReleasedProgram, TrainsWithATrainer) {
  const TemporaryFolder folder;
  const Options options{
      Backend::cpu, Budget::parse("1MiB"), Budget::unlimited(), folder.path(), 2, 7, 2};
  EXPECT_EQ(plan(released_graph(), options).parameters, 175);
  Trainer trainer(released_graph(), options);
  EXPECT_NEAR(trainer.step().loss, 1.198557, 1e-5);
  const StepResult second = trainer.step();
  EXPECT_NEAR(second.loss, 0.873136, 1e-5);
  EXPECT_EQ(trainer.steps_done(), trainer.planned_steps());
}

TEST(ReleasedProgram, TrainsWithASessionAtAConstantRate) {
  const TemporaryFolder folder;
  const std::vector<StepSpec> steps{{"fit", {}, {}, {"head"}, {"head"}, {}, true, 1, 10.0, {1}}};
  Session session(released_graph(), {Backend::cpu}, steps);
  std::vector<float> image(48);
  for (std::size_t i = 0; i < image.size(); ++i) image[i] = std::sin(static_cast<float>(i));
  session.feed("image", image);
  session.feed("label", std::vector<std::int64_t>{2});
  const auto step = &Session::step;
  EXPECT_NEAR((session.*step)("fit"), 1.406100, 1e-5);
  EXPECT_EQ(session.output("head").shape, (std::vector<std::int64_t>{1, 3}));
  EXPECT_EQ(session.gradient("head.bias", "fit").values.size(), 3);
  EXPECT_NEAR(session.evaluate("fit").value(), 0.182178, 1e-5);
  EXPECT_EQ(session.learning_rate("fit"), 0.1);
  session.save_weights(folder / "weights.safetensors");
  EXPECT_TRUE(session.load_matching_weights(folder / "weights.safetensors").missing.empty());
  EXPECT_THROW(session.feed("image", std::vector<float>(144)), InputError);
  EXPECT_STREQ(InputError("mine").what(), "mine");
}

}  // namespace
}  // namespace ooc::test
