// A tensor of an ONNX file, which is read only when it is needed.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/model.h"
#include "platform/file.h"

namespace ooc::onnx_import {

/// ONNX's own numbers. A file may hold others.
enum class Type {
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  int32 = 6,
  int64 = 7,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  bfloat16 = 16,
};

/// ooc computes in float32 what a file has in 16 bits.
constexpr Type as_computed(Type type) {
  return type == Type::float16 || type == Type::bfloat16 ? Type::float32 : type;
}

/// "FLOAT16".
std::string describe(Type type);
/// 0 for a type that ooc cannot read.
std::size_t element_bytes(Type type);

/// From little-endian elements.
std::vector<double> decode(Type type, std::span<const std::byte> raw);

/// In floating point, so that a damaged shape cannot overflow.
double count_of(const Dims& dims);

struct Tensor {
  std::string name;
  Type type = Type::float32;
  Dims dims;
  std::shared_ptr<const platform::File> file;  ///< Holds `bytes` of raw elements at `offset`.
  Bytes offset = 0;
  Bytes bytes = 0;
  std::vector<double> listed;  ///< The elements, where there is no file.
  int position = -1;           ///< Among the file's initializers. A copy has its original's.
  Type stored_type = type;     ///< In the file. `type` is as computed.

  /// For a type that ooc reads.
  [[nodiscard]] std::vector<double> read_all() const;
  /// For float32.
  void read(std::int64_t first, std::span<float> values) const;
};

}  // namespace ooc::onnx_import
