#include "scheduler/homes.h"

#include "ooc/error.h"
#include "scheduler/target.h"

namespace ooc {

Homes lay_out_homes(std::span<const Program* const> programs, Tier state, Tier batches,
                    bool one_batch) {
  std::map<std::pair<Role, std::string>, Shape> largest;
  for (const Program* program : programs) {
    for (const Tensor& tensor : program->tensors) {
      if (tensor.role == Role::temporary) continue;
      Shape& shape = largest.try_emplace({tensor.role, tensor.name}, tensor.shape).first->second;
      if (tensor.shape.bytes() > shape.bytes()) shape = tensor.shape;
    }
  }
  Homes homes;
  for (const auto& [key, shape] : largest) {
    const Bytes size = shape.bytes();
    const bool has_slots = key.first != Role::state && !one_batch;
    Tier tier = key.first == Role::state ? state : batches;
    if (key.first == Role::output && size <= kDeviceAlignment) tier = Tier::host;
    Bytes& top = tier == Tier::host ? homes.host_bytes : homes.disk_bytes;
    const Bytes aligned = align_up(size, tier == Tier::host ? kDeviceAlignment : kPageBytes);
    homes.by_tensor[key] = {tier, top, has_slots ? aligned : 0, shape.type};
    top += has_slots ? aligned * kBatchSlots : aligned;
  }
  homes.host_bytes = align_up(homes.host_bytes, kPageBytes);
  return homes;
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
