#include "data/results.h"

#include <array>
#include <cmath>
#include <utility>

#include "data/bands.h"
#include "data/png_writer.h"
#include "graph/ops/sampling.h"

namespace ooc {
namespace {

class Scaling {
 public:
  Scaling(ResultRows source, Extent size)
      : source_(std::move(source)),
        rows_(linear(source_.shape.h, size.rows)),
        columns_(linear(source_.shape.w, size.columns)) {}

  void operator()(int row, std::span<float> values) {
    const Blend down = rows_.source(row);
    const std::span upper = source_row(down.first);
    const std::span lower = source_row(down.second);
    const std::size_t channels = source_.shape.c;
    for (int column = 0; column < columns_.y_size; ++column) {
      const Blend across = columns_.source(column);
      for (std::size_t c = 0; c < channels; ++c) {
        const auto blend = [&](std::span<const float> line) {
          return std::lerp(line[across.first * channels + c], line[across.second * channels + c],
                           across.second_share);
        };
        values[column * channels + c] = std::lerp(blend(upper), blend(lower), down.second_share);
      }
    }
  }

 private:
  static Sampling linear(int from, int to) {
    return {Sampling::Kind::linear, from, to, 0, Spacing(1.0 * from / to)};
  }

  std::span<const float> source_row(int row) {
    std::vector<float>& line = lines_[row % 2];
    line.resize(static_cast<std::size_t>(source_.shape.w) * source_.shape.c);
    if (std::exchange(held_[row % 2], row) != row) source_.read(row, line);
    return line;
  }

  ResultRows source_;
  Sampling rows_, columns_;
  std::array<std::vector<float>, 2> lines_;  // The last even row and the last odd one.
  std::array<int, 2> held_{-1, -1};
};

}  // namespace

ResultRows scaled(ResultRows source, Extent size) {
  if (Extent::of(source.shape) == size) return source;
  const Shape shape{1, size.rows, size.columns, source.shape.c};
  return {shape, Scaling(std::move(source), size)};
}

Bytes result_writing_bytes(Shape result) {
  const Bytes row = Shape{.w = result.w, .c = result.c}.bytes();
  const Bytes as_hdf5 = 2 * std::max(row, band_of(result).bytes());
  return 2 * row + std::max(as_hdf5, row + Shape{.w = result.w, .c = 3}.bytes() +
                                         png_writing_bytes(result.w));
}

}  // namespace ooc
