#include "data/stored_array.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "base/float16.h"
#include "base/limits.h"
#include "base/text.h"
#include "data/file_pairs.h"
#include "data/npy.h"
#include "ooc/error.h"
#include "platform/file.h"

namespace ooc {
namespace {

Hdf5Handle type_of(const NpyHeader& header) {
  Hdf5Handle type(H5Tcopy(header.kind != 'f'          ? H5T_STD_U64LE
                          : header.element_bytes == 8 ? H5T_IEEE_F64LE
                                                      : H5T_IEEE_F32LE));
  if (header.kind == 'f' && header.element_bytes == 2) {
    H5Tset_fields(type.get(), 15, 10, 5, 0, 10);
    H5Tset_ebias(type.get(), 15);
  }
  if (header.kind == 'i') H5Tset_sign(type.get(), H5T_SGN_2);
  H5Tset_size(type.get(), header.element_bytes);
  if (header.is_big_endian) H5Tset_order(type.get(), H5T_ORDER_BE);
  return type;
}

bool is_float16(hid_t type) {
  return H5Tget_class(type) == H5T_FLOAT && H5Tget_size(type) == 2 && H5Tget_ebias(type) == 15;
}

/// HDF5 converts 16-bit floats bit by bit, some 40 times slower than this.
herr_t read_floats(hid_t dataset, const Slab& slab, std::span<float> values) {
  const auto read = [&](hid_t type) {
    return H5Dread(dataset, type, slab.memory.get(), slab.file.get(), H5P_DEFAULT, values.data());
  };
  const Hdf5Handle stored(H5Dget_type(dataset));
  if (!is_float16(stored.get())) return read(H5T_NATIVE_FLOAT);
  const Hdf5Handle native(H5Tcopy(stored.get()));
  H5Tset_order(native.get(), H5Tget_order(H5T_NATIVE_FLOAT));
  const herr_t status = read(native.get());
  for (std::size_t index = values.size(); index-- > 0;) {  // From the end, since they grow.
    std::uint16_t bits = 0;
    std::memcpy(&bits, &std::as_bytes(values)[index * sizeof bits], sizeof bits);
    values[index] = from_float16(bits);
  }
  return status;
}

/// The orders in which one sample's axes may be stored, the likeliest first.
std::vector<std::string> layouts_of(const InputSpec& input) {
  const std::string letters = letters_of(standard_arrangement(input.rank()));
  if (input.is_image()) return {letters, "hwc", "hw"};
  return {letters, letters.substr(1)};
}

}  // namespace

StoredArray::StoredArray(std::filesystem::path path, const InputSpec& input, bool has_samples,
                         bool takes_any_size)
    : path_(std::move(path)), name_(input.name) {
  names_npy(path_) ? open_npy() : open_hdf5();
  dims_ = dims_of(dataset_->get());
  find_axes(input, has_samples, takes_any_size);
  if (samples() < 1) fail(fmt::format("\"{}\" has no samples.", name_));
}

void StoredArray::fail(const std::string& message) const {
  throw InputError(path_.string() + ": " + message);
}

void StoredArray::open_hdf5() {
  // Its lock is what tells that another program is still writing it.
  const Hdf5Handle access = file_access(platform::File::open_to_read(path_).supports_locks());
  if (!file_.emplace(H5Fopen(path_.c_str(), H5F_ACC_RDONLY, access.get())).valid()) {
    fail("this is not an HDF5 file, or it is damaged or still open in a program that writes it.");
  }
  if (!dataset_.emplace(H5Dopen2(file_->get(), name_.c_str(), H5P_DEFAULT)).valid()) {
    fail(fmt::format("there is no dataset \"{}\", and each input needs one of its name. {}", name_,
                     suggest(name_, names_in(file_->get()))));
  }
}

/// As the external storage of a dataset in memory, so that HDF5 selects and converts the values.
void StoredArray::open_npy() {
  static std::atomic<std::uint64_t> files_made;
  NpyHeader header = read_npy_header(path_);
  is_reversed_ = header.is_reversed;
  if (is_reversed_) std::ranges::reverse(header.dims);
  const Hdf5Handle access = file_access();
  H5Pset_fapl_core(access.get(), 4 * kKiB, /*backing_store=*/false);
  // HDF5 looks for a file of this name even so. There can be none inside another file.
  const std::filesystem::path name = path_ / std::to_string(files_made++);
  file_.emplace(H5Fcreate(name.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access.get()));
  const Hdf5Handle layout(H5Pcreate(H5P_DATASET_CREATE));
  H5Pset_external(layout.get(), std::filesystem::absolute(path_).c_str(),
                  static_cast<off_t>(header.data_offset), header.data_bytes);
  H5Pset_fill_time(layout.get(), H5D_FILL_TIME_NEVER);
  if (!dataset_
           .emplace(create_dataset(file_->get(), "values", type_of(header).get(), header.dims,
                                   layout.get()))
           .valid()) {
    fail("HDF5 cannot describe this array.");
  }
}

void StoredArray::find_axes(const InputSpec& input, bool has_samples, bool takes_any_size) {
  const Shape shape = input.shape(1);
  const auto fits = [&](char axis, int wanted, bool is_exact) {
    const std::int64_t size = size_along(axis);
    return is_exact ? size == wanted : size >= 1 && size <= limits::kDimension;
  };
  for (const bool is_exact : {true, !takes_any_size}) {
    for (const std::string& layout : layouts_of(input)) {
      axes_ = (has_samples ? "n" : "") + layout;
      if (is_reversed_) std::ranges::reverse(axes_);
      if (axes_.size() != dims_.size() || size_along('c') != shape.c || size_along('v') != shape.v)
        continue;
      if (fits('d', shape.d, is_exact) && fits('h', shape.h, is_exact) &&
          fits('w', shape.w, is_exact))
        return;
    }
  }
  if (is_reversed_) std::ranges::reverse(dims_);
  fail(fmt::format(
      "\"{}\" has the shape {}, but the graph needs {}{}.{}", name_, describe_dims(dims_),
      has_samples ? "the samples first and then " : "", describe_dims(input.dims),
      input.is_spatial() && !takes_any_size ? " Arrays can be cropped or padded, but not resized."
                                            : ""));
}

std::int64_t StoredArray::size_along(char axis) const {
  const std::size_t position = axes_.find(axis);
  return position == std::string::npos ? 1 : dims_[position];
}

StoredArray::Chunk StoredArray::chunk() const {
  const Hdf5Handle layout(H5Dget_create_plist(dataset_->get()));
  if (H5Pget_layout(layout.get()) != H5D_CHUNKED || H5Pget_nfilters(layout.get()) == 0) return {};
  std::vector<hsize_t> chunk(H5S_MAX_RANK, 1);
  H5Pget_chunk(layout.get(), H5S_MAX_RANK, chunk.data());
  Bytes bytes = H5Tget_size(Hdf5Handle(H5Dget_type(dataset_->get())).get());
  for (const hsize_t size : chunk) bytes *= size;
  return {static_cast<int>(chunk[std::min(axes_.find('h'), chunk.size() - 1)]), 2 * bytes};
}

void StoredArray::read(std::int64_t sample, const Box& box, std::span<float> values,
                       std::span<float> spare) const {
  const Hdf5Scope scope;
  const Slab slab(dataset_->get(), axes_, sample, box);
  if (!slab.valid || read_floats(dataset_->get(), slab, spare.first(values.size())) < 0) {
    fail(
        fmt::format("cannot read sample {} of \"{}\". It must hold numbers, undamaged, and either "
                    "uncompressed or compressed with gzip.",
                    sample, name_));
  }
  const auto stride_along = [&](char axis) {
    std::size_t stride = 1;
    for (std::size_t later = axes_.size(); later > 0 && axes_[later - 1] != axis; --later) {
      stride *= range_along(box, axes_[later - 1]).size();
    }
    return stride;
  };
  const std::size_t row = stride_along('h');
  const std::size_t column = stride_along('w');
  const std::size_t channel = stride_along('c');
  auto value = values.begin();
  for (int h = 0; h < box.h.size(); ++h) {
    for (int w = 0; w < box.w.size(); ++w) {
      for (int c = 0; c < box.c.size(); ++c) *value++ = spare[h * row + w * column + c * channel];
    }
  }
}

}  // namespace ooc
