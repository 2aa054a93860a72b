#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace ooc {

/// An input or an output of an ONNX model.
struct OnnxPort {
  std::string name;
  /// Of one sample as ooc holds it: [C, H, W] or [F]. A size that the file leaves open is -1.
  std::vector<std::int64_t> shape;
  /// The file has [H, W, C], as from Keras. ooc takes and gives the channels first all the same.
  bool is_channels_last = false;
};

struct OnnxPorts {
  std::vector<OnnxPort> inputs;
  std::vector<OnnxPort> outputs;  ///< Empty while an input has an open size.
};

/// Reads and checks an ONNX file. `input_shapes` has none or all of the inputs' shapes, in their
/// order and as in OnnxPort, and settles the open sizes. Throws InputError.
OnnxPorts inspect_onnx(const std::filesystem::path& path,
                       const std::vector<std::vector<std::int64_t>>& input_shapes = {});

}  // namespace ooc
