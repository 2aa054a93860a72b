// A column is one input's values for all samples. A data set from files is one column an input.
#pragma once

#include "data/dataset.h"
#include "data/world_grid.h"

namespace ooc {

class Column {
 public:
  virtual ~Column() = default;

  [[nodiscard]] virtual std::int64_t size() const = 0;
  /// What it holds all the time, and what it takes on top while it reads.
  [[nodiscard]] virtual Bytes listing_bytes() const { return 0; }
  [[nodiscard]] virtual Bytes reading_bytes() const = 0;

  [[nodiscard]] virtual std::string file_of(std::int64_t sample) const = 0;
  [[nodiscard]] virtual Extent stored_size(std::int64_t sample) const = 0;

  /// Empty unless its file says where it lies.
  [[nodiscard]] virtual std::optional<WorldGrid> placement(std::int64_t /*sample*/) const {
    return {};
  }
  [[nodiscard]] virtual bool can_resize() const { return false; }
  /// Whether the input's `mean` and `deviation` are meant for it.
  [[nodiscard]] virtual bool is_normalized() const { return true; }
  [[nodiscard]] virtual bool has_byte_levels() const { return false; }

  /// As `Dataset::prepare`.
  virtual void prepare(MaskReadings& /*readings*/, const Notify& /*notify*/) {}

  /// Gives `window` as a sample of this size, which is the window's own unless it `can_resize`.
  virtual void read(std::int64_t sample, const Box& window, Extent size, const BandSink& sink) = 0;
};

// These throw InputError.
std::unique_ptr<Column> open_image_column(std::vector<std::string> files, const SampleSpec& spec,
                                          std::size_t input);
std::unique_ptr<Column> open_raster_column(std::vector<std::string> files, const SampleSpec& spec,
                                           std::size_t input);
/// From a .npy file, or the input's dataset in an HDF5 file, with the samples first.
std::unique_ptr<Column> open_array_column(const std::filesystem::path& path, const SampleSpec& spec,
                                          std::size_t input);
/// From one .npy file a sample.
std::unique_ptr<Column> open_array_files_column(std::vector<std::string> files,
                                                const SampleSpec& spec, std::size_t input);

/// Checks that the columns agree in their samples' number and sizes. Throws InputError.
std::unique_ptr<Dataset> join_columns(std::vector<std::unique_ptr<Column>> columns,
                                      const SampleSpec& spec, std::vector<std::string> names = {});

}  // namespace ooc
