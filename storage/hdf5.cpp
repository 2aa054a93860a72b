#include "storage/hdf5.h"

#include <algorithm>

#include "storage/hdf5_exit.h"

namespace ooc {
namespace {

std::recursive_mutex& library_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

Hdf5Handle space_of(const Dims& dims) {
  const std::vector<hsize_t> extent(dims.begin(), dims.end());
  return Hdf5Handle(H5Screate_simple(static_cast<int>(extent.size()), extent.data(), nullptr));
}

Dims sizes_along(const Box& box, std::string_view axes) {
  Dims sizes;
  for (const char axis : axes) sizes.push_back(range_along(box, axis).size());
  return sizes;
}

}  // namespace

void skip_hdf5_exit_handler() { H5dont_atexit(); }

Hdf5Scope::Hdf5Scope() : lock_(library_mutex()) {
  H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

Hdf5Scope::~Hdf5Scope() {
  H5Eclear2(H5E_DEFAULT);
  H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_);
}

Hdf5Handle file_access(bool locks) {
  Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_file_locking(access.get(), locks, /*ignore_when_disabled=*/true);
  return access;
}

Hdf5Handle create_dataset(hid_t place, const std::string& name, hid_t type, const Dims& dims,
                          hid_t layout) {
  return Hdf5Handle(H5Dcreate2(place, name.c_str(), type, space_of(dims).get(), H5P_DEFAULT, layout,
                               H5P_DEFAULT));
}

Bytes allocate_raw_dataset(hid_t place, const std::string& name, hid_t type, const Dims& dims) {
  const Hdf5Handle layout(H5Pcreate(H5P_DATASET_CREATE));
  H5Pset_layout(layout.get(), H5D_CONTIGUOUS);
  H5Pset_alloc_time(layout.get(), H5D_ALLOC_TIME_EARLY);
  H5Pset_fill_time(layout.get(), H5D_FILL_TIME_NEVER);
  H5Pset_obj_track_times(layout.get(), false);
  return H5Dget_offset(create_dataset(place, name, type, dims, layout.get()).get());
}

Dims dims_of(hid_t dataset) {
  const Hdf5Handle space(H5Dget_space(dataset));
  std::vector<hsize_t> extent(std::max(H5Sget_simple_extent_ndims(space.get()), 0));
  H5Sget_simple_extent_dims(space.get(), extent.data(), nullptr);
  return {extent.begin(), extent.end()};
}

std::vector<std::string> names_in(hid_t group) {
  std::vector<std::string> names;
  const auto collect = [](hid_t, const char* name, const H5L_info_t*, void* list) -> herr_t {
    static_cast<std::vector<std::string>*>(list)->emplace_back(name);
    return 0;
  };
  H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect, &names);
  return names;
}

Slab::Slab(hid_t dataset, std::string_view axes, std::int64_t sample, const Box& box)
    : file(H5Dget_space(dataset)), memory(space_of(sizes_along(box, axes))) {
  if (axes.empty()) return;  // A single value.
  std::vector<hsize_t> starts;
  std::vector<hsize_t> counts;
  for (const char axis : axes) {
    starts.push_back(axis == 'n' ? sample : range_along(box, axis).begin);
    counts.push_back(range_along(box, axis).size());
  }
  valid = H5Sselect_hyperslab(file.get(), H5S_SELECT_SET, starts.data(), nullptr, counts.data(),
                              nullptr) >= 0;
}

}  // namespace ooc
