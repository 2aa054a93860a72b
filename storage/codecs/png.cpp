// libpng lets an error handler throw instead of jumping, which this one does.
#include <png.h>

#include "storage/codecs/codecs.h"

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

int orientation_of(const PngDecoder& decoder) {
  png_uint_32 size = 0;
  png_bytep bytes = nullptr;
  if (png_get_eXIf_1(decoder.png, decoder.info, &size, &bytes) == 0) return 1;
  std::vector<std::uint8_t> block{'E', 'x', 'i', 'f', 0, 0};
  std::copy_n(bytes, size, std::back_inserter(block));
  return exif_orientation(block).value_or(1);
}

}  // namespace

Image decode_png(std::FILE* stream, const Admit& admit) {
  const PngDecoder decoder;
  png_structp png = decoder.png;
  png_infop info = decoder.info;
  if (info == nullptr) throw std::bad_alloc();
  png_init_io(png, stream);
  // Text and profiles would be unpacked outside the budget.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT,
                              reinterpret_cast<png_const_bytep>("eXIf"), 1);
  png_read_info(png, info);
  Image image{static_cast<int>(png_get_image_width(png, info)),
              static_cast<int>(png_get_image_height(png, info))};
  image.bits = png_get_bit_depth(png, info);
  image.channels = png_get_channels(png, info);
  image.orientation = orientation_of(decoder);
  if (!admit(image, 0)) return image;
  if (png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE) {
    png_colorp entries = nullptr;
    int count = 0;
    png_get_PLTE(png, info, &entries, &count);
    image.palette.resize(count);
    for (int i = 0; i < count; ++i) {
      image.palette[i] = {entries[i].red, entries[i].green, entries[i].blue};
    }
  }
  png_set_packing(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  const std::size_t row_bytes = png_get_rowbytes(png, info);
  image.bytes.resize(row_bytes * image.height);
  for (int pass = 0; pass < passes; ++pass) {
    for (int row = 0; row < image.height; ++row) {
      png_read_row(png, &image.bytes[row * row_bytes], nullptr);
    }
  }
  return image;
}

}  // namespace ooc::codecs
