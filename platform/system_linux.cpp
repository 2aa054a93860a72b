#include <dlfcn.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <fstream>

#include "ooc/error.h"
#include "platform/system.h"

namespace ooc::platform {
namespace {

namespace fs = std::filesystem;

std::atomic<int> caught_signal;

std::atomic<std::int64_t> caught_at_milliseconds;

/// `timeout` and closing terminals send a signal twice at once, which counts as one.
void note_signal(int number) {
  constexpr std::int64_t kEchoMilliseconds = 500;
  timespec time{};
  ::clock_gettime(CLOCK_MONOTONIC, &time);
  const std::int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  std::int64_t first = 0;
  if (caught_at_milliseconds.compare_exchange_strong(first, now)) {
    caught_signal = number;
  } else if (number != SIGHUP && now - first > kEchoMilliseconds) {
    static_cast<void>(std::signal(number, SIG_DFL));
    static_cast<void>(std::raise(number));
  }
}

std::string first_line(const fs::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

}  // namespace

Pages::Pages(std::size_t size) { resize(size); }

void Pages::resize(std::size_t size) {
  if (size == bytes_.size()) return;
  size = std::max<std::size_t>(size, 1);
  void* address = bytes_.empty() ? ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                 : ::mremap(bytes_.data(), bytes_.size(), size, MREMAP_MAYMOVE);
  if (address == MAP_FAILED) {  // NOLINT(performance-no-int-to-ptr)
    throw RunError(
        fmt::format("cannot reserve {} MiB of RAM. Use smaller memory budgets.", size >> 20U));
  }
  ::madvise(address, size, MADV_HUGEPAGE);  // Only a hint.
  // Or a forked child, such as a DataLoader's worker, would keep a copy of each page that we write.
  ::madvise(address, size, MADV_DONTFORK);
  bytes_ = {static_cast<std::byte*>(address), size};
}

Pages::~Pages() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

void release_mapped_pages(std::span<const std::byte> bytes) {
  const std::size_t before = reinterpret_cast<std::uintptr_t>(bytes.data()) % ::getpagesize();
  ::madvise(const_cast<std::byte*>(bytes.data() - before), before + bytes.size(), MADV_DONTNEED);
}

int process_id() { return ::getpid(); }

bool process_exists(int id) { return ::kill(id, 0) == 0 || errno != ESRCH; }

std::string system_name() {
  utsname system{};
  ::uname(&system);
  return std::string(system.sysname) + " " + system.release + " " + system.machine;
}

std::string host_name() {
  utsname system{};
  ::uname(&system);
  return system.nodename;
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): see the next function.
  return value == nullptr ? "" : value;
}

void set_environment_variable(const char* name, const char* value) {
  ::setenv(name, value, 1);  // NOLINT(concurrency-mt-unsafe): see the header.
}

std::string allowed_cores() {
  cpu_set_t cores{};
  ::sched_getaffinity(0, sizeof(cores), &cores);
  return {reinterpret_cast<const char*>(&cores), sizeof(cores)};
}

std::string processor_name() {
  std::ifstream facts("/proc/cpuinfo");
  for (std::string line; std::getline(facts, line);) {
    if (line.starts_with("model name"))
      return line.substr(std::min(line.find(':') + 2, line.size()));
  }
  return {};
}

void at_exit(void (*function)(int status)) {
  using Caller = std::pair<int, void (*)(int)>;
  const auto call = [](int status, void* data) {
    const std::unique_ptr<Caller> caller(static_cast<Caller*>(data));
    if (caller->first == process_id()) caller->second(status);
  };
  ::on_exit(call, new Caller(process_id(), function));
}

void discard_standard_output() { std::ignore = std::freopen("/dev/null", "w", stdout); }

std::optional<fs::path> cache_folder() {
  const auto path_in = [](const char* variable) {
    return fs::path(environment_variable(variable));
  };
  if (fs::path cache = path_in("XDG_CACHE_HOME"); cache.is_absolute()) return cache;
  if (const fs::path home = path_in("HOME"); home.is_absolute()) return home / ".cache";
  return {};
}

Module::Module(const fs::path& path) : handle_(::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) error_ = ::dlerror();  // NOLINT(concurrency-mt-unsafe): it is per thread.
}

void* Module::address_of(const char* name) const {
  return handle_ == nullptr ? nullptr : ::dlsym(handle_, name);
}

bool has_nvidia_card(const fs::path& devices) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): none is set here.
  if (std::getenv("CUDA_VISIBLE_DEVICES") != nullptr) return false;
  std::error_code no_bus;
  return std::ranges::any_of(fs::directory_iterator(devices, no_bus), [](const fs::path& device) {
    return first_line(device / "vendor") == "0x10de" &&
           first_line(device / "class").starts_with("0x03");
  });
}

std::string nvidia_module_version() { return first_line("/proc/driver/nvidia/version"); }

fs::path nvidia_driver_library() { return "libcuda.so.1"; }

fs::path nccl_library() { return "libnccl.so.2"; }

fs::path beside_this_library(const char* name) {
  Dl_info self{};
  ::dladdr(&caught_signal, &self);
  return fs::path(self.dli_fname).replace_filename(name).lexically_normal();
}

std::vector<fs::path> cuda_backend_libraries() {
  std::vector<fs::path> found;
  for (const char* name : {"libooc-cuda.so", "libooc-cuda13.so", "libooc-cuda12.so"}) {
    const fs::path path = beside_this_library(name);
    if (fs::exists(path)) found.push_back(path);
  }
  return found;
}

void survive_failed_writes() {
  for (const int number : {SIGPIPE, SIGXFSZ}) static_cast<void>(std::signal(number, SIG_IGN));
}

void catch_stop_signals() {
  struct sigaction action {};
  ::sigaction(SIGHUP, nullptr, &action);
  const bool under_nohup = action.sa_handler == SIG_IGN;
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGINT, &action, nullptr);
  ::sigaction(SIGTERM, &action, nullptr);
  if (!under_nohup) ::sigaction(SIGHUP, &action, nullptr);
}

int stop_signal() { return caught_signal; }

std::optional<int> terminal_columns() {
  winsize size{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return {};
  return size.ws_col;
}

}  // namespace ooc::platform
