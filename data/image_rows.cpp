#include "data/image_rows.h"

#include <cmath>
#include <numeric>

namespace ooc {
namespace {

void add_weighted(float weight, std::span<const float> levels, std::span<float> sums) {
  for (std::size_t index = 0; index < sums.size(); ++index) sums[index] += weight * levels[index];
}

}  // namespace

ImageRows::ImageRows(const Box& window, Shape sample, RowGatherer& rows)
    : window_(window), sample_(sample), rows_(rows) {
  if (Extent::of(window.shape()) == Extent::of(sample)) return;
  levels_.fill(std::vector<float>(static_cast<std::size_t>(window.w.size()) * sample.c));
  sums_.fill(levels_.front());
  for (int column = 0; column < sample.w && window.w.size() != sample.w; ++column) {
    columns_.push_back(filter_at(column, window.w.size(), sample.w));
  }
}

ImageRows::Filter ImageRows::filter_at(int position, int image_size, int sample_size) {
  const double step = static_cast<double>(image_size) / sample_size;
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

void ImageRows::read_levels(const Image& piece, int row, std::span<float> levels) const {
  constexpr std::array kLuma{0.299F, 0.587F, 0.114F};  // ITU-R BT.601, as Pillow uses.
  const auto brightest = static_cast<float>(piece.brightest());
  const auto level_of = [&](int value) { return static_cast<float>(value) / brightest; };
  const std::size_t first = piece.pixel_at(row - piece.top, window_.w.begin - piece.left);
  if (piece.bits == 8 && piece.channels == sample_.c && piece.palette.empty()) {
    std::ranges::transform(std::span(piece.bytes).subspan(first * sample_.c, levels.size()),
                           levels.begin(), level_of);
    return;
  }
  for (int column = 0; column < window_.w.size(); ++column) {
    const Color color = piece.color(first + column);
    std::array<float, 3> level{};
    std::ranges::transform(color, level.begin(), level_of);
    if (sample_.c == 1 && !is_grey(color)) {
      level[0] = std::inner_product(kLuma.begin(), kLuma.end(), level.begin(), 0.0F);
    }
    std::copy_n(level.begin(), sample_.c, &levels[static_cast<std::size_t>(column) * sample_.c]);
  }
}

void ImageRows::add(const Image& piece) {
  const Range rows = Range{0, piece.height}.shifted(piece.top).within(window_.h);
  for (int row = rows.begin; row < rows.end; ++row) {
    if (levels_.front().empty()) {
      rows_.add([&](std::span<float> values) { read_levels(piece, row, values); });
      continue;
    }
    const int position = row - window_.h.begin;
    read_levels(piece, row, levels_[position % levels_.size()]);
    window_.h.size() <= sample_.h ? enlarge(position) : shrink(position);
  }
}

/// Each row of the sample has at most two of the image.
void ImageRows::enlarge(int row) {
  while (rows_.rows_added() < sample_.h) {
    const Filter filter =
        filter_at(static_cast<int>(rows_.rows_added()), window_.h.size(), sample_.h);
    if (filter.first + std::ssize(filter.weights) > row + 1) return;
    std::vector<float>& sums = sums_.front();
    std::ranges::fill(sums, 0.0F);
    for (std::size_t tap = 0; tap < filter.weights.size(); ++tap)
      add_weighted(filter.weights[tap], levels_[(filter.first + tap) % levels_.size()], sums);
    finish_row(sums);
  }
}

/// Each row of the image is in at most two of the sample, or by rounding in three.
void ImageRows::shrink(int row) {
  for (auto target = static_cast<int>(rows_.rows_added()); target < sample_.h; ++target) {
    Filter& filter = open_filters_[target % sums_.size()];
    std::vector<float>& sums = sums_[target % sums_.size()];
    if (target == opened_) {
      Filter next = filter_at(target, window_.h.size(), sample_.h);
      if (next.first > row) return;
      filter = std::move(next);
      std::ranges::fill(sums, 0.0F);
      ++opened_;
    }
    add_weighted(filter.weights[row - filter.first], levels_[row % levels_.size()], sums);
    if (filter.first + std::ssize(filter.weights) == row + 1) finish_row(sums);
  }
}

void ImageRows::finish_row(std::span<const float> levels) {
  rows_.add([&](std::span<float> values) {
    if (columns_.empty()) std::ranges::copy(levels, values.begin());
    for (int column = 0; column < std::ssize(columns_); ++column) {
      const Filter& filter = columns_[column];
      for (int c = 0; c < sample_.c; ++c) {
        float sum = 0;
        for (std::size_t tap = 0; tap < filter.weights.size(); ++tap) {
          sum += filter.weights[tap] * levels[(filter.first + tap) * sample_.c + c];
        }
        values[column * sample_.c + c] = sum;
      }
    }
  });
}

}  // namespace ooc
