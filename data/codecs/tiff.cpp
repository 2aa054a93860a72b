#include <fmt/format.h>
#include <tiffio.h>

#include <cstring>
#include <memory>
#include <mutex>

#include "base/limits.h"
#include "data/codecs/codecs.h"

namespace ooc::codecs {
namespace {

thread_local std::array<char, 256> last_tiff_error{};

/// libtiff's handlers are for the whole process, and by default they print.
void capture_tiff_errors() {
  TIFFSetWarningHandler(nullptr);
  TIFFSetErrorHandler([](const char*, const char* format, va_list values) {
    static_cast<void>(
        std::vsnprintf(last_tiff_error.data(), last_tiff_error.size(), format, values));
  });
}

using OwnedTiff = std::unique_ptr<TIFF, void (*)(TIFF*)>;

OwnedTiff open_tiff(std::FILE* stream) {
  static std::once_flag once;
  std::call_once(once, capture_tiff_errors);
  const auto read = [](thandle_t file, void* bytes, tmsize_t count) {
    return static_cast<tmsize_t>(std::fread(bytes, 1, count, static_cast<std::FILE*>(file)));
  };
  static constexpr auto kSeek = [](thandle_t file, toff_t offset, int origin) -> toff_t {
    auto* const open = static_cast<std::FILE*>(file);
    return std::fseek(open, static_cast<long>(offset), origin) == 0 ? std::ftell(open) : -1;
  };
  const auto size = [](thandle_t file) { return kSeek(file, 0, SEEK_END); };
  OwnedTiff tiff(TIFFClientOpen(
                     "TIFF", "rm", stream, read, read, kSeek, [](thandle_t) { return 0; }, size,
                     nullptr, nullptr),
                 TIFFClose);
  if (!tiff) throw Failure(last_tiff_error.data());
  return tiff;
}

template <class T>
T tag_of(TIFF* tiff, std::uint32_t tag) {
  T value = 0;
  TIFFGetFieldDefaulted(tiff, tag, &value);
  return value;
}

int size_tag_of(TIFF* tiff, std::uint32_t tag) {
  return static_cast<int>(
      std::min<std::uint32_t>(tag_of<std::uint32_t>(tiff, tag), limits::kDimension + 1));
}

/// Other pages may be smaller previews, but one of the same size would be left out without a word.
void refuse_stack(TIFF* tiff) {
  const int width = size_tag_of(tiff, TIFFTAG_IMAGEWIDTH);
  if (TIFFLastDirectory(tiff) != 0) return;
  if (TIFFReadDirectory(tiff) != 0 && size_tag_of(tiff, TIFFTAG_IMAGEWIDTH) == width &&
      tag_of<std::uint32_t>(tiff, TIFFTAG_SUBFILETYPE) != FILETYPE_MASK) {
    throw Failure("it is a stack of pages, each of which needs a file of its own");
  }
  if (TIFFSetDirectory(tiff, 0) == 0) throw Failure(last_tiff_error.data());
}

std::vector<Color> palette_of(TIFF* tiff, int bits) {
  std::uint16_t* red = nullptr;
  std::uint16_t* green = nullptr;
  std::uint16_t* blue = nullptr;
  if (bits > 8 || TIFFGetField(tiff, TIFFTAG_COLORMAP, &red, &green, &blue) == 0) {
    throw Failure("its palette is missing, or has over 256 colours");
  }
  std::vector<Color> palette(1U << bits);
  for (std::size_t i = 0; i < palette.size(); ++i)
    palette[i] = {red[i] >> 8, green[i] >> 8, blue[i] >> 8};
  return palette;
}

Image form_of(TIFF* tiff) {
  Image image{size_tag_of(tiff, TIFFTAG_IMAGEWIDTH), size_tag_of(tiff, TIFFTAG_IMAGELENGTH),
              tag_of<std::uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL),
              tag_of<std::uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE)};
  image.orientation = tag_of<std::uint16_t>(tiff, TIFFTAG_ORIENTATION);
  image.is_lossy = tag_of<std::uint16_t>(tiff, TIFFTAG_COMPRESSION) == COMPRESSION_JPEG;
  if (image.bits == 0 || 16 % image.bits != 0 ||
      tag_of<std::uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_UINT) {
    throw Failure(
        fmt::format("its {}-bit values are not unsigned integers of 1, 2, 4, 8 or 16 bits; .npy "
                    "takes any numbers",
                    image.bits));
  }
  auto model = tag_of<std::uint16_t>(tiff, TIFFTAG_PHOTOMETRIC);
  if (model == PHOTOMETRIC_YCBCR && image.is_lossy) {
    TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    model = PHOTOMETRIC_RGB;
  }
  if (model == PHOTOMETRIC_SEPARATED && image.channels == 4) return image;
  const int spare_channels = image.channels - (model == PHOTOMETRIC_RGB ? 3 : 1);
  if (model > PHOTOMETRIC_PALETTE || spare_channels < 0 || spare_channels > 1) {
    throw Failure(fmt::format("its {} channels are neither grey nor RGB; .npy takes any channels",
                              image.channels));
  }
  if (model == PHOTOMETRIC_PALETTE) image.palette = palette_of(tiff, image.bits);
  return image;
}

/// The strips or tiles of a page.
class TiffBlocks {
 public:
  TiffBlocks(TIFF* tiff, const Image& form)
      : tiff_(tiff),
        is_tiled_(TIFFIsTiled(tiff) != 0),
        size_(is_tiled_ ? Extent{size_tag_of(tiff, TIFFTAG_TILELENGTH),
                                 size_tag_of(tiff, TIFFTAG_TILEWIDTH)}
                        : Extent{std::min(size_tag_of(tiff, TIFFTAG_ROWSPERSTRIP), form.height),
                                 form.width}),
        channels_(tag_of<std::uint16_t>(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE
                      ? 1
                      : form.channels),
        row_bytes_(ceil_div<Bytes>(Bytes{1} * size_.columns * channels_ * form.bits, 8)),
        inverts_(tag_of<std::uint16_t>(tiff, TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_MINISWHITE) {
    if (bytes() == 0) throw Failure("it has no pixels");
  }

  [[nodiscard]] Bytes bytes() const { return row_bytes_ * size_.rows; }

  void read_into(Image& image) const {
    std::vector<std::uint8_t> block(bytes());
    for (int c = 0; c < image.channels; c += channels_) {
      for (int top = 0; top < image.height; top += size_.rows) {
        for (int left = 0; left < image.width; left += size_.columns) {
          const Box box =
              Box{{0, 1}, {top, top + size_.rows}, {left, left + size_.columns}, {c, c + channels_}}
                  .within(Box::of({1, image.height, image.width, image.channels}));
          decode(box, block);
          unpack(block, box, image);
        }
      }
    }
  }

 private:
  void decode(const Box& box, std::span<std::uint8_t> block) const {
    const auto size = static_cast<tmsize_t>(block.size());
    const tmsize_t count =
        is_tiled_ ? TIFFReadEncodedTile(
                        tiff_, TIFFComputeTile(tiff_, box.w.begin, box.h.begin, 0, box.c.begin),
                        block.data(), size)
                  : TIFFReadEncodedStrip(tiff_, TIFFComputeStrip(tiff_, box.h.begin, box.c.begin),
                                         block.data(), size);
    if (count < static_cast<tmsize_t>(row_bytes_) * box.h.size())
      throw Failure(last_tiff_error.data());
  }

  void unpack(std::span<const std::uint8_t> block, const Box& box, Image& image) const {
    const int largest = (1 << image.bits) - 1;
    for (int h = box.h.begin; h < box.h.end; ++h) {
      const std::uint8_t* row = &block[(h - box.h.begin) * row_bytes_];
      std::size_t bit = 0;
      for (int w = box.w.begin; w < box.w.end; ++w) {
        for (int c = box.c.begin; c < box.c.end; ++c, bit += image.bits) {
          std::uint16_t value = 0;
          if (image.bits == 16) {
            std::memcpy(&value, row + bit / 8, sizeof value);
          } else {
            value = row[bit / 8] >> (8 - image.bits - bit % 8) & largest;
          }
          image.set_value(image.pixel_at(h, w) * image.channels + c,
                          inverts_ && c == 0 ? largest - value : value);
        }
      }
    }
  }

  TIFF* tiff_;
  bool is_tiled_;
  Extent size_;
  int channels_;
  Bytes row_bytes_;
  bool inverts_;
};

}  // namespace

Image decode_tiff(std::FILE* stream, const Admit& admit) {
  const OwnedTiff tiff = open_tiff(stream);
  refuse_stack(tiff.get());
  Image image = form_of(tiff.get());
  const TiffBlocks blocks(tiff.get(), image);
  // A block is held both packed and unpacked, and packing can make it larger.
  if (!admit(image, 3 * blocks.bytes())) return image;
  image.bytes.resize(image.byte_count());
  blocks.read_into(image);
  if (tag_of<std::uint16_t>(tiff.get(), TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_SEPARATED) {
    convert_from_cmyk(image, false);
  }
  return image;
}

}  // namespace ooc::codecs
