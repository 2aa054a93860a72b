#include "tests/support/thread_group.h"

#include <gtest/gtest.h>

#include <barrier>
#include <numeric>
#include <thread>

#include "ooc/error.h"
#include "runtime/launch.h"

namespace ooc::test {
namespace {

struct Meeting {
  explicit Meeting(int count) : barrier(count), offered(count) {}

  std::barrier<> barrier;
  std::vector<Parcels> offered;  // With no data, once a thread has left.
};

std::span<std::byte> parcel_of(Parcels parcels, int rank) {
  return {parcels.data + std::accumulate(parcels.sizes.begin(), parcels.sizes.begin() + rank, 0),
          static_cast<std::size_t>(parcels.sizes[rank])};
}

class ThreadTransport final : public Transport {
 public:
  ThreadTransport(Meeting& meeting, int rank) : meeting_(meeting), rank_(rank) {}
  ThreadTransport(const ThreadTransport&) = delete;
  ThreadTransport& operator=(const ThreadTransport&) = delete;
  ~ThreadTransport() override {
    meeting_.offered[rank_] = {};
    meeting_.barrier.arrive_and_drop();
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int processes() const override { return static_cast<int>(meeting_.offered.size()); }
  [[nodiscard]] const char* name() const override { return "threads"; }

  void all_to_all(Parcels sent, Parcels received) override { meet(sent, received, false); }
  void all_gather(Parcels parcels) override { meet(parcels, parcels, true); }
  std::vector<Pulse> share_pulse(Pulse own) override { return std::vector(processes(), own); }
  [[noreturn]] void abort() override { std::abort(); }

 private:
  void meet(Parcels sent, Parcels received, bool gathers) {
    meeting_.offered[rank_] = sent;
    meeting_.barrier.arrive_and_wait();
    bool is_in_step = true;
    for (int other = 0; other < processes() && is_in_step; ++other) {
      is_in_step = meeting_.offered[other].data != nullptr;
      if (!is_in_step || (gathers && other == rank_)) continue;
      const std::span from = parcel_of(meeting_.offered[other], gathers ? other : rank_);
      is_in_step = std::ssize(from) == received.sizes[other];
      if (is_in_step) std::ranges::copy(from, parcel_of(received, other).begin());
    }
    meeting_.barrier.arrive_and_wait();
    if (!is_in_step) throw RunError("another process has left, or is in another collective");
  }

  Meeting& meeting_;
  int rank_;
};

}  // namespace

std::vector<std::string> failures_as_processes(int count,
                                               const std::function<void(int rank)>& work) {
  Meeting meeting(count);
  std::vector<std::string> failures(count);
  std::vector<std::jthread> threads(count);
  for (int rank = 0; rank < count; ++rank) {
    threads[rank] = std::jthread([&, rank] {
      try {
        ProcessGroup processes(std::make_unique<ThreadTransport>(meeting, rank));
        const ProcessScope scope(processes);
        work(rank);
      } catch (const std::exception& error) {
        failures[rank] = error.what();
      }
    });
  }
  threads.clear();
  return failures;
}

void run_as_processes(int count, const std::function<void(int rank)>& work) {
  EXPECT_EQ(failures_as_processes(count, work), std::vector<std::string>(count));
}

}  // namespace ooc::test
