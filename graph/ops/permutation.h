#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace ooc {

/// The reordering of a sequence that comes of viewing it as an array and permuting the axes.
/// By default it changes nothing.
class Permutation {
 public:
  static constexpr int kMostAxes = 6;

  Permutation() = default;
  /// As PyTorch's `reshape(view).permute(dims)`.
  Permutation(std::span<const int> view, std::span<const int> dims);

  [[nodiscard]] Permutation inverse() const;
  [[nodiscard]] constexpr bool is_identity() const { return count_ == 0; }

  /// Whether each run of `length` elements stays together and in order.
  [[nodiscard]] bool keeps_runs(std::int64_t length) const;
  /// What it then does to those runs.
  [[nodiscard]] Permutation of_runs(std::int64_t length) const;

  /// Where the element that ends up at `index` comes from.
  [[nodiscard]] constexpr std::int64_t source_of(std::int64_t index) const {
    if (is_identity()) return index;
    std::int64_t source = 0;
    // The fixed count lets a GPU unroll the loop, and keep the axes out of local memory.
    for (int k = 0; k < kMostAxes; ++k) {
      if (k >= count_) break;
      source += index % axes_[k].size * axes_[k].stride;
      index /= axes_[k].size;
    }
    return source;
  }

 private:
  struct Axis {
    std::int64_t size = 1;
    std::int64_t stride = 1;  ///< In the source.
  };

  /// Adds an axis outside the others, or widens the outermost if it continues that.
  void append(Axis axis);

  std::array<Axis, kMostAxes> axes_{};  // Those of the result, innermost first.
  int count_ = 0;
};

}  // namespace ooc
