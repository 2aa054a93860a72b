#include "runtime/cuda/card.h"

#include <fmt/format.h>

#include "base/text.h"
#include "kernels/cuda/check.h"
#include "kernels/cuda/functors.h"
#include "runtime/cards.h"
#include "runtime/cuda/module.h"

namespace ooc {
namespace {

/// CUDA 13 and the cuDNN of its time serve no card before Turing.
constexpr int kTuring = 75;

constexpr const char* kFull = "its memory is full. Close the other programs that use it";

std::string cuda_version(int code) { return fmt::format("{}.{}", code / 1000, code % 1000 / 10); }

std::string driver_version() {
  int code = 0;
  OOC_CUDA(cudaDriverGetVersion, &code);
  return cuda_version(code);
}

std::string cublas_version() {
  const auto part = [](libraryPropertyType which) {
    int value = 0;
    OOC_CUDA(cublasGetProperty, which, &value);
    return value;
  };
  return fmt::format("{}.{}.{}", part(MAJOR_VERSION), part(MINOR_VERSION), part(PATCH_LEVEL));
}

std::string explain_old_driver() {
  const std::string cause =
      fmt::format("its driver serves CUDA {}, which is too old for this build with CUDA {}",
                  driver_version(), cuda_version(CUDART_VERSION));
  if (CUDART_VERSION / 1000 == 12)
    return fmt::format("{}. Update the NVIDIA driver. {}", cause, kDriverForOldCards);
  return fmt::format("{}. {}. Or, for a card from the GTX 16 series on: Update the NVIDIA driver",
                     cause, kBuildForAnyCard);
}

}  // namespace

std::string cudnn_version() {
  const std::size_t code = cudnnGetVersion();
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

Card::Card(int index) : index_(index) {
  const cudaError_t selection = cudaSetDevice(index);
  if (selection == cudaErrorInsufficientDriver) throw RunError(explain_old_driver());
  if (selection == cudaErrorMemoryAllocation) throw RunError(kFull);
  kernels::cuda::check(selection, "cudaSetDevice");

  cudaDeviceProp properties{};
  OOC_CUDA(cudaGetDeviceProperties, &properties, index);
  architecture_ = 10 * properties.major + properties.minor;
  name_ = fmt::format("{} (sm_{})", static_cast<const char*>(properties.name), architecture_);
  total_bytes_ = properties.totalGlobalMem;

  const cudaError_t loading = kernels::cuda::load_functors();
  if (loading == cudaErrorMemoryAllocation) throw RunError(kFull);
  if (loading == cudaErrorUnsupportedPtxVersion) throw RunError(explain_old_driver());
  if (loading == cudaErrorNoKernelImageForDevice || loading == cudaErrorInvalidDeviceFunction) {
    throw RunError(fmt::format(
        "this build, with CUDA {}, has no code for the {}. {}", cuda_version(CUDART_VERSION), name_,
        architecture_ < 50 ? "ooc needs a card of sm_50 or later" : kBuildForAnyCard));
  }
  kernels::cuda::check(loading, "loading the kernels");
}

void Card::make_current() const { OOC_CUDA(cudaSetDevice, index_); }

int Card::attribute(int which) const {
  int value = 0;
  OOC_CUDA(cudaDeviceGetAttribute, &value, static_cast<cudaDeviceAttr>(which), index_);
  return value;
}

Bytes Card::free_bytes() const {
  make_current();
  std::size_t free = 0;
  std::size_t total = 0;
  OOC_CUDA(cudaMemGetInfo, &free, &total);
  return free;
}

bool Card::drives_display() const { return attribute(cudaDevAttrKernelExecTimeout) != 0; }

Bytes Card::largest_pitch() const { return attribute(cudaDevAttrMaxPitch); }

Target Card::target() const {
  // Shares of the peak rates that kernels are assumed to sustain.
  constexpr double kComputeShare = 0.65;
  constexpr double kMemoryShare = 0.75;
  // A twentieth of the watchdog's patience, since slow algorithms are timed too.
  constexpr double kLongestTaskSeconds = 0.1;
  const bool is_narrow = architecture_ == 60 || (architecture_ >= 70 && architecture_ <= 80);
  const double lanes = (is_narrow ? 64.0 : 128.0) * attribute(cudaDevAttrMultiProcessorCount);
  const double hertz = 1e3 * attribute(cudaDevAttrClockRate);
  const double bus_bytes = attribute(cudaDevAttrGlobalMemoryBusWidth) / 8.0;
  const double memory_hertz = 1e3 * attribute(cudaDevAttrMemoryClockRate);
  Target target{.copy_engines = attribute(cudaDevAttrAsyncEngineCount),
                .half_speed_elements = kHalfSpeedElementsPerLane * lanes};
  // Integrated and virtual cards may report zeros.
  if (hertz > 0) target.flops = kComputeShare * 2 * lanes * hertz;
  if (bus_bytes * memory_hertz > 0)
    target.memory_rate = kMemoryShare * 2 * bus_bytes * memory_hertz;
  if (drives_display()) target.longest_task_seconds = kLongestTaskSeconds;
  return target;
}

std::vector<Fact> Card::facts() const {
  int runtime = 0;
  OOC_CUDA(cudaRuntimeGetVersion, &runtime);
  return {{"Card", fmt::format("{}: {}, {} multiprocessors", index_, name_,
                               attribute(cudaDevAttrMultiProcessorCount))},
          {"Driver", "for CUDA " + driver_version()},
          {"Libraries", fmt::format("CUDA {}, cuBLAS {}, cuDNN {}", cuda_version(runtime),
                                    cublas_version(), cudnn_version())},
          {"Memory", fmt::format("{} free of {}, with the libraries loaded",
                                 describe_bytes(free_bytes()), describe_bytes(total_bytes_))},
          {"Copy engines", std::to_string(attribute(cudaDevAttrAsyncEngineCount))},
          {"Watchdog", drives_display() ? "on, so kernels are kept short" : "off"}};
}

std::string Card::explain_library_failure(const std::string& cause) const {
  constexpr Bytes kRoomForLibraries = 128 * kMiB;
  if (free_bytes() < kRoomForLibraries) return kFull;
  constexpr std::size_t kFirstCudnnWithoutOldCards = 91100;
  const std::string failure = fmt::format("cuDNN {} or cuBLAS {} does not work on the {}: {}",
                                          cudnn_version(), cublas_version(), name_, cause);
  if (cudnnGetVersion() < kFirstCudnnWithoutOldCards && CUDART_VERSION / 1000 == 12) {
    return failure + ". They should serve it, so please report what \"ooc-run doctor\" prints";
  }
  return fmt::format("{}. {}{}", failure,
                     architecture_ < kTuring ? "This card needs cuDNN 9.10 or earlier. " : "",
                     kBuildForAnyCard);
}

}  // namespace ooc
