// The CPU kernels, each against its roofline: the longer of its arithmetic at the cores' peak and
// its operands at the rate of a plain copy. Winograd's arithmetic is the multiplications that it
// does.
#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <chrono>
#include <cstring>

#include "graph/ops/activation.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/convolution.h"
#include "graph/ops/normalization.h"
#include "graph/ops/optimizers.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/panels.h"
#include "kernels/cpu/parallel.h"
#include "platform/system.h"

namespace ooc {
namespace {

namespace cpu = kernels::cpu;
using Pass = Convolution::Pass;

constexpr Bytes kArenaBytes = 512 * kMiB;

std::span<float> arena() {
  static const platform::Pages pages(kArenaBytes);
  return {reinterpret_cast<float*>(pages.bytes().data()), kArenaBytes / sizeof(float)};
}

template <class Action>
double seconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

struct Roof {
  double flops = 0;
  double memory_rate = 0;
};

/// The peak is that of a product whose operands lie in the first cache.
Roof measure_roof() {
  constexpr int kRows = 12;
  constexpr int kColumns = 64;
  constexpr int kDepth = 64;
  constexpr int kRepeats = 5000;
  constexpr std::int64_t kPiece = 1 << 18;
  const std::int64_t half = std::ssize(arena()) / 2;
  float* const data = arena().data();
  std::ranges::fill(arena(), 0.5F);
  Roof roof;
  for (int round = 0; round < 10; ++round) {
    const double multiplying = seconds_of([&] {
      cpu::parallel_for(cpu::thread_count(), 1, [&](std::int64_t thread) {
        float* const own = data + thread * kPiece;
        for (int repeat = 0; repeat < kRepeats; ++repeat) {
          cpu::multiply_panels({kRows,
                                kColumns,
                                kDepth,
                                {own, kDepth},
                                {own + 1024, cpu::kPanelColumns},
                                {own + 5120, kColumns}},
                               kDepth * cpu::kPanelColumns);
        }
      });
    });
    const double copying = seconds_of([&] {
      cpu::parallel_for(half / kPiece, 1, [&](std::int64_t piece) {
        std::memcpy(data + half + piece * kPiece, data + piece * kPiece, kPiece * sizeof(float));
      });
    });
    roof = {std::max(roof.flops, 2.0 * kRows * kColumns * kDepth * kRepeats * cpu::thread_count() /
                                     multiplying),
            std::max(roof.memory_rate, kArenaBytes / copying)};
  }
  return roof;
}

/// Each launch finds its operands in another part of the arena, and so not in a cache.
void time_kernel(benchmark::State& state, const Roof& roof, const Op& op,
                 const std::vector<Shape>& shapes) {
  std::vector<Box> boxes(shapes.size());
  std::ranges::transform(shapes, boxes.begin(), [](Shape shape) { return Box::of(shape); });
  const Bytes scratch = op.scratch_bytes(boxes) + cpu::extra_scratch(op, boxes, 16 * kMiB);
  Bytes bytes = 0;
  for (const Box& box : boxes) bytes += align_up(box.bytes(), 256);
  std::ranges::fill(arena(), 0.5F);
  Call call{&op,     boxes.size(), {}, false, reinterpret_cast<std::byte*>(arena().data()),
            scratch, {1e-3}};
  Bytes next = kArenaBytes;
  while (state.KeepRunning()) {
    if (next + bytes > kArenaBytes) next = align_up(scratch, 256);
    for (std::size_t index = 0; index < boxes.size(); ++index) {
      call.operands[index] = View::dense(&arena()[next / sizeof(float)], boxes[index]);
      next += align_up(boxes[index].bytes(), 256);
    }
    cpu::execute(call);
  }
  const double done = std::min(op.flops(boxes), cpu::effort(call, boxes).flops);
  const auto rate = [](double amount) {
    return benchmark::Counter(amount, benchmark::Counter::kIsIterationInvariantRate);
  };
  state.counters["FLOP"] = rate(op.flops(boxes));
  state.counters["bytes"] = rate(static_cast<double>(bytes));
  // Seconds at the roof for each second taken.
  state.counters["roof"] =
      rate(std::max(done / roof.flops, static_cast<double>(bytes) / roof.memory_rate));
}

class Suite {
 public:
  explicit Suite(Roof roof) : roof_(roof) {}

  template <class T>
  void add(const std::string& name, const T& op, const std::vector<Shape>& shapes) const {
    const auto run = [roof = roof_, op, shapes](benchmark::State& state) {
      time_kernel(state, roof, op, shapes);
    };
    benchmark::RegisterBenchmark(name.c_str(), run)->UseRealTime()->Unit(benchmark::kMillisecond);
  }

  void add_convolution(Shape x, int outputs, Window window) const {
    const Shape y{x.n, x.h / window.stride, x.w / window.stride, outputs};
    for (const auto& [pass, name] :
         {std::pair(Pass::forward, "forward"), std::pair(Pass::input_gradient, "input"),
          std::pair(Pass::weight_gradient, "weight")}) {
      const Convolution op(pass, {window, window});
      std::vector<Shape> shapes(3);
      shapes[op.x()] = x;
      shapes[op.y()] = y;
      shapes[op.w()] = {outputs, window.size, window.size, x.c};
      add(fmt::format("conv{0}x{0}/{1}to{2}/{3}", window.size, x.c, outputs, name), op, shapes);
    }
  }

  void add_convolutions() const {
    for (const int channels : {64, 128, 256, 512}) {
      add_convolution({1, 32, 1280 * 64 / channels, channels}, channels, {3, 1, 1, 1});
    }
    add_convolution({1, 45, 80, 1024}, 256, {3, 1, 1, 1});
    add_convolution({1, 32, 1280, 3}, 64, {3, 1, 1, 1});
    add_convolution({1, 32, 1280, 64}, 3, {9, 1, 1, 4});
    add_convolution({1, 32, 1280, 64}, 128, {2, 2});
    add_convolution({1, 32, 160, 512}, 1024, {2, 2});
    add_convolution({1, 32, 1280, 64}, 2, {});
    add_convolution({32, 1, 1, 13824}, 256, {});
    add_convolution({32, 1, 1, 55296}, 64, {});
  }

  void add_streams() const {
    const Shape band{1, 32, 1280, 64};
    const Shape row{1, 1, 1, 64};
    const Shape statistics{1, 1, 2, 64};
    const Shape sums{1, 1, 4, 64};
    const Shape weights{256, 1, 1, 13824};
    add("copy", Copy(), {band, band});
    add("add", Add(), {band, band, band});
    add("moments", Moments(), {band, sums});
    add("norm_relu", Normalize({}), {band, statistics, row, row, band});
    add("norm_relu/sums", NormalizeSums({}), {band, statistics, row, row, band, sums});
    add("norm_relu/gradient", NormalizeGradient({}),
        {band, statistics, row, row, band, sums, band});
    for (const auto& [kind, name] :
         {std::pair(Curve::Kind::rectifier, "relu"), std::pair(Curve::Kind::silu, "silu"),
          std::pair(Curve::Kind::tanh, "tanh"), std::pair(Curve::Kind::gelu, "gelu")}) {
      add(name, Activation({kind}), {band, band});
    }
    add("sgd", Sgd({}), {weights, {}, weights});
    add("adam", Adam({}), {weights, {}, weights, weights, weights});
  }

 private:
  Roof roof_;
};

}  // namespace
}  // namespace ooc

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  const ooc::Roof roof = ooc::measure_roof();
  benchmark::AddCustomContext(
      "Roof", fmt::format("{:.0f} GFLOP/s and {:.1f} GB/s, measured on this CPU", roof.flops / 1e9,
                          roof.memory_rate / 1e9));
  const ooc::Suite suite(roof);
  suite.add_convolutions();
  suite.add_streams();
  benchmark::RunSpecifiedBenchmarks();
}
