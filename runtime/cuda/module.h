// The one entry point of the CUDA backend's shared library. It is loaded only once the driver has
// reported a card, because merely linking cuBLAS costs about 150 MiB of RAM.
#pragma once

#include <memory>
#include <string>

#include "ooc/options.h"
#include "runtime/device.h"

namespace ooc {

struct CudaCard {
  std::unique_ptr<Device> device;
  std::string description;
};

inline constexpr const char* kOpenCudaCard = "ooc_open_cuda_card";

/// The fix for a build that does not suit the card or the driver.
inline constexpr const char* kBuildForAnyCard =
    "Install ooc's wheel with its extra [cu12], beside PyTorch's CPU build if any, or run "
    "\"make cuda12\" in ooc's source folder and then use build-cuda12/bin/ooc-run";

inline constexpr const char* kDriverForOldCards =
    "Cards before the GTX 16 series need the proprietary driver of version 580 or earlier";

}  // namespace ooc

/// Opens the card that the options name, and warms it up. Throws RunError.
extern "C" void ooc_open_cuda_card(const ooc::Options& options, ooc::CudaCard& card);
