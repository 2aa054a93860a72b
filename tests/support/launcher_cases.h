// Random problems for a backend's `map` and `reduce`, with their answers from plain loops. A `site`
// has a `launcher`, and `allow(vector)`, which returns the vector's address for it.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/random.h"
#include "kernels/functors/normalization.h"

namespace ooc::test {

/// Six sizes, and arrays on them in random orders, with gaps, offsets and broadcast axes.
class RandomNest {
 public:
  template <class T>
  struct Storage {
    std::vector<T> values;
    kernels::AxisStrides strides{};
    int first = 0;

    T& at(const kernels::AxisSizes& position) {
      return values[std::inner_product(position.begin(), position.end(), strides.begin(),
                                       std::int64_t{first})];
    }
    template <kernels::Use kUse, class Site>
    kernels::Operand<T, kUse> operand(Site& site) {
      return {site.allow(values) + first, strides};
    }
  };

  explicit RandomNest(int seed) : random_(seed), is_tidy_(seed % 2 == 0) {
    for (int& size : sizes) size = below(2) == 0 ? 1 : 1 + below(4);
    sizes[below(5)] = below(3) == 0 ? 60 + below(200) : 1 + below(12);
    sizes.back() = (is_tidy_ ? 4 : 1) * (below(8) == 0 ? 130 + below(20) : 1 + below(20));
    while (count() > 100'000) *std::ranges::max_element(sizes.begin(), sizes.end() - 1) /= 2;
  }

  int below(int end) { return static_cast<int>(random_.bits(draws_++) % end); }
  [[nodiscard]] std::int64_t count() const {
    return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies<>());
  }

  /// Of small whole numbers, so that all arithmetic on them is exact. Bit k of `broadcast` is for
  /// axis k.
  template <class T>
  Storage<T> storage(unsigned broadcast = 0) {
    std::array order{5, 4, 3, 2, 1, 0};
    if (below(3) == 0) std::swap(order[is_tidy_ ? 1 : 0], order[1 + below(5)]);
    Storage<T> result{.first = is_tidy_ ? 0 : below(3)};
    std::int64_t stride = 1;
    for (const int axis : order) {
      if ((broadcast >> axis & 1U) != 0) continue;
      result.strides[axis] = stride;
      stride = stride * sizes[axis] + (below(6) == 0 ? 4 : 0);
    }
    result.values.resize(result.first + stride);
    for (T& value : result.values) value = static_cast<T>(below(10));
    return result;
  }

  template <class Visit>
  void each_position(const Visit& visit) const {
    kernels::AxisSizes position{};
    for (std::int64_t left = count(); left > 0; --left) {
      visit(position);
      for (int axis = 5; axis >= 0 && ++position[axis] == sizes[axis]; --axis) position[axis] = 0;
    }
  }

  kernels::AxisSizes sizes{};

 private:
  Random random_;
  bool is_tidy_;  // Such that vectors are possible.
  int draws_ = 0;
};

struct MixedTypes {
  void operator()(std::uint8_t a, float b, std::int16_t scale, int index, float& total,
                  std::int16_t& product) const {
    total += b + static_cast<float>(index);
    product = static_cast<std::int16_t>(a * scale);
  }
};

template <class Site>
bool maps_rightly(Site& site, int seed) {
  using kernels::Use;
  RandomNest nest(seed);
  auto a = nest.storage<std::uint8_t>();
  auto b = nest.storage<float>(nest.below(64) & nest.below(64));
  auto scale = nest.storage<std::int16_t>(nest.below(64));
  auto total = nest.storage<float>();
  auto product = nest.storage<std::int16_t>();
  auto expected_total = total;
  auto expected_product = product;
  nest.each_position([&](const kernels::AxisSizes& p) {
    MixedTypes{}(a.at(p), b.at(p), scale.at(p), 7 + p.back(), expected_total.at(p),
                 expected_product.at(p));
  });
  site.launcher.map(
      nest.sizes, MixedTypes{}, a.template operand<Use::read>(site),
      b.template operand<Use::read>(site), scale.template operand<Use::parameter>(site),
      kernels::positions_along(Axis::c, {.c = {7, 8}}), total.template operand<Use::update>(site),
      product.template operand<Use::write>(site));
  return total.values == expected_total.values && product.values == expected_product.values;
}

struct WeightedTerm {
  static constexpr int kTotals = 1;

  template <class Total>
  void operator()(Total& total, std::int16_t x, float weight) const {
    total.add(static_cast<float>(x) * weight);
  }
};

template <class Site>
bool reduces_rightly(Site& site, int seed) {
  using kernels::Use;
  RandomNest nest(seed);
  const unsigned reduced = nest.below(64) | (seed % 3 == 0 ? 31 : 0);
  const bool accumulates = nest.below(2) == 0;
  const bool takes_largest = nest.below(4) == 0;
  auto x = nest.storage<std::int16_t>();
  auto weight = nest.storage<float>(reduced | nest.below(64));
  auto totals = nest.storage<float>(reduced);
  auto expected = totals;
  if (!accumulates) nest.each_position([&](const kernels::AxisSizes& p) { expected.at(p) = 0; });
  nest.each_position([&](const kernels::AxisSizes& p) {
    const float term = static_cast<float>(x.at(p)) * weight.at(p);
    expected.at(p) = takes_largest ? std::max(expected.at(p), term) : expected.at(p) + term;
  });
  std::vector<std::byte> scratch(nest.below(2) == 0 ? 65536 : nest.below(2000));
  const kernels::Results results{.data = site.allow(totals.values) + totals.first,
                                 .strides = totals.strides,
                                 .accumulates = accumulates,
                                 .scratch = {site.allow(scratch), scratch.size()}};
  const auto reduce = [&](auto empty) {
    site.launcher.reduce(empty, nest.sizes, results, WeightedTerm{},
                         x.template operand<Use::read>(site),
                         weight.template operand<Use::parameter>(site));
  };
  takes_largest ? reduce(kernels::Largest{}) : reduce(typename decltype(site.launcher)::Sum{});
  return totals.values == expected.values;
}

/// The sums of x and of its square along one axis of a matrix, where the mean dwarfs the spread.
struct LongSum {
  struct Outcome {
    std::vector<float> totals;
    double error = 0;  ///< The largest, relative.
  };

  template <class Site>
  Outcome run(Site& site) const {
    const int count = sums_each_row ? rows : columns;
    std::vector<float> x(std::int64_t{rows} * columns);
    std::vector<long double> exact(2 * count);
    for (std::int64_t i = 0; i < std::ssize(x); ++i) {
      x[i] = 1000 + Random(0).uniform(i);
      const std::int64_t result = sums_each_row ? i / columns : i % columns;
      exact[result] += x[i];
      exact[count + result] += static_cast<long double>(x[i]) * x[i];
    }
    Outcome outcome{std::vector<float>(4 * count)};
    std::vector<std::byte> scratch(partial_totals_bytes(std::ssize(x), count, 2));
    const kernels::Results results{
        .data = site.allow(outcome.totals),
        .strides = {0, 0, 0, 0, sums_each_row ? 1 : 0, sums_each_row ? 0 : 1},
        .to_remainder = 2 * count,
        .to_second = count,
        .scratch = {site.allow(scratch), scratch.size()}};
    site.launcher.reduce(typename decltype(site.launcher)::Sum{}, {1, 1, 1, 1, rows, columns},
                         results, kernels::MomentTerms{},
                         kernels::Read(site.allow(x), {0, 0, 0, 0, columns, 1}));
    for (int i = 0; i < 2 * count; ++i) {
      const double total = double{outcome.totals[i]} + outcome.totals[2 * count + i];
      const auto error = static_cast<double>(std::abs(total / exact[i] - 1));
      if (!(error <= outcome.error)) outcome.error = std::isnan(error) ? INFINITY : error;
    }
    return outcome;
  }

  int rows, columns;
  bool sums_each_row;
};

inline constexpr std::array kLongSums{LongSum{3, 150'000, true}, LongSum{2, 150'001, true},
                                      LongSum{20'000, 64, false}, LongSum{300'000, 3, false},
                                      LongSum{1, 2'000'000, true}};

}  // namespace ooc::test
