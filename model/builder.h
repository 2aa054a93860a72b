// What layers, losses and optimizers see while they add their nodes to a network.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "model/network.h"

namespace ooc {

/// A tensor as the user thinks of it.
struct Value {
  TensorId id = 0;
  Shape shape;
  Arrangement axes{Axis::c};
  int classes = 0;  ///< Positive for labels, whose first axis is a channel that users do not see.

  [[nodiscard]] std::size_t rank() const { return axes.size(); }
  [[nodiscard]] bool is_image() const { return rank() == 3; }
  [[nodiscard]] Dims dims() const { return dims_of(shape, axes); }
  [[nodiscard]] std::string describe() const;
};

/// A node that writes state. Those are added last, once there is a gate to guard them with.
struct Update {
  std::shared_ptr<const Op> op;
  TensorId source = 0;
  std::vector<TensorId> state;
  std::string layer;
};

/// What a loss compares a tensor with.
struct Comparison {
  Value prediction;
  std::string target;
  OutputMeaning::Form form = OutputMeaning::Form::values;
};

/// A network under construction.
struct Draft {
  bool predicts = false;
  SessionSettings session;
  Network network;
  std::map<std::string, std::pair<TensorId, Dims>> state_by_name;
  std::vector<TensorId> trained_parameters;
  std::vector<Update> updates;   ///< Once a step.
  std::vector<Update> trackers;  ///< Once a batch.
  std::vector<Comparison> comparisons;
  std::map<std::vector<int>, TensorId> moved_tensors;  ///< So that no reshape is made twice.
};

class Builder {
 public:
  Builder(Draft& draft, std::string name, Fields fields, std::vector<Value> inputs,
          std::map<std::string, GivenWeight> given = {});

  [[nodiscard]] const std::string& name() const { return name_; }
  /// The layer that the weights are named after: this one, or the one that it "shares".
  [[nodiscard]] std::string owner() const { return fields_.text("shares", name_); }
  [[nodiscard]] const Fields& fields() const { return fields_; }
  [[nodiscard]] bool trainable() const { return fields_.flag("trainable", true); }
  [[nodiscard]] bool predicts() const { return draft_.predicts; }
  [[nodiscard]] const std::vector<Value>& inputs() const { return inputs_; }
  [[nodiscard]] Network& network() { return draft_.network; }

  [[nodiscard]] auto& moved_tensors() { return draft_.moved_tensors; }
  /// The only input. Fails if there are several.
  [[nodiscard]] const Value& input() const;
  /// The only input, which must be [C, H, W].
  [[nodiscard]] const Value& image_input() const;
  /// The stored axes after the only input's channels, of which it must have `count`, or else 1
  /// to 3.
  [[nodiscard]] Arrangement spatial_axes(std::optional<std::size_t> count = {}) const;

  /// A size computed from attributes. Fails if it is past the limit.
  [[nodiscard]] int dimension(std::int64_t size) const;
  /// An attribute that is a shape without the batch, as a value of one sample with no tensor yet.
  [[nodiscard]] Value read_sample_shape(const std::string& key) const;

  template <class T>
  TensorId apply(T op, const std::vector<TensorId>& inputs, Shape shape) {
    check_size(shape);
    return network().program.apply(std::move(op), inputs, shape, name_);
  }
  /// The same, as a layer's result with the arrangement of its first input.
  template <class T>
  Value result(T op, const std::vector<TensorId>& inputs, Shape shape) {
    return {apply(std::move(op), inputs, shape), shape, inputs_.front().axes};
  }

  /// For an operator with several results.
  std::vector<TensorId> apply_each(std::shared_ptr<const Op> op, std::vector<TensorId> inputs,
                                   const std::vector<Shape>& shapes);

  /// Lets a computed tensor take the place of a parameter. `find` gets the parameter's dims.
  void supply(const std::string& suffix, std::function<TensorId(const Dims&)> find) {
    supplied_[suffix] = std::move(find);
  }
  /// `<owner>.<suffix>`, unless the layer was given that weight.
  [[nodiscard]] std::string weight_name(const std::string& suffix) const;
  /// Declares the state tensor of that name, or finds it if another layer has done so.
  TensorId state(const std::string& suffix, Dims dims, StateSpec::Kind kind, Initial initial);
  TensorId parameter(const std::string& suffix, Dims dims, Initial initial);
  /// A parameter that the layer sees as one row of channels.
  TensorId flat_parameter(const std::string& suffix, const Dims& dims, Initial initial);
  /// Internal state that all layers and steps which ask for this name have in common.
  TensorId common_state(const std::string& name, const Dims& dims, Transfer read = {}) {
    return given_state({name, dims, GivenWeight::Use::constant, std::move(read)}, dims,
                       StateSpec::Kind::internal);
  }
  /// The value of a counter that the layer was given, or else 0.
  [[nodiscard]] std::int64_t given_count(const std::string& suffix) const;

  /// Adds an UpdateOp that runs once a step.
  void update(std::shared_ptr<const Op> op, TensorId source, std::vector<TensorId> state) {
    draft_.updates.push_back({std::move(op), source, std::move(state), name_});
  }
  /// Adds one that runs for each batch. In a step of several, the state is appended to its inputs,
  /// and its outputs are copies that replace the state when the step is done.
  void track(std::shared_ptr<const Op> op, TensorId source, std::vector<TensorId> state) {
    draft_.trackers.push_back({std::move(op), source, std::move(state), name_});
  }

  /// For a loss: says what its prediction stands for, so that results can be shown as images.
  void note_meaning(const std::string& target, OutputMeaning::Form form) {
    draft_.comparisons.push_back({inputs_.front(), target, form});
  }

  void check_size(Shape shape) const;

 private:
  TensorId given_state(const GivenWeight& weight, const Dims& dims, StateSpec::Kind kind);

  Draft& draft_;
  std::string name_;
  Fields fields_;
  std::vector<Value> inputs_;
  std::map<std::string, GivenWeight> given_;
  std::map<std::string, std::function<TensorId(const Dims&)>> supplied_;
};

template <class Build>
struct Definition {
  std::string op;
  std::vector<std::string> attributes;
  Build build;
  /// Whether it takes inputs with one sample for the whole batch, as a "parameter" has.
  bool broadcasts = false;
  /// Or else its inputs are first copied to the standard arrangement, where they have another.
  bool takes_any_arrangement = false;
  bool takes_labels = false;
  bool needs_target = true;  ///< For a loss.
};

using LayerDefinition = Definition<std::function<Value(Builder&)>>;
/// The builder's inputs are the prediction and the target. The result is a scalar.
using LossDefinition = Definition<std::function<TensorId(Builder&, const std::string& target)>>;

struct Trained {
  TensorId parameter = 0;
  TensorId gradient = 0;
  Dims dims;
  int group = 0;  ///< See `ParameterGroups`.
};
/// Called once per parameter, with a builder named after it.
using OptimizerDefinition = Definition<std::function<void(Builder&, const Trained&)>>;

}  // namespace ooc
