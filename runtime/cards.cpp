#include "runtime/cards.h"

#include <fmt/format.h>

#include <array>
#include <cctype>

#include "kernels/cuda/effort.h"
#include "ooc/error.h"

namespace ooc {
namespace {

// Assumed, not measured: docs/performance.md gives the reasoning.
constexpr double kPcie3 = 12e9;  // With 16 lanes. Each later generation doubles it.
constexpr std::array kCards{
    CardProfile{"gtx950", 52, 1.2e12, 80e9, kPcie3, 768, 2 * kGiB},
    CardProfile{"gtx1050ti", 61, 1.4e12, 84e9, kPcie3, 768, 4 * kGiB},
    CardProfile{"gtx1060", 61, 2.9e12, 144e9, kPcie3, 1280, 6 * kGiB},
    CardProfile{"gtx1080ti", 61, 7.4e12, 363e9, kPcie3, 3584, 11 * kGiB},
    CardProfile{"gtx1650", 75, 1.95e12, 96e9, kPcie3, 896, 4 * kGiB},
    CardProfile{"rtx3050", 86, 5.9e12, 168e9, kPcie3, 2560, 8 * kGiB},  // 8 lanes of PCIe 4.0.
    CardProfile{"rtx3060", 86, 8.3e12, 270e9, 2 * kPcie3, 3584, 12 * kGiB},
    CardProfile{"h100", 90, 43.5e12, 2510e9, 4 * kPcie3, 16896, 80 * kGiB}};  // The SXM form.

}  // namespace

Target CardProfile::target() const {
  return with_cuda_rules({.flops = flops,
                          .memory_rate = memory_rate,
                          .link_rate = link_rate,
                          .launch_seconds = 10e-6,
                          .half_speed_elements = kHalfSpeedElementsPerLane * lanes},
                         architecture, Layout::channels_first);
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

Target with_cuda_rules(Target card, int architecture, Layout layout) {
  card.largest_tile_bytes = 64 * kMiB;
  card.host_staging_bytes = kPinnedRingBytes;
  card.extra_scratch = [=](const Op& op, Regions regions, Bytes workspace_bytes) {
    return kernels::cuda::extra_scratch(op, regions, layout, workspace_bytes);
  };
  card.layout = layout;
  card.multiplies_bf16 = architecture >= 80;
  card.padded_region = kernels::cuda::padded_region;
  card.largest_workspace_bytes = kernels::cuda::kCublasWorkspace;
  card.ample_scratch = [=](const Op& op, Regions regions) {
    return kernels::cuda::ample_scratch(op, regions, layout, architecture);
  };
  card.effort = [balance = card.flops / card.memory_rate](const Call& call, Regions regions) {
    return kernels::cuda::effort(call, regions, balance);
  };
  return card;
}

}  // namespace ooc
