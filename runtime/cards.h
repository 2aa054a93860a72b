// Built-in profiles of cards, for planning on a machine that does not have them.
#pragma once

#include <string_view>

#include "scheduler/target.h"

namespace ooc {

/// A launch runs at half speed with about this many elements for each of a card's fp32 lanes: one
/// 128 by 64 block of a product on each multiprocessor of 128.
inline constexpr double kHalfSpeedElementsPerLane = 64;

/// Host memory that the CUDA backend takes for a ring of pinned buffers.
inline constexpr Bytes kPinnedRingBytes = 4 * kMiB;

struct CardProfile {
  std::string_view name;
  int architecture = 0;  ///< 52 for sm_52.
  double flops = 0;
  double memory_rate = 0;
  double link_rate = 0;
  int lanes = 0;
  Bytes memory_bytes = 0;

  [[nodiscard]] Target target() const;
  /// What the driver, the libraries and some headroom leave, with no desktop on the card.
  [[nodiscard]] Bytes usable_bytes() const;
};

/// Takes "gtx1050ti" and "GTX 1050 Ti" alike. Throws InputError.
const CardProfile& find_card(std::string_view name);

/// Adds the CUDA backend's rules to a card's rates.
Target with_cuda_rules(Target card, int architecture, Layout layout);

}  // namespace ooc
