#pragma once

#include <hdf5.h>

#include <mutex>
#include <utility>

#include "model/model.h"

namespace ooc {

/// Owns an HDF5 identifier of any kind, which may be the negative one of a failed call.
class Hdf5Handle {
 public:
  explicit Hdf5Handle(hid_t id) : id_(id) {}
  Hdf5Handle(Hdf5Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Hdf5Handle& operator=(Hdf5Handle&&) = delete;
  ~Hdf5Handle() {
    if (valid()) H5Idec_ref(id_);
  }

  [[nodiscard]] bool valid() const { return id_ >= 0; }
  [[nodiscard]] hid_t get() const { return id_; }

 private:
  hid_t id_;
};

/// While it lives, no other thread of ours is in HDF5, which not every build could bear, and HDF5
/// prints no error stacks on this one: the caller words the failure.
class Hdf5Scope {
 public:
  Hdf5Scope();
  Hdf5Scope(const Hdf5Scope&) = delete;
  Hdf5Scope& operator=(const Hdf5Scope&) = delete;
  ~Hdf5Scope();

 private:
  std::lock_guard<std::recursive_mutex> lock_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

/// Properties for opening a file. Ours need no locks, and HDF5 fails where a file system has none.
Hdf5Handle file_access(bool locks = false);

Hdf5Handle create_dataset(hid_t place, const std::string& name, hid_t type, const Dims& dims,
                          hid_t layout = H5P_DEFAULT);
/// Makes room for a contiguous dataset whose bytes the caller writes into the file itself. Returns
/// their offset, or HADDR_UNDEF.
Bytes allocate_raw_dataset(hid_t place, const std::string& name, hid_t type, const Dims& dims);
Dims dims_of(hid_t dataset);
std::vector<std::string> names_in(hid_t group);

/// A letter for each `Axis`.
inline constexpr std::string_view kAxisLetters = "nvdhwc";

constexpr Range range_along(const Box& box, char axis) {
  return box[static_cast<int>(kAxisLetters.find(axis))];
}

/// "chw" for the arrangement of an image.
inline std::string letters_of(std::span<const int> axes) {
  std::string letters;
  for (const int axis : axes) letters += kAxisLetters[axis];
  return letters;
}

/// A box of one sample in a dataset with such `axes` as "nchw", and the same elements side by side
/// in memory.
struct Slab {
  Slab(hid_t dataset, std::string_view axes, std::int64_t sample, const Box& box);

  Hdf5Handle file, memory;
  bool valid = true;
};

}  // namespace ooc
