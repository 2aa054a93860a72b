#include "runtime/calibration.h"

#include <fmt/format.h>

#include <chrono>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "kernels/cpu/panels.h"
#include "kernels/cpu/parallel.h"
#include "ooc/error.h"
#include "platform/file.h"
#include "runtime/cpu_device.h"

namespace ooc {
namespace {

/// Each list ends with the time of its measurement.
using CachedRates = std::map<std::string, std::vector<double>>;

/// The number stands for the cost model that the rates were fitted to.
std::filesystem::path rates_path() {
  const auto folder = platform::cache_folder();
  return folder ? *folder / "ooc" / "rates-2.json" : "";
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

CachedRates load_rates() {
  try {
    return nlohmann::json::parse(std::ifstream(rates_path())).get<CachedRates>();
  } catch (const std::exception&) {
    return {};
  }
}

void save_rates(const std::string& key, const std::vector<double>& rates) {
  CachedRates all = load_rates();
  all[key] = rates;
  all[key].push_back(std::floor(seconds_since_1970()));
  std::error_code error;
  std::filesystem::create_directories(rates_path().parent_path(), error);
  try {
    if (!error) platform::replace_shared_file(rates_path(), nlohmann::json(all).dump(1));
  } catch (const RunError&) {
    return;  // They are measured again next time.
  }
}

std::vector<double> known_rates(const std::string& key, std::size_t count) {
  // Drivers change, disks fill up, and a measurement on a busy machine should not last.
  constexpr double kLifetimeSeconds = 7 * 24 * 3600;
  std::vector<double> rates = load_rates()[key];
  if (rates.size() != count + 1 || std::abs(seconds_since_1970() - rates.back()) > kLifetimeSeconds)
    return {};
  rates.pop_back();
  const bool are_sound =
      std::ranges::all_of(rates, [](double rate) { return rate > 1e-12 && rate < 1e18; });
  return are_sound ? rates : std::vector<double>{};
}

std::string key_of(const OpenBackend& backend) {
  if (backend.kind == Backend::cuda) return backend.reason;
  return fmt::format("{} threads, vectors of {} bits", kernels::cpu::thread_count(),
                     128 << static_cast<int>(kernels::cpu::best_vector_width()));
}

std::string key_of(const std::filesystem::path& spill_dir) {
  return fmt::format("volume {}", platform::volume_of(spill_dir));
}

std::vector<double> list_of(const DeviceRates& rates) {
  return {rates.flops, rates.memory_rate, rates.launch_seconds,
          (rates.upload + rates.download) / 2};
}

}  // namespace

void remember_rates(const OpenBackend& backend, const DeviceRates& rates) {
  save_rates(key_of(backend), list_of(rates));
}

void remember_rates(const std::filesystem::path& spill_dir, const DiskRates& rates) {
  save_rates(key_of(spill_dir), {rates.write, rates.read});
}

Calibration calibrate_device(Target& target, const OpenBackend& backend, bool may_measure) {
  std::vector<double> rates = known_rates(key_of(backend), 4);
  const bool is_fresh = rates.empty();
  if (is_fresh) {
    if (!may_measure || backend.kind != Backend::cpu) return Calibration::none;
    rates = list_of(measure_device(*make_cpu_device()));
    save_rates(key_of(backend), rates);
  }
  target.flops = rates[0];
  target.memory_rate = rates[1];
  target.launch_seconds = rates[2];
  target.copy_toll *= target.link_rate / rates[3];
  target.link_rate = rates[3];
  return is_fresh ? Calibration::fresh : Calibration::remembered;
}

Calibration calibrate_disk(Target& target, const std::filesystem::path& spill_dir,
                           bool may_measure) {
  std::vector<double> rates = known_rates(key_of(spill_dir), 2);
  const bool is_fresh = rates.empty();
  if (is_fresh) {
    if (!may_measure) return Calibration::none;
    try {
      const DiskRates measured = measure_disk(platform::nearest_existing(spill_dir));
      remember_rates(spill_dir, measured);
      rates = {measured.write, measured.read};
    } catch (const Error&) {
      return Calibration::none;  // A run that needs this folder says what is wrong with it.
    }
  }
  target.disk_write_rate = rates[0];
  target.disk_read_rate = rates[1];
  return is_fresh ? Calibration::fresh : Calibration::remembered;
}

}  // namespace ooc
