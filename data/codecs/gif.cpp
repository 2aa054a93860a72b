#include <gif_lib.h>

#include <memory>

#include "data/codecs/codecs.h"

namespace ooc::codecs {
namespace {

[[noreturn]] void throw_gif_error(int code) {
  const char* text = GifErrorString(code);
  throw Failure(text == nullptr ? "it is damaged" : text);
}

void require_gif(const GifFileType& gif, int status) {
  if (status == GIF_ERROR) throw_gif_error(gif.Error);
}

void find_first_frame(GifFileType& gif) {
  for (GifRecordType record{};;) {
    require_gif(gif, DGifGetRecordType(&gif, &record));
    if (record == IMAGE_DESC_RECORD_TYPE) return require_gif(gif, DGifGetImageDesc(&gif));
    if (record != EXTENSION_RECORD_TYPE) throw Failure("it has no frame");
    int code = 0;
    GifByteType* block = nullptr;
    require_gif(gif, DGifGetExtension(&gif, &code, &block));
    while (block != nullptr) require_gif(gif, DGifGetExtensionNext(&gif, &block));
  }
}

}  // namespace

Image decode_gif(std::FILE* stream, const Admit& admit) {
  const auto read = [](GifFileType* gif, GifByteType* bytes, int count) {
    return static_cast<int>(std::fread(bytes, 1, count, static_cast<std::FILE*>(gif->UserData)));
  };
  int error = 0;
  const std::unique_ptr<GifFileType, void (*)(GifFileType*)> gif(
      DGifOpen(stream, read, &error), [](GifFileType* open) { DGifCloseFile(open, nullptr); });
  if (!gif) throw_gif_error(error);
  find_first_frame(*gif);
  const GifImageDesc& frame = gif->Image;
  const ColorMapObject* colors = frame.ColorMap != nullptr ? frame.ColorMap : gif->SColorMap;
  if (colors == nullptr || frame.Width < 1) throw Failure("its frame has no colours or no width");

  Image image{std::max(gif->SWidth, frame.Left + frame.Width),
              std::max(gif->SHeight, frame.Top + frame.Height)};
  for (const GifColorType& color : std::span(colors->Colors, colors->ColorCount)) {
    image.palette.push_back({color.Red, color.Green, color.Blue});
  }
  if (!admit(image, 0)) return image;
  image.bytes.resize(image.byte_count(), gif->SBackGroundColor);
  using Passes = std::vector<std::pair<int, int>>;  // The first row of each, and its stride.
  for (const auto& [first, stride] :
       frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
    for (int row = first; row < frame.Height; row += stride) {
      const std::size_t start = image.pixel_at(frame.Top + row, frame.Left);
      require_gif(*gif, DGifGetLine(gif.get(), &image.bytes[start], frame.Width));
    }
  }
  return image;
}

}  // namespace ooc::codecs
