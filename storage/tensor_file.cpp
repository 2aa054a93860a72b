#include "storage/tensor_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/float16.h"
#include "ooc/error.h"

namespace ooc {
namespace {

float from_float64(double value) { return static_cast<float>(value); }

template <class Stored>
void read_converted(const platform::File& file, Bytes offset, std::span<float> values,
                    float (*convert)(Stored)) {
  std::array<Stored, 32 * kKiB / sizeof(Stored)> buffer{};
  for (std::size_t done = 0; done < values.size(); done += buffer.size()) {
    const auto part = std::span(buffer).first(std::min(buffer.size(), values.size() - done));
    file.read(offset + done * sizeof(Stored), std::as_writable_bytes(part));
    std::ranges::transform(part, &values[done], convert);
  }
}

Bytes bytes_of_type(const std::string& type) {
  if (type == kFloat16 || type == kBfloat16) return 2;
  if (type == kFloat32) return 4;
  return type == kFloat64 || type == kInt64 ? 8 : 0;
}

}  // namespace

bool StoredTensor::is_real() const { return type != kInt64 && bytes_of_type(type) > 0; }

double StoredTensor::byte_size() const {
  auto bytes = static_cast<double>(bytes_of_type(type));
  for (const std::int64_t size : dims) bytes *= static_cast<double>(size);
  return bytes;
}

void TensorFile::read(const std::string& name, std::int64_t first_element,
                      std::span<float> values) const {
  const StoredTensor& tensor = tensors.at(name);
  const Bytes offset = tensor.offset + first_element * bytes_of_type(tensor.type);
  if (tensor.type == kFloat16) return read_converted(file, offset, values, from_float16);
  if (tensor.type == kBfloat16) return read_converted(file, offset, values, from_bfloat16);
  if (tensor.type == kFloat64) return read_converted(file, offset, values, from_float64);
  file.read(offset, std::as_writable_bytes(values));
}

void TensorFile::read(const std::string& name, std::int64_t first_element,
                      std::span<std::int64_t> values) const {
  file.read(tensors.at(name).offset + first_element * sizeof(std::int64_t),
            std::as_writable_bytes(values));
}

std::shared_ptr<const WeightSource> source_in(std::shared_ptr<const TensorFile> file,
                                              const std::string& name) {
  static const std::map<std::string, ElementType> types{
      {kFloat32, ElementType::f32}, {kFloat16, ElementType::f16}, {kBfloat16, ElementType::bf16}};
  const StoredTensor& tensor = file->tensors.at(name);
  if (!types.contains(tensor.type)) {
    throw InputError(
        fmt::format(R"({}: "{}" has the type {}. Give unquantised weights in F32, F16 or BF16.)",
                    file->path.string(), name, tensor.type));
  }
  const auto read = [file = std::move(file), start = tensor.offset](Bytes offset,
                                                                    std::span<std::byte> bytes) {
    file->file.read(start + offset, bytes);
  };
  return std::make_shared<WeightSource>(WeightSource{types.at(tensor.type), read});
}

}  // namespace ooc
