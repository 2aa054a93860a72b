#include "scheduler/cost.h"

namespace ooc {

Effort launch_effort(const Target& target, const Op& op, Regions regions, Bytes scratch_bytes) {
  Effort effort =
      target.effort ? target.effort(op, regions, scratch_bytes) : Effort::of(op, regions);
  if (effort.flops == 0) return effort;
  std::int64_t elements = 1;
  for (const Box& region : regions) elements = std::max(elements, region.shape().elements());
  effort.flops *= 1 + target.half_speed_elements / static_cast<double>(elements);
  return effort;
}

double compute_seconds(const Target& target, const Effort& effort) {
  return effort.launches * target.launch_seconds + effort.flops / target.flops +
         effort.bytes / target.memory_rate;
}

double transfer_seconds(const Target& target, Stream stream, Bytes bytes, std::int64_t requests) {
  const auto size = static_cast<double>(bytes);
  if (is_device_stream(stream)) return target.copy_seconds + size / target.link_rate;
  const double rate = stream == Stream::disk_read ? target.disk_read_rate : target.disk_write_rate;
  return static_cast<double>(requests) * target.disk_seconds + size / rate;
}

Effort whole_effort(const Node& node) {
  std::vector<Box> regions;
  for (const Shape shape : node.shapes) regions.push_back(Box::of(shape));
  return Effort::of(*node.op, regions);
}

double fetch_seconds(const Target& target, const FusedProgram& program, const Node& node) {
  Bytes bytes = 0;
  for (const TensorId input : program.stored_inputs(node)) bytes += program.shape(input).bytes();
  return transfer_seconds(target, Stream::upload, bytes, 1);
}

}  // namespace ooc
