#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "data/codecs/codecs.h"

namespace ooc::codecs {
namespace {

std::vector<std::uint8_t> read_riff(std::FILE* stream) {
  struct {
    std::array<char, 4> container;
    std::uint32_t bytes;
    std::array<char, 4> content;
  } start{};
  read_exactly(stream, std::as_writable_bytes(std::span(&start, 1)));
  if (std::string_view(start.content.data(), 4) != "WEBP") throw Failure(kUnknownFormat);
  const long size = long{start.bytes} + 8;
  seek(stream, size - 1);
  if (std::getc(stream) == EOF) throw Failure(kCutShort);
  std::vector<std::uint8_t> file(size);
  seek(stream, 0);
  read_exactly(stream, std::as_writable_bytes(std::span(file)));
  return file;
}

int webp_orientation(const WebPDemuxer* chunks) {
  WebPChunkIterator found{};
  if (WebPDemuxGetChunk(chunks, "EXIF", 1, &found) == 0) return 1;
  return exif_orientation({found.chunk.bytes, found.chunk.size}).value_or(1);
}

}  // namespace

// Of an animation, the first frame.
Image decode_webp(std::FILE* stream, const Admit& admit) {
  const std::vector<std::uint8_t> file = read_riff(stream);
  const WebPData data{file.data(), file.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&data),
                                                                    WebPDemuxDelete);
  WebPIterator frame{};
  WebPBitstreamFeatures features{};
  if (!chunks || WebPDemuxGetFrame(chunks.get(), 1, &frame) == 0 ||
      WebPGetFeatures(frame.fragment.bytes, frame.fragment.size, &features) != VP8_STATUS_OK) {
    throw Failure("it is damaged");
  }
  Image image{static_cast<int>(WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_WIDTH)),
              static_cast<int>(WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_HEIGHT)),
              frame.has_alpha != 0 ? 4 : 3};
  image.is_lossy = features.format == 1;
  image.orientation = webp_orientation(chunks.get());
  // Lossless pixels and alpha are first decoded whole, at up to 5 bytes each.
  if (!admit(image, file.size() + 5 * image.pixels())) return image;
  image.bytes.resize(image.byte_count());
  const std::span place =
      std::span(image.bytes)
          .subspan(image.pixel_at(frame.y_offset, frame.x_offset) * image.channels);
  const auto decode = image.channels == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  if (decode(frame.fragment.bytes, frame.fragment.size, place.data(), place.size(),
             image.width * image.channels) == nullptr) {
    throw Failure("it is damaged");
  }
  return image;
}

}  // namespace ooc::codecs
