// ooc-run as a process: its exit statuses, its output and its files.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/support/command_line.h"
#include "tests/support/graphs.h"

namespace ooc::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

TEST_F(CommandLine, DoctorGoesOnPastAFailureAndExitsWithOne) {
  EXPECT_EQ(run("doctor"), 0) << out;
  EXPECT_THAT(
      out, AllOf(HasSubstr("GB/s reading"), HasSubstr("in-core losses"), HasSubstr("All is well")));
  EXPECT_EQ(run("doctor --spill-dir net.json/inside"), 1);
  EXPECT_THAT(out,
              AllOf(HasSubstr("Disk          FAILED: net.json/inside"), HasSubstr("Out of core")));
}

TEST_F(CommandLine, AFailedHdf5WriteExitsWithOne) {
  first = "ulimit -f 16;";
  EXPECT_EQ(run("net.json --batch-size 64 --device-memory 2MiB --host-memory 3MiB"), 1);
  EXPECT_THAT(err, HasSubstr("--spill-dir"));
}

TEST_F(CommandLine, WarnsOfLikelyMistakes) {
  ASSERT_EQ(run("plan net.json"), 0) << err;
  EXPECT_THAT(err, testing::Not(HasSubstr("Warning")));

  write_png(folder / "a/1.png", {2, 1, 1, {9, 200}});
  write_png(folder / "b/1.png", {2, 1, 1, {0, 1}});
  write_text(folder / "net.json", R"({
      "inputs": {"image": {"shape": [1, 1, 2]}, "mask": {"shape": [1, 1, 2]}},
      "layers": [{"name": "lost", "op": "relu"},
                 {"op": "conv2d", "inputs": ["image"], "out_channels": 1, "kernel_size": 1},
                 {"op": "sigmoid"}],
      "loss": {"op": "bce_with_logits", "target": "mask"}, "optimizer": {"op": "sgd"},
      "data": {"train": {"image": "a/*.png", "mask": "b/*.png"}}})");
  ASSERT_EQ(run("net.json"), 0) << err;
  EXPECT_THAT(err, AllOf(HasSubstr("nothing reads the layer \"lost\""), HasSubstr("takes logits"),
                         HasSubstr("\"mask\" files hold only 0 and 1")));
}

TEST_F(CommandLine, RefusesWeightsThatAreNotFinite) {
  ASSERT_EQ(run("net.json --steps 0"), 0) << err;
  std::string weights = read_text(folder / "runs/net/weights.safetensors");
  write_text(folder / "nan.safetensors", weights.replace(weights.size() - 4, 4, 4, '\xff'));
  EXPECT_EQ(run("net.json --weights nan.safetensors --out again"), 2);
  EXPECT_THAT(err, AllOf(HasSubstr("nan.safetensors: "), HasSubstr("NaN")));
}

TEST_F(CommandLine, TrainsAtTheBudgetsThatPlanStates) {
  ASSERT_EQ(run("plan net.json --json --batch-size 2"), 0) << err;
  const auto plan = nlohmann::json::parse(out);
  EXPECT_EQ(plan["parameters"], 216 + 16 + 1152 + 32 + 520 + 1160 + 27);
  EXPECT_FALSE(fs::exists(folder.path() / "runs"));

  const Bytes device = plan["minimum_device_bytes"];
  const Bytes host = plan["minimum_host_bytes"];
  ASSERT_EQ(run(fmt::format(
                "net.json --json --steps 2 --batch-size 2 --device-memory {} --host-memory {}",
                device, host)),
            0)
      << err;
  const auto result = nlohmann::json::parse(out);
  EXPECT_EQ(result["steps"], 2);
  EXPECT_GT(result["step_seconds"], 0);
  EXPECT_LE(result["device_bytes"], device);
  EXPECT_LE(result["host_bytes"], host);
  EXPECT_GT(result["traffic"]["disk_write"], 0);
  EXPECT_THAT(err, AllOf(HasSubstr("synthetic"), HasSubstr("needs"), HasSubstr("2/2  loss ")));
  EXPECT_THAT(read_text(folder / "runs/net/metrics.csv"),
              AllOf(StartsWith("step,epoch,loss,seconds,lr\n1,1,"), HasSubstr("\n2,1,")));
  EXPECT_TRUE(fs::exists(folder / "runs/net/weights.safetensors"));

  EXPECT_EQ(run(fmt::format("net.json --out small --batch-size 2 --device-memory {}", device - 1)),
            3);
  EXPECT_THAT(err, HasSubstr(fmt::format("({} bytes)", device)));
}

TEST_F(CommandLine, PlanStatesTheWearOnTheDisk) {
  ASSERT_EQ(run("plan net.json"), 0) << err;
  EXPECT_THAT(out, testing::Not(HasSubstr("an hour")));
  ASSERT_EQ(run("plan net.json --json --batch-size 64 --device-memory 2MiB --host-memory 3MiB"), 0)
      << err;
  const auto plan = nlohmann::json::parse(out);
  const double steps_per_hour = 3600 / plan["predicted_step_seconds"].get<double>();
  EXPECT_NEAR(plan["disk_write_bytes_per_hour"],
              steps_per_hour * plan["traffic"]["disk_write"].get<double>(), 1);
  EXPECT_THAT(err, AllOf(HasSubstr("to the disk in this run"), testing::Not(HasSubstr("wears"))));
  GraphText endless = small_unet();
  endless.more_keys = R"(, "train": {"epochs": 1000000})";
  write_text(folder / "net.json", endless.json());
  ASSERT_EQ(run("plan net.json --batch-size 64 --device-memory 2MiB --host-memory 3MiB"), 0) << err;
  EXPECT_THAT(out, HasSubstr("Warning: that wears out"));
}

TEST_F(CommandLine, PlanServesPrediction) {
  ASSERT_EQ(run("plan net.json --json"), 0) << err;
  const auto training = nlohmann::json::parse(out);
  ASSERT_EQ(run("plan net.json --json --predict"), 0) << err;
  const auto prediction = nlohmann::json::parse(out);
  EXPECT_LT(prediction["in_core_bytes"], training["in_core_bytes"]);
  auto lossless = nlohmann::json::parse(small_unet().json());
  for (const char* key : {"loss", "optimizer"}) lossless.erase(key);
  write_text(folder / "net.json", lossless.dump());
  ASSERT_EQ(run("plan net.json --json"), 0) << err;
  EXPECT_EQ(nlohmann::json::parse(out), prediction);
}

TEST_F(CommandLine, PlanSaysWhenLoadingIsTheBottleneck) {
  constexpr int kSide = 5000;
  write_png(folder / "a/1.png",
            {kSide, kSide, 1, std::vector<std::uint8_t>(std::size_t{kSide} * kSide)});
  GraphText graph = small_unet();
  graph.more_keys =
      R"(, "data": {"train": {"image": "a/*.png", "mask": "a/*.png"}, "fit": "crop"})";
  write_text(folder / "net.json", graph.json());
  ASSERT_EQ(run("plan net.json"), 0) << err;
  EXPECT_THAT(out, HasSubstr("the bottleneck is loading"));
}

TEST_F(CommandLine, ASignalEndsALongPredictionAndLeavesNoPartOfIt) {
  // One sample, of over 10^13 additions.
  write_text(folder / "net.json", R"({"inputs": {"image": {"shape": [1, 4096, 4096]}}, "layers": [
      {"op": "avg_pool2d", "kernel_size": 1023, "stride": 1, "padding": 511}]})");
  write_png(folder / "a.png", {4096, 4096, 1, std::vector<std::uint8_t>(std::size_t{4096} * 4096)});
  first = "timeout -s KILL 60 env";
  EXPECT_EQ(run("predict net.json --input a.png --out out.h5",
                "& for i in $(seq 600); do grep -q needs err.txt && break; sleep 0.1; done; "
                "sleep 0.3; kill $!; wait $!"),
            143)
      << err;
  for (const char* name : {"out.h5", "out.h5.partial"}) EXPECT_FALSE(fs::exists(folder / name));
}

TEST_F(CommandLine, PredictsPatternsAndWhatAShellMakesOfThem) {
  ASSERT_EQ(run("net.json --steps 0"), 0) << err;
  for (const char* name : {"in/a.png", "in/b c.png"}) {
    write_png(folder / name, {24, 32, 1, std::vector<std::uint8_t>(768, 9)});
  }
  for (const std::string& input :
       std::vector<std::string>{"'in/*.png' net.json", "in/*.png net.json", "in net.json"}) {
    fs::remove_all(folder / "masks");
    ASSERT_EQ(
        run("predict --json --weights runs/net/weights.safetensors --out masks --input " + input),
        0)
        << err;
    EXPECT_EQ(nlohmann::json::parse(out)["samples"], 2);
    EXPECT_TRUE(fs::exists(folder / "masks/b c.png"));
  }
  EXPECT_EQ(run("predict net.json --input in --out masks"), 2);
  EXPECT_THAT(err, HasSubstr("--weights"));
}

TEST_F(CommandLine, NoSaveWritesNoWeights) {
  ASSERT_EQ(run("net.json --steps 1 --no-save --out 'my results'"), 0) << err;
  EXPECT_EQ(out, "");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / "my results"), {}), 2);
}

TEST_F(CommandLine, BadInputExitsWithTwoAndKeepsEarlierResults) {
  write_text(folder / "runs/net/metrics.csv", "earlier");
  write_text(folder / "broken.json", "{");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "graph is required"},
      {"absent.json", "absent.json: cannot read it"},
      {"broken.json", "broken.json: this is not valid JSON"},
      {"net.json --step 3", "--step"},
      {"train net.json", "\"train\" is not a file"},
      {"net.json --steps -1", "--steps: "},
      {"net.json --batch-size 0", "batch size"},
      {"net.json --device 7", "--device"},
      {"net.json --backend tpu", "not auto, cuda or cpu"},
      {"net.json --host-memory lots", "--host-memory: \"lots\" is not a size"},
      {"net.json --weights net.json", "not a safetensors file"},
      {"net.json --out net.json/inside", "cannot write to the output folder"},
      {"net.json --out /proc", "cannot write to the output folder"},
  };
  for (const auto& [arguments, message] : cases) {
    EXPECT_EQ(run(arguments), 2) << arguments;
    EXPECT_THAT(err, HasSubstr(message));
  }
  EXPECT_EQ(read_text(folder / "runs/net/metrics.csv"), "earlier");
}

TEST_F(CommandLine, DivergenceExitsWithOne) {
  GraphText graph = small_unet();
  graph.optimizer = R"({"op": "sgd", "lr": 1e30})";
  write_text(folder / "net.json", graph.json());
  EXPECT_EQ(run("net.json"), 1);
  EXPECT_THAT(err, HasSubstr("at step 2"));
}

TEST_F(CommandLine, ASignalStopsTheRunAfterSaving) {
  const std::vector<std::pair<std::string, int>> cases{
      {"kill $!", 143}, {"kill -INT $!; kill -INT $!", 130}, {"kill -PIPE $!; kill $!", 143}};
  for (const auto& [signals, status] : cases) {
    fs::remove_all(folder / "runs");
    const std::string stop_once_started =
        "& for i in $(seq 600); do [ -s runs/net/metrics.csv ] && break; sleep 0.1; done; " +
        signals + "; wait $!";
    EXPECT_EQ(run("net.json --steps 100000000", stop_once_started), status) << err;
    EXPECT_TRUE(fs::exists(folder / "runs/net/weights.safetensors")) << signals;
    EXPECT_TRUE(fs::exists(folder / "runs/net/checkpoint.h5")) << signals;
  }
}

TEST_F(CommandLine, ARunOutlivesItsStandardError) {
  EXPECT_EQ(run("net.json --steps 2", "2>/dev/full"), 0);
  EXPECT_TRUE(fs::exists(folder / "runs/net/weights.safetensors"));
}

TEST_F(CommandLine, WeightsThatAreNotFiniteReplaceNothing) {
  write_text(
      folder / "net.json",
      R"({"inputs": {"x": {"shape": [2]}}, "loss": {"op": "mse", "target": "x", "factor": 1e20},
                 "layers": [{"op": "linear", "out_features": 2}], "optimizer": {"op": "sgd", "lr": 1e30}})");
  ASSERT_EQ(run("net.json --steps 0"), 0) << err;
  const std::string earlier = read_text(folder / "runs/net/weights.safetensors");
  EXPECT_EQ(run("net.json --steps 1 --resume"), 1);
  EXPECT_THAT(err, HasSubstr("not finite"));
  EXPECT_EQ(read_text(folder / "runs/net/weights.safetensors"), earlier);
}

}  // namespace
}  // namespace ooc::test
