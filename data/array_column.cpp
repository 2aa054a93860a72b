// Columns from .npy and HDF5 files, whose values are used as stored.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "data/bands.h"
#include "data/column.h"
#include "data/file_pairs.h"
#include "data/stored_array.h"
#include "ooc/error.h"

namespace ooc {
namespace {

class ArrayColumn : public Column {
 public:
  ArrayColumn(const SampleSpec& spec, std::size_t input)
      : input_(spec.inputs[input]),
        ignored_label_(spec.ignored_label(input)),
        takes_any_size_(input_.is_spatial() && (spec.fit == Fit::crop || spec.fit == Fit::pad)) {}

  [[nodiscard]] bool is_normalized() const final { return false; }

  void prepare(MaskReadings& /*readings*/, const Notify& notify) final {
    if (input_.mean == InputSpec{}.mean && input_.deviation == InputSpec{}.deviation) return;
    notify(fmt::format(
        R"(HDF5 and .npy values are used as stored: the "mean" and "std" of "{}" are for image files only.)",
        input_.name));
  }

 protected:
  [[nodiscard]] StoredArray open(const std::filesystem::path& path, bool has_samples) const {
    return {path, input_, has_samples, takes_any_size_};
  }

  /// For samples that are stored at up to this size.
  [[nodiscard]] Bytes bands_bytes(Extent stored, int least_rows) const {
    if (!takes_any_size_) return 2 * band_of(input_.shape(1), least_rows).bytes();
    // Only the moments take the whole width.
    const Shape widest =
        (input_.standardizes ? stored : input_.size()).with_channels(input_.shape(1).c);
    return 2 * std::max(band_of(widest, least_rows).bytes(), RowGatherer::working_bytes(widest));
  }

  /// `index` is the sample's place in the array.
  void read_bands(const StoredArray& array, std::int64_t index, std::int64_t sample, int least_rows,
                  const Box& window, const BandSink& sink) const {
    const Shape band = band_of(window.shape(), least_rows);
    std::vector<float> spare(band.elements());
    for_each_band(
        window.shape(), band, [&](const Box& box, std::int64_t first, std::span<float> values) {
          array.read(index, box.shifted(window.corner()), values, spare);
          if (const auto problem = find_bad_value(input_, ignored_label_, values)) {
            throw InputError(fmt::format("{}: sample {} {}", file_of(sample), index, *problem));
          }
          sink(first, values);
        });
  }

 private:
  InputSpec input_;
  std::optional<int> ignored_label_;
  bool takes_any_size_;
};

class OneArray final : public ArrayColumn {
 public:
  OneArray(std::filesystem::path path, const SampleSpec& spec, std::size_t input)
      : ArrayColumn(spec, input),
        path_(std::move(path)),
        array_(open(path_, true)),
        chunk_(array_->chunk()) {}

  ~OneArray() override {
    const Hdf5Scope scope;
    array_.reset();
  }

  [[nodiscard]] std::int64_t size() const override { return array_->samples(); }
  [[nodiscard]] Bytes reading_bytes() const override {
    return bands_bytes(array_->image_size(), chunk_.rows) + chunk_.working_bytes;
  }
  [[nodiscard]] std::string file_of(std::int64_t /*sample*/) const override { return path_; }
  [[nodiscard]] Extent stored_size(std::int64_t /*sample*/) const override {
    return array_->image_size();
  }

  void read(std::int64_t sample, const Box& window, Extent /*size*/,
            const BandSink& sink) override {
    read_bands(*array_, sample, sample, chunk_.rows, window, sink);
  }

 private:
  std::filesystem::path path_;
  std::optional<StoredArray> array_;
  StoredArray::Chunk chunk_;
};

class ArrayFiles final : public ArrayColumn {
 public:
  ArrayFiles(std::vector<std::string> files, const SampleSpec& spec, std::size_t input)
      : ArrayColumn(spec, input), files_(std::move(files)) {
    for (const std::string& file : files_) sizes_.push_back(open(file, false).image_size());
  }

  [[nodiscard]] std::int64_t size() const override { return std::ssize(files_); }
  [[nodiscard]] Bytes listing_bytes() const override { return bytes_of(files_); }
  [[nodiscard]] Bytes reading_bytes() const override {
    Bytes most = 0;
    for (const Extent size : sizes_) most = std::max(most, bands_bytes(size, 1));
    return most;
  }
  [[nodiscard]] std::string file_of(std::int64_t sample) const override { return files_[sample]; }
  [[nodiscard]] Extent stored_size(std::int64_t sample) const override { return sizes_[sample]; }

  void read(std::int64_t sample, const Box& window, Extent /*size*/,
            const BandSink& sink) override {
    const Hdf5Scope scope;
    read_bands(open(files_[sample], false), 0, sample, 1, window, sink);
  }

 private:
  std::vector<std::string> files_;
  std::vector<Extent> sizes_;
};

}  // namespace

std::unique_ptr<Column> open_array_column(const std::filesystem::path& path, const SampleSpec& spec,
                                          std::size_t input) {
  const Hdf5Scope scope;
  return std::make_unique<OneArray>(path, spec, input);
}

std::unique_ptr<Column> open_array_files_column(std::vector<std::string> files,
                                                const SampleSpec& spec, std::size_t input) {
  const Hdf5Scope scope;
  return std::make_unique<ArrayFiles>(std::move(files), spec, input);
}

Extent stored_image_size(const ArraySource& source, const InputSpec& input) {
  const Hdf5Scope scope;
  return StoredArray(source.path, input, true, input.is_spatial()).image_size();
}

}  // namespace ooc
