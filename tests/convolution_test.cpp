// Each backend's convolution algorithms against the definition, on bands of random geometry.
#include <gtest/gtest.h>

#include <cmath>

#include "base/random.h"
#include "kernels/cpu/convolution.h"
#include "kernels/cpu/launcher.h"
#include "kernels/cpu/packed_gemm.h"
#include "kernels/cuda/frame.h"
#include "kernels/functors/convolution.h"
#include "kernels/functors/exponential.h"
#include "tests/support/backends.h"
#include "tests/support/rig.h"

namespace ooc::test {
namespace {

using kernels::ConvolutionCall;
using Pass = Convolution::Pass;

/// One piece of work of a random convolution, with random operands.
struct Case {
  explicit Case(int seed) : op(static_cast<Pass>(seed % 3), {}), accumulates(seed % 2 == 0) {
    auto between = [random = Random(seed), draws = 0](int least, int most) mutable {
      return least + static_cast<int>(random.bits(draws++) % (most - least + 1));
    };
    const int kind = between(0, 3);
    const auto window = [&] {
      if (kind == 0) return Window{};
      if (kind == 1) return Window{3, 1, 1, between(0, 2)};
      return Window{between(1, 5), between(1, 3), between(1, 2), between(0, 4)};
    };
    const bool is_depthwise = kind == 3 && seed % 5 < 2;
    op.geometry = {window(), window(), kind == 3 ? between(1, is_depthwise ? 80 : 3) : 1};
    const auto& [rows, columns, groups, planes] = op.geometry;
    const auto channels = [&] {
      if (is_depthwise) return 1;
      return between(0, 19) == 0 ? between(257, 270) : between(1, 28);
    };
    const Shape x{between(1, 2), between(9, 22), between(9, 22), groups * channels()};
    const auto windows = [&](const Window& w, int size) {
      return (size + 2 * w.padding - w.span()) / w.stride + 1;
    };
    std::array<Shape, 3> shapes;
    shapes[op.x()] = x;
    shapes[op.y()] = {x.n, windows(rows, x.h), windows(columns, x.w), groups * channels()};
    shapes[op.w()] = {shapes[op.y()].c, rows.size, columns.size, x.c / groups};

    Work work = op.loops(shapes).whole;
    if (between(0, 3) > 0) work[Axis::h].begin = between(0, work[Axis::h].end - 1);
    if (between(0, 3) > 0) work[Axis::h].end = between(work[Axis::h].begin + 1, work[Axis::h].end);
    if (work[Axis::w].size() > kNarrowColumns && between(0, 1) == 0) {
      work[Axis::w].begin = between(0, work[Axis::w].end - 1);
      work[Axis::w].end = between(work[Axis::w].begin + 1, work[Axis::w].end);
    }
    if (between(0, 3) == 0) work[Axis::c].begin = between(0, work[Axis::c].end - 1);
    if (const int parts = op.parts_of_group(shapes); groups > 1 && work[Axis::c].size() > parts) {
      work[Axis::c] = work[Axis::c].coarsened(parts).refined(parts);
    }
    if (between(0, 3) == 0) work[kDepthLoop].begin = between(0, work[kDepthLoop].end - 1);
    for (std::size_t i = 0; i < 3; ++i) {
      boxes[i] = op.region(shapes, i, work);
      values[i] = random_values(boxes[i].shape().elements(), 3 * seed + i);
    }
    if (!accumulates) std::ranges::fill(values[2], std::nanf(""));
  }

  [[nodiscard]] Call call(const std::array<float*, 3>& data,
                          Layout layout = Layout::channels_last) const {
    Call result{&op, 3, {}, accumulates};
    for (std::size_t i = 0; i < 3; ++i) result.operands[i] = View::dense(data[i], boxes[i], layout);
    return result;
  }

  [[nodiscard]] Values by_definition() const {
    auto copy = values;
    kernels::cpu::Launcher launcher;
    convolve_directly(
        launcher, ConvolutionCall::of(op, call({copy[0].data(), copy[1].data(), copy[2].data()})));
    return copy[2];
  }

  Convolution op;
  bool accumulates;
  std::array<Box, 3> boxes;
  std::array<Values, 3> values;
};

void copy_view(const View& from, const View& to) {
  const Box& box = from.box();
  for (std::int64_t index = 0; index < box.shape().pixels(); ++index) {
    const Pixel pixel = pixel_at(box, index);
    for (int c = box.c.begin; c < box.c.end; ++c) *to.element(pixel, c) = *from.element(pixel, c);
  }
}

/// Runs cases on a device, with NaNs around every operand and in the scratch.
class Bench {
 public:
  explicit Bench(Backend backend)
      : device_(open_backend({backend}).device), arenas_(device_->reserve(kBytes, kBytes)) {}

  [[nodiscard]] Bytes planned_scratch(const Case& test, Bytes tile_bytes) const {
    return device_->target().extra_scratch(test.op, test.boxes, tile_bytes);
  }

  /// The results of the usual launch, and then of each of the device's ways if `every_way`. They
  /// are channels last, whatever the layout on the device.
  std::vector<Values> run(Case test, Layout layout, Bytes scratch_bytes, bool every_way) {
    constexpr Bytes kGuardBytes = 1024;
    std::array<Bytes, 4> offsets{align_up(scratch_bytes, kGuardBytes) + kGuardBytes};
    for (std::size_t i = 0; i < 3; ++i) {
      offsets[i + 1] = align_up(offsets[i] + test.boxes[i].bytes(), kGuardBytes) + kGuardBytes;
    }
    if (offsets[3] > kBytes) throw std::length_error("the case is too large for the bench");
    const auto at = [](std::byte* arena, Bytes offset) {
      return reinterpret_cast<float*>(arena + offset);
    };
    Call call = test.call({at(arenas_.device, offsets[0]), at(arenas_.device, offsets[1]),
                           at(arenas_.device, offsets[2])},
                          layout);
    const auto on_host = [&](std::size_t i) {
      return call.operands[i].moved_to(at(arenas_.host, offsets[i]));
    };
    call.scratch = arenas_.device;
    call.scratch_bytes = scratch_bytes;
    std::vector<Values> results;
    for (int way = -1; way < (every_way ? device_->count_ways(call) : 0); ++way) {
      std::fill(at(arenas_.host, 0), at(arenas_.host, offsets[3]), std::nanf(""));
      for (std::size_t i = 0; i < 3; ++i) {
        copy_view(View::dense(test.values[i].data(), test.boxes[i]), on_host(i));
      }
      copy(Stream::upload, offsets[3]);
      way < 0 ? device_->launch(call) : device_->launch_by(call, way);
      device_->drain(Stream::compute);
      copy(Stream::download, offsets[3]);

      for (const Bytes end : {scratch_bytes, offsets[2] + test.boxes[2].bytes()}) {
        EXPECT_TRUE(std::all_of(at(arenas_.host, end), at(arenas_.host, end + kGuardBytes),
                                [](float value) { return std::isnan(value); }));
      }
      copy_view(on_host(2),
                View::dense(results.emplace_back(test.values[2].size()).data(), test.boxes[2]));
    }
    return results;
  }

 private:
  static constexpr Bytes kBytes = 64 * kMiB;

  void copy(Stream stream, Bytes bytes) {
    device_->copy(stream, arenas_.device, arenas_.host, Runs::contiguous(bytes));
    device_->drain(stream);
  }

  std::unique_ptr<Device> device_;
  Arenas arenas_;
};

OOC_BACKEND_SUITE(Convolve);

TEST_P(Convolve, MatchesTheDefinitionWithAnyScratch) {
  Bench bench(GetParam());
  for (int seed = 0; seed < 600; ++seed) {
    const Case test(seed);
    const Values expected = test.by_definition();
    for (const Bytes tile_bytes : {Bytes{256}, 32 * kKiB, 4 * kMiB}) {
      int run = 0;
      for (const Values& actual :
           bench.run(test, Layout::channels_last, bench.planned_scratch(test, tile_bytes),
                     seed < 200 && tile_bytes > kMiB)) {
        ASSERT_LE(distance(actual, expected), 1e-5 * norm(expected))
            << "seed " << seed << ", tiles of " << tile_bytes << ", run " << run;
        ++run;
      }
    }
  }
}

/// The CPU's tiles are always channels last.
using ConvolveOnACard = OnEachBackend;
INSTANTIATE_TEST_SUITE_P(, ConvolveOnACard, testing::Values(Backend::cuda), backend_name);

TEST_P(ConvolveOnACard, MatchesTheDefinitionWithChannelsFirst) {
  Bench bench(GetParam());
  for (int seed = 0; seed < 300; ++seed) {
    const Case test(seed);
    const Values expected = test.by_definition();
    // The least has room for few copies of the operands, and the most for all.
    for (const Bytes scratch_bytes : {16 * kKiB, 16 * kMiB}) {
      int run = 0;
      for (const Values& actual :
           bench.run(test, Layout::channels_first, scratch_bytes, seed < 100)) {
        ASSERT_LE(distance(actual, expected), 1e-5 * norm(expected))
            << "seed " << seed << ", scratch of " << scratch_bytes << ", run " << run;
        ++run;
      }
    }
  }
}

TEST(Panels, EachVectorWidthMatchesPlainLoops) {
  using kernels::cpu::VectorWidth;
  for (int seed = 0; seed < 90; ++seed) {
    const auto size = [&](int axis, int most) {
      return 1 + static_cast<int>(Random(seed).bits(axis) % most);
    };
    const int rows = size(0, 200);
    const int columns = size(1, 130);
    const int depth = size(2, 300);
    Values a = random_values(rows * depth, seed);
    Values b = random_values(depth * columns + kernels::cpu::kPanelColumns, seed + 1);
    Values c = random_values(rows * columns, seed + 2);
    const bool transposed = seed % 2 == 0;
    const kernels::MatrixProduct product{rows,
                                         columns,
                                         depth,
                                         {a.data(), transposed ? rows : depth, transposed},
                                         {b.data(), columns},
                                         {c.data(), columns},
                                         seed % 5 < 2};
    Values expected = product.accumulates ? c : Values(c.size());
    for (int i = 0; i < rows * columns; ++i) {
      for (int k = 0; k < depth; ++k)
        expected[i] += *product.a.from(i / columns, k).data * b[k * columns + i % columns];
    }
    multiply_panels(product, kernels::cpu::kPanelColumns, static_cast<VectorWidth>(seed % 3));
    ASSERT_LE(distance(c, expected), 1e-5 * norm(expected)) << seed;
  }
}

TEST(PackedProduct, MatchesPlainLoopsAtEveryVectorWidthAndInEveryOrder) {
  for (int seed = 0; seed < 24; ++seed) {
    const auto size = [&](int axis, int most) {
      return 1 + static_cast<int>(Random(seed).bits(axis) % most);
    };
    const int rows = size(0, 110);
    const int columns = size(1, 500);
    const int depth = size(2, 400);
    Values a = random_values(rows * depth, seed);
    Values b = random_values(depth * columns, seed + 1);
    Values c = random_values(rows * columns, seed + 2);
    const bool turns_a = seed % 2 == 0;
    const bool turns_b = seed % 4 < 2;
    const kernels::MatrixProduct product{rows,
                                         columns,
                                         depth,
                                         {a.data(), turns_a ? rows : depth, turns_a},
                                         {b.data(), turns_b ? depth : columns, turns_b},
                                         {c.data(), columns},
                                         seed % 8 < 4};
    Values expected = product.accumulates ? c : Values(c.size());
    for (int i = 0; i < rows * columns; ++i) {
      for (int k = 0; k < depth; ++k)
        expected[i] += *product.a.from(i / columns, k).data * *product.b.from(k, i % columns).data;
    }
    multiply_packed(product, static_cast<kernels::cpu::VectorWidth>(seed % 3));
    ASSERT_LE(distance(c, expected), 1e-5 * norm(expected)) << seed;
  }
}

TEST(Exponentials, MatchTheCLibraryToAFewUnitsInTheLastPlace) {
  for (int step = -4000; step <= 4000; ++step) {
    const float x = 87 * std::pow(static_cast<float>(step) / 4000, 3.0F);
    const double exact = x;
    ASSERT_NEAR(kernels::exponential(x), std::exp(exact), 3e-7 * std::exp(exact)) << x;
    ASSERT_NEAR(kernels::exponential_less_one(x), std::expm1(exact),
                3e-7 * std::abs(std::expm1(exact)))
        << x;
    ASSERT_NEAR(kernels::hyperbolic_tangent(x), std::tanh(exact), 4e-7 * std::abs(std::tanh(exact)))
        << x;
  }
  for (int step = -4096; step <= 4096; ++step) {
    const double x = step / 512.0;  // Its square is exact too.
    ASSERT_NEAR(kernels::error_complement(static_cast<float>(x)), std::erfc(x), 5e-7 * std::erfc(x))
        << x;
  }
  EXPECT_EQ(kernels::error_complement(-INFINITY), 2);
  EXPECT_TRUE(std::isnan(kernels::error_complement(NAN)));
  EXPECT_EQ(kernels::exponential(-INFINITY), 0);
  EXPECT_EQ(kernels::exponential(89), INFINITY);
  EXPECT_EQ(kernels::hyperbolic_tangent(-INFINITY), -1);
  EXPECT_TRUE(std::isnan(kernels::exponential(NAN)));
  EXPECT_TRUE(std::isnan(kernels::hyperbolic_tangent(NAN)));
}

TEST(CudnnFrame, ShowsTheSameWindowsWithSymmetricPadding) {
  int staged = 0;
  for (int seed = 0; seed < 600; ++seed) {
    const Case test(seed);
    const auto call = ConvolutionCall::of(test.op, test.boxes);
    const kernels::cuda::Frame frame = kernels::cuda::frame_of(call);
    const auto check = [&](const Window& window, Range x, int padding, Range y) {
      EXPECT_EQ(x.begin - padding, window.x_at(y.begin, 0)) << seed;
      EXPECT_EQ((x.size() + 2 * padding - window.span()) / window.stride + 1, y.size()) << seed;
    };
    check(call.rows, frame.box.h, frame.row_padding, call.y.box().h);
    check(call.columns, frame.box.w, frame.column_padding, call.y.box().w);
    staged += static_cast<int>(frame.box != call.x.box());
  }
  EXPECT_GT(staged, 0);
  EXPECT_LT(staged, 300);
}

TEST(Winograd, TakesEachVolumeThatItAskedScratchFor) {
  const Window dense{3, 1, 1, 1};
  const Convolution op(Convolution::Pass::forward, {dense, dense, 1, dense});
  int taken = 0;
  for (int patches = 1; patches < 40; ++patches) {
    const Box image = Box::of({1, 4, 4 * patches, 8, 3});
    const std::array regions{image, Box::of({8, 3, 3, 8, 3}), image};
    const auto call = kernels::ConvolutionCall::of(op, regions);
    for (Bytes allowance = 16 * kKiB; allowance < 256 * kKiB; allowance += 4 * kKiB) {
      const Bytes scratch = kernels::cpu::winograd_scratch(call, allowance);
      taken += static_cast<int>(scratch > 0);
      EXPECT_EQ(kernels::cpu::winograd_effort(call, scratch).has_value(), scratch > 0) << patches;
    }
  }
  EXPECT_GT(taken, 100);
}

}  // namespace
}  // namespace ooc::test
