// An ONNX file as plain structures.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/hints.h"
#include "formats/onnx/tensor.h"

namespace ooc::onnx_import {

struct Attribute {
  std::vector<double> numbers;
  std::string text;
  std::shared_ptr<const Tensor> tensor;
};

struct Node {
  int position = 0;  ///< Among the file's nodes.
  std::string op;    ///< After its domain, if that is not ONNX's own.
  std::string name;
  std::vector<std::string> inputs, outputs;  ///< An empty name stands for one that is left out.
  std::map<std::string, Attribute> attributes;
};

/// The input that makes a node random: a Dropout's mode, or a Mul's mask.
struct RandomInput {
  std::string name;
  double mean = 1;  ///< Of a mask, which prediction multiplies by in its place.
};
using RandomInputs = std::map<int, RandomInput>;  ///< By the node's position.

/// A written model only predicts. Notes in its nodes' doc strings keep what they do in training.
inline constexpr std::string_view kDropsInTraining = "ooc: drops in training";
inline constexpr std::string_view kMaskedInTraining = "ooc: in training, multiplied by ";

struct Port {
  std::string name;
  Type type = Type::float32;
  Dims dims;  ///< With the batch. -1 where the file leaves a size open.
};

inline std::string and_export_again() {
  return hint_in_words("export_again", ", and export it again");
}

struct Document {
  std::filesystem::path path;
  std::string producer;
  int opset = 0;
  std::vector<Port> inputs;
  std::vector<std::string> outputs;
  std::vector<Node> nodes;
  std::map<std::string, std::shared_ptr<const Tensor>> initializers;
  bool has_external_data = false;
  std::string skeleton;  ///< The serialised model, less its initializers' raw elements.

  /// For messages. A front end that has exported the model itself has another word for it.
  [[nodiscard]] std::string name() const { return hint_in_words("model_file", path.string()); }
  [[noreturn]] void fail(const std::string& message) const;
};

/// Checks that every tensor lies whole in a file inside the model's folder. Throws InputError.
Document read_document(const std::filesystem::path& path);

/// Streams the weights, so none has to fit in memory. They go to `<path>.data` if the document had
/// external data, or else into the file. Throws RunError.
void write_document(const Document& document, const RandomInputs& random,
                    const std::filesystem::path& path, const ModelFile::Weights& weights);

}  // namespace ooc::onnx_import
