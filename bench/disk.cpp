// How close does a step that spills come to the disk alone? The two take turns. The disk alone
// reads and then writes the given amounts, in requests of 16 MiB, through a spill file of its own.
// A last step has the disk throttled to 1 GB/s, for machines whose disk is as fast as their
// arithmetic.
#include <fmt/format.h>

#include <chrono>

#include "base/random.h"
#include "bench/throttle.h"
#include "ooc/error.h"
#include "storage/spill_file.h"
#include "train/training.h"

namespace ooc {
namespace {

void run(const Graph& graph, const Options& options, Bytes read, Bytes written) {
  constexpr Bytes kRequest = 16 * kMiB;
  constexpr int kRounds = 3;
  const Bytes size = align_up(std::max(read, written), kRequest);
  const auto file = SpillFile::create_in(".", 0, size);
  const platform::Pages buffer(kRequest);
  std::ranges::generate(buffer.bytes(), [index = 0]() mutable {
    return static_cast<std::byte>(Random(0).bits(index++));
  });
  for (Bytes at = 0; at < size; at += kRequest) file->write(at, buffer.bytes());

  Training trainer(Job(graph, options), options);
  trainer.step();  // Warms up.
  const Traffic& traffic = trainer.summary().traffic;
  fmt::print("A step reads {} MiB and writes {} MiB.\ndisk alone s   step s\n",
             traffic.disk_read / kMiB, traffic.disk_write / kMiB);
  double alone = INFINITY;
  double step = INFINITY;
  for (int round = 0; round < kRounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (Bytes at = 0; at < read; at += kRequest) file->read(at, buffer.bytes());
    for (Bytes at = 0; at < written; at += kRequest) file->write(at, buffer.bytes());
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    const double seconds = trainer.step().seconds;
    fmt::print("{:12.2f}{:9.2f}\n", elapsed.count(), seconds);
    alone = std::min(alone, elapsed.count());
    step = std::min(step, seconds);
  }
  fmt::print("The best step over the disk's best: {:.2f}\n", step / alone);

  constexpr double kSlowRate = 1e9;
  Throttle slow(kSlowRate);
  trainer.engine().set_hooks(throttled({{nullptr, nullptr, nullptr, &slow, &slow}}));
  const double slowed = trainer.step().seconds;
  fmt::print("Throttled to 1 GB/s, a step takes {:.2f} s: {:.2f} of those amounts at that rate.\n",
             slowed, slowed * kSlowRate / static_cast<double>(read + written));
}

}  // namespace
}  // namespace ooc

int main(int argc, char** argv) {
  try {
    if (argc != 6)
      throw ooc::InputError(
          "usage: ooc-bench-disk graph.json DEVICE_SIZE HOST_SIZE READ_SIZE WRITE_SIZE");
    using ooc::Budget;
    ooc::run(ooc::Graph::load(argv[1]),
             {.device_memory = Budget::parse(argv[2]), .host_memory = Budget::parse(argv[3])},
             Budget::parse(argv[4]).bytes().value(), Budget::parse(argv[5]).bytes().value());
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 1;
  }
}
