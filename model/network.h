// Lowers a Model to a Program, inferring shapes on the way.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/program.h"
#include "model/model.h"

namespace ooc {

/// Each element starts as its entry of `values`, or the only one, plus a uniform draw from
/// (-spread, spread), or a normal one with that deviation.
struct Initial {
  std::vector<float> values{0.0F};
  float spread = 0;
  Transfer read;  ///< If there is one, it gives the elements instead.
  bool is_normal = false;
  int zero_row = -1;  ///< The position along the first axis whose elements start as 0, if any.
};

struct StateSpec {
  enum class Kind {
    parameter,
    buffer,    ///< Saved with the weights but not trained, like running statistics.
    moment,    ///< The optimizer's.
    pending,   ///< What a step of several batches has gathered so far. Saved only amid a step.
    internal,  ///< Constants, and what lasts only until the next step. Never saved.
  };

  std::string name;
  Dims dims;  ///< As PyTorch stores it. `shape` holds the same elements with axis 1 moved last.
  Shape shape;
  Kind kind = Kind::parameter;
  Initial initial;
  Spread spread = Spread::whole;

  [[nodiscard]] bool is_weight() const { return kind == Kind::parameter || kind == Kind::buffer; }
  [[nodiscard]] bool is_optimizers(bool amid_step) const {
    return kind == Kind::moment || (amid_step && kind == Kind::pending);
  }
};

/// PyTorch's `num_batches_tracked`, which the host keeps.
struct CounterSpec {
  std::string name;
  bool counts = true;
  std::int64_t initial = 0;
  std::string copy;  ///< The internal state that must start from it, if a kernel reads the count.
};

// The names of a program's outputs.
inline constexpr const char* kLossOutput = "loss";
inline constexpr const char* kGateOutput = "gate";  ///< If it is not finite, no state was written.
inline constexpr const char* kPredictionOutput = "prediction";

/// The output that holds a returned layer's result, and the input that holds the gradient of a
/// layer at which a step pauses.
inline std::string output_name_of(const std::string& layer) { return "result of " + layer; }
inline std::string gradient_name_of(const std::string& layer) { return "gradient of " + layer; }
/// The state that holds a parameter's gradient, in a step that keeps or accumulates them.
inline std::string gradient_state_of(const std::string& parameter, const std::string& tag) {
  return parameter + ":gradient" + tag;
}

/// A layer's result for one sample.
struct OutputSpec {
  Shape shape;
  std::size_t rank = 3;

  [[nodiscard]] bool is_image() const { return rank == 3; }
  [[nodiscard]] bool is_spatial() const { return rank == 3 || rank == 4; }
  [[nodiscard]] Dims dims() const { return dims_of(shape, standard_arrangement(rank)); }
};

/// What that result stands for.
struct OutputMeaning {
  enum class Form { values, probabilities, logits };

  InputSpec target;  ///< The input that it predicts, or else a plain one with no name.
  Form form = Form::values;
  std::optional<int> ignored_label;  ///< Only where the output is scored.
};

struct Network {
  Program program;
  std::vector<StateSpec> state;
  std::vector<CounterSpec> counters;
  OutputSpec output;
  OutputMeaning meaning;                       ///< Only where the output is scored.
  std::map<std::string, OutputSpec> returned;  ///< By layer.
  /// By input: the label that its losses skip.
  std::map<std::string, int> ignored_labels;
  std::map<std::string, int> unscored_labels;  ///< The same, with those that are also classes.
};

/// Forward pass, backward pass and update. Where a step has several batches, this is the part that
/// runs for each, and it only adds up what `build_update` then applies. Throws InputError.
Network build_training_step(const Model& model, int batch_size);
Network build_update(Model model, int batch_size);

/// The forward pass with running statistics and no dropout. The last row and column of each input
/// are first repeated over `margin`. Throws InputError.
Network build_prediction(const Model& model, int batch_size, Extent margin = {});

/// A step's forward pass alone, with its loss. It writes no state. Throws InputError.
Network build_forward(const Model& model, int batch_size, bool predicts);

/// The same with `predicts`, whose prediction is what a loss compares with an input: the last
/// layer, if one does that. The meaning's target has no name if none does. A prediction that is
/// only to be looked at can be scaled down to `preview_size`.
Network build_scoring(const Model& model, int batch_size, std::optional<Extent> preview_size = {});

OutputMeaning meaning_of_output(const Model& model);

/// Throws InputError for whatever is wrong with the parts that the model has.
void check_model(const Model& model);

}  // namespace ooc
