#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "graph/element_type.h"

namespace ooc {

/// Frozen elements that stay where the user keeps them, such as in a safetensors file.
struct WeightSource {
  ElementType type = ElementType::f32;
  /// Fills `bytes` from an offset in the tensor. Any thread may call it. Throws RunError.
  std::function<void(Bytes offset, std::span<std::byte> bytes)> read;
};

}  // namespace ooc
