// ooc-run evaluate, and the validation of a run that stops in mid-epoch.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/support/command_line.h"
#include "tests/support/graphs.h"

namespace ooc::test {
namespace {

using testing::HasSubstr;

using Evaluates = CommandLine;

TEST_F(Evaluates, EachClassOfAnyLabelledSet) {
  // Each pixel's brightest channel is its class: 0, 0, 1, 1, 1 and 2. The last one is ignored.
  write_png(folder / "test/a.png",
            {6, 1, 3, {9, 0, 0, 9, 0, 0, 0, 9, 0, 0, 9, 0, 0, 9, 0, 0, 0, 9}});
  write_png(folder / "labels/a.png", {6, 1, 1, {0, 0, 0, 1, 1, 255}});
  write_text(folder / "net.json",
             GraphText{{3, 1, 6}, R"({"op": "scale"})", {1, 6}, 3, "null"}.json());
  ASSERT_EQ(run("evaluate net.json --json --input 'test/*.png' 'labels/*.png'"), 0) << err;
  const auto result = nlohmann::json::parse(out);
  EXPECT_EQ(result["samples"], 1);
  EXPECT_EQ(result["validation"]["accuracy"], 0.8);
  EXPECT_EQ(result["classes"],
            (nlohmann::json{{{"class", 0}, {"targets", 3}, {"iou", 2 / 3.0}, {"dice", 0.8}},
                            {{"class", 1}, {"targets", 2}, {"iou", 2 / 3.0}, {"dice", 0.8}}}));
  write_png(folder / "labels/a.png", {6, 1, 1, {0, 0, 0, 1, 1, 2}});
  write_text(folder / "net.json",
             GraphText{{3, 1, 6}, R"({"op": "scale"})", {1, 6}, 3, "null", R"(, "ignore_index": 0)"}
                 .json());
  ASSERT_EQ(run("evaluate net.json --json --input 'test/*.png' 'labels/*.png'"), 0) << err;
  EXPECT_EQ(nlohmann::json::parse(out)["validation"]["mean_iou"], 1) << "class 0 is ignored";
  EXPECT_EQ(run("evaluate net.json"), 2);
  EXPECT_THAT(err, HasSubstr("Name some with --input"));
  EXPECT_EQ(run("evaluate net.json --input 'test/*.png'"), 2);
  EXPECT_THAT(err, HasSubstr(R"(a pattern for each of "image", "mask")"));
}

TEST_F(Evaluates, TheBestWeightsOfARunThatStoppedInMidEpochAsThatRunDid) {
  write_road_pairs(folder.path(), 20);
  write_text(folder / "net.json", restless_unet().json());
  ASSERT_EQ(run("net.json --steps 1 --json"), 0) << err;
  const auto validation = nlohmann::json::parse(out)["validation"];
  ASSERT_GT(validation["loss"], 0);
  ASSERT_EQ(run("evaluate net.json --json --weights runs/net/best.safetensors"), 0) << err;
  EXPECT_EQ(nlohmann::json::parse(out)["validation"], validation);
  std::filesystem::remove(folder / "runs/net/checkpoint.h5");
  ASSERT_EQ(run("evaluate net.json --weights runs/net/best.safetensors"), 0) << err;
  EXPECT_THAT(err, HasSubstr("may have been trained on them"));
  EXPECT_EQ(run("evaluate net.json"), 2);
  EXPECT_THAT(err, HasSubstr("needs trained weights"));
}

}  // namespace
}  // namespace ooc::test
