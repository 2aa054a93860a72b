#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "data/world_grid.h"

namespace ooc {

using Color = std::array<int, 3>;

constexpr bool is_grey(const Color& color) { return color[0] == color[1] && color[1] == color[2]; }

inline constexpr int kWhite = 255;  ///< At 8 bits.

/// Pixels as the file has them: all of them, or a piece.
struct Image {
  int width = 0;
  int height = 0;
  int channels = 1;  ///< 3 for RGB, and 1 for grey or for indices into `palette`. Alpha adds one.
  int bits = 8;
  std::vector<Color> palette;
  std::vector<std::uint8_t> bytes;  ///< One per value, or two, high first, at 16 bits.
  bool is_lossy = false;
  int orientation = 1;  ///< EXIF's code. It is 1, for upright, once the image is decoded.
  int top = 0;          ///< Where a piece lies in its image.
  int left = 0;
  std::optional<WorldGrid> placement;

  [[nodiscard]] std::size_t pixels() const { return pixel_at(height, 0); }
  [[nodiscard]] std::size_t pixel_at(int row, int column) const {
    return static_cast<std::size_t>(row) * width + column;
  }
  [[nodiscard]] std::size_t pixel_bytes() const { return bits == 16 ? 2 * channels : channels; }
  [[nodiscard]] std::size_t byte_count() const { return pixels() * pixel_bytes(); }

  [[nodiscard]] int value(std::size_t index) const {
    return bits == 16 ? bytes[2 * index] * 256 + bytes[2 * index + 1] : bytes[index];
  }
  void set_value(std::size_t index, int value) {
    if (bits == 16) bytes[2 * index] = value >> 8;
    bytes[bits == 16 ? 2 * index + 1 : index] = value & kWhite;
  }
  /// With components from 0 to `brightest`. An index past the palette is black.
  [[nodiscard]] Color color(std::size_t pixel) const {
    const std::size_t first = pixel * channels;
    if (channels >= 3) return {value(first), value(first + 1), value(first + 2)};
    const int grey = value(first);
    if (palette.empty()) return {grey, grey, grey};
    return grey < std::ssize(palette) ? palette[grey] : Color{};
  }
  /// The first pixel before `end` that differs from this one, or else `end`.
  [[nodiscard]] std::size_t end_of_run(std::size_t pixel, std::size_t end) const {
    const std::size_t size = pixel_bytes();
    const std::uint8_t* start = bytes.data() + pixel * size;
    return (std::mismatch(start + size, bytes.data() + end * size, start).first - bytes.data()) /
           size;
  }
  [[nodiscard]] int brightest() const { return palette.empty() ? (1 << bits) - 1 : kWhite; }
};

struct ImageHeader {
  Extent size;               ///< Upright.
  Bytes decoding_bytes = 0;  ///< The memory that decoding takes, the result included.
  bool is_turned = false;
  bool has_byte_levels = false;  ///< Each of its levels is a whole number of 255ths.
  bool is_grey = false;          ///< It cannot hold colours.
  std::optional<WorldGrid> placement;
};

struct ImageRequest {
  int level = 0;              ///< Of a pyramid.
  std::optional<Box> window;  ///< The rows and columns that are needed, if not all.
  bool is_mask = false;       ///< One that is lossy or has alpha can only be judged whole.
};

/// Sees the header before any pixel is allocated. It may throw, or return false to read no more.
using HeaderCheck = std::function<bool(const ImageHeader&)>;

/// May change the piece, and returns false to read no more.
using PieceSink = std::function<bool(Image& piece)>;

/// Decodes any picture format of docs/data.md, whatever the file's extension, and turns it upright.
/// A large PNG, JPEG or TIFF comes in pieces, from top to bottom, which may reach past the window.
/// Throws InputError.
void decode_pieces(const std::filesystem::path& path, const ImageRequest& request,
                   const HeaderCheck& check, const PieceSink& take);

/// The same in one piece.
Image decode_image(const std::filesystem::path& path, const HeaderCheck& check);

ImageHeader read_image_header(const std::filesystem::path& path, const ImageRequest& request = {});

}  // namespace ooc
