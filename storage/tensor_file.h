// What weight files and checkpoints share: named tensors that lie whole at known offsets.
#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>

#include "model/model.h"
#include "platform/file.h"

namespace ooc {

inline constexpr const char* kFloat16 = "F16";
inline constexpr const char* kBfloat16 = "BF16";
inline constexpr const char* kFloat32 = "F32";
inline constexpr const char* kFloat64 = "F64";
inline constexpr const char* kInt64 = "I64";

struct StoredTensor {
  std::string type;
  Dims dims;
  Bytes offset = 0;  ///< In the file.

  /// In floating point, so that a damaged shape cannot overflow. 0 for types that ooc never reads.
  [[nodiscard]] double byte_size() const;
  /// Whether it can be read as floats.
  [[nodiscard]] bool is_real() const;
};

using StoredTensors = std::map<std::string, StoredTensor>;

/// Tensors are read in parts, so none has to fit in memory.
struct TensorFile {
  /// Throws InputError.
  explicit TensorFile(const std::filesystem::path& name)
      : path(name), file(platform::File::open_to_read(name)) {}

  /// Converts from any real type.
  void read(const std::string& name, std::int64_t first_element, std::span<float> values) const;
  /// The tensor's type must be kInt64.
  void read(const std::string& name, std::int64_t first_element,
            std::span<std::int64_t> values) const;

  std::filesystem::path path;
  platform::File file;
  StoredTensors tensors;
};

/// Reads a tensor where it lies. Throws InputError unless its type is F32, F16 or BF16.
std::shared_ptr<const WeightSource> source_in(std::shared_ptr<const TensorFile> file,
                                              const std::string& name);

}  // namespace ooc
