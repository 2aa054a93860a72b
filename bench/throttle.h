#pragma once

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>

#include "runtime/executor.h"

namespace ooc {

/// Makes transfers queue for a channel of a given rate.
class Throttle {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Throttle(double bytes_per_second) : rate_(bytes_per_second) {}

  /// When a transfer that is ready now would end.
  Clock::time_point book(Bytes bytes) {
    const std::chrono::duration<double> length(static_cast<double>(bytes) / rate_);
    const std::lock_guard lock(mutex_);
    free_at_ =
        std::max(free_at_, Clock::now()) + std::chrono::duration_cast<Clock::duration>(length);
    return free_at_;
  }

 private:
  double rate_;
  std::mutex mutex_;
  Clock::time_point free_at_;
};

/// Streams may share a throttle, and one with none runs freely.
inline StreamHooks throttled(PerStream<Throttle*> throttles) {
  const auto ends = std::make_shared<PerStream<Throttle::Clock::time_point>>();
  return {[=](Stream stream, Bytes bytes) {
            if (throttles[stream] != nullptr) (*ends)[stream] = throttles[stream]->book(bytes);
          },
          [=](Stream stream, Bytes) { std::this_thread::sleep_until((*ends)[stream]); }};
}

}  // namespace ooc
