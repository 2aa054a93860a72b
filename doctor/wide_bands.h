#pragma once

#include <array>

#include "runtime/device.h"

namespace ooc::doctor {

/// Launches the three passes of layers of 256 channels and more, on pseudo-random operands, cut as
/// a plan out of core cuts them: a band at the top edge, and one at the bottom that adds to its
/// result. Small graphs would never be planned so. The two have a layout each. It takes
/// the one reservation of `referee`, whose arena the host must be able to write.
void launch_wide_bands(Device& referee, std::array<Layout, 2> layouts);

}  // namespace ooc::doctor
