// PBM, PGM and PPM, as text or as bytes. Their own library is not safe on two threads.
#include <cctype>
#include <cmath>

#include "base/limits.h"
#include "data/codecs/codecs.h"

namespace ooc::codecs {
namespace {

constexpr int kDeepest = 65535;

/// The next character that is not white space or part of a comment.
int next_symbol(std::FILE* stream) {
  for (bool is_comment = false;;) {
    const int symbol = std::getc(stream);
    if (symbol == EOF) throw Failure(kCutShort);
    is_comment = symbol == '#' || (is_comment && symbol != '\n' && symbol != '\r');
    if (!is_comment && std::isspace(symbol) == 0) return symbol;
  }
}

/// Takes one character after the digits too.
int read_decimal(std::FILE* stream) {
  int symbol = next_symbol(stream);
  if (std::isdigit(symbol) == 0) throw Failure("it has other text where a number belongs");
  int number = 0;
  for (; std::isdigit(symbol) != 0; symbol = std::getc(stream)) {
    number = std::min(10 * number + symbol - '0', limits::kDimension + 1);
  }
  while (symbol == '#' && (symbol = std::getc(stream)) != '\n' && symbol != EOF) symbol = '#';
  return number;
}

/// In these, 1 is black.
void read_bitmap(std::FILE* stream, bool is_text, Image& image) {
  std::vector<std::uint8_t> stored(ceil_div(image.width, 8));
  for (int row = 0; row < image.height; ++row) {
    if (!is_text) read_exactly(stream, std::as_writable_bytes(std::span(stored)));
    for (int column = 0; column < image.width; ++column) {
      const bool is_black =
          is_text ? next_symbol(stream) != '0' : (stored[column / 8] >> (7 - column % 8) & 1) != 0;
      image.bytes[image.pixel_at(row, column)] = is_black ? 0 : 1;
    }
  }
}

/// Stretches the values, as Pillow does, so that `largest` is white.
void read_levels(std::FILE* stream, bool is_text, int largest, Image& image) {
  if (!is_text) read_exactly(stream, std::as_writable_bytes(std::span(image.bytes)));
  if (!is_text && largest == image.brightest()) return;
  for (std::size_t index = 0; index < image.pixels() * image.channels; ++index) {
    const int value = std::min(is_text ? read_decimal(stream) : image.value(index), largest);
    image.set_value(index,
                    static_cast<int>(std::nearbyint(1.0 * value / largest * image.brightest())));
  }
}

}  // namespace

Image decode_pnm(std::FILE* stream, const Admit& admit) {
  static_cast<void>(std::getc(stream));
  const int kind = std::getc(stream) - '1';
  if (kind < 0 || kind > 5) throw Failure(kUnknownFormat);
  const bool is_text = kind < 3;
  const bool is_bitmap = kind % 3 == 0;
  Image image{read_decimal(stream), read_decimal(stream), kind % 3 == 2 ? 3 : 1};
  const int largest = is_bitmap ? 1 : read_decimal(stream);
  if (largest < 1 || largest > kDeepest) throw Failure("its largest value is not from 1 to 65535");
  image.bits = largest > kWhite ? 16 : 8;
  if (is_bitmap) image.bits = 1;
  if (!admit(image, 0)) return image;
  image.bytes.resize(image.byte_count());
  is_bitmap ? read_bitmap(stream, is_text, image) : read_levels(stream, is_text, largest, image);
  return image;
}

}  // namespace ooc::codecs
