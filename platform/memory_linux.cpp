// How much RAM the process may still take, and its caches.
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <sstream>

#include "platform/system.h"

namespace ooc::platform {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kNoLimit = std::numeric_limits<std::uint64_t>::max();

/// The number after `label` in a file, or the first in the file if the label is empty.
std::optional<std::uint64_t> read_number(const fs::path& path, std::string_view label = {}) {
  std::ifstream file(path);
  for (std::string word; !label.empty() && word != label && file >> word;) {
  }
  std::uint64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

bool lists_memory(const std::string& names) {
  return ("," + names + ",").find(",memory,") != std::string::npos;
}

/// The process's control group: in version 2's one hierarchy, or in version 1's for memory.
std::optional<fs::path> own_group(const fs::path& root, bool is_version_2) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string number, controllers, group; std::getline(file, number, ':') &&
                                               std::getline(file, controllers, ':') &&
                                               std::getline(file, group);) {
    if (is_version_2 ? controllers.empty() : lists_memory(controllers)) return group;
  }
  return {};
}

/// Cached files do not count as used, since the system drops them.
std::uint64_t room_in_group(const fs::path& group) {
  std::uint64_t limit = kNoLimit;
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    limit = std::min(limit, read_number(group / name).value_or(kNoLimit));
  }
  const fs::path figures = group / "memory.stat";
  // Version 1 also states the limit of ancestors that a container does not see.
  limit = std::min(limit, read_number(figures, "hierarchical_memory_limit").value_or(kNoLimit));
  const auto used = [&](const char* version_1, const char* version_2) {
    return read_number(figures, version_1).value_or(read_number(figures, version_2).value_or(0));
  };
  return limit - std::min(limit, used("total_rss", "anon") + used("total_shmem", "shmem"));
}

/// The least over the process's own groups and their ancestors.
std::uint64_t room_in_groups(const fs::path& root) {
  std::uint64_t room = kNoLimit;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream words(line);
    std::string word;
    std::string top_group;
    std::string mount_point;
    words >> word >> word >> word >> top_group >> mount_point;
    while (word != "-" && words >> word) {
    }
    std::string type;
    std::string options;
    words >> type >> word >> options;
    if (type != "cgroup2" && (type != "cgroup" || !lists_memory(options))) continue;
    fs::path folder = root / fs::path(mount_point).relative_path();
    room = std::min(room, room_in_group(folder));
    const fs::path group = own_group(root, type == "cgroup2").value_or(top_group);
    for (const fs::path& name : group.lexically_relative(top_group)) {
      if (name == "..") break;
      room = std::min(room, room_in_group(folder /= name));
    }
  }
  return room;
}

}  // namespace

std::uint64_t available_memory(const fs::path& root) {
  const auto kibibytes = read_number(root / "proc/meminfo", "MemAvailable:");
  const std::uint64_t on_machine =
      kibibytes ? *kibibytes * 1024 : ::sysconf(_SC_AVPHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  return std::min(on_machine, room_in_groups(root));
}

void evict_from_caches([[maybe_unused]] std::span<const std::byte> bytes) {
#ifdef __x86_64__
  constexpr std::size_t kLineBytes = 64;
  for (std::size_t i = 0; i < bytes.size(); i += kLineBytes) __builtin_ia32_clflush(&bytes[i]);
  __builtin_ia32_mfence();
#endif
}

}  // namespace ooc::platform
