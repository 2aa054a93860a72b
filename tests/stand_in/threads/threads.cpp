#include "tests/stand_in/threads/threads.h"

#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <exception>
#include <numeric>
#include <vector>

#include "base/random.h"
#include "tests/stand_in/misuse.h"

namespace ooc::stand_in {
namespace {

constexpr unsigned kLanes = 32;
constexpr unsigned kMostBlockThreads = 1024;
constexpr std::size_t kMostSharedBytes = 49152;

}  // namespace
}  // namespace ooc::stand_in

namespace ooc::kernels::cuda {
// NOLINTNEXTLINE(modernize-avoid-c-arrays): as kernels/cuda/shared_memory.h declares it.
alignas(16) double block_memory[stand_in::kMostSharedBytes / sizeof(double)];
}  // namespace ooc::kernels::cuda

namespace ooc::stand_in {
namespace {

namespace context = boost::context;

/// Each number under `count` once, in strides that are coprime with it.
class Shuffled {
 public:
  Shuffled(std::uint64_t count, std::uint64_t bits)
      : count_(count), left_(count), next_(bits % count), stride_((bits >> 32U) % count) {
    while (std::gcd(stride_, count) != 1) ++stride_;
  }

  [[nodiscard]] bool empty() const { return left_ == 0; }
  unsigned take() {
    --left_;
    next_ += stride_;
    if (next_ >= count_) next_ -= count_;
    return static_cast<unsigned>(next_);
  }

 private:
  std::uint64_t count_, left_, next_, stride_;
};

/// Two threads race if they touch one word with no barrier between, and one of them writes.
class SharedMemoryChecker {
 public:
  void start_block() { first_phase_ = ++phase_; }
  void pass_barrier() { ++phase_; }

  void add(std::size_t offset, std::size_t bytes, bool writes) {
    constexpr const char* kRace = "a race on shared memory: a barrier is missing";
    const unsigned thread = threadIdx.x;
    for (std::size_t index = offset / 4; index * 4 < offset + bytes; ++index) {
      Word& word = words_[index];
      require(word.written != phase_ || word.writer == thread, kRace);
      if (writes) {
        require(word.read != phase_ || word.reader == thread, kRace);
        word.written = phase_;
        word.writer = thread;
      } else {
        require(word.written >= first_phase_,
                "a read of shared memory before its write: a barrier may be missing");
        word.reader = word.read == phase_ && word.reader != thread ? kSeveral : thread;
        word.read = phase_;
      }
    }
  }

 private:
  static constexpr unsigned kSeveral = kMostBlockThreads;
  struct Word {
    std::uint64_t written = 0, read = 0;  // Phases.
    unsigned writer = 0, reader = 0;
  };

  std::array<Word, kMostSharedBytes / 4> words_;
  std::uint64_t phase_ = 0;  // Counts blocks and barriers.
  std::uint64_t first_phase_ = 0;
};

SharedMemoryChecker shared_checker;

class RunningGrid {
 public:
  RunningGrid(const ThreadGrid& grid, const std::function<void()>& kernel)
      : grid_(grid), kernel_(kernel), random_(grid.seed), warps_(grid.threads / kLanes + 1) {}

  void run() {
    blockDim.x = grid_.threads;
    for (Shuffled blocks(grid_.blocks, draw()); !blocks.empty();) {
      blockIdx.x = blocks.take();
      run_block();
    }
  }

  [[nodiscard]] void* access(std::uintptr_t address, std::size_t bytes, bool writes) const {
    require((address & (bytes - 1)) == 0, "a misaligned access in a kernel");
    for (const Region& region : grid_.regions) {
      const std::uintptr_t offset = address - region.begin;
      if (offset < region.bytes && bytes <= region.bytes - offset &&
          (region.is_writable || !writes)) {
        return region.contents + offset;
      }
    }
    auto* const shared = reinterpret_cast<std::byte*>(&kernels::cuda::block_memory);
    const std::uintptr_t offset = address - reinterpret_cast<std::uintptr_t>(shared);
    require(offset < grid_.shared_bytes && bytes <= grid_.shared_bytes - offset,
            "a kernel's access out of bounds");
    shared_checker.add(offset, bytes, writes);
    return shared + offset;
  }

  void wait_for_block() {
    if (!grid_.ignores_barriers)
      meet(at_barrier_, grid_.threads, [] { shared_checker.pass_barrier(); });
  }

  float shuffle_down(float value, unsigned distance) {
    const unsigned lane = threadIdx.x % kLanes;
    Warp& warp = warps_[threadIdx.x / kLanes];
    // Two sets take turns, since a lane may be at the next shuffle before another has left this
    // one.
    auto& values = warp.values[warp.shuffles % 2];
    values[lane] = value;
    meet(warp.waiting, kLanes, [&] { ++warp.shuffles; });
    return lane + distance < kLanes ? values[lane + distance] : value;
  }

 private:
  using Fibres = std::vector<context::fiber>;
  struct Warp {
    Fibres waiting;
    std::array<std::array<float, kLanes>, 2> values{};
    unsigned shuffles = 0;
  };

  std::uint64_t draw() { return random_.bits(draws_++); }

  void run_block() {
    static context::pooled_fixedsize_stack stacks(65536);
    shared_checker.start_block();
    unstarted_ = {grid_.threads, draw()};
    finished_ = 0;
    while (!unstarted_.empty() || !ready_.empty()) {
      context::fiber next;
      if (ready_.empty() || (!unstarted_.empty() && draw() % 2 == 0)) {
        next = {std::allocator_arg, stacks, [this](context::fiber&& scheduler) {
                  scheduler_ = std::move(scheduler);
                  start_threads();
                  return std::move(scheduler_);
                }};
      } else {
        std::swap(ready_[draw() % ready_.size()], ready_.back());
        next = std::move(ready_.back());
        ready_.pop_back();
      }
      next = std::move(next).resume();
      if (failure_) std::rethrow_exception(failure_);
      if (next) wants_to_join_->push_back(std::move(next));
    }
    require(finished_ == grid_.threads, "a barrier or a shuffle that some threads never reach");
  }

  /// One fibre serves thread after thread, until one of them has to wait.
  void start_threads() {
    try {
      for (; !unstarted_.empty(); ++finished_) {
        threadIdx.x = unstarted_.take();
        kernel_();
      }
    } catch (const Misuse&) {
      failure_ = std::current_exception();
    }
  }

  /// Suspends the thread until `count` have come. All then go on in any order.
  template <class OnLast>
  void meet(Fibres& waiting, unsigned count, const OnLast& on_last) {
    wants_to_join_ = &waiting;
    if (waiting.size() + 1 == count) {
      on_last();
      std::ranges::move(waiting, std::back_inserter(ready_));
      waiting.clear();
      wants_to_join_ = &ready_;
    }
    const unsigned thread = threadIdx.x;
    scheduler_ = std::move(scheduler_).resume();
    threadIdx.x = thread;
  }

  const ThreadGrid& grid_;
  const std::function<void()>& kernel_;
  Random random_;
  std::uint64_t draws_ = 0;
  Shuffled unstarted_{1, 0};
  unsigned finished_ = 0;
  std::exception_ptr failure_;
  context::fiber scheduler_;
  Fibres* wants_to_join_ = nullptr;
  Fibres ready_, at_barrier_;
  std::vector<Warp> warps_;
};

RunningGrid* running = nullptr;

}  // namespace

void require_valid(const ThreadGrid& grid) {
  require(grid.blocks > 0 && grid.blocks <= INT32_MAX && grid.threads > 0 &&
              grid.threads <= kMostBlockThreads && grid.shared_bytes <= kMostSharedBytes,
          "a launch of a shape that CUDA refuses");
}

void run_threads(const ThreadGrid& grid, const std::function<void()>& kernel) {
  require_valid(grid);
  RunningGrid state(grid, kernel);
  running = &state;
  state.run();
}

void* checked_access(const void* address, std::size_t bytes, bool writes) {
  return running->access(reinterpret_cast<std::uintptr_t>(address), bytes, writes);
}

void wait_for_block() { running->wait_for_block(); }

float shuffle_down(unsigned mask, float value, unsigned distance) {
  require(mask == UINT32_MAX, "a shuffle among part of a warp, which the stand-in lacks");
  return running->shuffle_down(value, distance);
}

}  // namespace ooc::stand_in
