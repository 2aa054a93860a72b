#pragma once

#include <set>

#include "kernels/cuda/cudnn_convolution.h"

namespace ooc::kernels::cuda {

/// Memory for one library call at a time, so that calls can be tried out before there is an arena.
class RehearsalRoom {
 public:
  /// The call on zeros in this room, with each address kept modulo 256, since libraries choose
  /// kernels by alignment. Empty if a library could not tell it from an earlier call. It ends the
  /// earlier one's use of the room. Throws RunError.
  std::optional<Call> place(const Call& call, cudaStream_t stream);

  /// Whether the card has denied it memory.
  [[nodiscard]] bool was_denied() const { return was_denied_; }

 private:
  std::set<std::vector<std::int64_t>> seen_;
  DeviceMemory memory_;
  Bytes bytes_ = 0;
  bool was_denied_ = false;
};

}  // namespace ooc::kernels::cuda
