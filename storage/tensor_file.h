// What weight files and checkpoints share: named tensors that lie whole at known offsets.
#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>

#include "graph/model.h"
#include "platform/file.h"

namespace ooc {

inline constexpr const char* kFloat32 = "F32";
inline constexpr const char* kInt64 = "I64";

struct StoredTensor {
  std::string type;
  Dims dims;
  Bytes offset = 0;  ///< In the file.

  /// In floating point, so that a damaged shape cannot overflow. 0 for types that ooc never reads.
  [[nodiscard]] double byte_size() const {
    double bytes = 0;
    if (type == kFloat32) bytes = sizeof(float);
    if (type == kInt64) bytes = sizeof(std::int64_t);
    for (const std::int64_t size : dims) bytes *= static_cast<double>(size);
    return bytes;
  }
};

using StoredTensors = std::map<std::string, StoredTensor>;

/// Tensors are read in parts, so none has to fit in memory.
struct TensorFile {
  /// Throws InputError.
  explicit TensorFile(const std::filesystem::path& name)
      : path(name), file(platform::File::open_to_read(name)) {}

  /// `T` must match the tensor's type.
  template <class T>
  void read(const std::string& name, std::int64_t first_element, std::span<T> values) const {
    file.read(tensors.at(name).offset + first_element * sizeof(T), std::as_writable_bytes(values));
  }

  std::filesystem::path path;
  platform::File file;
  StoredTensors tensors;
};

}  // namespace ooc
