// Keeps measured rates in the user's cache, and puts them into a Target. They only time plans and
// never choose them, so a noisy measurement cannot change a run's bits.
#pragma once

#include "runtime/backend.h"
#include "runtime/rates.h"

namespace ooc {

/// A cache that cannot be written is no error.
void remember_rates(const OpenBackend& backend, const DeviceRates& rates);
void remember_rates(const std::filesystem::path& spill_dir, const DiskRates& rates);

/// Where the rates came from that were put in.
enum class Calibration { none, remembered, fresh };

/// With no rates in the cache, each measures them if
/// `may_measure`, though never on a GPU, which only `ooc-run doctor` measures.
Calibration calibrate_device(Target& target, const OpenBackend& backend, bool may_measure);
Calibration calibrate_disk(Target& target, const std::filesystem::path& spill_dir,
                           bool may_measure);

}  // namespace ooc
