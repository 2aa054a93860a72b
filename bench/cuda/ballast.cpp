// Makes a large card a small one: holds all but SIZE of its free memory while a command runs.
#include <fmt/format.h>

#include <cstdlib>

#include "base/text.h"
#include "kernels/cuda/check.h"
#include "ooc/options.h"

namespace ooc {
namespace {

int run(const char* size, const char* command) {
  const Bytes kept = Budget::parse(size).bytes().value_or(0);
  std::size_t free = 0;
  std::size_t total = 0;
  OOC_CUDA(cudaMemGetInfo, &free, &total);
  kernels::cuda::DeviceMemory ballast;
  if (free > kept) {
    ballast = kernels::cuda::try_allocate(free - kept);
    if (!ballast) throw RunError("the card will not give " + describe_bytes(free - kept) + ".");
  }
  OOC_CUDA(cudaMemGetInfo, &free, &total);
  fmt::print(stderr, "With the ballast, {} of {} is free.\n", describe_bytes(free),
             describe_bytes(total));
  return std::system(command) == 0 ? 0 : 1;  // NOLINT(cert-env33-c,concurrency-mt-unsafe)
}

}  // namespace
}  // namespace ooc

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw ooc::InputError("usage: ooc-bench-ballast SIZE 'shell command'");
    return ooc::run(argv[1], argv[2]);
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 1;
  }
}
