// The libraries that read every kind of BMP drop a palette's indices, which are a mask's labels, or
// bring tens of megabytes of other codecs with them.
#include <fmt/format.h>

#include <bit>

#include "base/limits.h"
#include "data/codecs/codecs.h"

namespace ooc::codecs {
namespace {

enum class Packing : std::uint32_t { plain, runs_of_bytes, runs_of_nibbles, bit_fields };

template <class T>
T read_number(std::FILE* stream) {
  T number = 0;
  read_exactly(stream, std::as_writable_bytes(std::span(&number, 1)));
  return number;
}

struct BmpHeader {
  explicit BmpHeader(std::FILE* stream) {
    constexpr std::uint32_t kOldestBytes = 12;
    constexpr std::uint32_t kUsualBytes = 40;
    constexpr long kFileHeaderBytes = 14;
    if (read_number<std::uint16_t>(stream) != ('B' | 'M' << 8)) throw Failure(kUnknownFormat);
    seek(stream, kFileHeaderBytes - 4);
    pixels_offset = read_number<std::uint32_t>(stream);
    const auto bytes = read_number<std::uint32_t>(stream);
    const bool is_oldest = bytes == kOldestBytes;
    if (!is_oldest && bytes < kUsualBytes) throw Failure("its header is damaged");
    width = is_oldest ? read_number<std::uint16_t>(stream) : read_number<std::int32_t>(stream);
    height = is_oldest ? read_number<std::uint16_t>(stream) : read_number<std::int32_t>(stream);
    read_number<std::uint16_t>(stream);  // Planes.
    bits = read_number<std::uint16_t>(stream);
    palette_offset = kFileHeaderBytes + bytes;
    color_bytes = is_oldest ? 3 : 4;
    if (!is_oldest) {
      packing = static_cast<Packing>(read_number<std::uint32_t>(stream));
      seek(stream, kFileHeaderBytes + 32);
      colors = read_number<std::uint32_t>(stream);
    }
    if (bits == 16) masks = {0x7c00, 0x03e0, 0x001f};
    if (packing == Packing::bit_fields) {
      seek(stream, kFileHeaderBytes + kUsualBytes);
      for (std::uint32_t& mask : masks) mask = read_number<std::uint32_t>(stream);
    }
    if (!is_known()) {
      throw Failure(fmt::format("a BMP of {} bits a pixel with compression {} is not read", bits,
                                static_cast<std::uint32_t>(packing)));
    }
  }

  [[nodiscard]] bool is_known() const {
    if (packing == Packing::runs_of_bytes) return bits == 8;
    if (packing == Packing::runs_of_nibbles) return bits == 4;
    if (bits == 16 || bits == 24 || bits == 32) {
      return packing <= Packing::bit_fields && std::ranges::count(masks, 0) == 0;
    }
    return packing == Packing::plain && bits <= 8 && std::has_single_bit(bits);
  }

  std::int64_t width = 0;
  std::int64_t height = 0;  ///< Negative for rows from top to bottom.
  unsigned bits = 0;
  Packing packing = Packing::plain;
  std::array<std::uint32_t, 3> masks{0xff0000, 0x00ff00, 0x0000ff};
  std::uint32_t colors = 0;  ///< 0 for as many as the bits can tell apart.
  int color_bytes = 0;
  long palette_offset = 0;
  long pixels_offset = 0;
};

std::vector<Color> read_bmp_palette(std::FILE* stream, const BmpHeader& header) {
  const std::uint32_t most = 1U << header.bits;
  std::vector<Color> palette(header.colors == 0 ? most : std::min(header.colors, most));
  seek(stream, header.palette_offset);
  for (Color& color : palette) {
    std::array<std::uint8_t, 4> stored{};
    read_exactly(stream, std::as_writable_bytes(std::span(stored).first(header.color_bytes)));
    color = {stored[2], stored[1], stored[0]};
  }
  return palette;
}

std::uint8_t* start_of_row(Image& image, const BmpHeader& header, int stored_row) {
  const int row = header.height < 0 ? stored_row : image.height - 1 - stored_row;
  return &image.bytes[image.pixel_at(row, 0) * image.channels];
}

/// A field's largest value is white.
std::uint8_t level_in(std::uint32_t pixel, std::uint32_t mask) {
  const int shift = std::countr_zero(mask);
  const std::uint64_t value = (pixel & mask) >> shift;
  return mask >> shift == kWhite ? value : value * kWhite / (mask >> shift);
}

void read_plain_rows(std::FILE* stream, const BmpHeader& header, Image& image) {
  const auto row_bytes = ceil_div<Bytes>(Bytes{header.bits} * image.width, 8);
  std::vector<std::uint8_t> stored(align_up(row_bytes, 4));
  for (int row = 0; row < image.height; ++row) {
    // Some programs leave out the last row's padding.
    const Bytes count = row + 1 < image.height ? stored.size() : row_bytes;
    read_exactly(stream, std::as_writable_bytes(std::span(stored).first(count)));
    std::uint8_t* value = start_of_row(image, header, row);
    for (Bytes bit = 0; bit < Bytes{header.bits} * image.width; bit += header.bits) {
      if (header.bits <= 8) {
        *value++ = stored[bit / 8] >> (8 - header.bits - bit % 8) & ((1U << header.bits) - 1);
        continue;
      }
      std::uint32_t pixel = 0;
      for (unsigned byte = 0; byte < header.bits / 8; ++byte) {
        pixel |= std::uint32_t{stored[bit / 8 + byte]} << 8 * byte;
      }
      for (const std::uint32_t mask : header.masks) *value++ = level_in(pixel, mask);
    }
  }
}

/// Pixels that the runs skip keep the index 0.
void read_runs(std::FILE* stream, const BmpHeader& header, Image& image) {
  enum Escape { kEndOfRow, kEndOfImage, kJump };
  const auto next = [&] { return int{read_number<std::uint8_t>(stream)}; };
  const int per_byte = header.bits == 4 ? 2 : 1;
  int row = 0;
  int column = 0;
  const auto put = [&](int byte, int place) {
    const int index = byte >> (per_byte - 1 - place % per_byte) * 4 & ((1 << header.bits) - 1);
    if (column < image.width) start_of_row(image, header, row)[column++] = index;
  };
  const auto put_plain = [&](int count) {
    for (int place = 0, byte = 0; place < count; ++place) {
      if (place % per_byte == 0) byte = next();
      put(byte, place);
    }
    if (ceil_div(count, per_byte) % 2 == 1) next();
  };
  while (row < image.height && (row + 1 < image.height || column < image.width)) {
    const int count = next();
    const int code = next();
    if (count > 0) {
      for (int place = 0; place < count; ++place) put(code, place);
    } else if (code == kEndOfImage) {
      return;
    } else if (code == kEndOfRow) {
      ++row;
      column = 0;
    } else if (code == kJump) {
      column = std::min(column + next(), image.width);
      row += next();
    } else {
      put_plain(code);
    }
  }
}

}  // namespace

Image decode_bmp(std::FILE* stream, const Admit& admit) {
  const BmpHeader header(stream);
  const auto side = [](std::int64_t size) {
    return static_cast<int>(std::min<std::int64_t>(size, limits::kDimension + 1));
  };
  Image image{side(header.width), side(std::abs(header.height)), header.bits > 8 ? 3 : 1};
  if (!admit(image, 0)) return image;
  if (header.bits <= 8) image.palette = read_bmp_palette(stream, header);
  image.bytes.resize(image.byte_count());
  // Some programs point at the palette, or at nothing.
  if (header.pixels_offset > header.palette_offset || header.bits > 8) {
    seek(stream, std::max(header.pixels_offset, header.palette_offset));
  }
  const bool has_runs =
      header.packing == Packing::runs_of_bytes || header.packing == Packing::runs_of_nibbles;
  has_runs ? read_runs(stream, header, image) : read_plain_rows(stream, header, image);
  return image;
}

}  // namespace ooc::codecs
