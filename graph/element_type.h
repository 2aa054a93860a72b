#pragma once

#include <cstdint>

#include "base/bytes.h"
#include "base/float16.h"

namespace ooc {

enum class ElementType : std::uint8_t { f32, bf16, f16, i32, u8, boolean };

constexpr Bytes element_bytes(ElementType type) {
  if (type == ElementType::f32 || type == ElementType::i32) return 4;
  return type == ElementType::bf16 || type == ElementType::f16 ? 2 : 1;
}

/// Calls `visit` with a zero of the C++ type.
template <class Visit>
void with_element_type(ElementType type, const Visit& visit) {
  switch (type) {
    case ElementType::f32:
      return visit(float{});
    case ElementType::bf16:
      return visit(BFloat16{});
    case ElementType::f16:
      return visit(Float16{});
    case ElementType::i32:
      return visit(std::int32_t{});
    case ElementType::u8:
      return visit(std::uint8_t{});
    case ElementType::boolean:
      return visit(bool{});
  }
}

}  // namespace ooc
