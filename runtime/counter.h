#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <limits>
#include <mutex>

namespace ooc {

/// A count that threads wait on, under a mutex of the caller's. It wakes them only when one has
/// what it waits for: a wake-up for every increment would cost more than a small kernel.
class Counter {
 public:
  [[nodiscard]] std::int64_t value() const { return value_; }

  void wait_for(std::unique_lock<std::mutex>& lock, std::int64_t count) {
    while (value_ < count) {
      least_awaited_ = std::min(least_awaited_, count);
      reached_.wait(lock);
    }
  }

  /// Returns false if the time came first.
  bool wait_until(std::unique_lock<std::mutex>& lock, std::int64_t count,
                  std::chrono::steady_clock::time_point time) {
    while (value_ < count && std::chrono::steady_clock::now() < time) {
      least_awaited_ = std::min(least_awaited_, count);
      reached_.wait_until(lock, time);
    }
    return value_ >= count;
  }

  /// Never lowers it.
  void raise_to(std::int64_t count) {
    value_ = std::max(value_, count);
    if (value_ < least_awaited_) return;
    least_awaited_ = kNever;
    reached_.notify_all();
  }

  /// Ends every wait, now and later.
  void release() { raise_to(kNever); }

 private:
  static constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();

  std::int64_t value_ = 0;
  std::int64_t least_awaited_ = kNever;
  std::condition_variable reached_;
};

}  // namespace ooc
