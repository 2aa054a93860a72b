// Long runs of ooc-run: kills, the output folder, and the report.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <regex>

#include "base/random.h"
#include "formats/metrics_file.h"
#include "platform/file.h"
#include "tests/support/command_line.h"
#include "tests/support/graphs.h"

namespace ooc::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Overnight : public CommandLine {
 protected:
  Overnight() {
    write_road_pairs(folder.path(), 9);
    write_text(folder / "net.json", restless_unet().json());
  }

  std::string spilling_flags() {
    const std::string flags = "net.json --device-memory 48KiB";
    EXPECT_EQ(run("plan --json " + flags), 0) << err;
    return flags + " --host-memory " + nlohmann::json::parse(out)["minimum_host_bytes"].dump();
  }

  /// Without the times.
  std::string metrics_in(const std::string& name) {
    return std::regex_replace(read_text(folder / (name + "/metrics.csv")),
                              std::regex(R"((\n\d+,\d+,[^,]+),[^,]+)"), "$1");
  }
};

TEST_F(Overnight, KilledAtRandomAndResumedItEndsWithTheSameBits) {
  const char* wanted = std::getenv("OOC_KILLS");  // NOLINT(concurrency-mt-unsafe)
  const int kills = wanted == nullptr ? 6 : std::stoi(wanted);
  const std::string flags =
      fmt::format("{} --spill-dir spill --steps {}", spilling_flags(), 10 * kills + 20);
  ASSERT_EQ(run(flags + " --out unbroken"), 0) << err;
  int killed = 0;
  int inside_checkpoint = 0;
  for (int attempt = 0; attempt < kills; ++attempt) {
    const std::string training = fmt::format(
        "while [ $(cat killed/metrics.csv 2>/dev/null | wc -l) -le {} ] && kill -0 $!; do :; done;",
        8 * attempt);
    const std::string pause = fmt::format("sleep {:.4f};", 0.05 * Random(0).uniform(attempt));
    const std::array moments{
        pause, training + pause,
        training + "until [ -e killed/checkpoint.h5.partial ] || ! kill -0 $!; do :; done;"};
    const int status = run(flags + " --out killed --resume",
                           "& " + moments.at(attempt % 3) + " kill -9 $!; wait $! 2>/dev/null");
    ASSERT_THAT(status, testing::AnyOf(0, 137)) << err;
    killed += static_cast<int>(status == 137);
    inside_checkpoint += static_cast<int>(fs::exists(folder / "killed/checkpoint.h5.partial"));
  }
  fmt::print("{} kills, {} inside a checkpoint\n", killed, inside_checkpoint);
  ASSERT_EQ(run(flags + " --out killed --resume"), 0) << err;
  EXPECT_GT(killed, 0);
  EXPECT_GT(inside_checkpoint, 0);
  EXPECT_EQ(metrics_in("killed"), metrics_in("unbroken"));
  for (const std::string name : {"weights.safetensors", "best.safetensors"}) {
    EXPECT_TRUE(read_text(folder / ("killed/" + name)) == read_text(folder / ("unbroken/" + name)))
        << name;
  }
  EXPECT_FALSE(fs::exists(folder / "killed/checkpoint.h5.partial"));
  EXPECT_TRUE(fs::is_empty(folder / "spill"));  // It exists only if the run spilled.
}

TEST_F(Overnight, EarlierResultsAreNeverOverwrittenUnasked) {
  ASSERT_EQ(run("net.json --steps 2 --out a"), 0) << err;
  const std::string weights = read_text(folder / "a/weights.safetensors");
  EXPECT_EQ(run("net.json --steps 1 --out a"), 2);
  EXPECT_THAT(err, AllOf(HasSubstr("--resume"), HasSubstr("--overwrite")));
  EXPECT_EQ(run("net.json --steps 1 --out a --overwrite --weights absent"), 2);
  EXPECT_EQ(read_text(folder / "a/weights.safetensors"), weights);

  fs::remove(folder / "a/checkpoint.h5");
  ASSERT_EQ(run("net.json --steps 1 --out a --resume"), 0) << err;
  EXPECT_EQ(read_text(folder / "a/earlier/1/weights.safetensors"), weights);
  ASSERT_EQ(run("net.json --steps 1 --out a --overwrite --no-save"), 0) << err;
  EXPECT_FALSE(fs::exists(folder / "a/checkpoint.h5"));
  ASSERT_EQ(run("net.json --steps 1 --out a"), 0) << err;
  EXPECT_TRUE(fs::exists(folder / "a/earlier/2/metrics.csv"));
}

TEST_F(Overnight, ResumingKeepsWeightsThatAreLaterThanTheCheckpoint) {
  ASSERT_EQ(run("net.json --steps 2 --out a"), 0) << err;
  fs::copy(folder / "a/checkpoint.h5", folder / "old");
  ASSERT_EQ(run("net.json --steps 6 --out a --resume"), 0) << err;
  const std::string best = read_text(folder / "a/best.safetensors");
  const std::string weights = read_text(folder / "a/weights.safetensors");
  EXPECT_EQ(run("predict net.json --weights old --input images --out predicted"), 0) << err;
  fs::rename(folder / "old", folder / "a/checkpoint.h5");
  ASSERT_EQ(run("net.json --steps 4 --out a --resume"), 0) << err;
  EXPECT_TRUE(read_text(folder / "a/earlier/1/best.safetensors") == best);
  EXPECT_TRUE(read_text(folder / "a/earlier/1/weights.safetensors") == weights);

  EXPECT_EQ(run("predict net.json --weights a/checkpoint.h5 --input images --out a/checkpoint.h5"),
            2);
  EXPECT_THAT(err, HasSubstr("would replace this file of weights"));
}

TEST_F(Overnight, TwoRunsCannotShareAFolder) {
  fs::create_directory(folder / "a");
  {
    const auto other = platform::File::lock_folder(folder / "a");
    EXPECT_EQ(run("net.json --steps 1 --out a --resume"), 2);
    EXPECT_THAT(err, HasSubstr("another run is using"));
  }
  EXPECT_EQ(run("net.json --steps 1 --out a"), 0) << err;
}

TEST_F(Overnight, FaultsLeaveTheLastGoodCheckpoint) {
  ASSERT_EQ(run("net.json --steps 2 --out a"), 0) << err;
  const std::string good = read_text(folder / "a/checkpoint.h5");
  for (const char* blocks : {"1", "8", "40"}) {
    first = fmt::format("ulimit -f {};", blocks);
    EXPECT_EQ(run("net.json --steps 3 --out a --resume"), 1) << err;
    EXPECT_EQ(read_text(folder / "a/checkpoint.h5"), good);
  }
  EXPECT_THAT(err, AllOf(HasSubstr("limit a file's size"), HasSubstr("last good checkpoint")));
  first.clear();

  GraphText wild = restless_unet();
  wild.other_loss =
      R"([{"op": "cross_entropy", "target": "mask", "factor": 3e38}, {"op": "cross_entropy", "target": "mask", "factor": 3e38}])";
  write_text(folder / "wild.json", wild.json());
  EXPECT_EQ(run("wild.json --out a --resume"), 1);
  EXPECT_THAT(err, HasSubstr("infinite at step 3"));
  EXPECT_THAT(read_text(folder / "a/report.html"), HasSubstr("Failed: the loss is infinite"));
  EXPECT_EQ(read_text(folder / "a/checkpoint.h5"), good);

  write_text(folder / "a/checkpoint.h5", good.substr(0, good.size() - 1));
  EXPECT_EQ(run("net.json --out a --resume"), 2);
  EXPECT_THAT(err, HasSubstr("checkpoint is damaged"));
  EXPECT_EQ(fs::file_size(folder / "a/checkpoint.h5"), good.size() - 1);
}

TEST_F(Overnight, WithNoMinutesOnlyTheWeightsAreSaved) {
  GraphText graph = small_unet();
  graph.more_keys = R"(, "train": {"checkpoint_minutes": 0})";
  write_text(folder / "net.json", graph.json());
  ASSERT_EQ(run("net.json --steps 1 --out a"), 0) << err;
  EXPECT_TRUE(fs::exists(folder / "a/weights.safetensors"));
  EXPECT_FALSE(fs::exists(folder / "a/checkpoint.h5"));
}

TEST_F(Overnight, AKilledRunsSpillFileIsRemovedAndASpillFolderInRamIsNamed) {
  const fs::path orphan = folder / "spill/ooc-spill-2147483646-0.h5";
  const fs::path in_use = folder / fmt::format("spill/ooc-spill-{}-0.h5", getpid());
  for (const fs::path& path : {orphan, in_use}) write_text(path, "");
  const std::string flags = spilling_flags() + " --spill-dir ";
  ASSERT_EQ(run(flags + "spill --steps 0"), 0) << err;
  EXPECT_FALSE(fs::exists(orphan));
  EXPECT_TRUE(fs::exists(in_use));
  if (!platform::is_in_ram("/dev/shm")) GTEST_SKIP() << "there is no tmpfs at /dev/shm";
  ASSERT_EQ(run("plan " + flags + "/dev/shm/absent"), 0) << err;
  EXPECT_THAT(err, HasSubstr("is itself in RAM"));
}

TEST_F(Overnight, TheReportIsWholeAndKeepsNamesAsText) {
  fs::rename(folder / "net.json", folder / "<b>&.json");
  ASSERT_EQ(run("'<b>&.json' --out a --json"), 0) << err;
  EXPECT_GT(nlohmann::json::parse(out)["validation"]["mean_iou"], 0);
  EXPECT_THAT(read_text(folder / "a/report.html"),
              AllOf(HasSubstr("&#60;b&#62;&#38;.json"), Not(HasSubstr("<b>")),
                    HasSubstr("Mean IoU"), HasSubstr("<polyline"), HasSubstr("<td>Host</td>"),
                    HasSubstr(R"(alt="Prediction" src="data:image/png;base64,iVBOR)"),
                    Not(testing::ContainsRegex("(src|href)=.http")), HasSubstr("Measured: "),
                    Not(HasSubstr("nan,"))));
}

TEST(Metrics, ResumingKeepsTheRowsThatAreDoneHoweverTheyWereSaved) {
  const TemporaryFolder folder;
  write_text(
      folder / "m.csv",
      "\xef\xbb\xbfstep,epoch,loss,seconds\r\n1,1,0.5,2\r\n2,1,2.5E-01,2\r\n3,1,0.125,2\r\n4,1,0.");
  MetricsLog(folder / "m.csv", 2, true)
      .add({3, 1, 0.75, 1, 0.5, Validation{.loss = 2, .psnr = 30}});
  EXPECT_EQ(read_text(folder / "m.csv"),
            "step,epoch,loss,seconds,lr,val_loss,val_accuracy,val_mean_iou,val_psnr\n"
            "1,1,0.5,2.000000,0,,,,\n2,1,0.25,2.000000,0,,,,\n3,1,0.75,1.000000,0.5,2,,,30\n");
  write_text(folder / "m.csv", "step;epoch\n1;1;0,5;2\n");
  EXPECT_FALSE(read_metrics(folder / "m.csv", [](const StepResult&) {}));
}

}  // namespace
}  // namespace ooc::test
