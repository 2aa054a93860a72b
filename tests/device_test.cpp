// The device interface's rules, and the executor's conduct when a stream stalls or fails.
#include <gmock/gmock.h>

#include <atomic>
#include <future>

#include "ooc/error.h"
#include "platform/system.h"
#include "runtime/cuda/module.h"
#include "tests/support/backends.h"
#include "tests/support/graphs.h"
#include "tests/support/rig.h"

namespace ooc::test {
namespace {

TEST(CpuDevice, AWaitBindsToTheLatestRecordOrToNothing) {
  const auto device = open_backend({Backend::cpu}).device;
  const Event event{Stream::upload, 3};
  std::atomic<bool> first_done = false;
  std::promise<void> release;
  device->wait(Stream::compute, event);
  device->drain(Stream::compute);

  device->call_back(Stream::upload, [&] { first_done = true; });
  device->record(event);
  device->wait(Stream::compute, event);
  device->call_back(Stream::upload, [&] { release.get_future().wait(); });
  device->record(event);
  device->drain(Stream::compute);  // Would hang if the wait had bound to the second record.
  EXPECT_TRUE(first_done);
  release.set_value();
  device->drain(Stream::upload);
}

OOC_BACKEND_SUITE(Executor);

TEST_P(Executor, AFailedStreamEndsTheStepAndThenTheEngine) {
  for (const Stream failing : {Stream::disk_read, Stream::disk_write}) {
    Rig rig(small_unet().model(), {GetParam(), 2, 8192, 0.3, 0.3});
    rig.step(0.1);
    std::atomic<int> calls = 0;
    rig.engine().set_hooks({[&](Stream stream, Bytes) {
      if (stream == failing && ++calls == 10) throw RunError("the disk is gone");
    }});
    EXPECT_THAT([&] { rig.step(0.1); }, testing::ThrowsMessage<RunError>("the disk is gone"));
    EXPECT_THROW(rig.engine().settle(), RunError);
  }
}

TEST(CpuExecutor, AFailedKernelHangsNoOtherStream) {
  Rig rig(small_unet().model(), {Backend::cpu, 2, 8192, 0.3, 0.3});
  std::atomic<int> calls = 0;
  rig.engine().set_hooks({[&](Stream stream, Bytes) {
    if (stream == Stream::compute && ++calls == 30) throw RunError("a fault");
  }});
  EXPECT_THAT([&] { rig.step(0.1); }, testing::ThrowsMessage<RunError>("a fault"));
}

TEST(CpuExecutor, AStalledDiskDoesNotHoldBackCompute) {
  Rig rig(small_unet().model(), {Backend::cpu, 2, 8192, 0.6, 0.6});
  rig.step(0.1);
  std::atomic<int> tasks = 0;
  std::atomic<int> writes = 0;
  rig.engine().set_hooks({[&](Stream stream, Bytes) {
    if (stream == Stream::compute) {
      ++tasks;
      tasks.notify_all();
    }
    // The first write is of the first layer's output. It ends only after later layers have run.
    if (stream != Stream::disk_write || writes++ > 0) return;
    for (int seen = tasks; seen < 15; seen = tasks) tasks.wait(seen);
  }});
  rig.step(0.1);
  EXPECT_GT(writes, 0);
}

TEST(CudaBackend, LoadsAndSaysWhyItCannotRunWithoutAGpu) {
  if (platform::cuda_backend_libraries().empty()) {
    GTEST_SKIP() << "CUDA test skipped: ooc was built without the CUDA backend";
  }
  const platform::Module module(platform::cuda_backend_libraries().front());
  auto* const open = module.find<decltype(ooc_open_cuda_card)>(kOpenCudaCard);
  ASSERT_NE(open, nullptr) << module.error().value_or("");
  if (!why_no_gpu()) {
    EXPECT_EQ(open_backend({Backend::automatic}).kind, Backend::cuda);
    return;
  }
  CudaCard card;
  EXPECT_THROW(open({}, card), RunError);
  EXPECT_EQ(open_backend({Backend::automatic}).reason, *why_no_gpu());
  EXPECT_THAT(input_error_of([] { open_backend({Backend::cuda}); }),
              testing::HasSubstr(*why_no_gpu()));
}

}  // namespace
}  // namespace ooc::test
