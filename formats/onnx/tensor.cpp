#include "formats/onnx/tensor.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/float16.h"

namespace ooc::onnx_import {
namespace {

template <class T>
std::vector<double> widened(std::span<const std::byte> raw) {
  std::vector<double> values(raw.size() / sizeof(T));
  for (std::size_t i = 0; i < values.size(); ++i) {
    T element;
    std::memcpy(&element, &raw[i * sizeof(T)], sizeof(T));
    if constexpr (std::is_class_v<T>) {
      values[i] = static_cast<float>(element);
    } else {
      values[i] = static_cast<double>(element);
    }
  }
  return values;
}

}  // namespace

std::size_t element_bytes(Type type) {
  switch (type) {
    case Type::uint8:
    case Type::int8:
    case Type::boolean:
      return 1;
    case Type::float16:
    case Type::bfloat16:
      return 2;
    case Type::float32:
    case Type::int32:
      return 4;
    case Type::int64:
    case Type::float64:
      return 8;
  }
  return 0;
}

std::vector<double> decode(Type type, std::span<const std::byte> raw) {
  switch (type) {
    case Type::uint8:
    case Type::boolean:
      return widened<std::uint8_t>(raw);
    case Type::int8:
      return widened<std::int8_t>(raw);
    case Type::float16:
      return widened<Float16>(raw);
    case Type::bfloat16:
      return widened<BFloat16>(raw);
    case Type::float32:
      return widened<float>(raw);
    case Type::int32:
      return widened<std::int32_t>(raw);
    case Type::int64:
      return widened<std::int64_t>(raw);
    case Type::float64:
      return widened<double>(raw);
  }
  return {};
}

double count_of(const Dims& dims) {
  return std::accumulate(dims.begin(), dims.end(), 1.0, std::multiplies<>());
}

std::vector<double> Tensor::read_all() const {
  if (!file) return listed;
  std::vector<std::byte> raw(bytes);
  file->read(offset, raw);
  return decode(stored_type, raw);
}

void Tensor::read(std::int64_t first, std::span<float> values) const {
  if (file && stored_type != Type::float32) {
    std::vector<std::uint16_t> halves(values.size());
    file->read(offset + first * sizeof(std::uint16_t), std::as_writable_bytes(std::span(halves)));
    std::ranges::transform(halves, values.begin(),
                           stored_type == Type::float16 ? from_float16 : from_bfloat16);
    return;
  }
  if (file) return file->read(offset + first * sizeof(float), std::as_writable_bytes(values));
  std::ranges::transform(std::span(listed).subspan(first, values.size()), values.begin(),
                         [](double value) { return static_cast<float>(value); });
}

}  // namespace ooc::onnx_import
