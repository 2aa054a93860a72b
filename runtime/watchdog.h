// Ends a job in which a process has died or hangs, and names that process.
#pragma once

#include <atomic>
#include <thread>

#include "runtime/transport.h"

namespace ooc {

class Watchdog {
 public:
  /// It strikes only while this process waits for the others: once one of them has been silent for
  /// `seconds`, or has not come to the collective in `kPatience` times as long.
  Watchdog(Transport& transport, double seconds);

  static constexpr int kPatience = 30;

  // Around each collective. `is_patient` waits for as long as the others are alive.
  void begin_wait(bool is_patient = false);
  void end_wait() { is_waiting_ = false; }

 private:
  void watch(const std::stop_token& stop);

  Transport& transport_;
  double seconds_;
  std::atomic<std::int64_t> collectives_ = 0;
  std::atomic<bool> is_waiting_ = false;
  std::atomic<bool> is_patient_ = false;
  std::jthread thread_;  // Last, so that it ends before the rest goes.
};

}  // namespace ooc
