// Memory, modules, signals and the terminal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ooc::platform {

/// Zeroed, page-aligned memory, straight from the system. Throws RunError.
class Pages {
 public:
  explicit Pages(std::size_t size);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
  /// Keeps the contents up to the smaller size, with no copy. The address may change.
  void resize(std::size_t size);

 private:
  std::span<std::byte> bytes_;
};

/// RAM that this process could take without swapping, within the limits of its container
/// or job. /proc and /sys are looked for under `root`.
std::uint64_t available_memory(const std::filesystem::path& root = "/");

int process_id();
bool process_exists(int id);

std::string host_name();
/// Empty if it is not set.
std::string environment_variable(const char* name);
/// No other thread may read the environment meanwhile.
void set_environment_variable(const char* name, const char* value);
/// The same text for processes that may run on the same cores.
std::string allowed_cores();
/// Such as "AMD EPYC 7763 64-Core Processor".
std::string processor_name();
/// Calls the function with the exit status, when this process exits. A forked child does not.
void at_exit(void (*function)(int status));
/// From now on, whatever goes to standard output is lost.
void discard_standard_output();

/// Such as "Linux 6.1.0 x86_64".
std::string system_name();

/// Where this user's programs keep what they can work out again. It may not exist yet.
std::optional<std::filesystem::path> cache_folder();

/// A shared library. It stays loaded for the life of the process.
class Module {
 public:
  explicit Module(const std::filesystem::path& path);

  /// Why it did not load, if it did not.
  [[nodiscard]] const std::optional<std::string>& error() const { return error_; }

  /// Null if there is no such function.
  template <class Function>
  [[nodiscard]] Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  [[nodiscard]] void* address_of(const char* name) const;

  void* handle_;
  std::optional<std::string> error_;
};

/// Whether the PCI bus has a graphics card from NVIDIA that CUDA_VISIBLE_DEVICES does not hide.
bool has_nvidia_card(const std::filesystem::path& devices = "/sys/bus/pci/devices");
/// How NVIDIA's kernel module describes itself. Empty if there is none, as on WSL2.
std::string nvidia_module_version();

std::filesystem::path beside_this_library(const char* name);
std::filesystem::path nvidia_driver_library();
std::filesystem::path nccl_library();
/// Those that lie beside this library. A wheel has one for each version of CUDA, the newest first.
std::vector<std::filesystem::path> cuda_backend_libraries();

/// From now on, a write to a closed pipe or past the limit on a file's size only fails.
void survive_failed_writes();

/// From now on, the first SIGINT, SIGTERM or SIGHUP is only noted, and a later SIGINT or SIGTERM
/// ends the process.
void catch_stop_signals();
/// The number of that signal, or 0.
int stop_signal();

/// The width of the terminal behind standard error, if there is one.
std::optional<int> terminal_columns();

/// For a part of a shared mapping of a file: its pages leave the process, and keep their contents.
void release_mapped_pages(std::span<const std::byte> bytes);

/// Has the processor drop these bytes from its caches, where a program can ask for that.
void evict_from_caches(std::span<const std::byte> bytes);

}  // namespace ooc::platform
