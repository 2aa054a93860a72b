// Machines that are unlike a developer's: limits on memory, and file systems that lack features.
#include "platform/system.h"

#include <gmock/gmock.h>
#include <sys/syscall.h>

#include <nlohmann/json.hpp>

#include "tests/support/command_line.h"
#include "tests/support/faults.h"
#include "tests/support/graphs.h"

namespace ooc::test {
namespace {

using SystemFiles = std::map<std::string, std::string>;

std::uint64_t memory_with(const SystemFiles& files) {
  const TemporaryFolder root;
  write_text(root / "proc/meminfo", "MemTotal: 900 kB\nMemAvailable: 800 kB\n");
  for (const auto& [name, text] : files) write_text(root / name, text);
  return platform::available_memory(root.path());
}

TEST(AvailableMemory, IsTheLeastOverTheGroupAndItsAncestors) {
  SystemFiles files{
      {"proc/self/mountinfo", "29 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"},
      {"proc/self/cgroup", "0::/slurm/job_7/step_0\n"},
      {"sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max\n"},
      {"sys/fs/cgroup/slurm/job_8/memory.max", "1\n"}};
  EXPECT_EQ(memory_with(files), 800 * 1024);
  files["sys/fs/cgroup/slurm/job_7/memory.max"] = "5000\n";
  files["sys/fs/cgroup/slurm/job_7/memory.stat"] = "anon 300\nfile 4000\nshmem 200\n";
  EXPECT_EQ(memory_with(files), 4500);
  files["sys/fs/cgroup/slurm/job_7/step_0/memory.high"] = "2000\n";
  EXPECT_EQ(memory_with(files), 2000);
}

TEST(AvailableMemory, IsFoundInVersionOneAndInAContainer) {
  SystemFiles files{{"proc/self/mountinfo",
                     "33 25 0:28 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n"
                     "34 25 0:29 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"},
                    {"proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/a\n"},
                    {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"},
                    {"sys/fs/cgroup/memory/docker/a/memory.limit_in_bytes", "7000\n"}};
  EXPECT_EQ(memory_with(files), 7000);
  files["proc/self/mountinfo"] =
      "34 25 0:29 /docker/a /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n";
  files["sys/fs/cgroup/memory/memory.limit_in_bytes"] = "9000\n";
  EXPECT_EQ(memory_with(files), 9000);
}

TEST_F(CommandLine, SpillsAndResumesWithoutFallocateOrLocks) {
  const std::string train = "net.json --batch-size 8 --device-memory 128KiB --resume ";
  ASSERT_EQ(run("plan net.json --batch-size 8 --json"), 0) << err;
  const std::string flags =
      train + "--host-memory " + nlohmann::json::parse(out)["minimum_host_bytes"].dump();
  ASSERT_EQ(run(flags + " --steps 2 --out usual --json"), 0) << err;
  ASSERT_GT(nlohmann::json::parse(out)["disk_bytes"], 0);
  write_road_pairs(folder.path(), 1);
  for (const auto& [call, error] :
       {std::pair(SYS_fallocate, EOPNOTSUPP), std::pair(SYS_flock, ENOLCK),
        std::pair(SYS_flock, EOPNOTSUPP)}) {
    SCOPED_TRACE(testing::PrintToString(std::pair(call, error)));
    std::filesystem::remove_all(folder / "runs");
    with_failing_system_call(call, error, [&] {
      EXPECT_EQ(run(flags + " --steps 1"), 0) << err;
      EXPECT_EQ(run(flags + " --steps 2"), 0) << err;
      EXPECT_EQ(run("predict net.json --weights runs/net/checkpoint.h5 --input images --out a.h5"),
                0)
          << err;
    });
    EXPECT_TRUE(read_text(folder / "runs/net/weights.safetensors") ==
                read_text(folder / "usual/weights.safetensors"));
  }
  with_failing_system_call(SYS_fallocate, ENOSPC, [&] { EXPECT_EQ(run(flags + " --steps 3"), 1); });
  EXPECT_THAT(err, testing::HasSubstr("No space left"));
}

}  // namespace
}  // namespace ooc::test
