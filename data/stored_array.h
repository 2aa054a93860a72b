#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "model/model.h"
#include "storage/hdf5.h"

namespace ooc {

/// An input's values in a .npy file or an HDF5 dataset, of any numeric type, with the channels
/// first, last or left out. Make and destroy it within an Hdf5Scope. Failures throw InputError.
class StoredArray {
 public:
  /// An HDF5 dataset has the input's name. Unless `takes_any_size`, images must have the input's.
  StoredArray(std::filesystem::path path, const InputSpec& input, bool has_samples,
              bool takes_any_size);

  [[nodiscard]] std::int64_t samples() const { return size_along('n'); }
  [[nodiscard]] Extent image_size() const {
    return {static_cast<int>(size_along('h')), static_cast<int>(size_along('w')),
            static_cast<int>(size_along('d'))};
  }

  /// What HDF5 unpacks at once from a compressed dataset.
  struct Chunk {
    int rows = 1;
    Bytes working_bytes = 0;  ///< It holds a chunk both packed and unpacked.
  };
  [[nodiscard]] Chunk chunk() const;

  /// Gives rows, columns, channels. `spare` is as large as `values`.
  void read(std::int64_t sample, const Box& box, std::span<float> values,
            std::span<float> spare) const;

 private:
  void open_npy();
  void open_hdf5();
  void find_axes(const InputSpec& input, bool has_samples, bool takes_any_size);
  [[nodiscard]] std::int64_t size_along(char axis) const;
  [[noreturn]] void fail(const std::string& message) const;

  std::filesystem::path path_;
  std::string name_;
  std::optional<Hdf5Handle> file_, dataset_;
  bool is_reversed_ = false;
  Dims dims_;         // As they lie in the file.
  std::string axes_;  // For each of those, the letter of its axis.
};

}  // namespace ooc
