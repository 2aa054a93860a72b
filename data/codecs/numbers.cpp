#include <cstring>

#include "base/float16.h"
#include "data/codecs/rasters.h"

namespace ooc::codecs {
namespace {

template <class Visit>
void with_number_type(NumberType type, const Visit& visit) {
  const auto by_size = [&](auto one, auto two, auto four, auto eight) {
    if (type.bytes <= 2) return type.bytes == 1 ? visit(one) : visit(two);
    return type.bytes == 4 ? visit(four) : visit(eight);
  };
  if (type.kind == 'f') return by_size(Float16{}, Float16{}, float{}, double{});
  if (type.kind == 'i')
    return by_size(std::int8_t{}, std::int16_t{}, std::int32_t{}, std::int64_t{});
  by_size(std::uint8_t{}, std::uint16_t{}, std::uint32_t{}, std::uint64_t{});
}

}  // namespace

void to_floats(NumberType type, const std::uint8_t* bytes, std::span<float> values) {
  with_number_type(type, [&](auto stored) {
    for (std::size_t index = 0; index < values.size(); ++index) {
      std::memcpy(static_cast<void*>(&stored), bytes + index * sizeof stored, sizeof stored);
      values[index] = static_cast<float>(stored);
    }
  });
}

void from_floats(NumberType type, std::span<const float> values, std::uint8_t* bytes) {
  with_number_type(type, [&](auto stored) {
    for (std::size_t index = 0; index < values.size(); ++index) {
      stored = static_cast<decltype(stored)>(values[index]);
      std::memcpy(bytes + index * sizeof stored, &stored, sizeof stored);
    }
  });
}

}  // namespace ooc::codecs
