// Where predictions go: a folder of images or volumes, or one HDF5 file.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "model/network.h"

namespace ooc {

/// The result for one sample, which need not fit in memory.
struct ResultRows {
  Shape shape;
  /// Fills one row, as columns and channels. Rows are asked for in order, perhaps several times
  /// over, and counted through all planes.
  std::function<void(int row, std::span<float> values)> read;
};

/// The same result at another size, by bilinear interpolation.
ResultRows scaled(ResultRows source, Extent size);

/// The most memory that scaling and writing results of at most this shape take.
Bytes result_writing_bytes(Shape result);

/// Used by one thread at a time. Failures throw RunError.
class ResultWriter {
 public:
  virtual ~ResultWriter() = default;

  virtual void write(std::int64_t sample, const ResultRows& result) = 0;
  /// Called once, after the last sample.
  virtual void finish() {}
};

/// The files for one sample's result. The extension of each gives its format.
struct ResultFiles {
  std::vector<std::filesystem::path> paths;
  std::filesystem::path source;  ///< The sample's own, if it has one.
  /// Whether numbers are written as they are, and two classes as 0 and 1, and not as in a picture.
  bool is_raster = false;
};
using ImagePaths = std::function<ResultFiles(std::int64_t sample)>;

/// Whether such an output can be shown as a mask or a picture.
bool is_paintable(const OutputSpec& output, const OutputMeaning& meaning);

std::unique_ptr<ResultWriter> make_image_writer(ImagePaths paths, const OutputMeaning& meaning);

/// The memory that writing such a result as TIFF or NIfTI takes, beyond `result_writing_bytes`.
Bytes raster_result_bytes(Shape result, const OutputMeaning& meaning, bool is_raster);

/// The dataset "output" gets `dims`, and "files" the `files`, if there are any. An existing file is
/// replaced only at `finish`. Throws InputError if the path cannot hold it.
std::unique_ptr<ResultWriter> make_hdf5_writer(const std::filesystem::path& path, const Dims& dims,
                                               std::span<const std::string> files);

}  // namespace ooc
