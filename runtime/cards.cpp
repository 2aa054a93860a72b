#include "runtime/cards.h"

#include <fmt/format.h>

#include <array>
#include <cctype>

#include "kernels/cuda/scratch.h"
#include "ooc/error.h"

namespace ooc {
namespace {

// Assumed, not measured: docs/performance.md gives the reasoning.
constexpr std::array kCards{CardProfile{"gtx950", 1.2e12, 80e9, 768, 2 * kGiB},
                            CardProfile{"gtx1050ti", 1.4e12, 84e9, 768, 4 * kGiB},
                            CardProfile{"gtx1060", 2.9e12, 144e9, 1280, 6 * kGiB},
                            CardProfile{"gtx1080ti", 7.4e12, 363e9, 3584, 11 * kGiB},
                            CardProfile{"gtx1650", 1.95e12, 96e9, 896, 4 * kGiB},
                            CardProfile{"rtx3050", 5.9e12, 168e9, 2560, 8 * kGiB}};

}  // namespace

Target CardProfile::target() const {
  return with_cuda_rules({.flops = flops,
                          .memory_rate = memory_rate,
                          .link_rate = 12e9,
                          .launch_seconds = 10e-6,
                          .half_speed_elements = kHalfSpeedElementsPerLane * lanes});
}

Bytes CardProfile::usable_bytes() const { return memory_bytes - memory_bytes / 16 - 384 * kMiB; }

const CardProfile& find_card(std::string_view name) {
  std::string plain;
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) plain += static_cast<char>(std::tolower(letter));
  }
  std::string names;
  for (const CardProfile& card : kCards) {
    if (card.name == plain) return card;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", card.name);
  }
  throw InputError(fmt::format("there is no profile of \"{}\". Choose from: {}.", name, names));
}

Target with_cuda_rules(Target card) {
  card.largest_tile_bytes = 64 * kMiB;
  card.host_staging_bytes = kPinnedRingBytes;
  card.extra_scratch = kernels::cuda::extra_scratch;
  return card;
}

}  // namespace ooc
