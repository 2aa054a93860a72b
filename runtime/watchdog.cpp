#include "runtime/watchdog.h"

#include <fmt/format.h>

#include <condition_variable>
#include <cstdio>
#include <utility>

#include "platform/file.h"

namespace ooc {
namespace {

constexpr int kBeatsToTimeout = 16;

}  // namespace

Watchdog::Watchdog(Transport& transport, double seconds)
    : transport_(transport),
      seconds_(seconds),
      thread_([this](const std::stop_token& stop) { watch(stop); }) {}

void Watchdog::begin_wait(bool is_patient) {
  ++collectives_;
  is_patient_ = is_patient;
  is_waiting_ = true;
}

// Time is counted in beats, so a job that was suspended as a whole takes no harm.
void Watchdog::watch(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any alarm;
  const std::chrono::duration<double> beat(seconds_ / kBeatsToTimeout);
  std::vector<Pulse> heard(transport_.processes());
  std::vector<int> silent_beats(heard.size());
  Pulse own;
  for (int waited_beats = 0; !stop.stop_requested();
       alarm.wait_for(lock, stop, beat, [] { return false; })) {
    const std::int64_t earlier = std::exchange(own.collectives, collectives_);
    waited_beats = is_waiting_ && own.collectives == earlier ? waited_beats + 1 : 0;
    ++own.beats;
    const std::vector<Pulse> before = std::exchange(heard, transport_.share_pulse(own));
    // The first process speaks for all, unless it is the one.
    const int limit = kBeatsToTimeout + (transport_.rank() == 0 ? 0 : 2);
    for (int other = 0; other < std::ssize(heard); ++other) {
      silent_beats[other] = heard[other].beats == before[other].beats ? silent_beats[other] + 1 : 0;
      const bool is_silent = std::min(silent_beats[other], waited_beats) >= limit;
      const bool is_stuck = !is_patient_ && waited_beats >= kPatience * limit &&
                            heard[other].collectives < own.collectives;
      if (!is_silent && !is_stuck) continue;
      const std::string message = fmt::format(
          "\nerror: process {} has {} for {:g} s, so the job ends. Resume it from its last "
          "checkpoint. OOC_TIMEOUT sets this limit.\n",
          other, is_silent ? "not answered" : "kept the others waiting",
          seconds_ * (is_silent ? 1 : kPatience));
      static_cast<void>(std::fputs(message.c_str(), stderr));
      platform::ReplacementFile::abandon_all();
      transport_.abort();
    }
  }
}

}  // namespace ooc
