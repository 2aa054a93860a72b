#include "tests/support/command_line.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <cstdlib>

#include "tests/support/graphs.h"

namespace ooc::test {

std::filesystem::path beside_tests(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

CommandLine::CommandLine() { write_text(folder / "net.json", small_unet().json()); }

int CommandLine::run(const std::string& arguments, const std::string& then) {
  const std::string command = fmt::format(
      "cd '{}'; {} XDG_CACHE_HOME=$PWD/.cache CUDA_VISIBLE_DEVICES= {} '{}' {} >out.txt 2>err.txt "
      "{}",
      folder.path().string(), first, launcher, beside_tests(program).string(), arguments, then);
  const int status = std::system(command.c_str());  // NOLINT(cert-env33-c,concurrency-mt-unsafe)
  out = read_text(folder / "out.txt");
  err = read_text(folder / "err.txt");
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

}  // namespace ooc::test
