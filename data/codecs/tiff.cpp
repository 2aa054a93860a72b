// TIFF files as pictures, and as rasters.
#include <fmt/format.h>

#include <cstring>

#include "data/codecs/rasters.h"
#include "data/codecs/tiff_file.h"
#include "platform/file.h"

namespace ooc::codecs {
namespace {

/// The number that follows `key` in ImageJ's or OME's description, or else 1.
long described_count(const TiffFile& file, const char* key) {
  const std::string text = file.description();
  const std::size_t found = text.find(key);
  return found == std::string::npos ? 1 : std::strtol(&text[found + std::strlen(key)], nullptr, 10);
}

/// Why the file is no picture. Empty if it is one.
std::optional<std::string> unlike_a_picture(const TiffFile& file) {
  if (described_count(file, "\nimages=") > file.size().planes) return "it is a stack";
  if (file.size().planes > 1) return fmt::format("it is a stack of {} pages", file.size().planes);
  if (file.bits() > 16 || file.number_format() != SAMPLEFORMAT_UINT)
    return fmt::format("its {}-bit values are not unsigned integers of up to 16 bits", file.bits());
  const int model = file.color_model();
  if (model == PHOTOMETRIC_SEPARATED && file.channels() == 4) return {};
  const int spare_channels = file.channels() - (model == PHOTOMETRIC_RGB ? 3 : 1);
  if (model > PHOTOMETRIC_PALETTE || spare_channels < 0 || spare_channels > 1)
    return fmt::format("its {} channels are neither grey nor RGB", file.channels());
  return {};
}

/// From the values of `TiffFile::read` to those of an `Image`.
void convert_picture(Image& piece, int color_model) {
  for (std::size_t index = 0; piece.bits == 16 && 2 * index < piece.bytes.size(); ++index) {
    std::uint16_t value = 0;
    std::memcpy(&value, &piece.bytes[2 * index], sizeof value);
    piece.set_value(index, value);
  }
  for (std::size_t pixel = 0; color_model == PHOTOMETRIC_MINISWHITE && pixel < piece.pixels();
       ++pixel)
    piece.set_value(pixel * piece.channels,
                    piece.brightest() - piece.value(pixel * piece.channels));
  if (color_model == PHOTOMETRIC_SEPARATED) convert_from_cmyk(piece, false);
}

class TiffRaster final : public Raster {
 public:
  TiffRaster(const std::filesystem::path& path, int level)
      : stream_(platform::open_stream(path)), file_(stream_.get(), level) {
    const Extent size = file_.size();
    if (file_.is_cut_short()) throw Failure(kCutShort);
    if (described_count(file_, "\nimages=") > size.planes)
      throw Failure("it has fewer pages than its description says; save it as BigTIFF");
    if (size.planes > 1 && std::max(described_count(file_, "\nchannels="),
                                    described_count(file_, "SizeC=\"")) > file_.channels())
      throw Failure("its pages are channels; save the channels as the bands of each page");
    const long moments =
        std::max(described_count(file_, "\nframes="), described_count(file_, "SizeT=\""));
    if (moments > 1 && moments < size.planes)
      throw Failure("it holds a volume for each of several times; save each on its own");
    if (file_.tag<std::uint16_t>(TIFFTAG_ORIENTATION) > ORIENTATION_TOPLEFT)
      throw Failure("its orientation tag turns it; save it upright");
    const int format = file_.number_format();
    if (format > SAMPLEFORMAT_IEEEFP ||
        (format != SAMPLEFORMAT_UINT && file_.bits() < (format == SAMPLEFORMAT_INT ? 8 : 16)))
      throw Failure("its values are not real numbers of a usual type");
    type_ = {format == SAMPLEFORMAT_IEEEFP ? 'f'
             : format == SAMPLEFORMAT_INT  ? 'i'
                                           : 'u',
             ceil_div(file_.bits(), 8)};
    const Bytes row_values = Bytes{1} * size.columns * file_.channels();
    const int block_rows = std::min(file_.block().rows, size.rows);
    header = {
        size, file_.channels(),
        file_.library_bytes() + row_values * (Bytes{1} * type_.bytes * block_rows + sizeof(float)),
        file_.geo_tags().placement()};
    if (size.planes == 1 && type_.kind == 'u' && file_.bits() <= 16)
      header.white = static_cast<float>((1 << file_.bits()) - 1);
  }

  void read(const Box& window, const RowSink& take) override {
    const int block_rows = file_.block().rows;
    std::vector<float> row(static_cast<std::size_t>(window.w.size()) * header.channels);
    std::vector<std::uint8_t> bytes(std::min(block_rows, window.h.size()) * row.size() *
                                    type_.bytes);
    for (int plane = window.d.begin; plane < window.d.end; ++plane) {
      for (int top = window.h.begin / block_rows * block_rows; top < window.h.end;
           top += block_rows) {
        const Range rows = Range{top, top + block_rows}.within(window.h);
        file_.read(plane, rows, window.w, bytes);
        for (int index = 0; index < rows.size(); ++index) {
          to_floats(type_, &bytes[index * row.size() * type_.bytes], row);
          take(row);
        }
      }
    }
  }

 private:
  platform::InputStream stream_;
  TiffFile file_;
  NumberType type_;
};

}  // namespace

void decode_tiff(std::FILE* stream, const Receiver& receiver) {
  TiffFile file(stream, receiver.level);
  if (const auto reason = unlike_a_picture(file))
    throw Failure(*reason + ", so its name must end in .tif");
  Image form{file.size().columns, file.size().rows, file.channels(), file.bits()};
  form.orientation = file.tag<std::uint16_t>(TIFFTAG_ORIENTATION);
  form.is_lossy = file.tag<std::uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG;
  form.placement = file.geo_tags().placement();
  if (file.color_model() == PHOTOMETRIC_PALETTE) form.palette = file.palette();
  const auto portions = receiver.admit(form, file.block(), file.library_bytes());
  if (!portions) return;
  receiver.for_each_piece(form, *portions, [&](Image& piece) {
    file.read(0, {piece.top, piece.top + piece.height}, portions->columns, piece.bytes);
    convert_picture(piece, file.color_model());
  });
}

bool has_band_beside_colors(std::FILE* stream) { return TiffFile(stream, 0).has_unnamed_band(); }

bool is_tiff_picture(std::FILE* stream) { return !unlike_a_picture(TiffFile(stream, 0)); }

std::unique_ptr<Raster> open_tiff_raster(const std::filesystem::path& path, int level) {
  return std::make_unique<TiffRaster>(path, level);
}

}  // namespace ooc::codecs
