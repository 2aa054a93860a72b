// One decoder for each image format, each over that format's own library.
#pragma once

#include <cstdio>
#include <span>
#include <stdexcept>

#include "storage/image.h"

namespace ooc::codecs {

/// Completes "cannot read this image (...)".
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Sees the image before it has pixels, and the memory that the library needs beside them. It may
/// throw, or return false to read no more.
using Admit = std::function<bool(const Image& form, Bytes library_bytes)>;

Image decode_bmp(std::FILE* stream, const Admit& admit);
Image decode_gif(std::FILE* stream, const Admit& admit);
Image decode_jpeg(std::FILE* stream, const Admit& admit);
Image decode_png(std::FILE* stream, const Admit& admit);
Image decode_tiff(std::FILE* stream, const Admit& admit);

/// Of a block that starts with "Exif". Empty if it names none.
std::optional<int> exif_orientation(std::span<const std::uint8_t> block);

}  // namespace ooc::codecs
