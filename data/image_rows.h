#pragma once

#include <array>
#include <span>
#include <vector>

#include "data/bands.h"
#include "data/image.h"

namespace ooc {

/// Turns a window of an image into the levels of a sample, from 0 to 1. One of another size is
/// resized with a triangle filter that widens when it shrinks, as Pillow's "bilinear" does.
class ImageRows {
 public:
  /// `rows` takes the result, and must outlive the object.
  ImageRows(const Box& window, Shape sample, RowGatherer& rows);

  /// The memory that it takes beyond the spare rows in `ImageHeader::decoding_bytes`.
  static Bytes working_bytes(int sample_width) { return 2 * sizeof(Filter) * sample_width; }

  /// Takes the image's pieces in order.
  void add(const Image& piece);

 private:
  /// The weights of consecutive positions of the image.
  struct Filter {
    int first = 0;
    std::vector<float> weights;
  };

  static Filter filter_at(int position, int image_size, int sample_size);
  void read_levels(const Image& piece, int row, std::span<float> levels) const;
  void enlarge(int row);
  void shrink(int row);
  void finish_row(std::span<const float> levels);

  Box window_;
  Shape sample_;
  RowGatherer& rows_;
  std::vector<Filter> columns_;  // Empty if the widths are equal.
  // These have the image's width. Each holds a row at its number modulo their count.
  std::array<std::vector<float>, 2> levels_;  // The image's latest rows.
  std::array<std::vector<float>, 3> sums_;    // The sample's rows that are under way.
  std::array<Filter, 3> open_filters_;
  int opened_ = 0;
};

}  // namespace ooc
