#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/shape.h"
#include "platform/file.h"

namespace ooc::onnx_import {

/// A serialised model without its initializers' raw elements, and where those lie in the file.
struct Skeleton {
  struct Place {
    Bytes offset = 0;
    Bytes bytes = 0;
  };

  std::string model;
  std::vector<std::optional<Place>> places;  ///< One for each initializer.
};

/// Skips the elements without reading them. Empty if the file is not a whole protobuf message.
/// The file must be smaller than 2 GiB.
std::optional<Skeleton> read_skeleton(const platform::File& file);

/// What comes before the contents of a nested message or a string.
std::string field_header(int number, Bytes contents);

}  // namespace ooc::onnx_import
