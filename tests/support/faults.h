// Storage that can be made to fail. The test program stands between the library, HDF5 included, and
// the system's pread, pwrite and fdatasync.
#pragma once

#include <functional>
#include <string>

namespace ooc::test {

/// While it lives, it applies to the files whose paths contain `name`.
struct Fault {
  enum class Call { read, write, sync };
  static constexpr int kEndOfFile = 0;
  static constexpr int kOnlyShort =
      -1;  ///< The call moves half of its pages or bytes, and succeeds.

  /// The first `spared` such calls succeed. All later ones give `error`: an errno, or one of the
  /// above.
  Fault(Call call, std::string name, int error, int spared = 0);
  Fault(const Fault&) = delete;
  Fault& operator=(const Fault&) = delete;
  ~Fault();

  [[nodiscard]] static bool has_struck();
};

/// Runs `action` on a thread where the system call of that number fails with `error`, as it does in
/// the threads and programs that it starts.
void with_failing_system_call(int number, int error, const std::function<void()>& action);

}  // namespace ooc::test
