#include "scheduler/cost.h"

#include "graph/ops/exchange.h"
#include "kernels/call.h"
#include "scheduler/chunk.h"

namespace ooc {

Effort launch_effort(const Target& target, const Call& call) {
  std::array<Box, kMostOperands> boxes;
  for (std::size_t index = 0; index < call.operand_count; ++index) {
    boxes[index] = call.operands[index].box();
  }
  const Regions regions(boxes.data(), call.operand_count);
  Effort effort = target.effort ? target.effort(call, regions) : Effort::of(*call.op, regions);
  if (effort.flops == 0) return effort;
  std::int64_t elements = 1;
  for (const Box& region : regions) elements = std::max(elements, region.shape().elements());
  effort.flops *= 1 + target.half_speed_elements / static_cast<double>(elements);
  return effort;
}

Effort launch_effort(const Target& target, const Launch& launch) {
  Call call{.op = launch.op,
            .operand_count = launch.operand_count,
            .accumulates = launch.accumulates,
            .scratch_bytes = launch.scratch_bytes,
            .output_count = launch.output_count};
  for (std::size_t index = 0; index < launch.operand_count; ++index) {
    call.operands[index] = {nullptr, launch.boxes[index], launch.locations[index].strides};
  }
  return launch_effort(target, call);
}

double compute_seconds(const Target& target, const Effort& effort) {
  return effort.launches * target.launch_seconds + effort.flops / target.flops +
         effort.bytes / target.memory_rate;
}

double task_seconds(const Target& target, const TaskGraph& graph, int task) {
  if (graph.tasks[task].stream() == Stream::compute)
    return compute_seconds(target, graph.efforts[task]);
  const Exchange& exchange = *op_cast<Exchange>(graph.op_of(task));
  return exchange.rounds() * (exchange.processes - 1) * target.network_seconds +
         static_cast<double>(sent_bytes(graph, task)) / target.network_rate;
}

Bytes sent_bytes(const TaskGraph& graph, int task) {
  return op_cast<Exchange>(graph.op_of(task))->sent_bytes(graph.bytes_of(graph.message_of(task)));
}

double transfer_seconds(const Target& target, Stream stream, Bytes bytes, std::int64_t requests) {
  const auto size = static_cast<double>(bytes);
  if (is_device_stream(stream)) return target.copy_seconds + size / target.link_rate;
  const double rate = stream == Stream::disk_read ? target.disk_read_rate : target.disk_write_rate;
  return static_cast<double>(requests) * target.disk_seconds + size / rate;
}

Effort whole_effort(const Node& node) {
  std::vector<Box> regions;
  regions.reserve(node.shapes.size());
  for (const Shape shape : node.shapes) regions.push_back(Box::of(shape));
  return Effort::of(*node.op, regions);
}

double fetch_seconds(const Target& target, const FusedProgram& program, const Node& node) {
  Bytes bytes = 0;
  for (const TensorId input : program.stored_inputs(node)) bytes += program.shape(input).bytes();
  return transfer_seconds(target, Stream::upload, bytes, 1);
}

}  // namespace ooc
