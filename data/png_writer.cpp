// libpng lets its callbacks throw instead of jumping, which these do.
#include "data/png_writer.h"

#include <leptonica/allheaders.h>
#include <png.h>

#include <memory>

#include "ooc/error.h"
#include "platform/file.h"

namespace ooc {
namespace {

struct PngEncoder {
  explicit PngEncoder(const std::filesystem::path& path) : name(path.string()), output(path) {
    if (info == nullptr) throw std::bad_alloc();
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_write_fn(png, this, append, [](png_structp) {});
  }
  PngEncoder(const PngEncoder&) = delete;
  PngEncoder& operator=(const PngEncoder&) = delete;
  ~PngEncoder() { png_destroy_write_struct(&png, &info); }

  static void append(png_structp png, png_bytep bytes, std::size_t count) {
    auto& self = *static_cast<PngEncoder*>(png_get_io_ptr(png));
    self.output.file().write(self.size, std::as_bytes(std::span(bytes, count)));
    self.size += count;
  }
  [[noreturn]] static void fail(png_structp png, png_const_charp message) {
    throw RunError(*static_cast<std::string*>(png_get_error_ptr(png)) +
                   ": cannot write this image: " + message);
  }

  std::string name;
  platform::ReplacementFile output;
  Bytes size = 0;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &name, fail,
                                            [](png_structp, png_const_charp) {});
  png_infop info = png_create_info_struct(png);
};

}  // namespace

void write_png_rows(const std::filesystem::path& path, const Image& form, const PaintRow& paint) {
  PngEncoder encoder(path);
  int type = form.channels == 3 ? PNG_COLOR_TYPE_RGB : PNG_COLOR_TYPE_GRAY;
  if (!form.palette.empty()) type = PNG_COLOR_TYPE_PALETTE;
  png_set_IHDR(encoder.png, encoder.info, form.width, form.height, form.bits, type,
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  if (!form.palette.empty()) {
    std::vector<png_color> entries;
    entries.reserve(form.palette.size());
    for (const Color& color : form.palette) {
      entries.push_back({static_cast<png_byte>(color[0]), static_cast<png_byte>(color[1]),
                         static_cast<png_byte>(color[2])});
    }
    png_set_PLTE(encoder.png, encoder.info, entries.data(), static_cast<int>(entries.size()));
  }
  png_write_info(encoder.png, encoder.info);
  std::vector<std::uint8_t> bytes(png_get_rowbytes(encoder.png, encoder.info));
  for (int row = 0; row < form.height; ++row) {
    paint(row, bytes);
    png_write_row(encoder.png, bytes.data());
  }
  png_write_end(encoder.png, nullptr);
  encoder.output.commit();
}

std::string png_data_url(const Image& image) {
  png_image form{.version = PNG_IMAGE_VERSION,
                 .width = static_cast<png_uint_32>(image.width),
                 .height = static_cast<png_uint_32>(image.height),
                 .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(form);
  std::vector<std::uint8_t> file(size);
  if (png_image_write_to_memory(&form, file.data(), &size, 0, image.bytes.data(), 0, nullptr) ==
      0) {
    throw RunError(std::string("cannot encode a picture: ") + form.message);
  }
  int length = 0;
  const std::unique_ptr<char, void (*)(void*)> text(
      encodeBase64(file.data(), static_cast<int>(size), &length), lept_free);
  if (!text) throw std::bad_alloc();
  std::string url = "data:image/png;base64," + std::string(text.get(), length);
  std::erase(url, '\n');
  return url;
}

Bytes png_writing_bytes(int width) {
  constexpr Bytes kCompressorBytes = 320 * kKiB;
  constexpr Bytes kColumnBytes = Bytes{5} * 6;  // Five rows, of at most 16-bit RGB.
  return kCompressorBytes + kColumnBytes * width;
}

}  // namespace ooc
