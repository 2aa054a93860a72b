// What a reduction keeps for each result. Each starts empty, and all have the same members.
#pragma once

#include <utility>

#include "kernels/functors/functor.h"

namespace ooc::kernels {

/// The most terms that one float adds up. It is then right to a few parts in a million at worst.
inline constexpr int kShortSumTerms = 128;

/// A CPU's sum.
struct DoubleSum {
  double sum = 0;

  void add(float term) { sum += term; }
  void add_square(float root) { sum += static_cast<double>(root) * root; }
  void merge(DoubleSum other) { sum += other.sum; }
  [[nodiscard]] float rounded() const { return static_cast<float>(sum); }
  [[nodiscard]] float remainder() const { return static_cast<float>(sum - rounded()); }
};

/// A GPU's sum, since most cards run fp64 at a 32nd of the speed or less. The rounding error of
/// each addition is found exactly and summed apart, which gives about 45 bits.
struct alignas(8) CompensatedSum {
  float sum = 0;
  float error = 0;

  OOC_HOST_DEVICE void add(float term) {
    const float next = plus(sum, term);
    const float taken = plus(next, -sum);
    error += plus(plus(sum, -plus(next, -taken)), plus(term, -taken));
    sum = next;
  }
  OOC_HOST_DEVICE void add_square(float root) {
    const float square = root * root;
    add(square);
    error += std::fma(root, root, -square);
  }
  OOC_HOST_DEVICE void merge(CompensatedSum other) {
    add(other.sum);
    error += other.error;
  }
  [[nodiscard]] OOC_HOST_DEVICE float rounded() const { return is_finite(sum) ? sum + error : sum; }
  [[nodiscard]] OOC_HOST_DEVICE float remainder() const {
    CompensatedSum parts{sum};
    parts.add(error);
    return parts.error;
  }

 private:
  /// Never fused with a multiplication, which would change the error that is being measured.
  OOC_HOST_DEVICE static float plus(float a, float b) {
#ifdef __CUDA_ARCH__
    return __fadd_rn(a, b);
#else
    return a + b;
#endif
  }
};

/// A sum for each lane of a gather's run. A plain float would lose the terms of a long one.
template <bool kIsLong, class Run>
class LaneSums {
 public:
  OOC_HOST_DEVICE explicit LaneSums(const Run& run) : sums_(run.lanes(0)), errors_(run.lanes(0)) {}

  OOC_HOST_DEVICE void add(int lane, float term) {
    CompensatedSum total{sums_[lane]};
    total.add(term + errors_[lane]);  // Or the errors would be a long sum of their own.
    sums_[lane] = total.sum;
    errors_[lane] = total.error;
  }
  OOC_HOST_DEVICE float operator[](int lane) const {
    return CompensatedSum{sums_[lane], errors_[lane]}.rounded();
  }

 private:
  decltype(std::declval<Run>().lanes(0)) sums_, errors_;
};

template <class Run>
class LaneSums<false, Run> {
 public:
  OOC_HOST_DEVICE explicit LaneSums(const Run& run) : sums_(run.lanes(0)) {}

  OOC_HOST_DEVICE void add(int lane, float term) { sums_[lane] += term; }
  OOC_HOST_DEVICE float operator[](int lane) const { return sums_[lane]; }

 private:
  decltype(std::declval<Run>().lanes(0)) sums_;
};

/// NaN if any term is.
struct Largest {
  float value = -HUGE_VALF;

  OOC_HOST_DEVICE void add(float term) { value = larger(value, term); }
  OOC_HOST_DEVICE void merge(Largest other) { add(other.value); }
  [[nodiscard]] OOC_HOST_DEVICE float rounded() const { return value; }
  [[nodiscard]] OOC_HOST_DEVICE static float remainder() { return 0; }
};

/// Writes a finished total at `result`. See `Results` for the other arguments.
template <class Total>
OOC_HOST_DEVICE inline void deliver(Total total, float* result, std::int64_t to_remainder,
                                    bool accumulates) {
  if (accumulates) {
    total.add(load(result));
    if (to_remainder != 0) total.add(load(result + to_remainder));
  }
  store(result, total.rounded());
  if (to_remainder != 0) store(result + to_remainder, total.remainder());
}

}  // namespace ooc::kernels
