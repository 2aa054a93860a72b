// The CUDA launcher against plain loops, and the shapes of its launches.
#include <gtest/gtest.h>

#include "tests/stand_in/threads/playground.h"

#include "tests/support/launcher_cases.h"

namespace ooc::test {
namespace {

TEST(GpuLauncher, MapsAnyTypesOnSixAxesWithAnyStrides) {
  for (int seed = 0; seed < 400; ++seed) {
    Playground playground{static_cast<std::uint64_t>(seed)};
    ASSERT_TRUE(maps_rightly(playground, seed)) << seed;
  }
}

TEST(GpuLauncher, ReducesAnyAxes) {
  int in_two_launches = 0;
  for (int seed = 0; seed < 400; ++seed) {
    Playground playground{static_cast<std::uint64_t>(seed)};
    ASSERT_TRUE(reduces_rightly(playground, seed)) << seed;
    in_two_launches += static_cast<int>(playground.launches.size() == 2);
  }
  EXPECT_GT(in_two_launches, 10);
}

TEST(GpuLauncher, LongSumsKeepDoublePrecisionAndTheirBitsInAnyOrderOfThreads) {
  for (const LongSum& sum : kLongSums) {
    Playground first{1};
    Playground second{2};
    const LongSum::Outcome outcome = sum.run(first);
    EXPECT_LE(outcome.error, 1e-12) << sum.rows << " x " << sum.columns;
    EXPECT_EQ(sum.run(second).totals, outcome.totals);
    // However few the results, no thread takes twice its share of vectors.
    const kernels::cuda::LaunchShape shape = first.launches.front();
    EXPECT_GE(shape.blocks * shape.threads,
              sum.rows * sum.columns / (2 * 4 * kernels::cuda::kTermsPerThread));
  }
}

TEST(GpuLauncher, CopiesBetweenLayouts) {
  for (const Shape shape : {Shape{2, 9, 7, 45}, Shape{1, 8, 8, 64}, Shape{3, 5, 20, 3}}) {
    for (const auto& [from, to] : {std::pair(Layout::channels_last, Layout::channels_first),
                                   std::pair(Layout::channels_first, Layout::channels_last)}) {
      Playground playground;
      const Box whole = Box::of(shape);
      const Box band{whole.n, {1, shape.h}, whole.w, whole.c};
      std::vector<float> x(shape.elements());
      std::vector<float> y(band.shape().elements());
      std::iota(x.begin(), x.end(), 0.0F);
      const View source = View::dense(playground.allow(x), whole, from).part(band);
      const View result = View::dense(playground.allow(y), band, to);
      playground.launcher.copy(source, result);
      for (std::int64_t index = 0; index < std::ssize(y); ++index) {
        const Pixel pixel = pixel_at(band, index / shape.c);
        const auto channel = static_cast<int>(index % shape.c);
        ASSERT_EQ(*result.element(pixel, channel), *source.element(pixel, channel));
      }
      EXPECT_EQ(playground.launches.front().shared_bytes > 0, shape.c > 3);
    }
  }
}

TEST(GpuLauncher, DividesExactlyUpToTheLimit) {
  const Random random(0);
  for (int draw = 0; draw < 100000; ++draw) {
    const auto divisor =
        static_cast<std::uint32_t>(std::max(random.bits(draw) >> (33 + draw % 31), 1UL));
    for (const std::uint32_t number :
         {0U, divisor - 1, divisor, INT32_MAX / divisor * divisor - 1, std::uint32_t{INT32_MAX}}) {
      const auto [quotient, remainder] = kernels::cuda::Divisor(divisor).split(number);
      ASSERT_EQ(quotient, number / divisor);
      ASSERT_EQ(remainder, number % divisor);
    }
  }
}

}  // namespace
}  // namespace ooc::test
