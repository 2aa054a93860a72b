// The formats of data/raster.h. Reading throws Failure.
#pragma once

#include <memory>

#include "data/codecs/codecs.h"
#include "data/raster.h"

namespace ooc::codecs {

class Raster {
 public:
  virtual ~Raster() = default;
  /// Called at most once.
  virtual void read(const Box& window, const RowSink& take) = 0;

  RasterHeader header;
};

std::unique_ptr<Raster> open_nifti(const std::filesystem::path& path);
std::unique_ptr<Raster> open_tiff_raster(const std::filesystem::path& path, int level);
bool is_tiff_picture(std::FILE* stream);
bool has_band_beside_colors(std::FILE* stream);

/// Both are in this machine's byte order.
void to_floats(NumberType type, const std::uint8_t* bytes, std::span<float> values);
void from_floats(NumberType type, std::span<const float> values, std::uint8_t* bytes);

}  // namespace ooc::codecs
