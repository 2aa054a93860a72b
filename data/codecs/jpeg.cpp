// libjpeg lets an error handler throw instead of jumping, which these do.
#include <memory>

#include "data/codecs/codecs.h"

// clang-format off
#include <jpeglib.h>  // After <cstdio>, which it needs.
#include <jerror.h>
// clang-format on

namespace ooc::codecs {
namespace {

[[noreturn]] void throw_jpeg_error(j_common_ptr decoder) {
  std::array<char, JMSG_LENGTH_MAX> text{};
  decoder->err->format_message(decoder, text.data());
  throw Failure(text.data());
}

/// libjpeg only warns of lost data, and fills the gap with grey. Other warnings are harmless.
void on_jpeg_message(j_common_ptr decoder, int /*level*/) {
  const int code = decoder->err->msg_code;
  if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
      code == JWRN_MUST_RESYNC) {
    throw_jpeg_error(decoder);
  }
}

}  // namespace

void decode_jpeg(std::FILE* stream, const Receiver& receiver) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct decoder{};
  decoder.err = jpeg_std_error(&errors);
  errors.error_exit = throw_jpeg_error;
  errors.emit_message = on_jpeg_message;
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(
      &decoder, jpeg_destroy_decompress);
  jpeg_create_decompress(&decoder);
  jpeg_stdio_src(&decoder, stream);
  jpeg_save_markers(&decoder, JPEG_APP0 + 1, UINT16_MAX);
  jpeg_read_header(&decoder, TRUE);
  const bool is_cmyk = decoder.num_components == 4;

  Image image{static_cast<int>(decoder.image_width), static_cast<int>(decoder.image_height),
              decoder.num_components == 1 ? 1 : 3};
  if (is_cmyk) image.channels = 4;
  image.is_lossy = true;
  for (auto* marker = decoder.marker_list; marker != nullptr; marker = marker->next) {
    image.orientation =
        exif_orientation({marker->data, marker->data_length}).value_or(image.orientation);
  }
  // A progressive JPEG keeps two bytes of coefficients beside each value.
  const auto portions = receiver.admit(
      image, {1, image.width}, jpeg_has_multiple_scans(&decoder) != 0 ? 2 * image.byte_count() : 0);
  if (!portions) return;
  decoder.out_color_space = image.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  if (is_cmyk) decoder.out_color_space = JCS_CMYK;
  jpeg_start_decompress(&decoder);
  const std::size_t row_bytes = std::size_t{decoder.output_width} * image.channels;
  receiver.for_each_piece(image, *portions, [&](Image& piece) {
    // Rows above the piece pass through its first.
    for (int row = static_cast<int>(decoder.output_scanline) - piece.top; row < piece.height;
         ++row) {
      JSAMPROW bytes = &piece.bytes[std::max(row, 0) * row_bytes];
      jpeg_read_scanlines(&decoder, &bytes, 1);
    }
    if (is_cmyk) convert_from_cmyk(piece, true);
  });
}

}  // namespace ooc::codecs
