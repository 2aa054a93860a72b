// One picture and one mask, as other programs save them. fixtures/make_formats.py wrote the files.
#include <gmock/gmock.h>

#include <cmath>

#include "base/float16.h"
#include "data/dataset.h"
#include "data/mask.h"
#include "tests/support/command_line.h"

namespace ooc::test {
namespace {

namespace fs = std::filesystem;

constexpr int kFixtureRows = 18;
constexpr int kFixtureColumns = 20;

/// Reads a copy of the file, or of its start, in a folder of its own.
std::vector<float> read_alone(const fs::path& path, const InputSpec& input,
                              std::size_t bytes = std::string::npos) {
  const TemporaryFolder folder;
  write_text(folder / path.filename(), read_text(path).substr(0, bytes));
  const Notify ignore = [](std::string_view) {};
  const auto dataset = open_dataset(PatternSource{folder.path(), {"*" + path.extension().string()}},
                                    {{input}}, 1, ignore);
  MaskReadings readings;
  dataset->prepare(readings, ignore);
  std::vector<float> values;
  dataset->read(0, 0, {}, [&](std::int64_t, std::span<float> band) {
    values.insert(values.end(), band.begin(), band.end());
  });
  return values;
}

std::pair<InputSpec, std::vector<float>> content_of(const std::string& name) {
  std::vector<float> values;
  for (int row = 0; row < kFixtureRows; ++row) {
    for (int column = 0; column < kFixtureColumns; ++column) {
      const auto level = [](int value) { return static_cast<float>(value) / 255; };
      const int label = (row / 4 + column / 3) % 3;
      if (name.starts_with("rgb"))
        values.insert(values.end(), {level(12 * row), level(12 * column)});
      if (name.starts_with("rgb") || name.starts_with("grey"))
        values.push_back(level(6 * row + 6 * column));
      if (name.starts_with("labels")) values.push_back(static_cast<float>(label));
      if (name.starts_with("ones")) values.push_back(static_cast<float>(label == 1));
    }
  }
  if (name.starts_with("labels") || name.starts_with("ones")) {
    return {{"mask", {kFixtureRows, kFixtureColumns}, name.starts_with("ones") ? 2 : 3}, values};
  }
  return {{"image", {name.starts_with("rgb") ? 3 : 1, kFixtureRows, kFixtureColumns}}, values};
}

TEST(Formats, APaletteOfOnlyTheGreysThatOccurKeepsTheirValues) {
  Image mask{.width = 2, .height = 1, .channels = 1};
  mask.bytes = {0, 1};
  mask.palette = {{0, 0, 0}, {2, 2, 2}, {0, 0, 0}, {0, 0, 0}};
  resolve_grey_palette(mask, 3);
  EXPECT_THAT(mask.bytes, testing::ElementsAre(0, 2));
}

TEST(Formats, AnOpaqueMaskAmongMasksInAlphaIsAllForeground) {
  const TemporaryFolder folder;
  write_png(folder / "a.png", {2, 1, 2, {0, 255, 0, 255}});
  write_png(folder / "b.png", {2, 1, 2, {0, 0, 0, 255}});
  const Notify ignore = [](std::string_view) {};
  const auto masks =
      open_dataset(PatternSource{folder.path(), {"*.png"}}, {{{"mask", {1, 2}, 2}}}, 1, ignore);
  MaskReadings readings;
  masks->prepare(readings, ignore);
  std::vector<float> labels;
  masks->read(0, 0, {}, [&](std::int64_t, std::span<float> band) {
    labels.assign(band.begin(), band.end());
  });
  EXPECT_THAT(labels, testing::ElementsAre(1, 1));
}

TEST(Formats, EveryFloat16HasItsValue) {
  for (unsigned bits = 0; bits <= UINT16_MAX; ++bits) {
    const int exponent = static_cast<int>(bits >> 10U & 31U);
    const double fraction = (bits & 1023U) / 1024.0;
    double wanted =
        exponent == 0 ? std::ldexp(fraction, -14) : std::ldexp(1 + fraction, exponent - 15);
    if (exponent == 31) wanted = fraction == 0 ? INFINITY : NAN;
    ASSERT_THAT(from_float16(bits),
                testing::NanSensitiveFloatEq(bits >> 15U == 0 ? wanted : -wanted))
        << bits;
  }
}

TEST(Formats, EachGivesTheSameValuesOrIsRefusedWithTheReason) {
  const std::map<std::string, std::string> refusals{
      {"refused-stack.tif", "it has the shape [1, 2, 18, 20]"},
      {"refused-complex.npy", "plain numbers"}};
  int files = 0;
  for (const fs::path& path : fs::directory_iterator(beside_tests("../share/formats"))) {
    ++files;
    const std::string name = path.filename();
    const auto content = content_of(name);
    SCOPED_TRACE(name);
    if (refusals.contains(name)) {
      EXPECT_THAT(input_error_of([&] { read_alone(path, content.first); }),
                  testing::HasSubstr(refusals.at(name)));
      continue;
    }
    const auto is_right = testing::Pointwise(
        testing::FloatNear(
            name.ends_with(".jpg") || name.find("lossy") != std::string::npos ? 0.02F : 3e-4F),
        content.second);
    EXPECT_EQ(input_error_of([&] { EXPECT_THAT(read_alone(path, content.first), is_right); }),
              "no error");
    for (std::size_t bytes = 0; bytes < fs::file_size(path); bytes += 1 + bytes / 4) {
      input_error_of([&] {
        EXPECT_THAT(read_alone(path, content.first, bytes), is_right) << "cut at " << bytes;
      });
    }
  }
  EXPECT_EQ(files, 53);
}

}  // namespace
}  // namespace ooc::test
