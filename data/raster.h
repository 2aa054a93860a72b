// Files of measurements, as opposed to pictures: NIfTI, and TIFF with any number of bands or pages
// of any real type. None is ever held whole.
#pragma once

#include <cmath>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>

#include "data/image.h"

namespace ooc {

struct RasterHeader {
  Extent size;
  int channels = 1;
  Bytes reading_bytes = 0;
  std::optional<WorldGrid> placement;
  /// What stands for 1, as in a picture, where it is one plane of up to 16 unsigned bits.
  float white = 1;
};

/// Takes one row, as columns and channels, and may change it.
using RowSink = std::function<void(std::span<float> row)>;

// These throw InputError.
/// Whether the file can only be read as a raster.
bool holds_raster(const std::filesystem::path& path);
/// The same, or reading it as a picture would drop a band that is no alpha.
bool is_best_read_as_raster(const std::filesystem::path& path);
RasterHeader read_raster_header(const std::filesystem::path& path, int level = 0);
/// Gives the rows of each plane of the window in order, with their values as stored. The file must
/// still have this size and these channels.
void read_raster(const std::filesystem::path& path, int level, Shape shape, const Box& window,
                 const RowSink& take);

/// Labels that were saved with a scale factor come back a little off.
inline float nearly_whole(float value) {
  return std::abs(value - std::rint(value)) < 1e-2F ? std::rint(value) : value;
}

/// In NumPy's terms: 'f', 'i' or 'u', and a size.
struct NumberType {
  char kind = 'f';
  int bytes = 4;
};

/// A raster to write.
struct RasterRows {
  Shape shape;
  NumberType type;
  /// Fills one row, counted through all planes. Rows are asked for in order, perhaps several times
  /// over.
  std::function<void(int row, std::span<float> values)> read;
  std::vector<Color> palette;  ///< For a viewer to show one channel of bytes in.
};

// The result covers the same part of the world as the file `source`, if that is of the same format
// and says where it lies. An existing file is replaced only once the new one is whole. They throw
// RunError, or InputError for the source.
void write_nifti(const std::filesystem::path& path, const RasterRows& rows,
                 const std::filesystem::path& source);
/// In compressed tiles, with a page for each plane.
void write_tiff(const std::filesystem::path& path, const RasterRows& rows,
                const std::filesystem::path& source);

/// The most memory that either takes.
Bytes raster_writing_bytes(Shape shape, NumberType type);

}  // namespace ooc
