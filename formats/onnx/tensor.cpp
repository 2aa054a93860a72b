#include "formats/onnx/tensor.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace ooc::onnx_import {
namespace {

template <class T>
std::vector<double> widened(std::span<const std::byte> raw) {
  std::vector<double> values(raw.size() / sizeof(T));
  for (std::size_t i = 0; i < values.size(); ++i) {
    T element;
    std::memcpy(&element, &raw[i * sizeof(T)], sizeof(T));
    values[i] = static_cast<double>(element);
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
  return decode(type, raw);
}

void Tensor::read(std::int64_t first, std::span<float> values) const {
  if (file) return file->read(offset + first * sizeof(float), std::as_writable_bytes(values));
  std::ranges::transform(std::span(listed).subspan(first, values.size()), values.begin(),
                         [](double value) { return static_cast<float>(value); });
}

}  // namespace ooc::onnx_import
