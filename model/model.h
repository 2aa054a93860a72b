// The layer graph as the user wrote it: no batch size yet, and attributes unread.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/fields.h"
#include "graph/weight_source.h"
#include "model/arrangement.h"

namespace ooc {

struct InputSpec {
  std::string name;
  Dims dims;        ///< Of one sample, such as [C, H, W] or [F]. Labels have no channels.
  int classes = 0;  ///< Positive for labels.

  // How image files become values.
  std::vector<double> mean{0}, deviation{1};     ///< One for all channels, or one for each.
  std::vector<std::array<int, 3>> class_colors;  ///< None, or one for each class.
  bool is_binary = false;  ///< Numbers that a loss takes for probabilities, so the files are masks.
  bool is_target = false;  ///< Of a loss.
  int level = 0;           ///< Of a pyramid, whose largest image is level 0.
  std::optional<std::array<float, 2>> clip;  ///< The least and the largest value that is kept.
  bool standardizes = false;                 ///< By each sample's own mean and deviation.
  /// Its home holds the 8-bit levels of its files, and the device applies `mean` and `deviation`.
  bool is_kept_as_bytes = false;

  [[nodiscard]] float mean_of(int channel) const {
    return static_cast<float>(mean[channel % mean.size()]);
  }
  [[nodiscard]] float deviation_of(int channel) const {
    return static_cast<float>(deviation[channel % deviation.size()]);
  }
  [[nodiscard]] bool can_be_image_file() const {
    return is_image() && (shape(1).c == 1 || shape(1).c == 3);
  }
  [[nodiscard]] bool is_labels() const { return classes > 0; }
  /// For labels, it counts their one channel too.
  [[nodiscard]] std::size_t rank() const { return dims.size() + (is_labels() ? 1 : 0); }
  [[nodiscard]] bool is_image() const { return rank() == 3; }
  [[nodiscard]] bool is_volume() const { return rank() == 4; }
  [[nodiscard]] bool is_spatial() const { return is_image() || is_volume(); }
  [[nodiscard]] Extent size() const { return Extent::of(shape(1)); }
  [[nodiscard]] Shape shape(int batch_size) const {
    Arrangement axes = standard_arrangement(rank());
    if (is_labels()) axes.erase(axes.begin());
    return shape_of(batch_size, dims, axes).as(is_labels() ? ElementType::i32 : ElementType::f32);
  }
};

/// Fills or takes consecutive elements of a tensor, from `first` on, in PyTorch's order.
using Transfer = std::function<void(std::int64_t first, std::span<float> values)>;

/// A tensor of an imported model that takes the place of one that a layer would make for itself.
/// Layers that are given the same name share it.
struct GivenWeight {
  enum class Use { trained, frozen, constant };  ///< A constant is never saved.

  std::string name;
  Dims dims;  ///< As the model stores it. The layer sees the same elements in the same order.
  Use use = Use::trained;
  Transfer read;
  /// For a frozen one that is read in place, and so is never copied or saved.
  std::shared_ptr<const WeightSource> source = nullptr;
};

struct LayerSpec {
  std::string name;
  std::vector<std::string> inputs;
  Fields fields;
  std::map<std::string, GivenWeight> given;  ///< By the layer's own suffix, such as "weight".
};

/// The file that a model was imported from.
class ModelFile {
 public:
  /// Sends all of the named weight to `sink`, or returns false if there is no such weight.
  using Weights = std::function<bool(const std::string& name, const Transfer& sink)>;

  virtual ~ModelFile() = default;
  /// Its layers hold sizes, so other inputs need other layers. Throws InputError.
  [[nodiscard]] virtual std::vector<LayerSpec> layers_for(
      const std::vector<InputSpec>& inputs) const = 0;
  /// Writes the model with these weights in place of its own. Throws RunError.
  virtual void save_with(const std::filesystem::path& path, const Weights& weights) const = 0;
};

/// What a trainer of the caller's own may ask of a step, beyond what graph.json can.
struct SessionSettings {
  std::string tag;  ///< Ends the names of the step's own state, to keep several steps apart.
  std::vector<std::string> trained;    ///< Layers, or what their names start with. Empty for all.
  std::vector<std::string> returned;   ///< Layers whose results go to the host.
  std::vector<std::string> paused_at;  ///< Layers whose gradients come from the host.
  std::vector<std::string> withheld;   ///< Those of `returned` that training does not return.
  bool keeps_gradients = false;
  bool skips_unused_layers = false;  ///< Or else these still track their statistics.
  bool returns_results = true;       ///< Or else `returned` only keeps layers in use.
};

/// Whether a layer has this name, or lies in the module of this name.
inline bool is_part_of(const std::string& layer, const std::string& module) {
  return layer == module || layer.starts_with(module + '.');
}

class Trace;

/// A model whose arithmetic is a trace. Its layers are the trace's outputs, and do nothing more.
struct TracedModel {
  static constexpr const char* kOp = "traced";
  /// `inputs` has the dims of each, with the batch. Throws InputError.
  using Make =
      std::function<std::shared_ptr<const Trace>(const std::map<std::string, Dims>& inputs)>;
  enum class Use { any, training, evaluation };

  std::shared_ptr<const Trace> first;  ///< For the inputs as the model lists them.
  Make trace_for;
  std::optional<int> batch_size;  ///< If it has only one.
  Use use = Use::any;             ///< A module's two modes have a trace each.
  int serial = 0;                 ///< Differs among traces that one session runs.
  int joined_batches = 1;         ///< Of a step's several, which are fed and run as one.
};

struct Model {
  std::string source;  ///< The file, for messages.
  std::vector<InputSpec> inputs;
  std::vector<LayerSpec> layers;
  std::vector<Fields> losses;
  std::optional<Fields> optimizer;
  int batches_per_step = 1;
  std::optional<double> largest_gradient_norm;
  SessionSettings session;
  std::shared_ptr<const ModelFile> file;  ///< Null unless the layers were imported.
  std::optional<TracedModel> traced;
  bool uses_bf16 = false;
  std::vector<std::string> remarks;  ///< About the import, for the user.
};

}  // namespace ooc
