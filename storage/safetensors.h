// The safetensors format: an 8-byte length, a JSON header, then raw little-endian tensors.
// Tensors are read and written in parts, so none has to fit in memory.
#pragma once

#include "storage/tensor_file.h"

namespace ooc {

/// Checks that the header is sound and that every tensor lies in the file. Throws InputError.
TensorFile open_safetensors(const std::filesystem::path& path);

class SafetensorsWriter {
 public:
  /// The offsets in `tensors` are ignored.
  SafetensorsWriter(const std::filesystem::path& path, StoredTensors tensors);

  template <class T>
  void write(const std::string& name, std::int64_t first_element, std::span<T> values) const {
    output_.file().write(tensors_.at(name).offset + first_element * sizeof(T),
                         std::as_bytes(values));
  }

  /// Until this is called, any earlier file at the path is untouched.
  void commit() { output_.commit(); }

 private:
  platform::ReplacementFile output_;
  StoredTensors tensors_;
};

}  // namespace ooc
