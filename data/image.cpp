#include "data/image.h"

#include <fmt/format.h>

#include <limits>
#include <utility>

#include "base/limits.h"
#include "data/codecs/codecs.h"
#include "ooc/error.h"
#include "platform/file.h"

namespace ooc {
namespace {

bool is_turned(const Image& image) { return image.orientation >= 2 && image.orientation <= 8; }
bool lies_on_its_side(const Image& image) { return is_turned(image) && image.orientation >= 5; }

/// `piece` is the most that is held at once.
ImageHeader header_of(const Image& form, Extent piece, Bytes library_bytes) {
  constexpr Bytes kBufferedRows = 64;
  constexpr Bytes kTableBytes = 128 * kKiB;
  ImageHeader header{.size = {form.height, form.width},
                     .is_turned = is_turned(form),
                     .has_byte_levels = form.brightest() == kWhite || !form.palette.empty(),
                     .is_grey = form.channels < 3 && std::ranges::all_of(form.palette, is_grey),
                     .placement = form.placement};
  if (lies_on_its_side(form)) header.size = {form.width, form.height};
  const Bytes held = form.pixel_bytes() * piece.rows * piece.columns;
  header.decoding_bytes = held + std::max<Bytes>(library_bytes, is_turned(form) ? held : 0) +
                          kTableBytes +
                          kBufferedRows * form.pixel_bytes() *
                              std::max(piece.columns, lies_on_its_side(form) ? piece.rows : 0);
  return header;
}

/// `block` is the least that the format decodes at once.
codecs::Portions portions_of(const Image& form, Extent block, const ImageRequest& request,
                             Bytes most_whole_bytes) {
  constexpr Bytes kPieceBytes = 4 * kMiB;
  if (std::min(form.width, form.height) < 1 ||
      std::max(form.width, form.height) > limits::kDimension) {
    throw codecs::Failure(fmt::format("its sides must be from 1 to {}", limits::kDimension));
  }
  const codecs::Portions whole{{0, form.height}, {0, form.width}, form.height};
  const bool needs_whole = request.is_mask && (form.is_lossy || form.channels % 2 == 0);
  if (form.byte_count() <= most_whole_bytes || is_turned(form) || needs_whole) return whole;
  const Box window = request.window.value_or(Box{{}, whole.rows, whole.columns});
  const Range columns = block.columns < form.width ? window.w.within(whole.columns) : whole.columns;
  const Bytes blocks =
      kPieceBytes / (form.pixel_bytes() * std::max(columns.size(), 1) * block.rows);
  return {window.h.coarsened(block.rows).refined(block.rows).within(whole.rows), columns,
          std::min(static_cast<int>(std::max<Bytes>(blocks, 1)) * block.rows, form.height)};
}

Image upright(Image stored) {
  if (!is_turned(stored)) return stored;
  const int code = std::exchange(stored.orientation, 1);
  const bool swaps = code >= 5;
  const bool from_right = code == 2 || code == 3 || code == 7 || code == 8;
  const bool from_bottom = code == 3 || code == 4 || code == 6 || code == 7;
  Image image = stored;
  if (swaps) std::swap(image.width, image.height);
  const std::size_t size = image.pixel_bytes();
  for (int row = 0; row < stored.height; ++row) {
    for (int column = 0; column < stored.width; ++column) {
      const std::size_t from = stored.pixel_at(from_bottom ? stored.height - 1 - row : row,
                                               from_right ? stored.width - 1 - column : column);
      const std::size_t to = image.pixel_at(swaps ? column : row, swaps ? row : column);
      std::copy_n(&stored.bytes[from * size], size, &image.bytes[to * size]);
    }
  }
  return image;
}

void decode_stream(std::FILE* stream, const codecs::Receiver& receiver) {
  const int first_byte = std::ungetc(std::getc(stream), stream);
  if (first_byte == 'I' || first_byte == 'M') return codecs::decode_tiff(stream, receiver);
  if (receiver.level > 0)
    throw codecs::Failure("only a TIFF file can have levels", R"(Remove the input's "level")");
  const auto in_one_piece = [&](Image (*decode)(std::FILE*, const codecs::Admit&)) {
    Image image = decode(stream, [&](const Image& form, Bytes library_bytes) {
      return receiver.admit(form, {form.height, form.width}, library_bytes).has_value();
    });
    if (!image.bytes.empty()) receiver.take(image);
  };
  switch (first_byte) {
    case 0xff:
      return codecs::decode_jpeg(stream, receiver);
    case 0x89:
      return codecs::decode_png(stream, receiver);
    case 'B':
      return in_one_piece(codecs::decode_bmp);
    case 'G':
      return in_one_piece(codecs::decode_gif);
    case 'P':
      return in_one_piece(codecs::decode_pnm);
    case 'R':
      return in_one_piece(codecs::decode_webp);
    case EOF:
      throw codecs::Failure("the file is empty");
    default:
      throw codecs::Failure(codecs::kUnknownFormat);
  }
}

void decode_file(const std::filesystem::path& path, const ImageRequest& request,
                 Bytes most_whole_bytes, const HeaderCheck& check, const PieceSink& take) {
  const auto admit = [&](const Image& form, Extent block, Bytes library_bytes) {
    const codecs::Portions portions = portions_of(form, block, request, most_whole_bytes);
    return check(header_of(form, {portions.rows_at_once, portions.columns.size()}, library_bytes))
               ? std::optional(portions)
               : std::nullopt;
  };
  const auto take_upright = [&](Image& piece) { return take(piece = upright(std::move(piece))); };
  const platform::InputStream stream = platform::open_stream(path);
  try {
    decode_stream(stream.get(), {request.level, admit, take_upright});
  } catch (const codecs::Failure& failure) {
    throw InputError(fmt::format("{}: cannot read this image ({}). {}.", path.string(),
                                 failure.what(), failure.fix));
  }
}

}  // namespace

void decode_pieces(const std::filesystem::path& path, const ImageRequest& request,
                   const HeaderCheck& check, const PieceSink& take) {
  decode_file(path, request, 16 * kMiB, check, take);
}

Image decode_image(const std::filesystem::path& path, const HeaderCheck& check) {
  Image image;
  decode_file(path, {}, std::numeric_limits<Bytes>::max(), check, [&](Image& whole) {
    image = std::move(whole);
    return true;
  });
  return image;
}

ImageHeader read_image_header(const std::filesystem::path& path, const ImageRequest& request) {
  ImageHeader result;
  const auto note = [&](const ImageHeader& header) {
    result = header;
    return false;
  };
  decode_pieces(path, request, note, {});
  return result;
}

}  // namespace ooc
