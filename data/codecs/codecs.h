// One decoder for each image format, over that format's own library where it has one.
#pragma once

#include <cstdio>
#include <span>
#include <stdexcept>
#include <string>

#include "data/image.h"

namespace ooc::codecs {

/// Completes "cannot read this image (...)".
struct Failure : std::runtime_error {
  explicit Failure(const std::string& cause, const char* fix = "Replace it or remove it")
      : std::runtime_error(cause), fix(fix) {}

  const char* fix;
};

inline constexpr const char* kCutShort = "it is cut short";
inline constexpr const char* kUnknownFormat =
    "it is not JPEG, PNG, TIFF, WebP, BMP, GIF, PPM, PGM or PBM";

inline void read_exactly(std::FILE* stream, std::span<std::byte> bytes) {
  if (std::fread(bytes.data(), 1, bytes.size(), stream) != bytes.size()) throw Failure(kCutShort);
}

inline void seek(std::FILE* stream, long offset) {
  if (std::fseek(stream, offset, SEEK_SET) != 0) throw Failure(kCutShort);
}

/// Sees the image before it has pixels, and the memory that the library needs beside them. It may
/// throw, or return false to read no more.
using Admit = std::function<bool(const Image& form, Bytes library_bytes)>;

Image decode_bmp(std::FILE* stream, const Admit& admit);
Image decode_gif(std::FILE* stream, const Admit& admit);
Image decode_pnm(std::FILE* stream, const Admit& admit);
Image decode_webp(std::FILE* stream, const Admit& admit);

/// The part of an image to decode, and how much of it at a time.
struct Portions {
  Range rows;
  Range columns;  ///< All of them, unless the format's blocks are narrower than the image.
  int rows_at_once = 0;
};

/// For the formats that can be decoded in pieces.
struct Receiver {
  int level = 0;
  /// As `Admit`. `block` is the least that can be decoded at once.
  std::function<std::optional<Portions>(const Image& form, Extent block, Bytes library_bytes)>
      admit;
  PieceSink take;

  /// `fill` gets each piece with room for its pixels.
  void for_each_piece(const Image& form, const Portions& portions,
                      const std::function<void(Image&)>& fill) const {
    for (int top = portions.rows.begin; top < portions.rows.end; top += portions.rows_at_once) {
      Image piece = form;
      piece.top = top;
      piece.left = portions.columns.begin;
      piece.height = std::min(portions.rows_at_once, portions.rows.end - top);
      piece.width = portions.columns.size();
      piece.bytes.resize(piece.byte_count());
      fill(piece);
      if (!take(piece)) return;
    }
  }
};

void decode_jpeg(std::FILE* stream, const Receiver& receiver);
void decode_png(std::FILE* stream, const Receiver& receiver);
void decode_tiff(std::FILE* stream, const Receiver& receiver);

/// A JPEG 2000 codestream of this size, to 8-bit RGB.
void decode_jpeg2000(std::span<const std::uint8_t> stream, Extent size, bool is_ycbcr,
                     std::span<std::uint8_t> rgb);

/// Turns four channels of ink into RGB, with no colour profile, as Pillow does. A JPEG stores the
/// light that each ink leaves.
void convert_from_cmyk(Image& image, bool stores_light);

/// Of a block that may start with "Exif". Empty if it names none.
std::optional<int> exif_orientation(std::span<const std::uint8_t> block);

}  // namespace ooc::codecs
