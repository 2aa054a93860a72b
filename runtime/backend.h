#pragma once

#include <memory>
#include <optional>
#include <string>

#include "ooc/options.h"
#include "platform/system.h"
#include "runtime/device.h"

namespace ooc {

struct OpenBackend {
  std::unique_ptr<Device> device;
  Backend kind = Backend::cpu;
  std::string reason;
};

/// Why there is no GPU here: no driver, or no card. A driver that fails counts as a GPU, and so
/// does one that overlooks a card on the bus.
std::optional<std::string> why_no_gpu(bool card_on_bus = platform::has_nvidia_card());

/// `automatic` takes CUDA if there is a GPU. One that cannot be used is then an error that names
/// the fix, and never a quiet fall to the CPU. Throws InputError or RunError.
/// Unless the options name a card, the processes of a machine take its cards in turn.
OpenBackend open_backend(const Options& options, bool card_on_bus = platform::has_nvidia_card(),
                         int local_rank = 0);

}  // namespace ooc
