#pragma once

#include <map>
#include <memory>
#include <string_view>

#include "runtime/device.h"

namespace ooc::doctor {

/// Over all of one kernel's results, or for convolutions over the worst launch's.
struct Deviation {
  double squared_error = 0;
  double squared_size = 0;

  /// Not finite if a result was not.
  [[nodiscard]] double relative() const;
};

using Deviations = std::map<std::string_view, Deviation>;

/// A device that computes on the CPU, and repeats each launch on `candidate` from the same inputs,
/// so that one wrong kernel does not spoil the rest. The first launch of each size is repeated in
/// each of its ways. Views may have any strides. It adds the differences to `deviations`.
std::unique_ptr<Device> make_referee(std::unique_ptr<Device> candidate, Deviations& deviations);

}  // namespace ooc::doctor
