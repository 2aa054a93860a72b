#pragma once

#include <array>
#include <optional>

#include "kernels/cuda/check.h"
#include "platform/system.h"
#include "runtime/cards.h"
#include "scheduler/homes.h"

namespace ooc {

/// The host tier, and the copies between it and the card. It is pinned if the system allows that
/// much, which WSL2 may not. If not, copies go through a small pinned ring, and hold their thread.
class HostArena {
 public:
  static constexpr Bytes kRingBytes = kPinnedRingBytes;

  /// The caller's pages are registered in place of cudaHostAlloc's, since direct I/O is known to
  /// work with them.
  HostArena(std::span<std::byte> pages, Bytes largest_pitch);

  [[nodiscard]] std::byte* data() const { return pages_.data(); }
  /// Why it is not pinned, if it is not.
  [[nodiscard]] const std::optional<std::string>& pinning_failure() const { return failure_; }

  /// The runs lie side by side on the card. Each direction is for one thread and one stream.
  void upload(std::byte* device, std::byte* host, const Runs& runs, cudaStream_t stream);
  void download(std::byte* device, std::byte* host, const Runs& runs, cudaStream_t stream);

 private:
  /// The card works on one of a direction's two slots while the host works on the other.
  struct Slot {
    std::byte* data = nullptr;
    kernels::cuda::OwnedEvent copied;
  };
  using Slots = std::array<Slot, 2>;

  void copy_pinned(std::byte* device, std::byte* host, const Runs& runs, cudaMemcpyKind kind,
                   cudaStream_t stream) const;

  std::span<std::byte> pages_;
  Bytes largest_pitch_;
  kernels::cuda::Owned<void*, cudaHostUnregister> pinning_;
  std::optional<std::string> failure_;
  kernels::cuda::Owned<void*, cudaFreeHost> ring_;
  Slots upward_, downward_;
};

}  // namespace ooc
