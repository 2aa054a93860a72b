#pragma once

#include "graph/ops/pooling.h"
#include "kernels/functors/normalization.h"
#include "kernels/functors/totals.h"
#include "kernels/functors/windows.h"

namespace ooc::kernels {

// What a pool sees of its input. `for_run(pixel, run)` gives a function of a value and its lane.
struct AsStored {
  template <class Run>
  [[nodiscard]] OOC_HOST_DEVICE auto for_run(Pixel /*p*/, const Run& /*run*/) const {
    return [](float x, int /*lane*/) { return x; };
  }
};

struct ThroughNorm {
  View statistics, weight, bias;
  Rectifier rectifier;

  template <class Run>
  [[nodiscard]] OOC_HOST_DEVICE auto for_run(Pixel p, const Run& run) const {
    const auto means = run.load(statistics, {p.n, 0, kMeanColumn});
    const auto inverses = run.load(statistics, {p.n, 0, kInverseDeviationColumn});
    const auto weights = run.load(weight, {});
    const auto biases = run.load(bias, {});
    return [=, curve = rectifier](float x, int i) {
      return Normalized(curve, x, means[i], inverses[i], weights[i], biases[i]).output();
    };
  }
};

template <class Input, bool kIsLarge>
struct AveragePool {
  PoolGeometry pool;
  View x, y;
  Input input;

  OOC_HOST_DEVICE auto operator()(Pixel p) const {
    return [=, this]<class Run>(const Run& run) {
      const auto seen = input.for_run(p, run);
      LaneSums<kIsLarge, Run> sum(run);
      each_tap(pool.rows, pool.columns, p, x.box(), [&](Pixel tap, int, int) {
        const auto values = run.load(x, tap);
        run.each([&](int i) { sum.add(i, seen(values[i], i)); });
      });
      const auto divisor = static_cast<float>(pool.divisor(p.h, p.w));
      run.store(y, p, [&](int i) { return sum[i] / divisor; });
    };
  }
};

template <class Input>
struct MaxPool {
  PoolGeometry pool;
  View x, y;
  Input input;
  bool writes_winner;

  OOC_HOST_DEVICE auto operator()(Pixel p) const {
    return [=, this](const auto& run) {
      const auto seen = input.for_run(p, run);
      auto best = run.lanes(-HUGE_VALF);
      auto winner = run.lanes(0);
      each_tap(pool.rows, pool.columns, p, x.box(), [&](Pixel tap, int row, int column) {
        const auto number = static_cast<float>(row * pool.columns.size + column);
        const auto values = run.load(x, tap);
        run.each([&](int i) {
          const float value = seen(values[i], i);
          const float candidate = value > best[i] ? value : best[i];
          winner[i] = value > best[i] ? number : winner[i];
          best[i] = std::isnan(value) ? value : candidate;
        });
      });
      if (writes_winner) return run.store(y, p, [&](int i) { return winner[i]; });
      run.store(y, p, [&](int i) { return best[i]; });
    };
  }
};

template <bool kHasWinners>
struct UnPool {
  PoolGeometry pool;
  View dy, winners, addend, dx;
  bool adds;

  OOC_HOST_DEVICE auto operator()(Pixel p) const {
    const WindowsOver windows(pool.rows, pool.columns, p, dy.box());
    return [=, this](const auto& run) {
      auto sum = run.lanes(0);
      windows.each([&](Pixel y, int row, int column) {
        const auto gradients = run.load(dy, y);
        if constexpr (kHasWinners) {
          const auto number = static_cast<float>(row * pool.columns.size + column);
          const auto numbers = run.load(winners, y);
          run.each([&](int i) {
            const float gradient = gradients[i];
            sum[i] += numbers[i] == number ? gradient : 0;
          });
        } else {
          const float share = 1 / static_cast<float>(pool.divisor(y.h, y.w));
          run.each([&](int i) { sum[i] += gradients[i] * share; });
        }
      });
      if (adds) {
        const auto others = run.load(addend, p);
        run.each([&](int i) { sum[i] += others[i]; });
      }
      run.store(dx, p, [&](int i) { return sum[i]; });
    };
  }
};

template <class Launcher, class Input>
void run_pool(Launcher& launcher, const Pool& op, const Call& call, const Input& input) {
  const std::span sources(call.operands.data(), call.operand_count - 1);
  const View& x = sources.front();
  const View& y = call.output();
  const int taps = op.geometry.rows.size * op.geometry.columns.size;
  if (op.kind == Pool::Kind::average) {
    if (taps > kShortSumTerms) {
      return launcher.gather(y, sources, AveragePool<Input, true>{op.geometry, x, y, input}, taps);
    }
    return launcher.gather(y, sources, AveragePool<Input, false>{op.geometry, x, y, input}, taps);
  }
  launcher.gather(y, sources,
                  MaxPool<Input>{op.geometry, x, y, input, op.kind == Pool::Kind::winner}, taps);
}

template <class Launcher>
void run(Launcher& launcher, const Pool& op, const Call& call) {
  for_each_image_batch(call, op.geometry.rows_axis, [&](const Call& images) {
    if (!op.norm) return run_pool(launcher, op, images, AsStored{});
    const auto& views = images.operands;
    run_pool(launcher, op, images, ThroughNorm{views[1], views[2], views[3], {op.norm->slope}});
  });
}

template <class Launcher>
void run_on_images(Launcher& launcher, const PoolGradient& op, const Call& call) {
  const std::span sources(call.operands.data(), call.operand_count - 1);
  const View& dx = call.output();
  if (op.has_winners) {
    return launcher.gather(
        dx, sources,
        UnPool<true>{op.geometry, sources[0], sources[1], sources.back(), dx, op.adds});
  }
  launcher.gather(dx, sources,
                  UnPool<false>{op.geometry, sources[0], {}, sources.back(), dx, op.adds});
}

template <class Launcher>
void run(Launcher& launcher, const PoolGradient& op, const Call& call) {
  for_each_image_batch(call, op.geometry.rows_axis,
                       [&](const Call& images) { run_on_images(launcher, op, images); });
}

using PoolingKernels = OpList<Pool, PoolGradient>;

}  // namespace ooc::kernels
