// libpng lets an error handler throw instead of jumping, which this one does.
#include <png.h>

#include "data/codecs/codecs.h"

namespace ooc::codecs {
namespace {

struct PngDecoder {
  PngDecoder() = default;
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr,
      [](png_structp, png_const_charp message) { throw Failure(message); },
      [](png_structp, png_const_charp) {});
  png_infop info = png_create_info_struct(png);
};

/// libpng would find a chunk that follows the pixels only by decoding them.
int png_orientation(std::FILE* stream) {
  constexpr long kSignatureBytes = 8;
  constexpr long kChecksumBytes = 4;
  constexpr long kMostExifBytes = 64 * kKiB;
  std::array<png_byte, 8> start{};
  for (long offset = kSignatureBytes;;) {
    seek(stream, offset);
    read_exactly(stream, std::as_writable_bytes(std::span(start)));
    const long bytes = png_get_uint_32(start.data());
    const std::string name(start.begin() + 4, start.end());
    if (name == "IEND") return 1;
    if (name == "eXIf") {
      std::vector<std::uint8_t> block(std::min(bytes, kMostExifBytes));
      read_exactly(stream, std::as_writable_bytes(std::span(block)));
      return exif_orientation(block).value_or(1);
    }
    offset += std::ssize(start) + bytes + kChecksumBytes;
    // A file that only lacks its closing chunk has lost nothing.
    seek(stream, offset);
    if (std::getc(stream) == EOF) return 1;
  }
}

}  // namespace

void decode_png(std::FILE* stream, const Receiver& receiver) {
  const PngDecoder decoder;
  png_structp png = decoder.png;
  png_infop info = decoder.info;
  if (info == nullptr) throw std::bad_alloc();
  png_init_io(png, stream);
  // Text and profiles would be unpacked outside the budget.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_read_info(png, info);
  Image image{static_cast<int>(png_get_image_width(png, info)),
              static_cast<int>(png_get_image_height(png, info))};
  image.bits = png_get_bit_depth(png, info);
  image.channels = png_get_channels(png, info);
  const long pixels_offset = std::ftell(stream);
  image.orientation = png_orientation(stream);
  seek(stream, pixels_offset);
  if (png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE) {
    png_colorp entries = nullptr;
    int count = 0;
    png_get_PLTE(png, info, &entries, &count);
    image.palette.resize(count);
    for (int i = 0; i < count; ++i) {
      image.palette[i] = {entries[i].red, entries[i].green, entries[i].blue};
    }
  }
  const bool is_interlaced = png_get_interlace_type(png, info) != PNG_INTERLACE_NONE;
  const auto portions = receiver.admit(image, {is_interlaced ? image.height : 1, image.width}, 0);
  if (!portions) return;
  png_set_packing(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  const std::size_t row_bytes = png_get_rowbytes(png, info);
  for (int row = 0; row < portions->rows.begin; ++row) png_read_row(png, nullptr, nullptr);
  receiver.for_each_piece(image, *portions, [&](Image& piece) {
    for (int pass = 0; pass < passes; ++pass) {
      for (int row = 0; row < piece.height; ++row)
        png_read_row(png, &piece.bytes[row * row_bytes], nullptr);
    }
  });
}

}  // namespace ooc::codecs
