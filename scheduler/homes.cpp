#include "scheduler/homes.h"

#include "ooc/error.h"
#include "scheduler/target.h"

namespace ooc {
namespace {

std::map<std::pair<Role, std::string>, Shape> largest_shapes(
    std::span<const Program* const> programs) {
  std::map<std::pair<Role, std::string>, Shape> largest;
  for (const Program* program : programs) {
    for (const Tensor& tensor : program->tensors) {
      if (tensor.role == Role::temporary || tensor.source) continue;
      Shape& shape = largest.try_emplace({tensor.role, tensor.name}, tensor.shape).first->second;
      if (tensor.shape.bytes() > shape.bytes()) shape = tensor.shape;
    }
  }
  return largest;
}

void add_sources(const Program& program, Homes& homes) {
  for (const Tensor& tensor : program.tensors) {
    if (!tensor.source) continue;
    const Tier tier = tensor.source->is_direct ? Tier::host : Tier::disk;
    homes.by_tensor[{tensor.role, tensor.name}] = {tier, 0, 0, tensor.shape.type, tensor.source};
  }
}

}  // namespace

Homes lay_out_homes(std::span<const Program* const> programs, Tier state, Tier batches,
                    bool one_batch, Homes kept) {
  const auto largest = largest_shapes(programs);
  Homes homes = std::move(kept);
  const auto add = [&](const std::pair<Role, std::string>& key, const Shape& shape) {
    if (homes.by_tensor.contains(key)) return;
    const Bytes size = shape.bytes();
    const bool has_slots = key.first != Role::state && !one_batch;
    Tier tier = key.first == Role::state ? state : batches;
    if (key.first == Role::output && size <= kDeviceAlignment) tier = Tier::host;
    Bytes& top = tier == Tier::host ? homes.host_bytes : homes.disk_bytes;
    const Bytes aligned = align_up(size, tier == Tier::host ? kDeviceAlignment : kPageBytes);
    homes.by_tensor[key] = {tier, top, has_slots ? aligned : 0, shape.type};
    top += has_slots ? aligned * kBatchSlots : aligned;
  };
  for (const auto& [key, shape] : largest) {
    if (key.first == Role::state) add(key, shape);
  }
  homes.host_state_bytes = homes.host_bytes;
  homes.disk_state_bytes = homes.disk_bytes;
  for (const auto& [key, shape] : largest) add(key, shape);
  homes.host_bytes = align_up(homes.host_bytes, kPageBytes);
  for (const Program* program : programs) add_sources(*program, homes);
  return homes;
}

Homes Homes::of_state(std::span<const std::string> names) const {
  Homes kept{.host_bytes = host_state_bytes, .disk_bytes = disk_state_bytes};
  for (const std::string& name : names) kept.by_tensor[{Role::state, name}] = of(Role::state, name);
  return kept;
}

Runs runs_in_home(const Shape& tensor, const Box& tile) {
  const Shape shape = tile.shape();
  const Strides strides = Strides::dense(tensor);
  // A run ends with the innermost axis that is cut. Those outside it must then act as one axis.
  int axis = Axis::c;
  while (axis > 0 && shape[axis] == tensor[axis]) --axis;
  Runs runs = Runs::contiguous(shape[axis] * strides[axis] * element_bytes(tensor.type));
  while (--axis >= 0) {
    if (shape[axis] == 1) continue;
    const Bytes pitch = strides[axis] * element_bytes(tensor.type);
    if (runs.count == 1) runs.pitch = pitch;
    if (runs.count * runs.pitch != pitch)
      throw InternalError("a tile's runs are not equally spaced in its home");
    runs.count *= shape[axis];
  }
  return runs;
}

}  // namespace ooc
