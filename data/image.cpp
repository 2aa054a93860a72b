#include "data/image.h"

#include <fmt/format.h>

#include <utility>

#include "base/limits.h"
#include "data/codecs/codecs.h"
#include "ooc/error.h"
#include "platform/file.h"

namespace ooc {
namespace {

bool is_turned(const Image& image) { return image.orientation >= 2 && image.orientation <= 8; }
bool lies_on_its_side(const Image& image) { return is_turned(image) && image.orientation >= 5; }

ImageHeader header_of(const Image& form, Bytes library_bytes) {
  constexpr Bytes kBufferedRows = 64;
  constexpr Bytes kTableBytes = 128 * kKiB;
  if (std::min(form.width, form.height) < 1 ||
      std::max(form.width, form.height) > limits::kDimension) {
    throw codecs::Failure(fmt::format("its sides must be from 1 to {}", limits::kDimension));
  }
  ImageHeader header{{form.height, form.width}, 0, is_turned(form)};
  if (lies_on_its_side(form)) header.size = {form.width, form.height};
  header.decoding_bytes =
      form.byte_count() + std::max<Bytes>(library_bytes, is_turned(form) ? form.byte_count() : 0) +
      kBufferedRows * form.pixel_bytes() * std::max(form.width, header.size.columns) + kTableBytes;
  return header;
}

Image upright(Image stored) {
  if (!is_turned(stored)) return stored;
  const int code = std::exchange(stored.orientation, 1);
  const bool swaps = code >= 5;
  const bool from_right = code == 2 || code == 3 || code == 7 || code == 8;
  const bool from_bottom = code == 3 || code == 4 || code == 6 || code == 7;
  Image image = stored;
  if (swaps) std::swap(image.width, image.height);
  const std::size_t size = image.pixel_bytes();
  for (int row = 0; row < stored.height; ++row) {
    for (int column = 0; column < stored.width; ++column) {
      const std::size_t from = stored.pixel_at(from_bottom ? stored.height - 1 - row : row,
                                               from_right ? stored.width - 1 - column : column);
      const std::size_t to = image.pixel_at(swaps ? column : row, swaps ? row : column);
      std::copy_n(&stored.bytes[from * size], size, &image.bytes[to * size]);
    }
  }
  return image;
}

Image decode_stream(std::FILE* stream, const codecs::Admit& admit) {
  switch (std::ungetc(std::getc(stream), stream)) {
    case 0xff:
      return codecs::decode_jpeg(stream, admit);
    case 0x89:
      return codecs::decode_png(stream, admit);
    case 'I':
    case 'M':
      return codecs::decode_tiff(stream, admit);
    case 'B':
      return codecs::decode_bmp(stream, admit);
    case 'G':
      return codecs::decode_gif(stream, admit);
    case 'P':
      return codecs::decode_pnm(stream, admit);
    case 'R':
      return codecs::decode_webp(stream, admit);
    case EOF:
      throw codecs::Failure("the file is empty");
    default:
      throw codecs::Failure(codecs::kUnknownFormat);
  }
}

}  // namespace

Image decode_image(const std::filesystem::path& path, const HeaderCheck& check) {
  const platform::InputStream stream = platform::open_stream(path);
  try {
    Image image = decode_stream(stream.get(), [&](const Image& form, Bytes library_bytes) {
      return check(header_of(form, library_bytes));
    });
    return image.bytes.empty() ? std::move(image) : upright(std::move(image));
  } catch (const codecs::Failure& failure) {
    throw InputError(fmt::format("{}: cannot read this image ({}). Replace it or remove it.",
                                 path.string(), failure.what()));
  }
}

ImageHeader read_image_header(const std::filesystem::path& path) {
  ImageHeader result;
  decode_image(path, [&](const ImageHeader& header) {
    result = header;
    return false;
  });
  return result;
}

}  // namespace ooc
