#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "kernels/call.h"
#include "scheduler/homes.h"
#include "scheduler/stream.h"
#include "scheduler/target.h"

namespace ooc {

/// Each device stream has a ring of this many events.
inline constexpr int kEventsPerStream = 64;

struct Event {
  Stream stream = Stream::compute;
  int slot = 0;
};

struct Arenas {
  std::byte* device = nullptr;
  std::byte* host = nullptr;  ///< Page-aligned, and pinned where that means something.
};

/// A line of a bug report.
struct Fact {
  std::string label, text;
};

class ProcessGroup;
struct Message;

using CallVisitor = std::function<void(const Call&)>;

/// Memory, three streams, events, copies and kernel launch. It names no operator.
///
/// Each stream is fed by one thread. `launch` and `copy` may hold that thread until the stream's
/// own earlier work is done; `record` and `wait` return at once. Events follow CUDA's rules: a wait
/// binds to the latest record at the time of the call, and to nothing if there is none. A failure
/// surfaces as RunError from this call or a later one.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual Target target() const = 0;

  [[nodiscard]] virtual std::vector<Fact> facts() const { return {}; }

  /// What a plan may take of the device's own memory. Empty if the "device" is an arena in RAM.
  [[nodiscard]] virtual std::optional<Bytes> free_bytes() const = 0;

  /// Throws RunError, with a size that would do, unless the device can give an arena of this size
  /// and keep what it needs beside it.
  virtual void require_room(Bytes /*device_bytes*/) const {}

  /// Lets the device try out the calls that it will be given, in memory of its own. What it takes
  /// for them is so taken before the arena, if this comes before `reserve`. `list` visits them all,
  /// with addresses that count only modulo kDeviceAlignment. The device is idle afterwards.
  virtual void rehearse(const std::function<void(const CallVisitor&)>& /*list*/) {}

  /// The one reservation of each tier. It lasts until the next call, which needs an idle device,
  /// and keeps the contents of the host arena up to the smaller size.
  virtual Arenas reserve(Bytes device_bytes, Bytes host_bytes) = 0;

  /// On the compute stream.
  virtual void launch(const Call& call) = 0;

  /// For checks, since timing may choose any of a call's ways. They count from 0.
  virtual int count_ways(const Call& /*call*/) { return 1; }
  virtual void launch_by(const Call& call, int /*way*/) { launch(call); }

  /// On the upload or the download stream. The runs lie side by side on the device.
  virtual void copy(Stream stream, std::byte* device, std::byte* host, const Runs& host_runs) = 0;

  /// The same for two processes of a machine only if they share a card. Empty for a device in RAM.
  [[nodiscard]] virtual std::string card_id() const { return {}; }
  [[nodiscard]] virtual bool has_nccl() const { return false; }
  /// Has `exchange` use NCCL. All processes must call it, each with a card of its own.
  virtual void connect_by_nccl(ProcessGroup& /*processes*/) {}
  /// For a message in the device's memory that no stream is using. It returns when that is done.
  virtual void exchange(const Message& message, ProcessGroup& processes);

  /// Runs a host function in stream order. It must not throw or call the device.
  virtual void call_back(Stream stream, std::function<void()> function) = 0;

  virtual void record(Event event) = 0;
  virtual void wait(Stream stream, Event event) = 0;
  virtual void synchronize(Event event) = 0;

  /// Waits for all of a stream's work, using its first event.
  void drain(Stream stream) {
    record({stream, 0});
    synchronize({stream, 0});
  }

  /// Names, for a profiler, what the calling thread does until `end_range`.
  virtual void begin_range(const std::string& /*name*/) {}
  virtual void end_range() {}
};

}  // namespace ooc
