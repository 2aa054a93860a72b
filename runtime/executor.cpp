// One thread issues each stream, so holding back one stream never delays another. A command is
// issued once the disk and network commands that it waits for have finished, and the device
// commands have been recorded: a device stream cannot safely wait for a host thread, or for an
// event not yet recorded.
#include "runtime/executor.h"

#include <chrono>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "ooc/error.h"
#include "runtime/counter.h"
#include "runtime/processes.h"
#include "scheduler/cost.h"

namespace ooc {
namespace {

Bytes address_of(const Plan& plan, int task, TileId tile) {
  if (tile == kScratch) return 0;
  const TaskGraph& graph = *plan.graph;
  for (int use = graph.first_use[task]; use < graph.first_use[task + 1]; ++use) {
    if (graph.uses[use].tile == tile) return plan.use_addresses[use];
  }
  throw InternalError("a task touches a tile that the plan does not list");
}

class Execution {
 public:
  Execution(const Machine& machine, const Plan& plan, const Schedule& schedule,
            const RunInputs& inputs)
      : machine_(machine),
        device_(*machine.device),
        plan_(plan),
        graph_(*plan.graph),
        schedule_(schedule),
        inputs_(inputs) {
    for (int index = 0; index < std::ssize(schedule); ++index) {
      std::vector<int>& queue = queues_[schedule[index].stream];
      positions_.push_back(static_cast<int>(queue.size()));
      queue.push_back(index);
    }
  }

  void run() {
    if (inputs_.timeline != nullptr) inputs_.timeline->assign(schedule_.size(), {});
    {
      std::vector<std::jthread> threads;
      guarded([&] {
        for (const Stream stream : kStreams) {
          if (queues_[stream].empty()) continue;
          threads.emplace_back([this, stream] { guarded([&] { issue_all(stream); }); });
        }
        if (machine_.on_progress) report_progress();
      });
    }
    // Also after a failure, since enqueued work refers to the plan and the hooks.
    for (const Stream stream : kStreams) {
      if (is_device_stream(stream)) guarded([&] { device_.drain(stream); });
    }
    if (failure_) std::rethrow_exception(failure_);
    if (has_reported_) machine_.on_progress(1, 0);
  }

 private:
  template <class Body>
  void guarded(const Body& body) {
    try {
      body();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
      for (Counter& issued : issued_.values) issued.release();
    }
  }

  /// Returns once all tasks are issued. Each counts by the time that it is expected to take.
  void report_progress() {
    using Clock = std::chrono::steady_clock;
    const std::vector<int>& tasks = queues_[Stream::compute];
    const auto seconds_of = [&](std::int64_t count) {
      double seconds = 0;
      for (const int index : std::span(tasks).first(count))
        seconds += compute_seconds(machine_.target, graph_.efforts[schedule_[index].subject]);
      return seconds;
    };
    double all_seconds = 0;
    for (Clock::time_point next = start_ + std::chrono::seconds(2);;
         next = Clock::now() + std::chrono::seconds(1)) {
      std::unique_lock lock(mutex_);
      if (issued_[Stream::compute].wait_until(lock, std::ssize(tasks), next)) return;
      const std::int64_t issued = issued_[Stream::compute].value();
      lock.unlock();
      if (issued == 0) continue;
      if (!std::exchange(has_reported_, true)) all_seconds = seconds_of(std::ssize(tasks));
      const double done = seconds_of(issued) / all_seconds;
      machine_.on_progress(
          done, std::chrono::duration<double>(Clock::now() - start_).count() * (1 - done) / done);
    }
  }

  static Event event_of(Stream stream, int position) {
    return {stream, position % kEventsPerStream};
  }

  void issue_all(Stream stream) {
    for (int position = 0; position < std::ssize(queues_[stream]); ++position) {
      const int index = queues_[stream][position];
      const Command& command = schedule_[index];
      for (const int other : command.waits.values) {
        if (other != kNoCommand && !wait_for(stream, other)) return;
      }
      note_time(index, &Interval::begin);
      call_hook(machine_.hooks.before, command);
      device_.begin_range(name_of(command));
      issue(command);
      device_.end_range();
      call_hook(machine_.hooks.after, command);
      note_time(index, &Interval::end);
      if (is_device_stream(stream)) record(stream, position);
      const std::lock_guard lock(mutex_);
      if (failure_) return;
      issued_[stream].raise_to(position + 1);
    }
  }

  /// A copy that waited inside the queue of a card's only copy engine would hold up the other
  /// direction, so its thread waits instead.
  [[nodiscard]] bool waits_on_device(Stream stream) const {
    return stream == Stream::compute ||
           (is_device_stream(stream) && machine_.target.copy_engines > 1);
  }

  /// False if the run has failed.
  bool wait_for(Stream waiter, int command) {
    const Stream source = schedule_[command].stream;
    const int position = positions_[command];
    std::unique_lock lock(mutex_);
    issued_[source].wait_for(lock, position + 1);
    if (failure_) return false;
    if (!is_device_stream(source) || retired_[source] > position) return true;
    if (waits_on_device(waiter)) {
      device_.wait(waiter, event_of(source, position));  // The lock keeps the event from reuse.
    } else {
      // If the event is reused meanwhile, this waits for a later command that is already issued.
      lock.unlock();
      device_.synchronize(event_of(source, position));
    }
    return true;
  }

  /// Reusing an event first waits for its last command, which also bounds the device's queue.
  void record(Stream stream, int position) {
    if (position >= kEventsPerStream) {
      device_.synchronize(event_of(stream, position));
      const std::lock_guard lock(mutex_);
      retired_[stream] = position - kEventsPerStream + 1;
    }
    device_.record(event_of(stream, position));
  }

  void call_hook(const std::function<void(Stream, Bytes)>& hook, const Command& command) {
    if (!hook) return;
    const Stream stream = command.stream;
    const Bytes bytes = runs_tasks(stream) ? 0 : graph_.bytes_of(command.subject);
    in_order(stream, [&hook, stream, bytes] { hook(stream, bytes); });
  }

  void note_time(int command, double Interval::*moment) {
    if (inputs_.timeline == nullptr) return;
    in_order(schedule_[command].stream, [this, time = &((*inputs_.timeline)[command].*moment)] {
      *time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
    });
  }

  void in_order(Stream stream, std::function<void()> function) {
    is_device_stream(stream) ? device_.call_back(stream, std::move(function)) : function();
  }

  void issue(const Command& command) {
    if (command.stream == Stream::compute) {
      return for_each_call(machine_, plan_, command.subject, inputs_.step,
                           [&](const Call& call) { device_.launch(call); });
    }
    if (command.stream == Stream::network) return exchange(command.subject);
    Bytes far = command.far;
    const WeightSource* source = nullptr;
    if (command.far_is_home) {
      const Home& home = plan_.homes->of(graph_.tensor_of(command.subject));
      far += inputs_.batch_slot * home.slot_bytes;
      source = home.source.get();
    }
    Runs runs = plan_.far_runs(command);
    if (source != nullptr) return move_with(*source, command, far, runs);
    if (is_device_stream(command.stream)) {
      return device_.copy(command.stream, machine_.arenas.device + command.near,
                          machine_.arenas.host + far, runs);
    }
    if (!command.far_is_home) runs.bytes = align_up(runs.bytes, kPageBytes);  // It owns its pages.
    for (std::int64_t run = 0; run < runs.count; ++run) {
      const std::span bytes(machine_.arenas.host + command.near + run * runs.bytes, runs.bytes);
      if (command.stream == Stream::disk_read) {
        machine_.disk->read(far + run * runs.pitch, bytes);
      } else {
        machine_.disk->write(far + run * runs.pitch, bytes);
      }
    }
  }

  void exchange(int task) {
    const TileId tile = graph_.message_of(task);
    const Shape shape = graph_.tiles[tile].box.shape();
    device_.exchange(
        {op_cast<Exchange>(graph_.op_of(task))->collective,
         reinterpret_cast<float*>(machine_.arenas.device + address_of(plan_, task, tile)), shape.n,
         static_cast<int>(shape.elements() / shape.n)},
        *machine_.processes);
  }

  void move_with(const WeightSource& source, const Command& command, Bytes far, Runs runs) {
    const Stream stream = command.stream;
    std::byte* const near =
        (is_device_stream(stream) ? machine_.arenas.device : machine_.arenas.host) + command.near;
    in_order(stream, [&source, stream, near, far, runs] {
      for (std::int64_t run = 0; run < runs.count; ++run) {
        const std::span bytes(near + run * runs.bytes, runs.bytes);
        const Bytes offset = far + run * runs.pitch;
        is_load(stream) ? source.read(offset, bytes) : source.write(offset, bytes);
      }
    });
  }

  /// The layer that a task belongs to, or the tensor that a transfer moves.
  [[nodiscard]] const std::string& name_of(const Command& command) const {
    if (!runs_tasks(command.stream)) return graph_.tensor_of(command.subject).name;
    return graph_.tiling.program->nodes[graph_.tasks[command.subject].node].layer;
  }

  const Machine& machine_;
  Device& device_;
  const Plan& plan_;
  const TaskGraph& graph_;
  const Schedule& schedule_;
  const RunInputs& inputs_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  PerStream<std::vector<int>> queues_;
  std::vector<int> positions_;  // By command: its place in its stream.
  bool has_reported_ = false;

  std::mutex mutex_;
  PerStream<Counter> issued_;  // Commands recorded, or on a host stream finished.
  PerStream<int> retired_;     // Commands known to have finished, whose events are in use again.
  std::exception_ptr failure_;
};

}  // namespace

void for_each_call(const Machine& machine, const Plan& plan, int task, const StepInputs& inputs,
                   const CallVisitor& visit) {
  const TaskGraph& graph = *plan.graph;
  std::byte* const arena = machine.arenas.device;
  for_each_launch(graph.tiling, machine.target, graph.tasks[task], [&](const Launch& launch) {
    if (launch.scratch_offset + launch.scratch_bytes > graph.scratch_bytes) {
      throw InternalError("a task needs more scratch than the plan has");
    }
    Call call{launch.op,
              launch.operand_count,
              {},
              launch.accumulates,
              arena + launch.scratch_offset,
              launch.scratch_bytes,
              inputs,
              launch.output_count,
              launch.filled};
    for (std::size_t operand = 0; operand < launch.operand_count; ++operand) {
      const Location& location = launch.locations[operand];
      std::byte* const first = arena + address_of(plan, task, location.tile) + location.offset;
      call.operands[operand] = {reinterpret_cast<float*>(first), launch.boxes[operand],
                                location.strides};
    }
    visit(call);
  });
}

void execute(const Machine& machine, const Plan& plan, const Schedule& schedule,
             const RunInputs& inputs) {
  Execution(machine, plan, schedule, inputs).run();
}

}  // namespace ooc
