#include "runtime/cpu_device.h"

#include <condition_variable>
#include <cstring>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/parallel.h"
#include "platform/system.h"
#include "runtime/counter.h"

namespace ooc {
namespace {

/// A thread that runs jobs in order. After a failure it skips the rest, but still counts them, so
/// that nothing waits for ever.
class Worker {
 public:
  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  void enqueue(std::function<void()> job) {
    {
      const std::lock_guard lock(mutex_);
      jobs_.push_back(std::move(job));
      ++enqueued_;
    }
    has_jobs_.notify_one();
  }

  void record(int slot) {
    const std::lock_guard lock(mutex_);
    records_[slot] = enqueued_;
  }

  std::int64_t recorded(int slot) {
    const std::lock_guard lock(mutex_);
    return records_[slot];
  }

  /// Blocks until that many jobs have ended, and passes on any failure.
  void wait_for(std::int64_t jobs) {
    std::unique_lock lock(mutex_);
    finished_.wait_for(lock, jobs);
    if (failure_) std::rethrow_exception(failure_);
  }

  /// Finishes what is enqueued first.
  void stop() {
    if (!thread_.joinable()) return;
    enqueue(nullptr);
    thread_.join();
  }

 private:
  void work() {
    std::exception_ptr failure;
    while (const std::function<void()> job = next_job()) {
      try {
        if (!failure) job();
      } catch (...) {
        failure = std::current_exception();
      }
      const std::lock_guard lock(mutex_);
      failure_ = failure;
      finished_.raise_to(finished_.value() + 1);
    }
  }

  std::function<void()> next_job() {
    std::unique_lock lock(mutex_);
    has_jobs_.wait(lock, [&] { return !jobs_.empty(); });
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    return job;
  }

  std::mutex mutex_;
  std::condition_variable has_jobs_;
  std::deque<std::function<void()>> jobs_;
  std::int64_t enqueued_ = 0;
  Counter finished_;
  std::array<std::int64_t, kEventsPerStream> records_{};
  std::exception_ptr failure_;
  std::thread thread_{[this] { work(); }};
};

class CpuDevice final : public Device {
 public:
  ~CpuDevice() override {
    // All, before any goes: they wait on each other.
    for (Worker& worker : workers_) worker.stop();
  }

  [[nodiscard]] Target target() const override {
    // Roughly what a core with AVX2 sustains.
    constexpr double kCoreFlops = 80e9;
    constexpr double kCoreMemoryRate = 12e9;
    constexpr double kCopyRate = 10e9;
    const double cores = kernels::cpu::thread_count();
    return {.flops = cores * kCoreFlops,
            .memory_rate = std::min(cores, 4.0) * kCoreMemoryRate,
            .link_rate = kCopyRate,
            .copy_toll = 2 / (cores * kCopyRate),  // Beside compute, a copy takes twice as long.
            .largest_tile_bytes = 16 * kMiB,
            .is_in_ram = true,
            .extra_scratch = kernels::cpu::extra_scratch,
            .effort = kernels::cpu::effort,
            .runs_whole = kernels::cpu::runs_whole};
  }

  [[nodiscard]] std::optional<Bytes> free_bytes() const override { return {}; }

  Arenas reserve(Bytes device_bytes, Bytes host_bytes) override {
    host_arena_.resize(host_bytes);
    return {device_arena_.emplace(device_bytes).bytes().data(), host_arena_.bytes().data()};
  }

  void launch(const Call& call) override {
    worker(Stream::compute).enqueue([call] { kernels::cpu::execute(call); });
  }

  void copy(Stream stream, std::byte* device, std::byte* host, const Runs& host_runs) override {
    worker(stream).enqueue([=, runs = host_runs] {
      for (std::int64_t run = 0; run < runs.count; ++run) {
        std::byte* to = device + run * runs.bytes;
        std::byte* from = host + run * runs.pitch;
        if (stream == Stream::download) std::swap(to, from);
        std::memcpy(to, from, runs.bytes);
      }
    });
  }

  void call_back(Stream stream, std::function<void()> function) override {
    worker(stream).enqueue(std::move(function));
  }

  void record(Event event) override { worker(event.stream).record(event.slot); }

  void wait(Stream stream, Event event) override {
    Worker& source = worker(event.stream);
    worker(stream).enqueue(
        [&source, jobs = source.recorded(event.slot)] { source.wait_for(jobs); });
  }

  void synchronize(Event event) override {
    Worker& source = worker(event.stream);
    source.wait_for(source.recorded(event.slot));
  }

 private:
  Worker& worker(Stream stream) { return workers_[static_cast<std::size_t>(stream)]; }

  std::optional<platform::Pages> device_arena_;
  platform::Pages host_arena_{0};
  std::array<Worker, kDeviceStreamCount> workers_;
};

}  // namespace

std::unique_ptr<Device> make_cpu_device() { return std::make_unique<CpuDevice>(); }

}  // namespace ooc
