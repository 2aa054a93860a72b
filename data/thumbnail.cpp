#include "data/thumbnail.h"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "base/random.h"
#include "data/mask.h"

namespace ooc {
namespace {

Image blank_rgb(Extent size, std::uint8_t level) {
  Image image{size.columns, size.rows, 3};
  image.bytes.resize(image.byte_count(), level);
  return image;
}

}  // namespace

Extent thumbnail_size(Extent image) {
  constexpr double kMostRows = 240;
  constexpr double kMostColumns = 320;
  const double scale = std::min({1.0, kMostRows / image.rows, kMostColumns / image.columns});
  const auto scaled = [&](int size) {
    return std::max(1, static_cast<int>(std::lround(size * scale)));
  };
  return {scaled(image.rows), scaled(image.columns)};
}

Thumbnail::Thumbnail(Shape sample, OutputMeaning meaning)
    : sample_(sample),
      meaning_(std::move(meaning)),
      size_(thumbnail_size(Extent::of(sample))),
      pixels_(static_cast<std::size_t>(size_.rows) * size_.columns) {}

std::array<float, 3> Thumbnail::shown(std::span<const float> pixel) const {
  const InputSpec& target = meaning_.target;
  const bool are_logits = meaning_.form == OutputMeaning::Form::logits;
  if (target.is_labels()) {
    return {are_logits ? static_cast<float>(std::ranges::max_element(pixel) - pixel.begin())
                       : pixel.front()};
  }
  std::array<float, 3> levels{};
  for (int shown = 0; shown < 3; ++shown) {
    const int c = pixel.size() < 3 ? 0 : shown;
    const float value = are_logits ? 1 / (1 + std::exp(-pixel[c])) : pixel[c];
    levels[shown] = std::isfinite(value) ? value * target.deviation_of(c) + target.mean_of(c) : 0;
  }
  return levels;
}

void Thumbnail::add(std::int64_t first, std::span<const float> rows) {
  const Strides strides = Strides::dense(sample_);
  for (int row = 0; row < size_.rows; ++row) {
    const std::int64_t start = sample_.d / 2 * strides.d +
                               nearest_position(row, sample_.h, size_.rows) * strides.h - first;
    if (start < 0 || start + strides.h > std::ssize(rows)) continue;
    for (int column = 0; column < size_.columns; ++column) {
      pixels_[row * size_.columns + column] = shown(rows.subspan(
          start + nearest_position(column, sample_.w, size_.columns) * strides.w, sample_.c));
    }
  }
}

Image Thumbnail::image() const {
  if (meaning_.target.is_labels()) return tinted(blank_rgb(size_, 0));
  double darkest = 0;
  double brightest = 1;
  for (const auto& pixel : pixels_) {
    darkest = std::min<double>(darkest, std::ranges::min(pixel));
    brightest = std::max<double>(brightest, std::ranges::max(pixel));
  }
  if (brightest - darkest < 2) darkest = 0, brightest = 1;
  Image image = blank_rgb(size_, 0);
  for (std::size_t i = 0; i < image.bytes.size(); ++i) {
    const double level = (pixels_[i / 3][i % 3] - darkest) / (brightest - darkest);
    image.bytes[i] = level > 0 ? std::lround(std::min(level, 1.0) * kWhite) : 0;
  }
  return image;
}

Image Thumbnail::over(const Image& picture) const {
  return meaning_.target.is_labels() ? tinted(picture) : image();
}

Image Thumbnail::tinted(Image image) const {
  std::map<int, Color> tints;
  for (int row = 0; row < image.height; ++row) {
    for (int column = 0; column < image.width; ++column) {
      const auto label =
          static_cast<int>(pixels_[nearest_position(row, size_.rows, image.height) * size_.columns +
                                   nearest_position(column, size_.columns, image.width)][0]);
      if (label == 0) continue;
      const auto [tint, is_new] = tints.try_emplace(label);
      if (is_new) tint->second = tint_of(label, meaning_.target.classes).color;
      for (int c = 0; c < 3; ++c) {
        std::uint8_t& byte = image.bytes[image.pixel_at(row, column) * 3 + c];
        byte = (byte + tint->second[c]) / 2;
      }
    }
  }
  return image;
}

Tint tint_of(int label, int classes) {
  static const std::array<Tint, 9> named{{{{0, 0, 0}, "clear"},
                                          {{255, 40, 40}, "red"},
                                          {{30, 110, 255}, "blue"},
                                          {{0, 220, 70}, "green"},
                                          {{255, 230, 0}, "yellow"},
                                          {{230, 0, 255}, "magenta"},
                                          {{0, 235, 235}, "cyan"},
                                          {{255, 140, 0}, "orange"},
                                          {{110, 40, 200}, "violet"}}};
  if (label < 0 || label >= classes) return {{kWhite, kWhite, kWhite}, "white"};
  if (label < std::ssize(named)) return named[label];
  const auto level = [&](int c) { return static_cast<int>(Random(label).bits(c) % kWhite); };
  return {{level(0), level(1), level(2)},
          fmt::format("#{:02x}{:02x}{:02x}", level(0), level(1), level(2))};
}

Image contact_sheet(std::span<const Image> images, int columns) {
  constexpr int kGap = 4;
  Extent cell;
  for (const Image& image : images)
    cell = {std::max(cell.rows, image.height + kGap), std::max(cell.columns, image.width + kGap)};
  const auto count = static_cast<int>(images.size());
  Image sheet = blank_rgb(
      {cell.rows * ceil_div(count, columns) + kGap, cell.columns * std::min(count, columns) + kGap},
      kWhite);
  for (int index = 0; index < count; ++index) {
    const Image& image = images[index];
    for (int row = 0; row < image.height; ++row) {
      const std::size_t to = sheet.pixel_at(kGap + index / columns * cell.rows + row,
                                            kGap + index % columns * cell.columns);
      std::copy_n(&image.bytes[image.pixel_at(row, 0) * 3], image.width * 3, &sheet.bytes[to * 3]);
    }
  }
  return sheet;
}

}  // namespace ooc
