#include <fmt/format.h>

#include "base/file_names.h"
#include "data/codecs/rasters.h"
#include "data/codecs/tiff_file.h"
#include "ooc/error.h"
#include "platform/file.h"

namespace ooc {
namespace {

using codecs::GeoTags;

constexpr int kTileSide = 256;

/// Those of the source, for the same area at this size.
GeoTags geo_tags_like(const std::filesystem::path& source, Extent size) {
  if (!names_tiff(source)) return {};
  const platform::InputStream stream = platform::open_stream(source);
  try {
    const codecs::TiffFile file(stream.get(), 0);
    return file.geo_tags().coarsened(1.0 * file.size().rows / size.rows,
                                     1.0 * file.size().columns / size.columns);
  } catch (const codecs::Failure&) {
    return {};  // Only its name is a TIFF file's.
  }
}

void set_geo_tags(TIFF* tiff, const GeoTags& tags) {
  const auto set = [&](std::uint32_t number, TIFFDataType type, const auto& values) {
    if (values.empty()) return;
    static std::string name = "GeoTIFF";
    const TIFFFieldInfo field{number, TIFF_VARIABLE2, TIFF_VARIABLE2, type, FIELD_CUSTOM, 1,
                              1,      name.data()};
    TIFFMergeFieldInfo(tiff, &field, 1);
    TIFFSetField(tiff, number, static_cast<std::uint32_t>(values.size()), values.data());
  };
  set(GeoTags::kScale, TIFF_DOUBLE, tags.scale);
  set(GeoTags::kTiePoints, TIFF_DOUBLE, tags.tie_points);
  set(GeoTags::kMatrix, TIFF_DOUBLE, tags.matrix);
  set(GeoTags::kKeys, TIFF_SHORT, tags.keys);
  set(GeoTags::kNumbers, TIFF_DOUBLE, tags.numbers);
  set(GeoTags::kText, TIFF_ASCII, tags.text);
}

void set_palette(TIFF* tiff, std::span<const Color> palette) {
  std::array<std::array<std::uint16_t, kWhite + 1>, 3> levels{};
  for (std::size_t index = 0; index < palette.size(); ++index) {
    for (std::size_t c = 0; c < levels.size(); ++c) levels[c][index] = palette[index][c] * 0x101;
  }
  TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_PALETTE);
  TIFFSetField(tiff, TIFFTAG_COLORMAP, levels[0].data(), levels[1].data(), levels[2].data());
}

void describe_page(TIFF* tiff, const RasterRows& rows) {
  const Shape shape = rows.shape;
  const bool is_rgb = shape.c == 3 && rows.type.kind == 'u';
  for (const auto& [tag, value] : std::initializer_list<std::pair<int, int>>{
           {TIFFTAG_IMAGEWIDTH, shape.w},
           {TIFFTAG_IMAGELENGTH, shape.h},
           {TIFFTAG_TILEWIDTH, kTileSide},
           {TIFFTAG_TILELENGTH, kTileSide},
           {TIFFTAG_SAMPLESPERPIXEL, shape.c},
           {TIFFTAG_BITSPERSAMPLE, 8 * rows.type.bytes},
           {TIFFTAG_SAMPLEFORMAT, rows.type.kind == 'f' ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT},
           {TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG},
           {TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE},
           {TIFFTAG_PHOTOMETRIC, is_rgb ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK}}) {
    TIFFSetField(tiff, tag, value);
  }
  if (!rows.palette.empty()) set_palette(tiff, rows.palette);
  const std::vector<std::uint16_t> bands(is_rgb ? 0 : shape.c - 1, EXTRASAMPLE_UNSPECIFIED);
  if (!bands.empty())
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, static_cast<int>(bands.size()), bands.data());
}

/// Returns false if it fails.
bool write_tiles(TIFF* tiff, const RasterRows& rows, int plane) {
  const Shape shape = rows.shape;
  const std::size_t tile_row = static_cast<std::size_t>(kTileSide) * shape.c;
  const std::size_t tile_bytes = kTileSide * tile_row * rows.type.bytes;
  const int across = ceil_div(shape.w, kTileSide);
  std::vector<float> row(across * tile_row);
  std::vector<std::uint8_t> tiles(across * tile_bytes);
  for (int top = 0; top < shape.h; top += kTileSide) {
    std::ranges::fill(tiles, 0);
    for (int h = 0; h < std::min(kTileSide, shape.h - top); ++h) {
      rows.read(plane * shape.h + top + h, std::span(row).first(Strides::dense(shape).h));
      for (int tile = 0; tile < across; ++tile) {
        codecs::from_floats(rows.type, std::span(row).subspan(tile * tile_row, tile_row),
                            &tiles[tile * tile_bytes + h * tile_row * rows.type.bytes]);
      }
    }
    for (int tile = 0; tile < across; ++tile) {
      if (TIFFWriteTile(tiff, &tiles[tile * tile_bytes], tile * kTileSide, top, 0, 0) < 0)
        return false;
    }
  }
  return TIFFWriteDirectory(tiff) != 0;
}

}  // namespace

void write_tiff(const std::filesystem::path& path, const RasterRows& rows,
                const std::filesystem::path& source) {
  const GeoTags geo_tags = geo_tags_like(source, Extent::of(rows.shape));
  platform::ReplacementFile output(path);
  codecs::capture_tiff_messages();
  const bool is_big = Bytes{1} * rows.shape.elements() * rows.type.bytes > 2 * kGiB;
  codecs::OwnedTiff tiff(TIFFOpen(output.temporary().c_str(), is_big ? "w8" : "w"), TIFFClose);
  for (int plane = 0; plane < rows.shape.d; ++plane) {
    if (tiff) describe_page(tiff.get(), rows);
    if (tiff && plane == 0) set_geo_tags(tiff.get(), geo_tags);
    if (!tiff || !write_tiles(tiff.get(), rows, plane))
      throw RunError(fmt::format("{}: cannot write this image ({}). Is the disk full?",
                                 path.string(), codecs::last_tiff_error()));
  }
  tiff.reset();
  output.commit();
}

Bytes raster_writing_bytes(Shape shape, NumberType type) {
  constexpr Bytes kCompressorBytes = kMiB;
  const Bytes row_values = Bytes{1} * (shape.w + 3 * kTileSide) * shape.c;
  return kCompressorBytes + row_values * (Bytes{1} * kTileSide * type.bytes + 2 * sizeof(float));
}

}  // namespace ooc
