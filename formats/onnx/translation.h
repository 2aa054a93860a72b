// An import in progress: the layers so far, and the node whose turn it is.
#pragma once

#include <map>
#include <optional>

#include "base/field_value.h"
#include "formats/onnx/document.h"
#include "formats/onnx/operand.h"
#include "formats/onnx/weight_choices.h"

namespace ooc::onnx_import {

struct Layer {
  std::string name;
  std::string op;
  std::vector<std::string> inputs;
  FieldValues settings;
  std::map<std::string, GivenWeight> given;
  std::string where;
};

class Translation {
 public:
  /// Shape arithmetic sees a batch of `batch` samples. No layer gets one of the `taken` names.
  Translation(const Document& document, const WeightChoices& choices, std::int64_t batch,
              std::set<std::string> taken);

  [[nodiscard]] int opset() const { return document_.opset; }
  [[nodiscard]] bool is_from_pytorch() const { return document_.producer == "pytorch"; }
  [[nodiscard]] std::int64_t batch() const { return batch_; }
  [[nodiscard]] const WeightChoices& choices() const { return choices_; }

  void start(const Node& node) { node_ = &node; }
  [[nodiscard]] const std::string& op() const { return node_->op; }
  [[nodiscard]] std::string where() const;
  [[noreturn]] void fail(const std::string& message) const;
  /// Fails, saying that ooc does not import `what`.
  [[noreturn]] void refuse(const std::string& what) const;
  [[noreturn]] void refuse_moved_batch() const {
    refuse("a result whose first axis is not the batch");
  }

  // The node's inputs. Each fails if the input is missing or of another kind.
  [[nodiscard]] std::size_t input_count() const { return node_->inputs.size(); }
  [[nodiscard]] bool has_input(std::size_t index) const;
  [[nodiscard]] const Operand& input(std::size_t index) const;
  template <class Kind>
  [[nodiscard]] bool is(std::size_t index) const {
    return has_input(index) && std::holds_alternative<Kind>(input(index));
  }
  [[nodiscard]] const Data& data(std::size_t index) const;
  /// The same, or the data that Rows stand for.
  [[nodiscard]] const Data& samples(std::size_t index) const;
  [[nodiscard]] const Constant& constant(std::size_t index) const;
  /// Data with its batch on any axis.
  [[nodiscard]] Moved moved(std::size_t index) const;
  /// The model's first input, for a layer that needs only the batch's size.
  [[nodiscard]] const Data& any_data() const {
    return std::get<Data>(value(document_.inputs.front().name));
  }
  /// With the batch.
  [[nodiscard]] Dims dims_of(std::size_t index) const;

  // The node's attributes. Where older opsets have an attribute for what is now an input, the
  // functions with an `index` take whichever is there.
  [[nodiscard]] const Attribute* attribute(const std::string& name) const;
  [[nodiscard]] std::string text(const std::string& name, const std::string& fallback) const;
  std::optional<std::vector<double>> numbers(const std::string& name,
                                             std::optional<std::size_t> index = {});
  std::optional<Dims> integers(const std::string& name, std::optional<std::size_t> index = {});
  /// Fails without them.
  Dims required_integers(const std::string& name, std::optional<std::size_t> index = {});
  double number(const std::string& name, double fallback, std::optional<std::size_t> index = {});
  std::int64_t integer(const std::string& name, std::int64_t fallback);
  bool flag(const std::string& name, bool fallback = false) {
    return number(name, fallback ? 1 : 0) != 0;
  }
  /// A position among `rank` axes, which counts from the end if negative.
  [[nodiscard]] int axis(std::int64_t position, std::size_t rank) const;
  /// The same among a sample's axes, for a position that counts the batch's too.
  [[nodiscard]] int sample_axis(std::int64_t position, const Data& x) const;

  [[nodiscard]] std::size_t output_count() const { return node_->outputs.size(); }
  void give(Operand result, std::size_t index = 0);
  void give_moved(Moved result) {
    result.batch_axis == 0 ? give(std::move(result.samples)) : give(Operand(std::move(result)));
  }
  void define(const std::string& name, Operand value) { values_[name] = std::move(value); }
  [[nodiscard]] const Operand& value(const std::string& name) const;

  /// Fails unless there can be such a tensor.
  void check_dims(const Dims& dims) const;
  /// The same, and counts its elements against the limit on constants. Returns their number.
  std::int64_t afford(const Dims& dims);
  /// The same constant with its elements in memory.
  Constant loaded(const Constant& constant);
  /// Its elements, for a layer that will hold them fixed.
  Elements frozen_elements(const Constant& constant);

  /// Trained, unless the user froze it or it is no initializer.
  GivenWeight weight(const Constant& constant);
  GivenWeight fixed_weight(const Constant& constant);
  void note_guess(const std::string& weight) { guesses_.insert(weight); }
  void note_random(std::size_t index, double mean = 1) {
    if (has_input(index)) random_inputs_[node_->position] = {node_->inputs[index], mean};
  }

  /// Adds a layer whose result has `dims`, in their held form.
  Data add(const std::string& op, const std::vector<Data>& inputs, const Dims& dims,
           FieldValues settings = {}, std::map<std::string, GivenWeight> given = {});
  /// Null for an input.
  [[nodiscard]] const Layer* layer_of(const Data& x) const;

  /// Ends with a layer named after each output, the first output last, and drops what none needs.
  std::vector<Layer> finish(const std::vector<Data>& outputs);
  /// Initializers that are trained although their node does not say that they are weights.
  [[nodiscard]] const std::set<std::string>& guesses() const { return guesses_; }
  [[nodiscard]] const RandomInputs& random_inputs() const { return random_inputs_; }

 private:
  std::string free_name(const std::string& wanted);

  const Document& document_;
  const WeightChoices& choices_;
  std::int64_t batch_;
  const Node* node_ = nullptr;
  std::map<std::string, Operand> values_;
  std::vector<Layer> layers_;
  std::set<std::string> taken_;
  std::map<std::string, std::string> held_fixed_;  // Initializers, and where that happens.
  std::set<std::string> trained_, guesses_;
  RandomInputs random_inputs_;
  double constant_elements_ = 0;
};

}  // namespace ooc::onnx_import
