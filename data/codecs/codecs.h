// One decoder for each image format, over that format's own library where it has one.
#pragma once

#include <cstdio>
#include <span>
#include <stdexcept>

#include "data/image.h"

namespace ooc::codecs {

/// Completes "cannot read this image (...)".
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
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
Image decode_jpeg(std::FILE* stream, const Admit& admit);
Image decode_png(std::FILE* stream, const Admit& admit);
Image decode_pnm(std::FILE* stream, const Admit& admit);
Image decode_tiff(std::FILE* stream, const Admit& admit);
Image decode_webp(std::FILE* stream, const Admit& admit);

/// Turns four channels of ink into RGB, with no colour profile, as Pillow does. A JPEG stores the
/// light that each ink leaves.
void convert_from_cmyk(Image& image, bool stores_light);

/// Of a block that may start with "Exif". Empty if it names none.
std::optional<int> exif_orientation(std::span<const std::uint8_t> block);

}  // namespace ooc::codecs
