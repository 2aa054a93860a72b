// The two 16-bit floats, for storage. Conversions round to the nearest, and work on a GPU too.
#pragma once

#include <bit>
#include <cstdint>

namespace ooc {

struct BFloat16 {
  BFloat16() = default;
  constexpr explicit BFloat16(float value) {
    const auto all = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (all & 0x7FFFFFFFU) > 0x7F800000U;
    bits = is_nan ? 0x7FC0U : (all + 0x7FFFU + (all >> 16U & 1U)) >> 16U;
  }
  constexpr explicit operator float() const {
    return std::bit_cast<float>(std::uint32_t{bits} << 16U);
  }

  std::uint16_t bits;
};

struct Float16 {
  Float16() = default;
  constexpr explicit Float16(float value) {
    const auto all = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = all & 0x7FFFFFFFU;
    std::uint32_t result = magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U;
    if (magnitude < kSmallestNormal) {  // Adding a half rounds to multiples of 2^-24.
      result = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FFU;
    } else if (magnitude < kOverflow) {
      result = (magnitude - kBiasShift + 0xFFFU + (magnitude >> 13U & 1U)) >> 13U;
    }
    bits = result | (all >> 16U & 0x8000U);
  }
  constexpr explicit operator float() const {
    const std::uint32_t magnitude = bits & 0x7FFFU;
    const std::uint32_t shift = magnitude < 0x7C00U ? kBiasShift : 2 * kBiasShift;
    const float value = magnitude < 0x0400U ? static_cast<float>(magnitude) * 0x1p-24F
                                            : std::bit_cast<float>((magnitude << 13U) + shift);
    return bits == magnitude ? value : -value;
  }

  std::uint16_t bits;

 private:
  // As the bits of a float.
  static constexpr std::uint32_t kBiasShift = (127U - 15U) << 23U;
  static constexpr std::uint32_t kSmallestNormal = (127U - 14U) << 23U;
  static constexpr std::uint32_t kOverflow = (127U + 16U) << 23U;
};

inline float from_float16(std::uint16_t bits) {
  return static_cast<float>(std::bit_cast<Float16>(bits));
}
inline float from_bfloat16(std::uint16_t bits) {
  return static_cast<float>(std::bit_cast<BFloat16>(bits));
}

}  // namespace ooc
