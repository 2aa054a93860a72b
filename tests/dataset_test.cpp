#include "data/dataset.h"

#include <gmock/gmock.h>

#include <cmath>

#include "data/file_pairs.h"
#include "data/loader.h"
#include "tests/support/files.h"

namespace ooc::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

class Data : public testing::Test {
 protected:
  std::vector<float> read(const DataSource& source, const InputSpec& input, int sample = 0) {
    const auto dataset = open_dataset(source, {{input}, {{"mask", 255}}, fit}, 1, notify);
    MaskReadings readings;
    dataset->prepare(readings, notify);
    std::vector<float> values(input.shape(1).elements());
    dataset->read(sample, 0, {}, [&](std::int64_t first, std::span<const float> band) {
      std::ranges::copy(band, values.begin() + first);
    });
    return values;
  }
  std::vector<float> read_png(const Picture& picture, const InputSpec& input) {
    write_png(folder / "a.png", picture);
    return read(files("*.png"), input);
  }
  std::string error_of(const DataSource& source, const InputSpec& input, int sample = 0) {
    return input_error_of([&] { read(source, input, sample); });
  }
  [[nodiscard]] PatternSource files(const std::string& pattern) const {
    return {folder.path(), {pattern}};
  }

  TemporaryFolder folder;
  Fit fit = Fit::exact;
  std::string notices;
  Notify notify = [this](std::string_view text) { notices += text; };
  InputSpec rgb{"image", {3, 1, 2}};
  InputSpec mask{"mask", {1, 3}, 3};
};

TEST_F(Data, ImagesBecomeRgbOrGreyAndAreNormalised) {
  const auto near = [](const std::vector<float>& values) {
    return Pointwise(FloatNear(1e-6F), values);
  };
  const Picture with_alpha{2, 1, 4, {255, 0, 51, 9, 0, 102, 0, 255}};
  EXPECT_THAT(read_png(with_alpha, rgb), near({1, 0, 0.2F, 0, 0.4F, 0}));
  EXPECT_THAT(read_png({2, 1, 1, {51, 255}}, rgb), near({0.2F, 0.2F, 0.2F, 1, 1, 1}));
  EXPECT_THAT(read_png({2, 1, 1, {1, 0}, {255, 0, 0, 0, 51, 0}}, rgb), near({0, 0.2F, 0, 1, 0, 0}));
  EXPECT_THAT(read_png(with_alpha, {"image", {1, 1, 2}}),
              near({0.299F + 0.114F * 0.2F, 0.587F * 0.4F}));
  rgb.mean = {1, 0, 0.2};
  rgb.deviation = {0.5, 2, 1};
  EXPECT_THAT(read_png(with_alpha, rgb), near({0, 0, 0, -2, 0.2F, -0.2F}));
}

TEST_F(Data, ResizingAveragesImagesAndPicksLabels) {
  fit = Fit::resize;
  const auto near = [](const std::vector<float>& values) {
    return Pointwise(FloatNear(1e-6F), values);
  };
  // Halving weighs four pixels by 1, 3, 3 and 1, less those beyond the edge.
  EXPECT_THAT(read_png({4, 1, 1, {0, 0, 255, 255}}, {"image", {1, 1, 2}}),
              near({1 / 7.0F, 6 / 7.0F}));
  EXPECT_THAT(read_png({1, 2, 1, {0, 255}}, {"image", {1, 4, 1}}), near({0, 0.25F, 0.75F, 1}));
  EXPECT_THAT(read_png({6, 2, 1, {0, 0, 0, 0, 0, 0, 0, 2, 2, 0, 2, 1}}, mask),
              ElementsAre(2, 0, 1));
}

TEST_F(Data, SamplesLargerThanABandArriveWhole) {
  const InputSpec image{"image", {3, 300, 400}};
  Picture picture{400, 300, 3};
  Array stored{"image", {1, 3, 300, 400}, std::vector<double>(image.shape(1).elements())};
  std::vector<float> expected;
  for (std::size_t i = 0; i < stored.values.size(); ++i) {
    picture.bytes.push_back(i % 251);
    expected.push_back(static_cast<float>(i % 251) / 255);
    stored.values[i % 3 * (stored.values.size() / 3) + i / 3] = expected.back();
  }
  write_hdf5(folder / "data.h5", {stored});
  EXPECT_EQ(read(ArraySource{folder / "data.h5"}, image), expected);
  EXPECT_EQ(read_png(picture, image), expected);
}

TEST_F(Data, AJpegIsDecodedWhateverItIsCalled) {
  write_jpeg(folder / "a.png", {2, 1, 3, {204, 102, 51, 204, 102, 51}});
  EXPECT_THAT(read(files("*.png"), rgb),
              Pointwise(FloatNear(0.01F), {0.8F, 0.4F, 0.2F, 0.8F, 0.4F, 0.2F}));
}

TEST_F(Data, LabelsComeFromGreysPaletteIndicesOrListedColours) {
  EXPECT_THAT(read_png({3, 1, 1, {2, 255, 0}}, mask), ElementsAre(2, 255, 0));
  EXPECT_THAT(read_png({3, 1, 3, {1, 1, 1, 1, 1, 1, 2, 2, 2}}, mask), ElementsAre(1, 1, 2));
  const Picture indexed{3, 1, 1, {2, 0, 1}, {255, 0, 0, 0, 0, 255, 0, 0, 0}};
  EXPECT_THAT(read_png(indexed, mask), ElementsAre(2, 0, 1));
  mask.class_colors = {{0, 0, 0}, {255, 0, 0}, {0, 0, 255}};
  EXPECT_THAT(read_png(indexed, mask), ElementsAre(0, 1, 2));
  EXPECT_THAT(read_png({3, 1, 3, {0, 0, 255, 0, 0, 0, 0, 0, 255}}, mask), ElementsAre(2, 0, 2));
}

TEST_F(Data, WhiteIsClassOneOnlyWhereNoMaskHasAOne) {
  mask.classes = 2;
  EXPECT_THAT(read_png({3, 1, 1, {0, 255, 255}}, mask), ElementsAre(0, 1, 1));
  EXPECT_THAT(notices, HasSubstr("255 is read as class 1"));
  write_png(folder / "b.png", {3, 1, 1, {0, 1, 0}});
  EXPECT_THAT(read(files("*.png"), mask), ElementsAre(0, 255, 255));
}

TEST_F(Data, BadMasksNameTheFileThePixelAndTheFix) {
  write_png(folder / "a.png", {3, 1, 1, {0, 0, 7}});
  EXPECT_THAT(error_of(files("*.png"), mask), AllOf(HasSubstr("a.png"), HasSubstr("x=2, y=0"),
                                                    HasSubstr("label 7"), HasSubstr("\"values\"")));
  write_png(folder / "a.png", {3, 1, 3, {0, 0, 0, 9, 0, 0, 0, 0, 0}});
  EXPECT_THAT(error_of(files("*.png"), mask),
              AllOf(HasSubstr("[9, 0, 0]"), HasSubstr("\"colors\"")));
  write_png(folder / "a.png", {1, 3, 1, {0, 0, 0}});
  EXPECT_THAT(error_of(files("*.png"), mask), HasSubstr("1 wide and 3 high"));
}

TEST_F(Data, TruncatedImagesAreRefused) {
  Picture noise{32, 32, 1};
  for (int i = 0; i < 32 * 32; ++i) noise.bytes.push_back(i * i % 251);
  write_png(folder / "whole.png", noise);
  write_jpeg(folder / "whole.jpg", noise);
  for (const char* name : {"whole.png", "whole.jpg"}) {
    const std::string whole = read_text(folder / name);
    for (std::size_t size = 0; size + 32 < whole.size(); size += 13) {
      write_text(folder / "cut.img", whole.substr(0, size));
      ASSERT_THAT(error_of(files("*.img"), {"image", {1, 32, 32}}),
                  HasSubstr("cut.img: cannot read"));
    }
  }
}

TEST_F(Data, FilesPairByWhatTheStarsMatch) {
  for (const char* name : {"in/b/2.jpg", "in/a/1 [x].jpg", "in/a/.1.jpg", "in/a/lonely.jpg",
                           "out/a-1 [x]_mask.png", "out/b-2_mask.png", "out/b-2_color.png"}) {
    write_text(folder / name, "");
  }
  EXPECT_THAT(pair_files({folder.path(), {"in/*/*.jpg", "out/*-*_mask.png"}}, notify).samples,
              ElementsAre(ElementsAre(EndsWith("a/1 [x].jpg"), EndsWith("a-1 [x]_mask.png")),
                          ElementsAre(EndsWith("b/2.jpg"), EndsWith("b-2_mask.png"))));
  EXPECT_THAT(notices, AllOf(HasSubstr("1 file with no partner"), HasSubstr("lonely.jpg")));
  EXPECT_THAT(input_error_of([&] {
                pair_files({folder.path(), {"in/b/*.jpg", "out/b-*.png"}}, notify);
              }),
              HasSubstr("no files pair up"));
  EXPECT_THAT(error_of(files("absent/*.png"), rgb), HasSubstr("no file matches"));
  EXPECT_THAT(error_of(files(std::string("in\0/*/*", 7)), rgb), HasSubstr("NUL character"));
}

TEST_F(Data, Hdf5SamplesAreUsedAsStoredAndChecked) {
  const ArraySource source{folder / "data.h5"};
  write_hdf5(source.path,
             {{"image", {2, 3, 1, 2}, {10, 11, 20, 21, 30, 31, 0, 0, 0, std::nan(""), 0, 0}},
              {"mask", {3, 1, 3}, {0, 2, 255, 0, 3, 0, 0, 0.5, 0}}});
  EXPECT_THAT(read(source, rgb), ElementsAre(10, 20, 30, 11, 21, 31));
  EXPECT_THAT(read(source, mask), ElementsAre(0, 2, 255));
  EXPECT_THAT(error_of(source, rgb, 1), HasSubstr("sample 1 of \"image\" holds nan"));
  EXPECT_THAT(error_of(source, mask, 1), HasSubstr("sample 1 has the label 3"));
  EXPECT_THAT(error_of(source, mask, 2), HasSubstr("sample 2 has the label 0.5"));
  EXPECT_THAT(error_of(source, {"images", {3, 1, 2}}), HasSubstr("Did you mean \"image\"?"));
  EXPECT_THAT(error_of(source, {"image", {1, 2, 3}}), HasSubstr("has the shape [2, 3, 1, 2]"));
  EXPECT_THAT(input_error_of([&] {
                open_dataset(source, {{rgb, mask}}, 1, notify);
              }),
              HasSubstr("must be equal"));
  write_text(source.path, "text");
  EXPECT_THAT(error_of(source, rgb), HasSubstr("not an HDF5 file"));
}

TEST_F(Data, SyntheticScenesShowEachClassAndDiffer) {
  for (const int classes : {2, 3, 4}) {
    const InputSpec labels{"mask", {48, 96}, classes};
    const std::vector<float> values = read(SyntheticSource{}, labels);
    EXPECT_EQ(std::set(values.begin(), values.end()).size(), classes);
    EXPECT_EQ(std::ranges::max(values), classes - 1);
    EXPECT_NE(values, read(SyntheticSource{}, labels, 1));
  }
  EXPECT_THAT(notices, HasSubstr("synthetic"));
}

TEST(WaitWatch, SpeaksOnceIfBatchesMostlyWaitForTheirSamples) {
  WaitWatch brisk;
  WaitWatch starved;
  std::vector<std::string> notices;
  for (int batch = 0; batch < 9; ++batch) {
    EXPECT_FALSE(brisk.add(0.4, 1));
    if (const auto notice = starved.add(0.9, 1)) notices.push_back(*notice);
  }
  EXPECT_THAT(notices, testing::ElementsAre(testing::HasSubstr("waits 0.9 s of its 1 s")));
}

}  // namespace
}  // namespace ooc::test
