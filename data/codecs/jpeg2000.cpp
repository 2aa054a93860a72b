// The tiles of many Aperio slides, which libtiff hands over undecoded.
#include <openjpeg.h>

#include <cmath>
#include <memory>
#include <utility>

#include "data/codecs/codecs.h"

namespace ooc::codecs {
namespace {

using UnreadBytes = std::span<const std::uint8_t>;

OPJ_SIZE_T read_codestream(void* buffer, OPJ_SIZE_T count, void* source) {
  UnreadBytes& unread = *static_cast<UnreadBytes*>(source);
  count = std::min(count, unread.size());
  std::copy_n(unread.begin(), count, static_cast<std::uint8_t*>(buffer));
  unread = unread.subspan(count);
  return count > 0 ? count : static_cast<OPJ_SIZE_T>(-1);
}

bool is_rgb_tile(const opj_image_t& image, Extent size) {
  return image.x0 == 0 && image.y0 == 0 && std::cmp_equal(image.x1, size.columns) &&
         std::cmp_equal(image.y1, size.rows) && image.numcomps == 3 &&
         std::all_of(image.comps, image.comps + 3,
                     [](const auto& channel) { return channel.prec == 8 && channel.sgnd == 0; });
}

std::array<double, 3> from_ycbcr(const std::array<double, 3>& pixel) {
  const double blue = pixel[1] - 128;
  const double red = pixel[2] - 128;
  return {pixel[0] + 1.402 * red, pixel[0] - 0.34414 * blue - 0.71414 * red,
          pixel[0] + 1.772 * blue};
}

}  // namespace

void decode_jpeg2000(std::span<const std::uint8_t> stream, Extent size, bool is_ycbcr,
                     std::span<std::uint8_t> rgb) {
  const std::unique_ptr<opj_stream_t, void (*)(opj_stream_t*)> source(
      opj_stream_create(64 * kKiB, OPJ_TRUE), opj_stream_destroy);
  const std::unique_ptr<opj_codec_t, void (*)(opj_codec_t*)> codec(
      opj_create_decompress(OPJ_CODEC_J2K), opj_destroy_codec);
  if (!source || !codec) throw std::bad_alloc();
  opj_stream_set_user_data(source.get(), &stream, nullptr);
  opj_stream_set_user_data_length(source.get(), stream.size());
  opj_stream_set_read_function(source.get(), read_codestream);
  opj_dparameters_t parameters;
  opj_set_default_decoder_parameters(&parameters);
  opj_setup_decoder(codec.get(), &parameters);
  opj_image_t* image = nullptr;
  const bool has_header = opj_read_header(source.get(), codec.get(), &image) != 0;
  const std::unique_ptr<opj_image_t, void (*)(opj_image_t*)> owner(image, opj_image_destroy);
  if (!has_header || !is_rgb_tile(*image, size) ||
      opj_decode(codec.get(), source.get(), image) == 0 ||
      std::any_of(image->comps, image->comps + 3,
                  [](const auto& channel) { return channel.data == nullptr; })) {
    throw Failure("a JPEG 2000 tile is damaged");
  }
  auto byte = rgb.begin();
  for (int row = 0; row < size.rows; ++row) {
    for (int column = 0; column < size.columns; ++column) {
      std::array<double, 3> pixel{};
      std::transform(image->comps, image->comps + 3, pixel.begin(), [&](const auto& channel) {
        return channel.data[row / channel.dy * channel.w + column / channel.dx];
      });
      for (const double level : is_ycbcr ? from_ycbcr(pixel) : pixel)
        *byte++ = std::lround(std::clamp<double>(level, 0, kWhite));
    }
  }
}

}  // namespace ooc::codecs
