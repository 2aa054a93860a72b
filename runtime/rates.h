// Measures the machine at hand. Rates are per second.
#pragma once

#include <filesystem>

#include "runtime/device.h"

namespace ooc {

struct DeviceRates {
  double upload = 0;
  double download = 0;
  double both_ways = 0;  ///< The sum of the two, when they run at once.
  // As in Target.
  double flops = 0;
  double memory_rate = 0;
  double launch_seconds = 0;
};

/// Takes the device's one reservation, of under 100 MiB, and a few seconds.
DeviceRates measure_device(Device& device);

struct DiskRates {
  double write = 0;
  double read = 0;
};

/// Through a spill file of 256 MiB in the folder.
DiskRates measure_disk(const std::filesystem::path& folder);

}  // namespace ooc
