// Small pictures of samples and results, for people to look at.
#pragma once

#include <span>
#include <string>

#include "data/image.h"
#include "model/network.h"

namespace ooc {

/// The size of a thumbnail: an image's own, or less.
Extent thumbnail_size(Extent image);

/// Of an image of labels, of scores for them, or of numbers. Only the pixels shown are kept, which
/// in a volume lie in the middle plane.
class Thumbnail {
 public:
  Thumbnail(Shape sample, OutputMeaning meaning);

  /// Takes whole rows, from the sample's element `first` on.
  void add(std::int64_t first, std::span<const float> rows);

  /// In RGB. Numbers far outside [0, 1] are stretched to fit it.
  [[nodiscard]] Image image() const;

  /// Labels or scores: the picture with each class's tint over it. Anything else: `image`.
  [[nodiscard]] Image over(const Image& picture) const;

 private:
  [[nodiscard]] Image tinted(Image image) const;
  [[nodiscard]] std::array<float, 3> shown(std::span<const float> pixel) const;

  Shape sample_;
  OutputMeaning meaning_;
  Extent size_;
  std::vector<std::array<float, 3>> pixels_;  // Levels, or a label in the first.
};

struct Tint {
  Color color;
  std::string name;
};

/// Class 0 is left clear, and the ignored label is white.
Tint tint_of(int label, int classes);

/// RGB images on a grid of `columns`, row by row.
Image contact_sheet(std::span<const Image> images, int columns);

}  // namespace ooc
