#include "runtime/cuda/host_arena.h"

#include <cstring>
#include <utility>

#include "scheduler/target.h"

namespace ooc {
namespace {

constexpr Bytes kSlotBytes = HostArena::kRingBytes / 4;

/// The part of a transfer that passes through a slot at one time.
struct Portion {
  Portion(const Runs& runs, Bytes index)
      : start(index * kSlotBytes), bytes(std::min(kSlotBytes, runs.count * runs.bytes - start)) {}

  static Bytes count(const Runs& runs) { return ceil_div(runs.count * runs.bytes, kSlotBytes); }

  /// Calls visit(offset in the slot, offset on the host, bytes) for each contiguous stretch.
  template <class Visit>
  void for_each_stretch(const Runs& runs, const Visit& visit) const {
    for (Bytes done = 0; done < bytes;) {
      const Bytes in_run = (start + done) % runs.bytes;
      const Bytes length = std::min(runs.bytes - in_run, bytes - done);
      visit(done, (start + done) / runs.bytes * runs.pitch + in_run, length);
      done += length;
    }
  }

  Bytes start;
  Bytes bytes;
};

}  // namespace

HostArena::HostArena(std::span<std::byte> pages, Bytes largest_pitch)
    : pages_(pages), largest_pitch_(largest_pitch) {
  const cudaError_t status = cudaHostRegister(data(), pages_.size(), cudaHostRegisterDefault);
  if (status == cudaSuccess) {
    pinning_.reset(data());
    return;
  }
  static_cast<void>(cudaGetLastError());
  failure_ = cudaGetErrorString(status);
  void* ring = nullptr;
  OOC_CUDA(cudaHostAlloc, &ring, kRingBytes, cudaHostAllocDefault);
  ring_.reset(ring);
  auto* next = static_cast<std::byte*>(ring);
  for (Slots* slots : {&upward_, &downward_}) {
    for (Slot& slot : *slots)
      slot = {std::exchange(next, next + kSlotBytes), kernels::cuda::make_event()};
  }
}

void HostArena::copy_pinned(std::byte* device, std::byte* host, const Runs& runs,
                            cudaMemcpyKind kind, cudaStream_t stream) const {
  const bool up = kind == cudaMemcpyHostToDevice;
  std::byte* const to = up ? device : host;
  std::byte* const from = up ? host : device;
  const Bytes to_pitch = up ? runs.bytes : runs.pitch;
  const Bytes from_pitch = up ? runs.pitch : runs.bytes;
  if (runs.count > 1 && runs.pitch <= largest_pitch_) {
    return OOC_CUDA(cudaMemcpy2DAsync, to, to_pitch, from, from_pitch, runs.bytes, runs.count, kind,
                    stream);
  }
  for (std::int64_t run = 0; run < runs.count; ++run) {
    OOC_CUDA(cudaMemcpyAsync, to + run * to_pitch, from + run * from_pitch, runs.bytes, kind,
             stream);
  }
}

void HostArena::upload(std::byte* device, std::byte* host, const Runs& runs, cudaStream_t stream) {
  if (pinning_) return copy_pinned(device, host, runs, cudaMemcpyHostToDevice, stream);
  // The host's bytes are not there until what the stream waits for has happened.
  OOC_CUDA(cudaEventRecord, upward_.front().copied.get(), stream);
  for (Bytes index = 0; index < Portion::count(runs); ++index) {
    const Portion portion(runs, index);
    const Slot& slot = upward_[index % 2];
    OOC_CUDA(cudaEventSynchronize, slot.copied.get());
    portion.for_each_stretch(runs, [&](Bytes in_slot, Bytes on_host, Bytes bytes) {
      std::memcpy(slot.data + in_slot, host + on_host, bytes);
    });
    OOC_CUDA(cudaMemcpyAsync, device + portion.start, slot.data, portion.bytes,
             cudaMemcpyHostToDevice, stream);
    OOC_CUDA(cudaEventRecord, slot.copied.get(), stream);
  }
}

void HostArena::download(std::byte* device, std::byte* host, const Runs& runs,
                         cudaStream_t stream) {
  if (pinning_) return copy_pinned(device, host, runs, cudaMemcpyDeviceToHost, stream);
  const auto request = [&](Bytes index) {
    const Portion portion(runs, index);
    const Slot& slot = downward_[index % 2];
    OOC_CUDA(cudaMemcpyAsync, slot.data, device + portion.start, portion.bytes,
             cudaMemcpyDeviceToHost, stream);
    OOC_CUDA(cudaEventRecord, slot.copied.get(), stream);
  };
  request(0);
  for (Bytes index = 0; index < Portion::count(runs); ++index) {
    if (index + 1 < Portion::count(runs)) request(index + 1);
    const Slot& slot = downward_[index % 2];
    OOC_CUDA(cudaEventSynchronize, slot.copied.get());
    Portion(runs, index).for_each_stretch(runs, [&](Bytes in_slot, Bytes on_host, Bytes bytes) {
      std::memcpy(host + on_host, slot.data + in_slot, bytes);
    });
  }
}

}  // namespace ooc
