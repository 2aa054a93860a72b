#include "data/codecs/tiff_file.h"

#include <fmt/format.h>

#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "base/limits.h"

namespace ooc::codecs {
namespace {

constexpr int kAperioYcbcr = 33003;  // Both are JPEG 2000.
constexpr int kAperioRgb = 33005;

thread_local std::array<char, 256> tiff_error{};
thread_local bool tiff_has_lost_data = false;

void note_tiff_error(const char* /*module*/, const char* format, va_list values) {
  static_cast<void>(std::vsnprintf(tiff_error.data(), tiff_error.size(), format, values));
}

/// Of some lost data libtiff only warns, and fills the gap.
void note_tiff_warning(const char* module, const char* format, va_list values) {
  const std::string_view source = module == nullptr ? "" : module;
  if (source != "JPEGLib" && source != "TIFFFetchStripThing") return;
  note_tiff_error(module, format, values);
  const std::string text = tiff_error.data();
  for (const char* sign : {"remature end", "bad Huffman", "instead of RST", "Incorrect count"})
    tiff_has_lost_data = tiff_has_lost_data || text.find(sign) != std::string::npos;
}

OwnedTiff open_tiff(std::FILE* stream) {
  capture_tiff_messages();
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
  if (!tiff) throw Failure(last_tiff_error());
  return tiff;
}

/// Of a tag that libtiff does not know, or that another library has told it about.
template <class T>
std::vector<T> list_tag(TIFF* tiff, std::uint32_t number, TIFFDataType type) {
  const TIFFField* field = TIFFFindField(tiff, number, type);
  if (field == nullptr || TIFFFieldPassCount(field) == 0) return {};
  std::uint32_t count = 0;
  std::uint16_t short_count = 0;
  const T* values = nullptr;
  TIFFFieldReadCount(field) == TIFF_VARIABLE2 ? TIFFGetField(tiff, number, &count, &values)
                                              : TIFFGetField(tiff, number, &short_count, &values);
  return values == nullptr ? std::vector<T>{}
                           : std::vector<T>(values, values + count + short_count);
}

GeoTags geo_tags_of(TIFF* tiff) {
  const auto numbers = [&](std::uint32_t number) {
    return list_tag<double>(tiff, number, TIFF_DOUBLE);
  };
  return {numbers(GeoTags::kScale),
          numbers(GeoTags::kTiePoints),
          numbers(GeoTags::kMatrix),
          numbers(GeoTags::kNumbers),
          list_tag<std::uint16_t>(tiff, GeoTags::kKeys, TIFF_SHORT),
          list_tag<char>(tiff, GeoTags::kText, TIFF_ASCII)};
}

}  // namespace

void capture_tiff_messages() {
  static std::once_flag once;
  std::call_once(once, [] {
    TIFFSetWarningHandler(note_tiff_warning);
    TIFFSetErrorHandler(note_tiff_error);
  });
}

const char* last_tiff_error() { return tiff_error.data(); }

GeoTags GeoTags::coarsened(double down, double across) const {
  GeoTags tags = *this;
  const auto stretch = [](std::vector<double>& values, std::size_t period, double x, double y) {
    for (std::size_t first = 0; first + 1 < values.size(); first += period) {
      values[first] *= x;
      values[first + 1] *= y;
    }
  };
  stretch(tags.scale, 3, across, down);
  stretch(tags.matrix, 4, across, down);
  stretch(tags.tie_points, 6, 1 / across, 1 / down);
  return tags;
}

std::optional<WorldGrid> GeoTags::placement() const {
  if (matrix.size() == 16)
    return WorldGrid{{{matrix[0], matrix[1], 0, matrix[3]}, {matrix[4], matrix[5], 0, matrix[7]}}};
  if (scale.size() < 2 || tie_points.size() != 6) return {};
  return WorldGrid{{{scale[0], 0, 0, tie_points[3] - tie_points[0] * scale[0]},
                    {0, -scale[1], 0, tie_points[4] + tie_points[1] * scale[1]}}};
}

TiffFile::TiffFile(std::FILE* stream, int level)
    : tiff_(open_tiff(stream)), geo_tags_(geo_tags_of(tiff_.get())) {
  const Extent largest = page_size();
  const std::vector<std::uint64_t> smaller = scan_pages();
  if (level > std::ssize(smaller)) {
    if (is_cut_short_) throw Failure(kCutShort);
    throw Failure(fmt::format(R"(it has no "level" {}: its last is {})", level, smaller.size()),
                  R"(Lower the input's "level")");
  }
  if (level > 0) planes_ = {smaller[level - 1]};
  page_ = open_page(planes_.front());
  geo_tags_ = geo_tags_.coarsened(1.0 * largest.rows / page_.shape.h,
                                  1.0 * largest.columns / page_.shape.w);
}

int TiffFile::size_tag(std::uint32_t number) const {
  return static_cast<int>(
      std::min<std::uint32_t>(tag<std::uint32_t>(number), limits::kDimension + 1));
}

Extent TiffFile::page_size() const {
  return {size_tag(TIFFTAG_IMAGELENGTH), size_tag(TIFFTAG_IMAGEWIDTH)};
}

std::vector<std::uint64_t> TiffFile::scan_pages() {
  TIFF* const tiff = tiff_.get();
  const Extent largest = page_size();
  const int is_tiled = TIFFIsTiled(tiff);
  std::uint16_t count = 0;
  const std::uint64_t* first = nullptr;
  TIFFGetField(tiff, TIFFTAG_SUBIFD, &count, &first);
  const std::vector<std::uint64_t> children(first, first + count);

  std::map<Extent, std::uint64_t, std::greater<>> levels;
  const auto sort_page = [&] {
    if ((tag<std::uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_MASK) != 0) return;
    if (page_size() == largest) return planes_.push_back(TIFFCurrentDirOffset(tiff));
    // A slide's label and thumbnail are in strips.
    if ((is_tiled == 0 || TIFFIsTiled(tiff) != 0) && page_size() < largest)
      levels.emplace(page_size(), TIFFCurrentDirOffset(tiff));
  };
  planes_ = {TIFFCurrentDirOffset(tiff)};
  for (int pages = 1; TIFFLastDirectory(tiff) == 0 && !is_cut_short_; ++pages) {
    if (pages == limits::kTiffPages)
      throw Failure(fmt::format("it has more pages than the limit of {}", pages));
    is_cut_short_ = TIFFReadDirectory(tiff) == 0;
    if (!is_cut_short_) sort_page();
  }
  for (const std::uint64_t child : children) {
    if (TIFFSetSubDirectory(tiff, child) != 0) sort_page();
  }
  std::vector<std::uint64_t> smaller;
  for (const auto& [size, offset] : levels) {
    if (planes_.size() == 1) smaller.push_back(offset);
  }
  return smaller;
}

TiffFile::Page TiffFile::open_page(std::uint64_t offset) {
  TIFF* const tiff = tiff_.get();
  tiff_has_lost_data = false;
  if (TIFFSetSubDirectory(tiff, offset) == 0) throw Failure(last_tiff_error());
  if (tiff_has_lost_data) throw Failure("it lists too few strips or tiles for its size");
  const Shape shape = page_size().with_channels(tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL));
  if (std::min(shape.h, shape.w) < 1 || std::max(shape.h, shape.w) > limits::kDimension)
    throw Failure(fmt::format("its sides must be from 1 to {}", limits::kDimension));
  const bool is_tiled = TIFFIsTiled(tiff) != 0;
  const Extent block = is_tiled
                           ? Extent{size_tag(TIFFTAG_TILELENGTH), size_tag(TIFFTAG_TILEWIDTH)}
                           : Extent{std::min(size_tag(TIFFTAG_ROWSPERSTRIP), shape.h), shape.w};
  Page page{shape,
            block.with_channels(
                tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? 1 : shape.c),
            tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE), tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT),
            tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC)};
  if (page.bits == 0 || 64 % page.bits != 0)
    throw Failure(
        fmt::format("its values have {} bits, and not 1, 2, 4, 8, 16, 32 or 64", page.bits));
  if (page.block_row_bytes() == 0 || block.rows == 0) throw Failure("it has no pixels");
  if (is_tiled && page.block_row_bytes() > limits::kTiffTileBytes / block.rows)
    throw Failure("its tiles are larger than the limit of 1 GiB");

  const int compression = tag<std::uint16_t>(TIFFTAG_COMPRESSION);
  if (compression == COMPRESSION_JPEG && page.color_model == PHOTOMETRIC_YCBCR) {
    TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    page.color_model = PHOTOMETRIC_RGB;
  } else if (compression == kAperioYcbcr || compression == kAperioRgb) {
    if (!is_tiled || page.block.c != 3 || page.bits != 8)
      throw Failure("its JPEG 2000 data is not in 8-bit RGB tiles");
    page.color_model = PHOTOMETRIC_RGB;
  }
  if (page.color_model == PHOTOMETRIC_YCBCR)
    throw Failure("it is in YCbCr without being JPEG; save it as RGB");
  const std::uint64_t file_bytes = TIFFGetSizeProc(tiff)(TIFFClientdata(tiff));
  for (std::uint32_t index = is_tiled ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
       index-- > 0;) {
    if (TIFFGetStrileOffset(tiff, index) > file_bytes) throw Failure(kCutShort);
  }
  return page;
}

Bytes TiffFile::library_bytes() const {
  const int compression = tag<std::uint16_t>(TIFFTAG_COMPRESSION);
  // JPEG 2000 works on four bytes a value, twice over.
  return (compression == kAperioYcbcr || compression == kAperioRgb ? 11 : 3) *
         page_.block_row_bytes() * page_.block.h;
}

bool TiffFile::has_unnamed_band() const {
  std::uint16_t count = 0;
  const std::uint16_t* kinds = nullptr;
  TIFFGetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
  return std::count(kinds, kinds + count, EXTRASAMPLE_UNSPECIFIED) > 0;
}

std::string TiffFile::description() const {
  const char* text = "";
  TIFFGetField(tiff_.get(), TIFFTAG_IMAGEDESCRIPTION, &text);
  return text;
}

std::vector<Color> TiffFile::palette() const {
  std::uint16_t* red = nullptr;
  std::uint16_t* green = nullptr;
  std::uint16_t* blue = nullptr;
  if (bits() > 8 || TIFFGetField(tiff_.get(), TIFFTAG_COLORMAP, &red, &green, &blue) == 0) {
    throw Failure("its palette is missing, or has over 256 colours");
  }
  std::vector<Color> colors(1U << bits());
  for (std::size_t i = 0; i < colors.size(); ++i)
    colors[i] = {red[i] >> 8, green[i] >> 8, blue[i] >> 8};
  return colors;
}

void TiffFile::turn_to(int plane) {
  if (std::exchange(plane_, plane) == plane) return;
  const Page page = open_page(planes_[plane]);
  if (page.shape != page_.shape || page.block != page_.block || page.bits != page_.bits ||
      page.number_format != page_.number_format)
    throw Failure(fmt::format("page {} is not stored like the first", plane + 1));
}

void TiffFile::decode(const Box& box, std::span<std::uint8_t> block) const {
  TIFF* const tiff = tiff_.get();
  const bool is_tiled = TIFFIsTiled(tiff) != 0;
  const std::uint32_t index = is_tiled
                                  ? TIFFComputeTile(tiff, box.w.begin, box.h.begin, 0, box.c.begin)
                                  : TIFFComputeStrip(tiff, box.h.begin, box.c.begin);
  const std::uint64_t packed_bytes = TIFFGetStrileByteCount(tiff, index);
  if (packed_bytes == 0 && TIFFGetStrileOffset(tiff, index) == 0) {
    std::ranges::fill(block, 0);  // A sparse file leaves empty blocks out.
    return;
  }
  const auto fail = [&](const std::string& cause) {
    throw Failure(fmt::format("at x={}, y={}: {}", box.w.begin, box.h.begin, cause));
  };
  const int compression = tag<std::uint16_t>(TIFFTAG_COMPRESSION);
  if (compression == kAperioYcbcr || compression == kAperioRgb) {
    std::vector<std::uint8_t> packed(std::min<std::uint64_t>(packed_bytes, 2 * block.size()));
    if (TIFFReadRawTile(tiff, index, packed.data(), std::ssize(packed)) < 0)
      fail(last_tiff_error());
    try {
      return decode_jpeg2000(packed, Extent::of(page_.block), compression == kAperioYcbcr, block);
    } catch (const Failure& failure) {
      fail(failure.what());
    }
  }
  tiff_has_lost_data = false;
  const tmsize_t count = (is_tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(
      tiff, index, block.data(), std::ssize(block));
  const int rows = std::min(box.h.end, page_.shape.h) - box.h.begin;
  if (tiff_has_lost_data || count < static_cast<tmsize_t>(page_.block_row_bytes()) * rows)
    fail(last_tiff_error());
}

void TiffFile::unpack(std::span<const std::uint8_t> block, const Box& box, const Box& region,
                      std::span<std::uint8_t> bytes) const {
  const Box part = box.within(region);
  const Strides strides = Strides::dense(region.shape());
  const int bits = page_.bits;
  const std::size_t size = ceil_div(bits, 8);
  const std::size_t first = static_cast<std::size_t>(part.w.begin - box.w.begin) * box.c.size();
  const std::size_t count = static_cast<std::size_t>(part.w.size()) * box.c.size();
  const std::size_t step = size * channels() / box.c.size();
  for (int h = part.h.begin; h < part.h.end; ++h) {
    const std::uint8_t* from = &block[(h - box.h.begin) * page_.block_row_bytes()];
    std::uint8_t* to =
        &bytes[(strides.distance(region, part) + (h - part.h.begin) * strides.h) * size];
    if (bits < 8) {
      for (std::size_t bit = first * bits; bit < (first + count) * bits; bit += bits, to += step)
        *to = from[bit / 8] >> (8 - bits - bit % 8) & ((1U << bits) - 1);
    } else if (step == size) {
      std::memcpy(to, from + first * size, count * size);
    } else {
      for (std::size_t index = first; index < first + count; ++index, to += step)
        std::memcpy(to, from + index * size, size);
    }
  }
}

void TiffFile::read(int plane, Range rows, Range columns, std::span<std::uint8_t> bytes) {
  turn_to(plane);
  const Shape block = page_.block;
  const Box region{{0, 1}, rows, columns, {0, channels()}};
  std::vector<std::uint8_t> unpacked(page_.block_row_bytes() * block.h);
  for_each_position(
      {{0, 1}, rows.coarsened(block.h), columns.coarsened(block.w), region.c.coarsened(block.c)},
      [&](Point index) {
        const Box box =
            Box::of(block).shifted({0, index.h * block.h, index.w * block.w, index.c * block.c});
        decode(box, unpacked);
        unpack(unpacked, box, region, bytes);
      });
}

}  // namespace ooc::codecs
