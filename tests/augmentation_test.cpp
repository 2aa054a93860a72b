#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "data/augmenter.h"
#include "tests/support/files.h"

namespace ooc::test {
namespace {

class Augments : public testing::Test {
 protected:
  /// `value_at` gives the sample.
  std::vector<float> apply(std::size_t input, int seed,
                           const std::function<float(Point)>& value_at) {
    const Shape shape = inputs[input].shape(1);
    const auto read = [&](const BandSink& sink) {
      for_each_band(shape, band_of(shape),
                    [&](const Box& box, std::int64_t first, std::span<float> values) {
                      auto value = values.begin();
                      for_each_position(box, [&](Point at) { *value++ = value_at(at); });
                      sink(first, values);
                    });
    };
    std::vector<float> result(shape.elements(), NAN);
    Augmenter(settings, inputs, folder.path())
        .apply(input, Random(seed), read, [&](std::int64_t first, std::span<float> values) {
          std::ranges::copy(values, result.begin() + first);
        });
    return result;
  }

  TemporaryFolder folder;
  Augmentation settings{.pictures = {"image"}};
  std::vector<InputSpec> inputs;
};

TEST_F(Augments, QuarterTurnsAreExactAndAllFourOccur) {
  settings.quarter_turns = true;
  inputs = {{"image", {1, 2, 2}}};
  std::set<std::vector<float>> seen;
  for (int seed = 0; seed < 32; ++seed)
    seen.insert(apply(0, seed, [](Point at) { return static_cast<float>(2 * at.h + at.w); }));
  EXPECT_EQ(seen,
            (std::set<std::vector<float>>{{0, 1, 2, 3}, {1, 3, 0, 2}, {3, 2, 1, 0}, {2, 0, 3, 1}}));
}

// The larger sample does not fit the canvas's RAM.
TEST_F(Augments, AVolumeMovesRigidlyAndItsMaskWithIt) {
  settings.degrees = {40, 20, 30};
  settings.scale = {1.5, 1.5};
  for (const Dims& sides : {Dims{20, 24, 28}, Dims{130, 140, 160}}) {
    inputs = {{"image", {3, sides[0], sides[1], sides[2]}}, {"mask", sides, 1000}};
    const auto coordinate = [](Point at) { return static_cast<float>(at[Axis::d + at.c]); };
    const std::vector<float> sources = apply(0, 1, coordinate);
    const std::vector<float> labels =
        apply(1, 1, [](Point at) { return static_cast<float>(at.h); });
    const Shape shape = inputs[1].shape(1);
    const Strides strides = Strides::dense(shape);
    const auto is_inside = [&](std::int64_t pixel) {
      return std::ranges::all_of(std::array{0, 1, 2}, [&](int c) {
        return sources[3 * pixel + c] > 0 &&
               sources[3 * pixel + c] < static_cast<float>(sides[c] - 1);
      });
    };
    std::int64_t checked = 0;
    double worst_label = 0;
    double worst_step = 0;
    for_each_position({{0, 1}, {1, shape.h}, {1, shape.w}, {0, 1}, {1, shape.d}}, [&](Point at) {
      const std::int64_t pixel = strides.offset(at);
      for (const std::int64_t other : {pixel - strides.d, pixel - strides.h, pixel - strides.w}) {
        if (!is_inside(pixel) || !is_inside(other)) return;
        const auto gap = [&](int c) { return sources[3 * pixel + c] - sources[3 * other + c]; };
        worst_step = std::max(worst_step, std::abs(std::hypot(gap(0), gap(1), gap(2)) - 1 / 1.5));
      }
      worst_label = std::max<double>(worst_label, std::abs(labels[pixel] - sources[3 * pixel + 1]));
      ++checked;
    });
    EXPECT_GT(checked, shape.pixels() / 2);
    EXPECT_LT(worst_step, 1e-3);
    EXPECT_LT(worst_label, 0.501);
    EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
  }
}

TEST_F(Augments, WhatComesFromOutsideIsZeroAndHasNoClass) {
  settings.scale = {0.5, 0.5};
  inputs = {{"image", {1, 1, 8}}, {"mask", {1, 4}, 2}};
  const auto one = [](Point) { return 1.0F; };
  EXPECT_THAT(apply(0, 0, one), testing::ElementsAre(0, 0, 1, 1, 1, 1, 0, 0));
  EXPECT_THAT(apply(1, 0, one), testing::ElementsAre(-1, 1, 1, -1));
}

TEST_F(Augments, ShadingFollowsItsDefinitionsAndSparesTargets) {
  inputs = {{"image", {1, 1, 3}}, {"target", {1, 1, 3}}};
  const auto ramp = [](Point at) { return 10.0F + 2.0F * static_cast<float>(at.w); };
  const auto extremes = [&](double Augmentation::*setting, const auto& measure) {
    settings = {.pictures = {"image"}};
    settings.*setting = 0.5;
    std::set<double> found;
    for (int seed = 0; seed < 300; ++seed) found.insert(measure(apply(0, seed, ramp)));
    EXPECT_THAT(apply(1, 0, ramp), testing::ElementsAre(10, 12, 14));
    return std::vector{*found.begin(), *found.rbegin()};
  };
  const auto near = [](double least, double most) {
    return testing::Pointwise(testing::DoubleNear(0.02), {least, most});
  };
  EXPECT_THAT(extremes(&Augmentation::brightness, [](const auto& x) { return (x[0] - 10) / 4; }),
              near(-0.5, 0.5));
  EXPECT_THAT(extremes(&Augmentation::contrast, [](const auto& x) { return (x[2] - 12) / 2; }),
              near(0.5, 1.5));
  EXPECT_THAT(
      extremes(&Augmentation::gamma, [](const auto& x) { return -std::log2((x[1] - 10) / 4); }),
      near(1 / 1.5, 1.5));
}

TEST_F(Augments, NoiseIsNormalAndDependsOnlyOnTheSeed) {
  settings.noise = 0.5;
  inputs = {{"image", {1, 200, 200}}};
  const auto stripes = [](Point at) { return static_cast<float>(at.w % 2); };
  const std::vector<float> noisy = apply(0, 3, stripes);
  EXPECT_EQ(noisy, apply(0, 3, stripes));
  EXPECT_NE(noisy, apply(0, 4, stripes));
  const auto moment = [&](int power) {
    double sum = 0;
    for (std::size_t index = 0; index < noisy.size(); ++index)
      sum += std::pow(noisy[index] - static_cast<float>(index % 2), power);
    return sum / static_cast<double>(noisy.size());
  };
  EXPECT_LT(moment(2), 0.25);
  EXPECT_NEAR(moment(1) / std::sqrt(moment(2)), 0, 0.02);
  EXPECT_NEAR(moment(4) / moment(2) / moment(2), 3, 0.1);
}

}  // namespace
}  // namespace ooc::test
