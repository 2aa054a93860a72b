// Predictions as one HDF5 dataset, samples first and in PyTorch's order.
#include <fmt/format.h>

#include <numeric>
#include <optional>

#include "base/text.h"
#include "data/bands.h"
#include "data/results.h"
#include "ooc/error.h"
#include "platform/file.h"
#include "storage/hdf5.h"
#include "storage/spill_file.h"
#include "storage/transpose.h"

namespace ooc {
namespace {

class Hdf5Writer final : public ResultWriter {
 public:
  Hdf5Writer(const std::filesystem::path& path, const Dims& dims,
             std::span<const std::string> files)
      : path_(path), output_(path), axes_('n' + letters_of(standard_arrangement(dims.size() - 1))) {
    const Hdf5Scope scope;
    const hid_t file = file_
                           .emplace(H5Fcreate(output_.temporary().c_str(), H5F_ACC_TRUNC,
                                              H5P_DEFAULT, file_access().get()))
                           .get();
    require(dataset_.emplace(create_dataset(file, "output", H5T_IEEE_F32LE, dims)).valid());
    if (files.empty()) return;
    const Hdf5Handle text(H5Tcopy(H5T_C_S1));
    H5Tset_size(text.get(), H5T_VARIABLE);
    H5Tset_cset(text.get(), H5T_CSET_UTF8);
    std::vector<const char*> names;
    for (const std::string& name : files) names.push_back(name.c_str());
    const Hdf5Handle list = create_dataset(file, "files", text.get(), {std::ssize(files)});
    require(H5Dwrite(list.get(), text.get(), H5S_ALL, H5S_ALL, H5P_DEFAULT, names.data()) >= 0);
  }

  ~Hdf5Writer() override { close(); }

  void write(std::int64_t sample, const ResultRows& result) override {
    const Shape shape = result.shape;
    const std::size_t row = Strides::dense(shape).h;
    int rows_done = 0;
    const Shape band = band_of(shape).with_channels(shape.c);
    std::vector<float> planes(band.elements());
    for_each_band(shape, band, [&](const Box& box, std::int64_t, std::span<float> values) {
      for (int h = box.h.begin; h < box.h.end; ++h) {
        result.read(rows_done++, values.subspan((h - box.h.begin) * row, row));
      }
      transpose(values, planes, box.shape().pixels(), shape.c);
      const Hdf5Scope scope;
      const Slab slab(dataset_->get(), axes_, sample, box);
      require(slab.valid && H5Dwrite(dataset_->get(), H5T_NATIVE_FLOAT, slab.memory.get(),
                                     slab.file.get(), H5P_DEFAULT, planes.data()) >= 0);
    });
  }

  void finish() override {
    const Hdf5Scope scope;
    require(H5Fflush(file_->get(), H5F_SCOPE_LOCAL) >= 0);
    close();
    output_.commit();
  }

 private:
  void require(bool succeeded) const {
    if (!succeeded) throw RunError(path_.string() + ": cannot write to it. Is the disk full?");
  }

  void close() {
    const Hdf5Scope scope;
    dataset_.reset();
    file_.reset();
  }

  std::filesystem::path path_;
  platform::ReplacementFile output_;
  std::string axes_;
  std::optional<Hdf5Handle> file_;
  std::optional<Hdf5Handle> dataset_;
};

}  // namespace

std::unique_ptr<ResultWriter> make_hdf5_writer(const std::filesystem::path& path, const Dims& dims,
                                               std::span<const std::string> files) {
  const double bytes =
      std::accumulate(dims.begin(), dims.end(), double{sizeof(float)}, std::multiplies<>());
  if (const Bytes free = free_disk_bytes(path); bytes > static_cast<double>(free)) {
    throw InputError(fmt::format(
        "{}: the results need {}, but only {} is free. Choose another disk.", path.string(),
        describe_bytes(static_cast<Bytes>(std::min(bytes, 0x1p63))), describe_bytes(free)));
  }
  return std::make_unique<Hdf5Writer>(path, dims, files);
}

}  // namespace ooc
