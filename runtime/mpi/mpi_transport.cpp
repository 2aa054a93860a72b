// MPI's implementations differ in their binary interface, so this is a module of its own.
#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <numeric>
#include <thread>

#include "ooc/error.h"
#include "runtime/transport.h"

namespace ooc {
namespace {

std::vector<int> starts_of(std::span<const int> sizes) {
  std::vector<int> starts(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), 0);
  return starts;
}

bool is_done(MPI_Request& request) {
  int done = 0;
  MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  return done != 0;
}

/// MPI_Wait spins, which would take a core from the arithmetic or the loader.
void sleep_until_done(MPI_Request& request) {
  constexpr int kPollsAtOnce = 32;
  constexpr int kLongestMicroseconds = 500;
  for (int polls = 0; !is_done(request); polls = std::min(polls + 1, kLongestMicroseconds)) {
    if (polls > kPollsAtOnce) std::this_thread::sleep_for(std::chrono::microseconds(polls));
  }
}

/// A failed call ends the job, which is MPI's default.
class MpiTransport final : public Transport {
 public:
  MpiTransport() {
    int was_started = 0;
    MPI_Initialized(&was_started);
    has_started_ = was_started == 0;
    int threads = 0;
    has_started_ ? MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threads)
                 : MPI_Query_thread(&threads);
    if (threads < MPI_THREAD_MULTIPLE)
      throw RunError(
          "ooc calls MPI from two threads. Start MPI with MPI_THREAD_MULTIPLE, or let ooc start "
          "it.");
    MPI_Comm_dup(MPI_COMM_WORLD, &collectives_);
    MPI_Comm_dup(MPI_COMM_WORLD, &pulses_);
    MPI_Comm_rank(collectives_, &rank_);
    int count = 0;
    MPI_Comm_size(collectives_, &count);
    heard_.resize(count);
    outboxes_.resize(count);
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;
  ~MpiTransport() override {
    if (has_started_ && !has_ended()) MPI_Finalize();
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int processes() const override { return static_cast<int>(heard_.size()); }
  [[nodiscard]] const char* name() const override { return "MPI"; }

  // NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows MPI_Wait, but not MPI_Test.
  void all_to_all(Parcels sent, Parcels received) override {
    const std::vector<int> from = starts_of(sent.sizes);
    const std::vector<int> to = starts_of(received.sizes);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ialltoallv(sent.data, sent.sizes.data(), from.data(), MPI_BYTE, received.data,
                   received.sizes.data(), to.data(), MPI_BYTE, collectives_, &request);
    sleep_until_done(request);
  }

  void all_gather(Parcels parcels) override {
    if (has_ended()) throw RunError("the program has ended MPI, which ooc still needs.");
    const std::vector<int> starts = starts_of(parcels.sizes);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_BYTE, parcels.data, parcels.sizes.data(), starts.data(),
                    MPI_BYTE, collectives_, &request);
    sleep_until_done(request);
  }

  std::vector<Pulse> share_pulse(Pulse own) override {
    heard_[rank_] = own;
    for (int other = 0; other < processes() && !has_ended(); ++other) {
      if (other == rank_) continue;
      if (Outbox& outbox = outboxes_[other]; is_done(outbox.request)) {
        outbox.pulse = own;
        MPI_Isend(&outbox.pulse, sizeof(Pulse), MPI_BYTE, other, 0, pulses_, &outbox.request);
      }
      for (int has_one = 1; has_one != 0;) {
        MPI_Iprobe(other, 0, pulses_, &has_one, MPI_STATUS_IGNORE);
        if (has_one != 0)
          MPI_Recv(&heard_[other], sizeof(Pulse), MPI_BYTE, other, 0, pulses_, MPI_STATUS_IGNORE);
      }
    }
    return heard_;
  }
  // NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

  [[noreturn]] void abort() override {
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    std::_Exit(EXIT_FAILURE);
  }

 private:
  struct Outbox {
    Pulse pulse;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  /// A program that has started MPI itself also ends it.
  static bool has_ended() {
    int ended = 0;
    MPI_Finalized(&ended);
    return ended != 0;
  }

  bool has_started_ = false;
  int rank_ = 0;
  MPI_Comm collectives_ = MPI_COMM_NULL;
  MPI_Comm pulses_ = MPI_COMM_NULL;
  std::vector<Pulse> heard_;
  std::vector<Outbox> outboxes_;
};

}  // namespace
}  // namespace ooc

extern "C" void ooc_open_mpi(std::unique_ptr<ooc::Transport>& transport) {
  transport = std::make_unique<ooc::MpiTransport>();
}
