#include "scheduler/homes.h"

#include "ooc/error.h"
#include "scheduler/target.h"

namespace ooc {

Homes lay_out_homes(std::span<const Program* const> programs, Tier state, Tier batches,
                    bool one_batch) {
  std::map<std::pair<Role, std::string>, Bytes> sizes;
  for (const Program* program : programs) {
    for (const Tensor& tensor : program->tensors) {
      if (tensor.role == Role::temporary) continue;
      Bytes& size = sizes[{tensor.role, tensor.name}];
      size = std::max(size, tensor.shape.bytes());
    }
  }
  Homes homes;
  for (const auto& [key, size] : sizes) {
    const bool has_slots = key.first != Role::state && !one_batch;
    Tier tier = key.first == Role::state ? state : batches;
    if (key.first == Role::output && size <= kDeviceAlignment) tier = Tier::host;
    Bytes& top = tier == Tier::host ? homes.host_bytes : homes.disk_bytes;
    const Bytes aligned = align_up(size, tier == Tier::host ? kDeviceAlignment : kPageBytes);
    homes.by_tensor[key] = {tier, top, has_slots ? aligned : 0};
    top += has_slots ? aligned * kBatchSlots : aligned;
  }
  homes.host_bytes = align_up(homes.host_bytes, kPageBytes);
  return homes;
}

Runs runs_in_home(Shape tensor, const Box& tile) {
  const Shape shape = tile.shape();
  const bool cuts_columns = shape.w != tensor.w;
  const bool cuts_channels = shape.c != tensor.c;
  const std::int64_t rows = std::int64_t{shape.n} * shape.h;
  if ((shape.n > 1 && shape.h != tensor.h) || (cuts_columns && cuts_channels && rows > 1)) {
    throw InternalError("a tile's runs are not equally spaced in its home");
  }
  if (!cuts_columns && !cuts_channels) return Runs::contiguous(tile.bytes());
  if (!cuts_channels) return {rows, tile.bytes() / rows, Shape{1, 1, tensor.w, tensor.c}.bytes()};
  return {shape.pixels(), shape.c * sizeof(float), tensor.c * sizeof(float)};
}

}  // namespace ooc
