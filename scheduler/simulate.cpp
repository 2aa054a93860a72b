#include "scheduler/simulate.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "ooc/error.h"
#include "scheduler/cost.h"
#include "scheduler/stages.h"

namespace ooc {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

/// Streams with the same engine take turns.
Stream engine_of(Stream stream, const Target& target) {
  if (stream == Stream::disk_write) return Stream::disk_read;
  return stream == Stream::download && target.copy_engines < 2 ? Stream::upload : stream;
}

}  // namespace

double kernel_seconds(const TaskGraph& graph, const Target& target) {
  Effort total;
  for (const Effort& effort : graph.efforts) total += effort;
  return compute_seconds(target, total);
}

Simulation simulate(const Plan& plan, const Schedule& schedule, const Target& target,
                    Timeline* timeline) {
  if (timeline != nullptr) timeline->assign(schedule.size(), {});
  PerStream<std::vector<int>> pending;  // The next command of each stream is at the back.
  for (int index = static_cast<int>(schedule.size()) - 1; index >= 0; --index) {
    pending[schedule[index].stream].push_back(index);
  }
  std::vector<double> finish(schedule.size(), kNever);
  PerStream<double> stream_free;
  PerStream<double> engine_free;
  const auto ready_time = [&](Stream stream) {
    if (pending[stream].empty()) return kNever;
    double time = stream_free[stream];
    for (const int other : schedule[pending[stream].back()].waits.values) {
      if (other != kNoCommand) time = std::max(time, finish[other]);
    }
    return time;
  };

  Simulation result;
  double toll = 0;  // Of the copies that have overlapped compute. The next task pays it.
  for (std::size_t left = schedule.size(); left > 0; --left) {
    const Stream stream = std::ranges::min(kStreams, {}, ready_time);
    const double ready = ready_time(stream);
    if (ready == kNever) throw InternalError("the plan deadlocks in simulation");
    const int index = pending[stream].back();
    pending[stream].pop_back();

    const Command& command = schedule[index];
    double seconds = 0;
    if (stream == Stream::compute) {
      seconds =
          compute_seconds(target, plan.graph->efforts[command.subject]) + std::exchange(toll, 0);
    } else if (stream == Stream::network) {
      seconds = task_seconds(target, *plan.graph, command.subject);
      result.bytes[stream] += sent_bytes(*plan.graph, command.subject);
    } else {
      const Bytes bytes = plan.graph->bytes_of(command.subject);
      seconds = transfer_seconds(target, stream, bytes, plan.far_runs(command).count);
      result.bytes[stream] += bytes;
      if (is_device_stream(stream) && stream_free[Stream::compute] > ready)
        toll += target.copy_toll * static_cast<double>(bytes);
    }
    double& engine = engine_free[engine_of(stream, target)];
    const double start = std::max(ready, engine);
    engine = stream_free[stream] = finish[index] = start + seconds;
    if (timeline != nullptr) (*timeline)[index] = {start, engine};
    result.busy_seconds[stream] += seconds;
    result.seconds = std::max(result.seconds, engine);
  }
  return result;
}

std::vector<StageTime> time_stages(const Plan& plan, const Target& target) {
  const FusedProgram& program = *plan.graph->tiling.program;
  const std::vector<int> stages = find_stages(program);
  std::vector<StageTime> times(stages.back() + 1);
  Timeline timeline;
  simulate(plan, plan.body, target, &timeline);
  double end = 0;
  int stage = 0;
  for (std::size_t index = 0; index < timeline.size(); ++index) {
    if (plan.body[index].stream != Stream::compute) continue;
    const int node = plan.graph->tasks[plan.body[index].subject].node;
    if (!program.is_prompt(program.nodes[node])) stage = stages[node];
    times[stage].idle_seconds += timeline[index].begin - end;
    times[stage].seconds += timeline[index].end - end;
    end = timeline[index].end;
  }
  return times;
}

}  // namespace ooc
