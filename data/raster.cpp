#include "data/raster.h"

#include <fmt/format.h>

#include "base/file_names.h"
#include "base/limits.h"
#include "data/codecs/rasters.h"
#include "ooc/error.h"
#include "platform/file.h"

namespace ooc {
namespace {

template <class Action>
auto naming_the_file(const std::filesystem::path& path, const Action& action) {
  try {
    return action();
  } catch (const codecs::Failure& failure) {
    throw InputError(fmt::format("{}: cannot read this {} ({}). {}.", path.string(),
                                 names_nifti(path) ? "volume" : "image", failure.what(),
                                 failure.fix));
  }
}

std::unique_ptr<codecs::Raster> open_raster(const std::filesystem::path& path, int level) {
  if (!names_nifti(path) && !names_tiff(path)) {
    throw InputError(path.string() +
                     ": this input needs NIfTI or TIFF files, since it is a volume, has other than "
                     "1 or 3 channels, or has such files already. .npy and HDF5 serve too.");
  }
  if (level > 0 && names_nifti(path))
    throw codecs::Failure("only a TIFF file can have levels", R"(Remove the input's "level")");
  auto raster =
      names_nifti(path) ? codecs::open_nifti(path) : codecs::open_tiff_raster(path, level);
  const Extent size = raster->header.size;
  if (1.0 * size.rows * size.columns * size.planes * raster->header.channels >
      limits::kTensorElements)
    throw codecs::Failure("it has more values than the limit of 2^40");
  return raster;
}

}  // namespace

bool holds_raster(const std::filesystem::path& path) {
  if (!names_tiff(path)) return names_nifti(path);
  try {
    return !codecs::is_tiff_picture(platform::open_stream(path).get());
  } catch (const codecs::Failure&) {
    return false;  // It may be a picture of another format, and else reading it says what is wrong.
  }
}

bool is_best_read_as_raster(const std::filesystem::path& path) {
  try {
    return holds_raster(path) ||
           (names_tiff(path) && codecs::has_band_beside_colors(platform::open_stream(path).get()));
  } catch (const codecs::Failure&) {
    return false;
  }
}

RasterHeader read_raster_header(const std::filesystem::path& path, int level) {
  return naming_the_file(path, [&] { return open_raster(path, level)->header; });
}

void read_raster(const std::filesystem::path& path, int level, Shape shape, const Box& window,
                 const RowSink& take) {
  naming_the_file(path, [&] {
    const auto raster = open_raster(path, level);
    if (raster->header.size.with_channels(raster->header.channels) != shape)
      throw InputError(path.string() +
                       ": its size has changed since the run began. Start again, or resume.");
    raster->read(window, take);
  });
}

}  // namespace ooc
