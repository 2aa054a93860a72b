// ooc-run under Open MPI's launcher.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/random.h"
#include "platform/system.h"
#include "tests/support/command_line.h"
#include "tests/support/graphs.h"

namespace ooc::test {
namespace {

class Mpirun : public CommandLine {
 protected:
  void SetUp() override {
    // NOLINTNEXTLINE(cert-env33-c,concurrency-mt-unsafe)
    const bool has_launcher = std::system("mpirun --version 2>&1 | grep -q 'Open MPI'") == 0;
    if (!has_launcher || !std::filesystem::exists(platform::beside_this_library("libooc-mpi.so")))
      GTEST_SKIP() << "Open MPI is not installed";
    write_road_pairs(folder.path(), 9);
    write_text(folder / "net.json", restless_unet().json());
    // Each process leaves its number, for the tests that send it signals.
    write_text(folder / "start.sh", R"(echo $$ >pid$OMPI_COMM_WORLD_RANK; exec "$@")");
  }

  int run_on(int processes, const std::string& arguments, const std::string& then = "") {
    first = fmt::format(
        R"(launch() {{ mpirun --allow-run-as-root --oversubscribe --mca odls_base_sigkill_timeout 0 -n {} sh start.sh "$@"; }}; {})",
        processes, variables);
    launcher = "launch";
    return run(arguments, then);
  }

  /// Shell text that waits until the run in the background has taken so many steps.
  static std::string after_steps(int steps) {
    return fmt::format(
        "& while [ $(cat run/metrics.csv 2>/dev/null | wc -l) -le {} ] && kill -0 $!; do sleep "
        "0.01; done;",
        steps);
  }

  std::string variables;
};

TEST_F(Mpirun, TwoProcessesTrainAsOneAndOnlyTheFirstSpeaks) {
  const std::string flags = "net.json --steps 4 --device-memory 64KiB --json --out ";
  ASSERT_EQ(run(flags + "one"), 0) << err;
  const auto one = nlohmann::json::parse(out);
  ASSERT_EQ(run_on(2, flags + "two"), 0) << err;
  const auto two = nlohmann::json::parse(out);
  EXPECT_EQ(one["processes"], 1);
  EXPECT_EQ(two["processes"], 2);
  EXPECT_NEAR(two["validation"]["loss"], one["validation"]["loss"], 1e-4);
  EXPECT_THAT(err, testing::HasSubstr("2 processes joined by MPI"));
  EXPECT_EQ(err.find("Backend"), err.rfind("Backend"));

  EXPECT_EQ(run_on(2, flags + "two"), 2);
  EXPECT_THAT(err, testing::HasSubstr("is from an earlier run"));
  EXPECT_EQ(err.find("earlier run."), err.rfind("earlier run."));
  variables = "OOC_ALONE=1";
  ASSERT_EQ(run_on(2, "plan net.json"), 0) << err;
  EXPECT_NE(out.find("Backend"), out.rfind("Backend"));
}

TEST_F(Mpirun, KilledAtRandomAndResumedItEndsWithTheSameBits) {
  const std::string wanted = platform::environment_variable("OOC_KILLS");
  const int kills = wanted.empty() ? 3 : std::stoi(wanted);
  const std::string flags =
      fmt::format("net.json --device-memory 64KiB --steps {}", 10 * kills + 20);
  ASSERT_EQ(run_on(3, flags + " --out unbroken"), 0) << err;
  for (int attempt = 0; attempt < kills; ++attempt) {
    const Random random(attempt);
    const std::uint64_t victim = random.bits(0) % 3;
    ASSERT_NE(run_on(3, flags + " --out run --resume",
                     after_steps(10 * attempt + 2) +
                         fmt::format("sleep {:.4f}; kill -9 $(cat pid{}); wait $!",
                                     0.02 * random.uniform(1), victim)),
              0)
        << err;
    EXPECT_THAT(err, testing::HasSubstr(fmt::format("process rank {}", victim)));
  }
  ASSERT_EQ(run_on(3, flags + " --out run --resume"), 0) << err;
  for (const std::string name : {"weights.safetensors", "best.safetensors"})
    EXPECT_TRUE(read_text(folder / ("run/" + name)) == read_text(folder / ("unbroken/" + name)))
        << name;
}

TEST_F(Mpirun, AProcessThatHangsEndsTheJobAndIsNamed) {
  variables = "OOC_TIMEOUT=2";
  EXPECT_NE(run_on(2, "net.json --steps 1000000 --out run",
                   after_steps(3) + "kill -STOP $(cat pid1); wait $!"),
            0);
  EXPECT_THAT(err, testing::HasSubstr("process 1 has not answered for 2 s"));
  variables = "";
  EXPECT_EQ(run_on(2, "net.json --steps 4 --out run --resume"), 0) << err;
  EXPECT_THAT(err, testing::HasSubstr("Resuming from"));
}

TEST_F(Mpirun, ASignalToOneProcessStopsAllAndSaves) {
  EXPECT_EQ(
      run_on(2, "net.json --steps 1000000 --out run", after_steps(3) + "kill $(cat pid1); wait $!"),
      143)
      << err;
  EXPECT_TRUE(std::filesystem::exists(folder / "run/weights.safetensors"));
}

TEST_F(CommandLine, PlanSaysWhetherMoreProcessesWouldHelp) {
  write_text(folder / "net.json",
             GraphText{{3, 512, 512},
                       R"({"op": "conv2d", "out_channels": 64, "kernel_size": 3, "padding": 1},
      {"op": "conv2d", "out_channels": 3, "kernel_size": 3, "padding": 1})",
                       {512, 512}}
                 .json());
  const std::string flags = "plan net.json --card gtx950 --batch-size 8 --processes ";
  ASSERT_EQ(run(flags + "2 --network-rate 1Gbit"), 0) << err;
  EXPECT_THAT(out, testing::HasSubstr("4 processes would be"));
  ASSERT_EQ(run(flags + "8"), 0) << err;
  EXPECT_THAT(out, testing::HasSubstr("none has more than one sample"));
  ASSERT_EQ(run(flags + "2 --network-rate 10kB/s --json"), 0) << err;
  EXPECT_THAT(err, testing::HasSubstr("faster network"));
  EXPECT_EQ(nlohmann::json::parse(out)["bottleneck"], "network");
  EXPECT_EQ(run(flags + "2 --shares 1,2,3"), 2);
  EXPECT_THAT(err, testing::HasSubstr("--shares needs a number above 0 for each of the 2"));
}

}  // namespace
}  // namespace ooc::test
