// ooc-run data and ooc-run init.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "data/image.h"
#include "tests/support/command_line.h"

namespace ooc::test {
namespace {

using testing::HasSubstr;

class Init : public CommandLine {
 protected:
  /// The mask has a stripe of 16 x 32 pixels in each of the colours.
  void write_pair(const std::string& name, const std::vector<Color>& colors,
                  const std::string& extension = ".png") {
    Picture mask{16 * static_cast<int>(colors.size()), 32, 3};
    for (int pixel = 0; pixel < mask.width * mask.height; ++pixel) {
      for (const int level : colors[pixel % mask.width / 16]) mask.bytes.push_back(level);
    }
    write_png(folder / ("мои фото/" + name + ".PNG"),
              {mask.width, mask.height, 1, std::vector<std::uint8_t>(mask.bytes.size() / 3, 100)});
    (extension == ".png" ? write_png(folder / ("m/" + name + extension), mask)
                         : write_jpeg(folder / ("m/" + name + extension), mask));
  }

  /// Returns the pixels of each label, as the graph that `init` writes reads them.
  nlohmann::json labels_after_init(const std::string& extension = ".png",
                                   const std::string& flags = "") {
    std::filesystem::remove(folder / "deep/net.json");
    EXPECT_EQ(run("init unet --images 'мои фото/*.png' --masks 'm/*" + extension +
                  "' --out deep/net.json --width 2 " + flags),
              0)
        << err;
    EXPECT_EQ(run("data deep/net.json --json"), 0) << err;
    return nlohmann::json::parse(out)["train"]["labels"]["mask"];
  }
};

TEST_F(Init, FindsTheClassesHoweverTheyAreDrawn) {
  using Counts = std::map<std::string, int>;
  const auto grey = [](int level) { return Color{level, level, level}; };
  const std::vector<std::pair<std::vector<Color>, Counts>> cases{
      {{grey(0), grey(255), grey(255)}, {{"0", 512}, {"1", 1024}}},
      {{grey(0), grey(1), grey(255)}, {{"0", 512}, {"1", 512}, {"255", 512}}},
      {{grey(0), grey(2), grey(2)}, {{"0", 512}, {"2", 1024}}},
      {{grey(255), grey(128), grey(0), grey(0)}, {{"0", 1024}, {"1", 512}, {"2", 512}}},
      {{{255, 0, 0}, {255, 0, 0}, grey(0), {0, 0, 255}}, {{"0", 512}, {"1", 512}, {"2", 1024}}}};
  for (const auto& [colors, counts] : cases) {
    write_pair("a", colors);
    EXPECT_EQ(labels_after_init(), nlohmann::json(counts));
  }
  write_pair("a", cases.back().first, ".jpg");
  EXPECT_EQ(labels_after_init(".jpg"), nlohmann::json(cases.back().second));
}

TEST_F(Init, WritesAGraphThatTrainsOnMixedSizesAndReplacesNothing) {
  for (const char* name : {"a", "b", "c", "d"}) write_pair(name, {{0, 0, 0}, {1, 1, 1}});
  write_pair("wide", {{0, 0, 0}, {1, 1, 1}, {1, 1, 1}});
  write_text(folder / "m/lonely.png", "");
  labels_after_init();
  const auto summary = nlohmann::json::parse(out);
  EXPECT_EQ(summary["validation"]["samples"], 1);
  EXPECT_THAT(summary["unpaired"][0], HasSubstr("lonely.png"));
  const Image sheet =
      decode_image(folder / "runs/net/data.png", [](const ImageHeader&) { return true; });
  EXPECT_EQ(sheet.color(sheet.pixel_at(5, 41)), (Color{100, 100, 100}));
  EXPECT_EQ(sheet.color(sheet.pixel_at(5, 70)), (Color{177, 70, 70}));
  EXPECT_EQ(run("deep/net.json --steps 2"), 0) << err;

  EXPECT_EQ(run("init unet --images 'мои фото/*.png' --masks 'm/*.png' --out deep/net.json"), 2);
  EXPECT_THAT(err, HasSubstr("exists already"));
  EXPECT_EQ(run("init unet --images m/*.png --masks m/*.png"), 2);
  EXPECT_THAT(err, HasSubstr("in quotes"));
  EXPECT_EQ(run("data deep/net.json --out m/a.png"), 2);
  EXPECT_THAT(err, HasSubstr("one of the samples"));
}

TEST_F(Init, GivesTheIgnoredLabelNoClass) {
  write_pair("a", {{0, 0, 0}, {1, 1, 1}, {19, 19, 19}});
  labels_after_init(".png", "--ignore-index 19");
  const auto graph = nlohmann::json::parse(read_text(folder / "deep/net.json"));
  EXPECT_EQ(graph["inputs"]["mask"]["classes"], 2);
  EXPECT_EQ(graph["loss"]["ignore_index"], 19);
}

TEST_F(Init, RefusesMasksWithSoftEdges) {
  std::vector<Color> ramp(250);
  for (int level = 0; level < 250; ++level) ramp[level] = {level, level, level};
  write_pair("a", ramp);
  EXPECT_EQ(run("init unet --images 'мои фото/*.png' --masks 'm/*.png'"), 2);
  EXPECT_THAT(err, HasSubstr("soft edges"));
}

}  // namespace
}  // namespace ooc::test
