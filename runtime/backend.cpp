#include "runtime/backend.h"

#include <fmt/format.h>

#include "base/hints.h"
#include "ooc/error.h"
#include "platform/system.h"
#include "runtime/cpu_device.h"
#include "runtime/cuda/module.h"

namespace ooc {
namespace {

/// Asked of the driver itself, since the CUDA runtime may be missing, or too new for it.
struct DriverReport {
  bool installed = false;
  int status = 0;
  int cards = 0;

  [[nodiscard]] bool sees_no_card() const {
    constexpr int kNoDevice = 100;
    return status == kNoDevice || (status == 0 && cards == 0);
  }
};

DriverReport ask_driver() {
  const platform::Module driver(platform::nvidia_driver_library());
  auto* const initialize = driver.find<int(unsigned)>("cuInit");
  auto* const count_cards = driver.find<int(int*)>("cuDeviceGetCount");
  if (initialize == nullptr || count_cards == nullptr) return {};
  DriverReport report{true, initialize(0)};
  if (report.status == 0) report.status = count_cards(&report.cards);
  return report;
}

/// Takes the first whose own libraries are installed, and serve the card.
CudaCard open_with_any_library(const Options& options) {
  std::string problem = fmt::format("ooc was built without CUDA and cuDNN. {}", kBuildForAnyCard);
  bool any_has_loaded = false;
  for (const std::filesystem::path& path : platform::cuda_backend_libraries()) {
    const platform::Module module(path);
    if (auto* const open = module.find<decltype(ooc_open_cuda_card)>(kOpenCudaCard)) {
      try {
        CudaCard card;
        open(options, card);
        return card;
      } catch (const RunError& error) {
        if (!std::exchange(any_has_loaded, true)) problem = with_hints(error);
      }
    } else if (!any_has_loaded) {
      problem =
          fmt::format("{}. Add the folders of CUDA, cuBLAS and cuDNN to LD_LIBRARY_PATH. Or: {}",
                      module.error().value_or("the CUDA backend is damaged"), kBuildForAnyCard);
    }
  }
  throw RunError(problem);
}

CudaCard open_card(Options options, int local_rank) {
  const DriverReport driver = ask_driver();
  if (driver.sees_no_card()) {
    throw RunError(fmt::format("the NVIDIA driver does not serve it. {}", kDriverForOldCards));
  }
  if (driver.status != 0) {
    throw RunError(fmt::format(
        "the NVIDIA driver fails with status {}. After an update or a suspend, restart the machine",
        driver.status));
  }
  options.device = options.device.value_or(local_rank % driver.cards);
  if (const int index = *options.device; index < 0 || index >= driver.cards) {
    throw InputError(fmt::format(
        "there is no GPU {}. This machine has {}, so give {}.", index, driver.cards,
        hint("device", driver.cards == 1 ? "0" : fmt::format("0 to {}", driver.cards - 1))));
  }
  return open_with_any_library(options);
}

OpenBackend open_cuda(const Options& options, int local_rank) {
  try {
    CudaCard card = open_card(options, local_rank);
    return {std::move(card.device), Backend::cuda, "found " + card.description};
  } catch (const RunError& error) {
    throw RunError(
        fmt::format("there is a GPU, but it cannot be used: {}. To do without it, give {}.",
                    with_hints(error), hint("backend", "cpu")));
  }
}

}  // namespace

std::optional<std::string> why_no_gpu(bool card_on_bus) {
  constexpr int kStubLibrary = 34;
  const DriverReport driver = ask_driver();
  if (!driver.installed || driver.status == kStubLibrary) return "no NVIDIA driver is installed";
  if (driver.sees_no_card() && !card_on_bus) return "the NVIDIA driver reports no GPU";
  return {};
}

OpenBackend open_backend(const Options& options, bool card_on_bus, int local_rank) {
  if (options.backend == Backend::cpu) {
    if (options.device)
      throw InputError(fmt::format("{} names a GPU. Leave it out, or {}.", hint("device"),
                                   hint("backend", "cpu")));
    return {make_cpu_device(), Backend::cpu, "as requested"};
  }
  const std::optional<std::string> obstacle = why_no_gpu(card_on_bus);
  if (!obstacle) return open_cuda(options, local_rank);
  if (options.backend == Backend::cuda || options.device) {
    throw InputError(fmt::format("the cuda backend is not available: {}. Use {}{}.", *obstacle,
                                 hint("backend", "cpu"),
                                 options.device ? ", without " + hint("device") : ""));
  }
  return {make_cpu_device(), Backend::cpu, *obstacle};
}

}  // namespace ooc
