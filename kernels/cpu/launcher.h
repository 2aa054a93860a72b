#pragma once

#include <utility>

#include "graph/ops/convolution.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/strips.h"
#include "kernels/functors/totals.h"

namespace ooc::kernels::cpu {

/// Channels of one pixel, as many as vectorise well.
struct Run {
  static constexpr int kLanes = 256;
  int first = 0;
  int count = 0;

  template <class Body>
  void each(const Body& body) const {
    kernels::each({0, count}, body);
  }
  [[nodiscard]] const float* load(const View& view, Pixel pixel) const {
    return view.at(pixel) + first;
  }
  template <class Value>
  void store(const View& view, Pixel pixel, const Value& value) const {
    float* const values = view.at(pixel) + first;
    each([&](int lane) { values[lane] = value(lane); });
  }
  [[nodiscard]] std::array<float, kLanes> lanes(float initial) const {
    std::array<float, kLanes> values;
    each([&](int lane) { values[lane] = initial; });
    return values;
  }
};

/// Runs functors on the CPU, whose views are all channels last. See kernels/dispatch.h.
struct Launcher {
  using Sum = DoubleSum;

  template <class Functor, class... Operands>
  static void map(const AxisSizes& sizes, const Functor& functor, const Operands&... operands) {
    const std::array<Array, sizeof...(Operands)> arrays{operands...};
    map_strips(Nest::of_map(sizes, arrays), [&](void* const* starts, int length) {
      with_types<Functor, Operands...>(starts,
                                       [&](auto*... strips) { apply(functor, length, strips...); });
    });
  }

  static void copy(const View& from, const View& to) {
    map(axes_of(to.shape()), Identity{}, Read(from), Write(to));
  }

  template <class Total, class Functor, class... Operands>
  static void reduce(Total /*empty*/, const AxisSizes& sizes, const Results& results,
                     const Functor& functor, const Operands&... operands) {
    const std::array<Array, sizeof...(Operands)> arrays{operands...};
    const auto add_strip = [&](Total* first, Total* second, void* const* starts, int length) {
      with_types<Functor, Operands...>(starts, [&](auto*... strips) {
        if constexpr (Functor::kTotals == 1) {
          apply(functor, length, first, strips...);
        } else {
          apply(functor, length, first, second, strips...);
        }
      });
    };
    reduce_strips<Total>(Nest::of_reduction(sizes, arrays, results), results, Functor::kTotals,
                         add_strip);
  }

  template <class Functor>
  static void gather(const View& result, std::span<const View> /*sources*/, const Functor& functor,
                     int cost = 1) {
    const auto on_run = [functor](Pixel pixel, Range channels) {
      functor(pixel)(Run{channels.begin, channels.size()});
    };
    for_each(result, on_run, cost);
  }

  template <class Functor>
  static void for_each(const View& result, const Functor& functor, int cost = 1) {
    constexpr std::int64_t kOperationsPerJob = 16384;
    const Shape shape = result.shape();
    const int runs = ceil_div(shape.c, Run::kLanes);
    const std::int64_t run_cost = std::int64_t{std::min(shape.c, Run::kLanes)} * std::max(cost, 1);
    parallel_ranges(shape.pixels() * runs, ceil_div(kOperationsPerJob, run_cost),
                    [&](std::int64_t begin, std::int64_t end) {
                      vectorized([&] { visit_runs(result.box(), functor, runs, begin, end); });
                    });
  }

  static void convolve(const Convolution& op, const Call& call);

 private:
  template <class Operand>
  using Lane = std::conditional_t<Operand::kUse == Use::address, typename Operand::Element*,
                                  typename Operand::Element>;

  template <class Functor, class... Operands, class Body>
  static void with_types(void* const* starts, const Body& body) {
    [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
      const auto on_strips = [&] { body(static_cast<Lane<Operands>*>(starts[kIndex])...); };
      if constexpr (requires { requires Functor::kIsCostly; }) {
        widely_vectorized(on_strips);
      } else {
        vectorized(on_strips);
      }
    }
    (std::index_sequence_for<Operands...>{});
  }

  // In these two, the functor is copied so that the compiler knows that no store can change it.
  template <class Functor, class... Elements>
  static void apply(const Functor functor, int length, Elements*... strips) {
    each({0, length}, [&](int i) { functor(strips[i]...); });
  }

  template <class Functor>
  static void visit_runs(const Box box, const Functor functor, int runs, std::int64_t begin,
                         std::int64_t end) {
    Pixel pixel = pixel_at(box, begin / runs);
    int channel = box.c.begin + static_cast<int>(begin % runs) * Run::kLanes;
    for (std::int64_t run = begin; run < end; ++run) {
      functor(pixel, Range{channel, std::min(channel + Run::kLanes, box.c.end)});
      channel += Run::kLanes;
      if (channel < box.c.end) continue;
      channel = box.c.begin;
      advance(pixel, box);
    }
  }
};

}  // namespace ooc::kernels::cpu
