#include <leptonica/allheaders.h>

#include <cstring>
#include <memory>

#include "graph/limits.h"
#include "storage/codecs/codecs.h"

namespace ooc::codecs {
namespace {

struct BmpHeader {
  std::uint32_t pixels_offset;
  std::uint32_t header_bytes;
  std::int32_t width;
  std::int32_t height;  // Negative for rows from top to bottom.
  std::uint16_t planes;
  std::uint16_t pixel_bits;
  std::uint32_t compression;
};

/// Leptonica gives the size only once it has decoded all pixels.
BmpHeader read_bmp_header(std::FILE* stream) {
  constexpr long kHeaderOffset = 10;
  BmpHeader header{};
  if (std::fseek(stream, kHeaderOffset, SEEK_SET) != 0 ||
      std::fread(&header, sizeof header, 1, stream) != 1) {
    throw Failure("it is cut short");
  }
  if (header.header_bytes < sizeof header || header.compression != 0 || header.pixel_bits == 16) {
    throw Failure("this kind of BMP is not read; save it uncompressed, with 8 or 24 bits a pixel");
  }
  return header;
}

/// Blue, green, red and a spare byte, which Leptonica 1.82 takes in another order.
void read_four_byte_pixels(std::FILE* stream, const BmpHeader& header, Image& image) {
  std::vector<std::array<std::uint8_t, 4>> stored(image.width);
  for (int row = 0; row < image.height; ++row) {
    const long stored_row = header.height < 0 ? row : image.height - 1 - row;
    if (std::fseek(stream, header.pixels_offset + stored_row * image.width * 4, SEEK_SET) != 0 ||
        std::fread(stored.data(), 4, stored.size(), stream) != stored.size()) {
      throw Failure("it is cut short");
    }
    for (const auto& pixel : stored)
      image.bytes.insert(image.bytes.end(), {pixel[2], pixel[1], pixel[0]});
  }
}

std::vector<Color> bmp_palette(PIX* pixels) {
  PIXCMAP* map = pixGetColormap(pixels);
  // Leptonica drops a palette of black and white, and then keeps black as 1.
  if (map == nullptr && pixGetDepth(pixels) == 1) return {{kWhite, kWhite, kWhite}, {0, 0, 0}};
  std::vector<Color> palette(map == nullptr ? 0 : pixcmapGetCount(map));
  for (int index = 0; Color & color : palette) {
    pixcmapGetColor(map, index++, color.data(), &color[1], &color[2]);
  }
  return palette;
}

}  // namespace

Image decode_bmp(std::FILE* stream, const Admit& admit) {
  [[maybe_unused]] static const int silenced = setMsgSeverity(L_SEVERITY_NONE);
  const BmpHeader header = read_bmp_header(stream);
  const auto rows =
      std::min<std::int64_t>(std::abs(std::int64_t{header.height}), limits::kDimension + 1);
  Image image{header.width, static_cast<int>(rows), header.pixel_bits > 8 ? 3 : 1};
  // Leptonica holds the file, and its own pixels twice, at up to 4 bytes each.
  if (!admit(image, 12 * image.pixels())) return image;
  if (header.pixel_bits == 32) {
    read_four_byte_pixels(stream, header, image);
    return image;
  }
  std::rewind(stream);
  const std::unique_ptr<PIX, void (*)(PIX*)> pixels(pixReadStreamBmp(stream),
                                                    [](PIX* held) { pixDestroy(&held); });
  if (!pixels) throw Failure("it is damaged or cut short");
  image.palette = bmp_palette(pixels.get());
  image.bytes.reserve(image.byte_count());
  for (int row = 0; row < image.height; ++row) {
    for (int column = 0; column < image.width; ++column) {
      l_uint32 value = 0;
      pixGetPixel(pixels.get(), column, row, &value);
      for (int c = 0; c < image.channels; ++c) {
        image.bytes.push_back(image.channels == 1 ? value : value >> (L_RED_SHIFT - 8 * c));
      }
    }
  }
  return image;
}

}  // namespace ooc::codecs
