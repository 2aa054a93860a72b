// The pages and the blocks of a TIFF file, whatever its values stand for.
#pragma once

#include <tiffio.h>

#include <memory>
#include <string>

#include "data/codecs/codecs.h"

namespace ooc::codecs {

using OwnedTiff = std::unique_ptr<TIFF, void (*)(TIFF*)>;

/// libtiff's handlers are for the whole process, and by default they print.
void capture_tiff_messages();
/// This thread's.
const char* last_tiff_error();

/// The tags that place a GeoTIFF on the Earth. Each may be empty.
struct GeoTags {
  static constexpr std::uint32_t kScale = 33550, kTiePoints = 33922, kMatrix = 34264, kKeys = 34735,
                                 kNumbers = 34736, kText = 34737;

  std::vector<double> scale, tie_points, matrix, numbers;
  std::vector<std::uint16_t> keys;
  std::vector<char> text;

  /// For the same area in pixels that are so many times as high and as wide.
  [[nodiscard]] GeoTags coarsened(double down, double across) const;
  [[nodiscard]] std::optional<WorldGrid> placement() const;
};

/// One level of a pyramid, or a stack of pages of one size. Failures throw Failure.
class TiffFile {
 public:
  /// The stream must outlive the object.
  TiffFile(std::FILE* stream, int level);

  [[nodiscard]] Extent size() const {
    return {page_.shape.h, page_.shape.w, static_cast<int>(planes_.size())};
  }
  [[nodiscard]] int channels() const { return page_.shape.c; }
  [[nodiscard]] int bits() const { return page_.bits; }
  /// Such as SAMPLEFORMAT_UINT.
  [[nodiscard]] int number_format() const { return page_.number_format; }
  /// Of the values that `read` gives, such as PHOTOMETRIC_RGB.
  [[nodiscard]] int color_model() const { return page_.color_model; }
  /// For this level's pixels.
  [[nodiscard]] const GeoTags& geo_tags() const { return geo_tags_; }
  /// Whether the chain of pages breaks off.
  [[nodiscard]] bool is_cut_short() const { return is_cut_short_; }
  /// A strip or a tile.
  [[nodiscard]] Extent block() const { return Extent::of(page_.block); }
  /// A block is held both packed and unpacked, and packing can make it larger.
  [[nodiscard]] Bytes library_bytes() const;

  template <class T>
  [[nodiscard]] T tag(std::uint32_t number) const {
    T value{};
    TIFFGetFieldDefaulted(tiff_.get(), number, &value);
    return value;
  }
  [[nodiscard]] std::string description() const;
  /// Whether it has a band beyond its colours that is not marked as alpha.
  [[nodiscard]] bool has_unnamed_band() const;
  [[nodiscard]] std::vector<Color> palette() const;

  /// Gives rows, columns, channels of one plane, each value in whole bytes of this machine's order.
  void read(int plane, Range rows, Range columns, std::span<std::uint8_t> bytes);

 private:
  struct Page {
    Shape shape;
    Shape block;
    int bits = 0;
    int number_format = 0;
    int color_model = 0;

    [[nodiscard]] Bytes block_row_bytes() const {
      return ceil_div<Bytes>(Bytes{1} * block.w * block.c * bits, 8);
    }
  };

  [[nodiscard]] int size_tag(std::uint32_t number) const;
  [[nodiscard]] Extent page_size() const;
  /// Finds the planes, and returns the offsets of the smaller levels.
  std::vector<std::uint64_t> scan_pages();
  Page open_page(std::uint64_t offset);
  void turn_to(int plane);
  void decode(const Box& box, std::span<std::uint8_t> block) const;
  void unpack(std::span<const std::uint8_t> block, const Box& box, const Box& region,
              std::span<std::uint8_t> bytes) const;

  OwnedTiff tiff_;
  std::vector<std::uint64_t> planes_;  // The offsets of their pages.
  int plane_ = 0;
  Page page_;
  GeoTags geo_tags_;
  bool is_cut_short_ = false;
};

}  // namespace ooc::codecs
