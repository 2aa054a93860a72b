// Every CUDA, cuBLAS and cuDNN status goes through `check`, and every handle has one owner.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <array>
#include <memory>
#include <string>
#include <type_traits>

#include "base/hints.h"

namespace ooc::kernels::cuda {

inline void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // Or a later launch would report it as its own.
  if (status == cudaErrorLaunchTimeout) {
    throw RunError("the display's watchdog stopped a kernel that ran too long. Lower " +
                   hint("device_memory") +
                   ", which shortens the kernels, or use a card that drives no screen");
  }
  throw RunError(std::string(call) + " failed: " + cudaGetErrorString(status));
}

inline void check(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw RunError(std::string(call) + " failed: " + cublasGetStatusString(status));
  }
}

/// What is wrong with the machine, for a status that no other convolution would avoid. Else null.
constexpr const char* setup_fault(cudnnStatus_t status) {
  switch (status) {
    case CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER:
      return "the NVIDIA driver does not suit this cuDNN, and needs an update";
    case CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART:
      return "this cuDNN was built for another version of CUDA";
    case CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH:
      return "this cuDNN has no code for the card's architecture";
    case CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING:
      return "a library that cuDNN needs, such as cuBLASLt or NVRTC, is not on LD_LIBRARY_PATH";
    case CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE:
    case CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED:
      return "one of cuDNN's own libraries, libcudnn_*.so, is not on LD_LIBRARY_PATH";
    case CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH:
      return "cuDNN's libraries on LD_LIBRARY_PATH come from different versions";
    default:
      return nullptr;
  }
}

/// Whether cuDNN only declines this convolution by this algorithm.
constexpr bool is_refusal(cudnnStatus_t status) {
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED &&
         setup_fault(status) == nullptr;
}

/// The status, then `detail`, and before both the cause if it is known.
inline std::string describe_failure(cudnnStatus_t status, const std::string& detail) {
  std::string text = cudnnGetErrorString(status) + (detail.empty() ? "" : ", " + detail);
  if (const char* fault = setup_fault(status)) return fault + (" (" + text + ")");
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    text += ", which a lower " + hint("device_memory") + " may cure";
  }
  return text;
}

/// Of this thread's latest cuDNN call.
inline std::string describe_failure(cudnnStatus_t status) {
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  return describe_failure(status, detail.data());
}

inline void check(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw RunError(std::string(call) + " failed: " + describe_failure(status));
}

/// Cleanup cannot throw. It fails only after a device error, which an earlier call has reported.
template <auto kDestroy>
struct Destroyer {
  template <class T>
  // NOLINTNEXTLINE(bugprone-exception-escape): the functions are C's.
  void operator()(T* handle) const noexcept {
    static_cast<void>(kDestroy(handle));
  }
};

template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

/// Calls `create(&handle, arguments...)`, and gives the handle to an Owner.
template <class Owner, class Create, class... Arguments>
Owner make(const char* call, Create create, Arguments... arguments) {
  typename Owner::pointer handle = nullptr;
  check(create(&handle, arguments...), call);
  return Owner(handle);
}

using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;
using DeviceMemory = Owned<void*, cudaFree>;

/// A thread that waits for it sleeps, and leaves its core to the disk and the loader.
inline OwnedEvent make_event(unsigned flags = cudaEventDisableTiming) {
  return make<OwnedEvent>("cudaEventCreateWithFlags", cudaEventCreateWithFlags,
                          flags | cudaEventBlockingSync);
}

/// Null if the card has no such room.
inline DeviceMemory try_allocate(std::size_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    static_cast<void>(cudaGetLastError());
    return nullptr;
  }
  check(status, "cudaMalloc");
  return DeviceMemory(memory);
}

}  // namespace ooc::kernels::cuda

/// Calls a CUDA, cuBLAS or cuDNN function, and throws RunError with its name if it fails.
#define OOC_CUDA(function, ...) ::ooc::kernels::cuda::check(function(__VA_ARGS__), #function)
