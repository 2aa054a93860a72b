#pragma once

#include <span>
#include <string>

#include "data/image.h"

namespace ooc {

/// Fills one row, in the form of `Image::bytes`.
using PaintRow = std::function<void(int row, std::span<std::uint8_t> bytes)>;

/// Writes an image of this form, whose own bytes are not used, from top to bottom. An existing file
/// is replaced only once the new one is whole. Throws RunError.
void write_png_rows(const std::filesystem::path& path, const Image& form, const PaintRow& paint);

/// An RGB image as a "data:" URL of a PNG file, for an HTML page to carry.
std::string png_data_url(const Image& image);

/// The most memory that `write_png_rows` takes.
Bytes png_writing_bytes(int width);

}  // namespace ooc
