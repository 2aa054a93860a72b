// That a faulty kernel fails. Without these, the real kernels' passing would prove little.
#include <gmock/gmock.h>

#include <set>

#include "tests/stand_in/misuse.h"
#include "tests/stand_in/threads/playground.h"

#include "kernels/functors/sums.h"

namespace ooc::test {
namespace {

namespace cuda = kernels::cuda;
using testing::HasSubstr;

std::string verdict_on(const std::function<void(Playground&)>& play, std::uint64_t seed = 0) {
  Playground playground{seed};
  try {
    play(playground);
    return "none";
  } catch (const stand_in::Misuse& misuse) {
    return misuse.what();
  }
}

TEST(KernelChecks, TheRealKernelsFailWithoutTheirBarriers) {
  const Box box = Box::of({1, 8, 8, 64});
  std::vector<float> x(box.shape().elements(), 1);
  std::vector<float> y = x;
  const auto sum = [&](Playground& p) {
    p.launcher.reduce(kernels::CompensatedSum{}, kernels::axes_of(box.shape()), {p.allow(y)},
                      kernels::EachTerm{}, kernels::Read(View::dense(p.allow(x), box)));
  };
  const auto transpose = [&](Playground& p) {
    p.launcher.copy(View::dense(p.allow(x), box),
                    View::dense(p.allow(y), box, Layout::channels_first));
  };
  for (const auto& launch : std::vector<std::function<void(Playground&)>>{sum, transpose}) {
    for (std::uint64_t seed = 0; seed < 8; ++seed) {
      EXPECT_EQ(verdict_on(launch, seed), "none");
      const auto without_barriers = [&](Playground& p) {
        p.ignores_barriers = true;
        launch(p);
      };
      EXPECT_THAT(verdict_on(without_barriers, seed), HasSubstr("a barrier"));
    }
  }
}

TEST(KernelChecks, TheRealVectorKernelFailsOnMisalignedData) {
  std::vector<float> x(68);
  std::vector<float> y(64);
  const auto copy_from = [&](int first, bool forces_vectors) {
    return verdict_on([&](Playground& p) {
      const kernels::Read from(p.allow(x) + first, {0, 0, 0, 0, 0, 1});
      const kernels::Write to(p.allow(y), {0, 0, 0, 0, 0, 1});
      const kernels::AxisSizes sizes{1, 1, 1, 1, 1, 64};
      if (!forces_vectors) return p.launcher.map(sizes, kernels::Identity{}, from, to);
      const auto walk = cuda::Walk<2>::of(
          kernels::Nest::of_map(sizes, std::array<kernels::Array, 2>{from, to}), 4);
      const cuda::MapGrid grid(walk);
      const cuda::Pace<2> pace(walk.rows, grid.row_lanes.value);
      p.run({}, [&] { cuda::map_kernel<4>(grid, walk, pace, kernels::Identity{}, from, to); });
    });
  };
  EXPECT_EQ(copy_from(1, false), "none");
  EXPECT_EQ(copy_from(4, true), "none");
  EXPECT_THAT(copy_from(1, true), HasSubstr("misaligned"));
  EXPECT_THAT(copy_from(8, true), HasSubstr("out of bounds"));
}

TEST(KernelChecks, OtherFaultsAreNamed) {
  std::vector<float> input(64);
  const std::vector<std::pair<std::string, std::function<void()>>> cases{
      {"out of bounds", [&] { kernels::store(input.data(), 1.0F); }},
      {"out of bounds", [] { kernels::store(cuda::shared_memory<float>() + 64, 1.0F); }},
      {"a race", [] { kernels::store(cuda::shared_memory<float>(), 1.0F); }},
      {"before its write", [] { kernels::load(cuda::shared_memory<float>()); }},
      {"never reach", [] { threadIdx.x == 7 ? void() : __syncthreads(); }},
      {"never reach", [] { threadIdx.x == 7 ? 0 : __shfl_down_sync(UINT32_MAX, 1, 1); }}};
  for (const auto& test : cases) {
    const auto play = [&](Playground& p) {
      p.allow(input, false);
      p.run({2, 64, 256}, test.second);
    };
    EXPECT_THAT(verdict_on(play), HasSubstr(test.first));
  }
  EXPECT_THAT(verdict_on([](Playground& p) {
                p.run({1, 2048}, [] {});
              }),
              HasSubstr("CUDA refuses"));
}

TEST(KernelChecks, EachThreadRunsOnceInAnOrderThatTheSeedChanges) {
  std::set<std::vector<unsigned>> orders;
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    std::vector<unsigned> order;
    Playground{seed}.run({5, 96}, [&] {
      const auto own = static_cast<float>(threadIdx.x);
      EXPECT_EQ(__shfl_down_sync(UINT32_MAX, own, 3), threadIdx.x % 32 < 29 ? own + 3 : own);
      order.push_back(blockIdx.x * blockDim.x + threadIdx.x);
    });
    EXPECT_EQ(order.size(), 480);
    EXPECT_EQ(std::set(order.begin(), order.end()).size(), 480);
    orders.insert(order);
  }
  EXPECT_EQ(orders.size(), 4);
}

}  // namespace
}  // namespace ooc::test
