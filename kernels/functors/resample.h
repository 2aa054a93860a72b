#pragma once

#include "graph/ops/resample.h"
#include "kernels/functors/totals.h"

namespace ooc::kernels {

struct BlendPixels {
  ResampleGeometry geometry;
  View x, y;
  float outside;

  OOC_HOST_DEVICE auto operator()(Pixel p) const {
    const Blend row = geometry.rows.source(p.h);
    const Blend column = geometry.columns.source(p.w);
    return [=, this](const auto& run) {
      if (!x.box().h.contains(row.first) || !x.box().w.contains(column.first)) {
        return run.store(y, p, [&](int) { return outside; });
      }
      const auto upper_left = run.load(x, {p.n, row.first, column.first});
      if (row.first == row.second && column.first == column.second) {
        return run.store(y, p, [&](int i) { return upper_left[i]; });
      }
      const auto upper_right = run.load(x, {p.n, row.first, column.second});
      const auto lower_left = run.load(x, {p.n, row.second, column.first});
      const auto lower_right = run.load(x, {p.n, row.second, column.second});
      const auto mix = [](Blend blend, float first, float second) {
        return (1 - blend.second_share) * first + blend.second_share * second;
      };
      run.store(y, p, [&](int i) {
        return mix(row, mix(column, upper_left[i], upper_right[i]),
                   mix(column, lower_left[i], lower_right[i]));
      });
    };
  }
};

struct BlendCubically {
  ResampleGeometry geometry;
  View x, y;

  OOC_HOST_DEVICE auto operator()(Pixel p) const {
    const CubicBlend row = geometry.rows.cubic_source(p.h);
    const CubicBlend column = geometry.columns.cubic_source(p.w);
    return [=, this](const auto& run) {
      auto sum = run.lanes(0);
      OOC_KEEP_LOOP
      for (int i = 0; i < CubicBlend::kTaps; ++i) {
        OOC_UNROLL
        for (int j = 0; j < CubicBlend::kTaps; ++j) {
          const float share = row.share(i) * column.share(j);
          const auto values = run.load(x, {p.n, row.position(i), column.position(j)});
          run.each([&](int lane) { sum[lane] += share * values[lane]; });
        }
      }
      run.store(y, p, [&](int lane) { return sum[lane]; });
    };
  }
};

/// The general form also serves cubics, and pixels that very many others read.
template <bool kIsGeneral>
struct CollectShares {
  ResampleGeometry geometry;
  View dy, dx;
  bool accumulates;

  OOC_HOST_DEVICE static float share_of(const Sampling& sampling, int y, int x) {
    return kIsGeneral && sampling.is_cubic() ? sampling.cubic_source(y).share_of(x)
                                             : sampling.source(y).share_of(x);
  }

  OOC_HOST_DEVICE auto operator()(Pixel p) const {
    const Range rows = geometry.rows.y_over({p.h, p.h + 1}).within(dy.box().h);
    const Range columns = geometry.columns.y_over({p.w, p.w + 1}).within(dy.box().w);
    return [=, this]<class Run>(const Run& run) {
      LaneSums<kIsGeneral, Run> total(run);
      if (accumulates) {
        const auto earlier = run.load(dx, p);
        run.each([&](int i) { total.add(i, earlier[i]); });
      }
      OOC_KEEP_LOOP
      for (int h = rows.begin; h < rows.end; ++h) {
        const float row_share = share_of(geometry.rows, h, p.h);
        if (row_share == 0) continue;
        LaneSums<kIsGeneral, Run> sum(run);
        OOC_KEEP_LOOP
        for (int w = columns.begin; w < columns.end; ++w) {
          const float share = share_of(geometry.columns, w, p.w);
          const auto gradients = run.load(dy, {p.n, h, w});
          run.each([&](int i) { sum.add(i, share * gradients[i]); });
        }
        run.each([&](int i) { total.add(i, row_share * sum[i]); });
      }
      run.store(dx, p, [&](int i) { return total[i]; });
    };
  }
};

template <class Launcher>
void run_on_images(Launcher& launcher, const Resample& op, const Call& call) {
  const View& x = call.operands[0];
  if (op.geometry.rows.is_cubic()) {
    return launcher.gather(call.output(), {&x, 1}, BlendCubically{op.geometry, x, call.output()},
                           CubicBlend::kTaps * CubicBlend::kTaps);
  }
  launcher.gather(call.output(), {&x, 1}, BlendPixels{op.geometry, x, call.output(), op.outside});
}

template <class Launcher>
void run_on_images(Launcher& launcher, const ResampleGradient& op, const Call& call) {
  const View& dy = call.operands[0];
  const View& dx = call.output();
  const auto cost = static_cast<int>(dy.shape().pixels() / dx.shape().pixels());
  const auto grows_much = [](const Sampling& along) {
    return along.y_size / along.x_size > kShortSumTerms / 4;
  };
  if (op.geometry.rows.is_cubic() || grows_much(op.geometry.rows) ||
      grows_much(op.geometry.columns)) {
    return launcher.gather(dx, {&dy, 1}, CollectShares<true>{op.geometry, dy, dx, call.accumulates},
                           cost);
  }
  launcher.gather(dx, {&dy, 1}, CollectShares<false>{op.geometry, dy, dx, call.accumulates}, cost);
}

template <class Launcher>
void run(Launcher& launcher, const Resample& op, const Call& call) {
  for_each_image_batch(call, op.geometry.rows_axis,
                       [&](const Call& images) { run_on_images(launcher, op, images); });
}

template <class Launcher>
void run(Launcher& launcher, const ResampleGradient& op, const Call& call) {
  for_each_image_batch(call, op.geometry.rows_axis,
                       [&](const Call& images) { run_on_images(launcher, op, images); });
}

using ResampleKernels = OpList<Resample, ResampleGradient>;

}  // namespace ooc::kernels
