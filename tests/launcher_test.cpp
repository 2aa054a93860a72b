// The CPU's launcher against plain loops. stand_in/threads has the same for the GPU's.
#include "kernels/cpu/launcher.h"

#include <gtest/gtest.h>

#include "tests/support/launcher_cases.h"

namespace ooc::test {
namespace {

struct CpuSite {
  template <class T>
  static T* allow(std::vector<T>& values) {
    return values.data();
  }

  kernels::cpu::Launcher launcher;
};

TEST(CpuLauncher, MapsAnyTypesOnSixAxesWithAnyStrides) {
  CpuSite site;
  for (int seed = 0; seed < 400; ++seed) ASSERT_TRUE(maps_rightly(site, seed)) << seed;
}

TEST(CpuLauncher, ReducesAnyAxes) {
  CpuSite site;
  for (int seed = 0; seed < 400; ++seed) ASSERT_TRUE(reduces_rightly(site, seed)) << seed;
}

TEST(CpuLauncher, LongSumsKeepDoublePrecision) {
  CpuSite site;
  for (const LongSum& sum : kLongSums) {
    EXPECT_LE(sum.run(site).error, 1e-12) << sum.rows << " x " << sum.columns;
  }
}

}  // namespace
}  // namespace ooc::test
