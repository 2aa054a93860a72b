#include "data/codecs/codecs.h"

namespace ooc::codecs {

void convert_from_cmyk(Image& image, bool stores_light) {
  const std::int64_t white = image.brightest();
  const auto light = [&](std::size_t index) {
    return stores_light ? image.value(index) : white - image.value(index);
  };
  for (std::size_t pixel = 0; pixel < image.pixels(); ++pixel) {
    const std::int64_t past_black = light(4 * pixel + 3);
    for (std::size_t c = 0; c < 3; ++c) {
      image.set_value(3 * pixel + c,
                      static_cast<int>((light(4 * pixel + c) * past_black + white / 2) / white));
    }
  }
  image.channels = 3;
  image.bytes.resize(image.byte_count());
}

}  // namespace ooc::codecs
