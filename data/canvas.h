#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "graph/shape.h"
#include "platform/file.h"

namespace ooc {

/// Holds one sample while it is read out of order: in RAM if it is small, and else in a file.
class Canvas {
 public:
  /// A file goes in `folder`, and has no name there. Throws RunError.
  Canvas(Shape sample, const std::filesystem::path& folder);

  static Bytes working_bytes(Shape sample);

  /// From the sample's element `first` on.
  void write(std::int64_t first, std::span<const float> values);

  struct View {
    const float* first = nullptr;  ///< The box's.
    Strides strides;
  };
  /// Of all channels of a box of the sample. It lasts until the next call. Empty if the box is too
  /// large, which one of two pixels a side never is.
  std::optional<View> view(const Box& box);

 private:
  Strides strides_;
  std::optional<platform::File> file_;
  std::vector<float> values_;
};

}  // namespace ooc
