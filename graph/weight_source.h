#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "graph/element_type.h"

namespace ooc {

/// Elements that stay where the user keeps them, such as in a safetensors file or in PyTorch.
struct WeightSource {
  ElementType type = ElementType::f32;
  /// Fills `bytes` from an offset in the tensor. Any thread may call it. Throws RunError.
  std::function<void(Bytes offset, std::span<std::byte> bytes)> read;
  /// Empty for frozen elements.
  std::function<void(Bytes offset, std::span<const std::byte> bytes)> write = {};
  /// Whether tiles go straight to and from the device, which must then be `Target::is_in_ram`.
  bool is_direct = false;
};

}  // namespace ooc
