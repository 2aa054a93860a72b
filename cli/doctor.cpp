#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/wording.h"
#include "doctor/trials.h"
#include "ooc/error.h"
#include "platform/system.h"
#include "report/summary.h"
#include "runtime/calibration.h"

namespace ooc::cli {
namespace {

/// Prints each line as soon as it is known, so that a crash or a hang shows where it happened.
class Checkup {
 public:
  static void print(std::string_view label, std::string_view text) {
    fmt::print("{:<14}{}\n", label, text);
    static_cast<void>(std::fflush(stdout));
  }

  /// `examine` returns the line's text, or throws what is wrong. Returns whether it passed.
  bool check(std::string_view label, const std::function<std::string()>& examine) {
    try {
      print(label, examine());
      return true;
    } catch (const std::exception& error) {
      print(label, "FAILED: " + message_of(error));
      healthy_ = false;
      return false;
    }
  }

  [[nodiscard]] bool healthy() const { return healthy_; }

 private:
  bool healthy_ = true;
};

std::string describe_rate(double rate) { return fmt::format("{:.2f} GB/s", rate / 1e9); }

std::string examine_device(const OpenBackend& backend) {
  const DeviceRates rates = measure_device(*backend.device);
  remember_rates(backend, rates);
  Checkup::print(
      "Compute",
      fmt::format("{:.0f} GFLOP/s, {} of memory, {:.1f} microseconds a launch", rates.flops / 1e9,
                  describe_rate(rates.memory_rate), rates.launch_seconds * 1e6));
  return fmt::format("{} to the device, {} back, {} both ways at once", describe_rate(rates.upload),
                     describe_rate(rates.download), describe_rate(rates.both_ways));
}

std::string examine_disk(const Options& options) {
  const std::filesystem::path folder = options.spill_dir.value_or(".");
  const DiskRates rates = measure_disk(folder);
  remember_rates(folder, rates);
  return fmt::format("{} writing, {} reading, in the spill folder", describe_rate(rates.write),
                     describe_rate(rates.read));
}

std::string examine_kernels(const Options& options) {
  const double tolerance = options.allow_tf32 ? 1e-2 : 1e-4;
  const doctor::Deviations deviations = doctor::compare_kernels(options);
  std::string wrong;
  double largest = 0;
  for (const auto& [name, deviation] : deviations) {
    largest = std::max(largest, deviation.relative());
    if (deviation.relative() <= tolerance) continue;
    wrong += fmt::format(" {} by {:.1e};", name, deviation.relative());
  }
  if (!wrong.empty())
    throw RunError(
        fmt::format("these differ from the CPU's:{} allowed is {:.0e}", wrong, tolerance));
  return fmt::format("all {} match the CPU's, to {:.1e} at worst", deviations.size(), largest);
}

std::string examine_out_of_core(const Options& options) {
  const double tolerance = options.allow_tf32 ? 1e-2 : 2e-5;
  const doctor::SpillTrial trial = doctor::compare_out_of_core(options);
  std::string text =
      fmt::format("a U-Net of {} in {}, with {} on the disk, has the in-core losses to {:.1e}",
                  describe_bytes(trial.plan.in_core_bytes), describe_bytes(trial.plan.device_bytes),
                  describe_bytes(trial.plan.disk_bytes), trial.loss_deviation);
  if (!(trial.loss_deviation <= tolerance))
    throw RunError(fmt::format("{}; allowed is {:.0e}", text, tolerance));
  return text;
}

}  // namespace

int run_doctor(const Arguments& arguments) {
  const Options& options = arguments.options;
  Checkup checkup;
  Checkup::print("ooc", OOC_VERSION ", built with compiler version " __VERSION__);
  Checkup::print("System", fmt::format("{}, {} threads, {} of RAM available",
                                       platform::system_name(), std::thread::hardware_concurrency(),
                                       describe_bytes(platform::available_memory())));
  if (const std::string module = platform::nvidia_module_version(); !module.empty()) {
    Checkup::print("Kernel module", module);
  }
  OpenBackend backend;
  const bool opens = checkup.check("Backend", [&] {
    backend = open_backend(options);
    return fmt::format("{}: {}", report::name_of(backend.kind), backend.reason);
  });
  if (opens) {
    for (const Fact& fact : backend.device->facts()) Checkup::print(fact.label, fact.text);
    checkup.check("Link", [&] { return examine_device(backend); });
    backend.device.reset();
  }
  checkup.check("Disk", [&] { return examine_disk(options); });
  if (opens && backend.kind == Backend::cuda)
    checkup.check("Kernels", [&] { return examine_kernels(options); });
  if (opens) checkup.check("Out of core", [&] { return examine_out_of_core(options); });
  fmt::print("\n{}\n", checkup.healthy()
                           ? "All is well."
                           : "Something FAILED. For a bug report, paste all of this.");
  return checkup.healthy() ? 0 : kFailed;
}

}  // namespace ooc::cli
