#include "data/image_rows.h"

#include <cmath>
#include <numeric>

namespace ooc {

ImageRows::ImageRows(const Image& image, const Box& window, const InputSpec& input)
    : image_(image), window_(window), input_(input), shape_(input.shape(1)) {
  if (window.w.size() == shape_.w) return;
  wide_row_.resize(static_cast<std::size_t>(window.w.size()) * shape_.c);
  for (int column = 0; column < shape_.w; ++column) {
    columns_.push_back(filter_at(column, window.w.size(), shape_.w));
  }
}

ImageRows::Filter ImageRows::filter_at(int position, int image_size, int input_size) {
  const double step = static_cast<double>(image_size) / input_size;
  const double reach = std::max(step, 1.0);
  const double centre = (position + 0.5) * step - 0.5;
  const int last = std::min(static_cast<int>(std::ceil(centre + reach)), image_size) - 1;
  Filter filter{std::max(static_cast<int>(std::floor(centre - reach)) + 1, 0)};
  for (int source = filter.first; source <= last; ++source) {
    filter.weights.push_back(static_cast<float>(1 - std::abs(source - centre) / reach));
  }
  const float total = std::accumulate(filter.weights.begin(), filter.weights.end(), 0.0F);
  for (float& weight : filter.weights) weight /= total;
  return filter;
}

void ImageRows::add_levels(int image_row, float weight, std::span<float> levels) const {
  constexpr std::array kLuma{0.299F, 0.587F, 0.114F};  // ITU-R BT.601, as Pillow uses.
  const auto brightest = static_cast<float>(image_.brightest());
  const std::size_t first = image_.pixel_at(window_.h.begin + image_row, window_.w.begin);
  for (int column = 0; column < window_.w.size(); ++column) {
    const Color color = image_.color(first + column);
    std::array<float, 3> level{};
    std::ranges::transform(color, level.begin(),
                           [&](int value) { return static_cast<float>(value) / brightest; });
    if (shape_.c == 1 && !is_grey(color)) {
      level[0] = std::inner_product(kLuma.begin(), kLuma.end(), level.begin(), 0.0F);
    }
    for (int c = 0; c < shape_.c; ++c) levels[column * shape_.c + c] += weight * level[c];
  }
}

void ImageRows::read(int row, std::span<float> values) {
  const std::span<float> levels = columns_.empty() ? values : wide_row_;
  std::ranges::fill(levels, 0.0F);
  const Filter rows = filter_at(row, window_.h.size(), shape_.h);
  for (int tap = 0; tap < std::ssize(rows.weights); ++tap) {
    add_levels(rows.first + tap, rows.weights[tap], levels);
  }
  for (int c = 0; c < shape_.c; ++c) {
    for (int column = 0; column < std::ssize(columns_); ++column) {
      const Filter& filter = columns_[column];
      float sum = 0;
      for (std::size_t tap = 0; tap < filter.weights.size(); ++tap) {
        sum += filter.weights[tap] * levels[(filter.first + tap) * shape_.c + c];
      }
      values[column * shape_.c + c] = sum;
    }
    const float mean = input_.mean_of(c);
    const float deviation = input_.deviation_of(c);
    for (std::size_t i = c; i < values.size(); i += shape_.c) {
      values[i] = (values[i] - mean) / deviation;
    }
  }
}

}  // namespace ooc
