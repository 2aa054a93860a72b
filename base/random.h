#pragma once

#include <cstdint>
#include <string_view>

namespace ooc {

/// A counter-based generator: a draw depends only on the key and the counter, never on the order
/// of calls, so any split of a tensor sees the same values. The mixer is SplitMix64's.
class Random {
 public:
  constexpr explicit Random(std::uint64_t seed) : key_(mix(seed)) {}

  /// An independent generator for one purpose or one item.
  [[nodiscard]] constexpr Random fork(std::uint64_t item) const { return Random(bits(item)); }
  [[nodiscard]] constexpr Random fork(std::string_view purpose) const {
    Random result = *this;
    for (const char letter : purpose) result = result.fork(static_cast<unsigned char>(letter));
    return result;
  }

  [[nodiscard]] constexpr std::uint64_t bits(std::uint64_t counter) const {
    return mix(key_ + (counter + 1) * kStride);
  }
  /// The same draws, from this counter on.
  [[nodiscard]] constexpr Random from(std::uint64_t counter) const {
    Random result = *this;
    result.key_ += counter * kStride;
    return result;
  }
  /// In [0, 1).
  [[nodiscard]] constexpr float uniform(std::uint64_t counter) const {
    return static_cast<float>(bits(counter) >> 40U) * 0x1p-24F;
  }

 private:
  static constexpr std::uint64_t kStride = 0x9e3779b97f4a7c15U;

  static constexpr std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31U);
  }

  std::uint64_t key_;
};

}  // namespace ooc
