#pragma once

#include <span>
#include <vector>

#include "data/image.h"
#include "model/model.h"

namespace ooc {

/// Turns a window of an image into the values of an input, one row at a time. One of another size
/// is resized with a triangle filter that widens when it shrinks, as Pillow's "bilinear" does.
class ImageRows {
 public:
  /// The image and the input must outlive the object.
  ImageRows(const Image& image, const Box& window, const InputSpec& input);

  /// The memory that it takes beyond the spare rows in `ImageHeader::decoding_bytes`.
  static Bytes working_bytes(int input_width) { return 2 * sizeof(Filter) * input_width; }

  void read(int row, std::span<float> values);

 private:
  /// The weights of consecutive positions of the image.
  struct Filter {
    int first = 0;
    std::vector<float> weights;
  };

  static Filter filter_at(int position, int image_size, int input_size);
  void add_levels(int image_row, float weight, std::span<float> levels) const;

  const Image& image_;
  Box window_;
  const InputSpec& input_;
  Shape shape_;
  std::vector<Filter> columns_;  // Empty if the widths are equal.
  std::vector<float> wide_row_;
};

}  // namespace ooc
