#undef _FORTIFY_SOURCE  // It would define pread itself.
#include "tests/support/faults.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <future>
#include <optional>
#include <utility>

namespace ooc::test {
namespace {

struct ArmedFault {
  std::atomic<bool> is_armed;
  Fault::Call call{};
  std::string name;
  int error = 0;
  std::atomic<int> spared;
} armed;

std::optional<int> fault_for(Fault::Call call, int descriptor) {
  if (!armed.is_armed || call != armed.call) return {};
  std::error_code ignored;
  const std::string path =
      std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored);
  if (path.find(armed.name) == std::string::npos || armed.spared-- > 0) return {};
  return armed.error;
}

ssize_t transfer(Fault::Call call, int descriptor, const void* bytes, std::size_t count,
                 off_t offset) {
  constexpr std::size_t kPageSize = 4096;  // Direct I/O moves whole pages.
  const std::optional<int> error = fault_for(call, descriptor);
  if (error == Fault::kEndOfFile) return 0;
  if (error == Fault::kOnlyShort) {
    count = count % kPageSize == 0 ? (count / kPageSize + 1) / 2 * kPageSize : (count + 1) / 2;
  } else if (error) {
    errno = *error;
    return -1;
  }
  return syscall(call == Fault::Call::read ? SYS_pread64 : SYS_pwrite64, descriptor, bytes, count,
                 offset);
}

}  // namespace

Fault::Fault(Call call, std::string name, int error, int spared) {
  armed.call = call;
  armed.name = std::move(name);
  armed.error = error;
  armed.spared = spared;
  armed.is_armed = true;
}

Fault::~Fault() { armed.is_armed = false; }

bool Fault::has_struck() { return armed.spared < 0; }

void with_failing_system_call(int number, int error, const std::function<void()>& action) {
  std::async(std::launch::async, [&] {
    std::array<sock_filter, 4> steps{
        {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<unsigned>(number), 0, 1),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    const sock_fprog filter{steps.size(), steps.data()};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot filter system calls");
    }
    action();
  }).get();
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the system's names are
// reserved.
extern "C" ssize_t pread(int descriptor, void* bytes, std::size_t count, off_t offset) {
  return transfer(Fault::Call::read, descriptor, bytes, count, offset);
}

extern "C" ssize_t pwrite(int descriptor, const void* bytes, std::size_t count, off_t offset) {
  return transfer(Fault::Call::write, descriptor, bytes, count, offset);
}

extern "C" ssize_t pread64(int descriptor, void* bytes, std::size_t count, off_t offset) {
  return pread(descriptor, bytes, count, offset);
}

extern "C" ssize_t pwrite64(int descriptor, const void* bytes, std::size_t count, off_t offset) {
  return pwrite(descriptor, bytes, count, offset);
}

extern "C" int fdatasync(int descriptor) {
  const std::optional<int> error = fault_for(Fault::Call::sync, descriptor);
  if (!error) return static_cast<int>(syscall(SYS_fdatasync, descriptor));
  errno = *error;
  return -1;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace ooc::test
