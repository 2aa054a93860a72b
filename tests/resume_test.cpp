// Resuming after the graph, the data or the run's length has changed.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "formats/json/graph_file.h"
#include "formats/metrics_file.h"
#include "tests/support/command_line.h"
#include "tests/support/graphs.h"
#include "train/data_split.h"

namespace ooc::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Resumes : public CommandLine {
 protected:
  Resumes() {
    write_road_pairs(folder.path(), 40);
    write_text(folder / "net.json", read_text(beside_tests("../share/held-out-format-1.json")));
  }

  void edit(const std::string& from, const std::string& to) {
    std::string text = read_text(folder / "net.json");
    write_text(folder / "net.json", text.replace(text.find(from), from.size(), to));
  }

  /// The names of the samples that a resumed run validates on.
  std::set<std::string> held_out() {
    const DataSplit data = open_data(
        *contents_of(Graph::load(folder / "net.json")), {}, 1, [](std::string_view) {},
        folder / "a/checkpoint.h5");
    std::set<std::string> names;
    for (int i = 0; i < data.validation->size(); ++i) {
      names.insert(fs::path(data.validation->file_of(i, 0)).stem());
    }
    return names;
  }

  /// Removes one held-out sample, and renames all trained ones.
  void expect_the_split_to_outlast_changes() {
    std::set<std::string> names = held_out();
    ASSERT_EQ(names.size(), 8);
    for (const std::string part : {"images/", "masks/"}) {
      fs::remove(folder / (part + *names.begin() + ".png"));
      for (int sample = 0; sample < 40; ++sample) {
        if (names.contains(std::to_string(sample))) continue;
        fs::rename(folder / fmt::format("{}{}.png", part, sample),
                   folder / fmt::format("{}new {}.png", part, sample));
      }
    }
    names.erase(names.begin());
    ASSERT_EQ(run("net.json --out a --resume --stop-after 10"), 0) << err;
    EXPECT_THAT(err, HasSubstr("In the training data, the"));
    EXPECT_EQ(held_out(), names);
  }

  std::vector<StepResult> rows_in(const std::string& name) {
    std::vector<StepResult> rows;
    read_metrics(folder / (name + "/metrics.csv"),
                 [&](const StepResult& row) { rows.push_back(row); });
    return rows;
  }
};

TEST_F(Resumes, WithTheSameSamplesHeldOutWhenOthersComeAndGo) {
  ASSERT_EQ(run("net.json --out a --stop-after 5"), 0) << err;
  expect_the_split_to_outlast_changes();
  edit(R"("validation": 0.2)", R"("validation": 0.5)");
  ASSERT_EQ(run("net.json --out a --resume"), 0) << err;
  EXPECT_THAT(err, HasSubstr("trained on may now be held out"));
}

TEST_F(Resumes, ARunThatHeldOutByPositionWithItsOwnSplit) {
  fs::copy(beside_tests("../share/held-out-format-1.h5"), folder / "a/checkpoint.h5");
  ASSERT_EQ(run("net.json --out a --resume --stop-after 8"), 0) << err;
  EXPECT_TRUE(read_text(folder / "a/earlier/1/checkpoint.h5") ==
              read_text(beside_tests("../share/held-out-format-1.h5")));
  // What the run that wrote it went on to do.
  const StepResult last = rows_in("a").back();
  EXPECT_NEAR(last.loss, 1.09734643, 1e-5);
  ASSERT_TRUE(last.validation);
  EXPECT_NEAR(last.validation->loss, 1.09939706, 1e-5);
  expect_the_split_to_outlast_changes();
}

TEST_F(Resumes, AndSaysExactlyWhatHasChanged) {
  ASSERT_EQ(run("net.json --out first --stop-after 4"), 0) << err;
  const std::string original = read_text(folder / "net.json");
  const auto resume = [&] {
    fs::remove_all(folder / "a");
    fs::copy(folder / "first", folder / "a");
    EXPECT_EQ(run("net.json --out a --resume --stop-after 5"), 0) << err;
    write_text(folder / "net.json", original);
    return err;
  };
  edit(R"("lr": 0.01)", R"("lr": 1e-2 /* The same. */)");
  EXPECT_THAT(resume(), Not(HasSubstr("differs")));
  const std::vector<std::array<std::string, 3>> changes{
      {R"("relu")", R"("tanh")", R"(In layer "curve", "op" was "relu" and is now "tanh".)"},
      {R"("mean": 0.25)", R"("mean": 0.5)",
       R"(In input "image", "mean" was [0.25] and is now [0.5].)"},
      {R"("cross_entropy")", R"("dice")",
       R"(In the loss, "op" was "cross_entropy" and is now "dice".)"},
      {R"("lr": 0.01)", R"("lr": 0.02)", R"(In the optimizer, "lr" was 0.01 and is now 0.02.)"},
      {R"("crop")", R"("resize")", R"("fit" was "crop" and is now "resize".)"}};
  for (const auto& [from, to, message] : changes) {
    edit(from, to);
    EXPECT_THAT(resume(), AllOf(HasSubstr(message), Not(HasSubstr("in rounding"))));
  }
  fs::copy(folder / "masks/1.png", folder / "masks/2.png", fs::copy_options::overwrite_existing);
  EXPECT_THAT(resume(), HasSubstr(R"(the content of the "mask" files changed)"));
}

TEST_F(Resumes, AndKeepsTheBestWeightsOfAnotherMeasure) {
  ASSERT_EQ(run("net.json --out a --stop-after 8"), 0) << err;
  const std::string best = read_text(folder / "a/best.safetensors");
  edit(R"("target": "mask")", R"("target": "mask", "factor": 0.1)");
  // A copy that fails leaves nothing under the real name, and stops the run.
  first = "ulimit -f 4;";
  EXPECT_EQ(run("net.json --out a --resume"), 1);
  EXPECT_THAT(err, AllOf(HasSubstr("could not be set aside"), HasSubstr("File too large")));
  EXPECT_FALSE(fs::exists(folder.path() / "a/earlier/1"));
  first.clear();

  ASSERT_EQ(run("net.json --out a --resume"), 0) << err;
  EXPECT_THAT(err, HasSubstr("Validation now measures something else"));
  EXPECT_TRUE(read_text(folder / "a/earlier/1/best.safetensors") == best);
}

TEST_F(Resumes, WithTheScheduleUnchangedAfterStopAfterButNotAfterSteps) {
  edit(R"("lr": 0.01)", R"("lr": 0.01, "schedule": {"op": "cosine", "interval": "step"})");
  ASSERT_EQ(run("net.json --out unbroken"), 0) << err;
  ASSERT_EQ(run("net.json --out a --stop-after 3"), 0) << err;
  ASSERT_EQ(run("net.json --out a --resume"), 0) << err;
  EXPECT_THAT(err, Not(HasSubstr("schedule")));
  for (const std::string name : {"/weights.safetensors", "/best.safetensors"}) {
    EXPECT_TRUE(read_text(folder / ("a" + name)) == read_text(folder / ("unbroken" + name)))
        << name;
  }

  ASSERT_EQ(run("net.json --out b --steps 3"), 0) << err;
  EXPECT_THAT(err, HasSubstr("use --stop-after"));
  ASSERT_EQ(run("net.json --out b --steps 5 --resume"), 0) << err;
  EXPECT_THAT(err, HasSubstr("now ends at step 5 in place of 3, so the next rate is 0.00345"));
}

}  // namespace
}  // namespace ooc::test
