#pragma once

#include "kernels/cuda/check.h"
#include "runtime/processes.h"

namespace ooc {

/// Exchanges messages that lie on a card, on a stream of its own: by NCCL once it is connected, and
/// else through pinned host memory. The card must be current.
class CardLink {
 public:
  CardLink();
  CardLink(const CardLink&) = delete;
  CardLink& operator=(const CardLink&) = delete;
  ~CardLink();

  /// Whether the library loads, and OOC_NCCL is not 0.
  static bool has_nccl();
  void connect(ProcessGroup& processes);
  void exchange(const Message& message, ProcessGroup& processes);

 private:
  void enqueue_by_nccl(const Message& message, const ProcessGroup& processes);
  void exchange_through_host(const Message& message, ProcessGroup& processes);
  void wait();

  kernels::cuda::Owned<cudaStream_t, cudaStreamDestroy> stream_;
  kernels::cuda::OwnedEvent done_ = kernels::cuda::make_event();
  void* communicator_ = nullptr;
  kernels::cuda::Owned<void*, cudaFreeHost> staging_;
  Bytes staging_bytes_ = 0;
};

}  // namespace ooc
