// checkpoint.h5. docs/checkpoints.md describes the format.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "base/fields.h"
#include "storage/tensor_file.h"

namespace ooc {

struct Checkpoint {
  TensorFile contents;                 ///< The weights, and the optimizers' state.
  std::vector<std::string> optimizer;  ///< Which of the tensors are the latter.
  Fields progress;                     ///< What the writer was given.
};

/// Reads all of the file once, to check every sum. Throws InputError if it is damaged.
Checkpoint open_checkpoint(const std::filesystem::path& path);

/// `Checkpoint::progress` alone, without reading the tensors.
Fields read_checkpoint_progress(const std::filesystem::path& path);

/// The weights in a safetensors file or in a checkpoint.
TensorFile open_weights(const std::filesystem::path& path);

/// Failures throw RunError.
class CheckpointWriter {
 public:
  /// The tensors' offsets are ignored.
  CheckpointWriter(const std::filesystem::path& path, const StoredTensors& weights,
                   const StoredTensors& optimizer, const nlohmann::ordered_json& progress);

  /// Appends to a tensor.
  void write(const std::string& name, std::span<const std::byte> bytes);

  /// Until this is called, any earlier file at the path is untouched.
  void commit();

 private:
  struct Place {
    std::size_t index = 0;  // Among the checksums.
    Bytes next = 0;
  };

  void append(Place& place, std::span<const std::byte> bytes);

  platform::ReplacementFile output_;
  std::map<std::string, Place> places_;
  std::vector<std::uint32_t> checksums_;
  Bytes checksums_offset_ = 0;
};

}  // namespace ooc
