#include "model/learning.h"

#include <algorithm>
#include <map>

#include "graph/autodiff.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/updates.h"
#include "model/layers/registry.h"
#include "model/parameter_groups.h"

namespace ooc {
namespace {

class Learning {
 public:
  Learning(Draft& draft, const Model& model, StepPart part)
      : draft_(draft), program_(draft.network.program), model_(model), part_(part) {}

  void add(TensorId loss) {
    if (part_ != StepPart::update) program_.tensors[loss] = {kLossOutput, Shape{}, Role::output};
    merge_neighbours(program_);
    const TensorId zero = program_.apply(Fill(0), {}, Shape{}, kGateOutput);
    const TensorId checked = part_ == StepPart::update ? zero : loss;
    const bool clips = model_.largest_gradient_norm && part_ != StepPart::batch;
    // Before the backward pass where it can be, so that no update has to wait for all of that.
    if (!clips) add_gate(Gate(), checked, zero);
    const std::vector<TensorId> gradients = add_optimizer(loss);
    if (clips) {
      add_gate(Gate(*model_.largest_gradient_norm), checked, sum_of_squares(program_, gradients));
    }
    for (const Update& tracker : draft_.trackers) add_tracker(tracker);
    if (part_ == StepPart::batch) return;
    for (const Update& update : draft_.updates) add_update(update);
  }

 private:
  void add_gate(const Gate& gate, TensorId loss, TensorId squares) {
    gate_ = program_.add_tensor({kGateOutput, Shape{}, Role::output});
    program_.add_node(std::make_shared<Gate>(gate), {loss, squares}, {gate_}, kGateOutput);
  }

  void add_update(const Update& update, const std::vector<TensorId>& more_inputs = {}) {
    std::vector<TensorId> inputs{update.source, gate_};
    inputs.insert(inputs.end(), more_inputs.begin(), more_inputs.end());
    program_.add_node(update.op, inputs, update.state, update.layer);
  }

  [[nodiscard]] Dims dims_of(TensorId state) const {
    return draft_.state_by_name.at(program_.tensors[state].name).second;
  }

  /// State in the shape of `state`.
  TensorId companion(TensorId state, const std::string& suffix) {
    return Builder(draft_, program_.tensors[state].name, *model_.optimizer, {})
        .state(suffix, dims_of(state),
               part_ == StepPart::whole ? StateSpec::Kind::internal : StateSpec::Kind::pending, {});
  }

  /// Each process adds up its own samples' gradients, and they meet only once a step.
  TensorId gradient_companion(TensorId parameter) {
    const TensorId gradient = companion(parameter, "gradient");
    program_.tensors[gradient].spread = draft_.network.state.back().spread = Spread::addend;
    return gradient;
  }

  /// An imported parameter may be stored in other dims than its layer sees. Its gradient and its
  /// moments, which are the state from `first` on, follow it.
  void store_like(TensorId parameter, std::size_t first) {
    std::vector<StateSpec>& state = draft_.network.state;
    const auto owner = std::ranges::find(state, program_.tensors[parameter].name, &StateSpec::name);
    for (StateSpec& spec : std::span(state).subspan(first)) spec.dims = owner->dims;
  }

  [[nodiscard]] std::vector<std::string> parameter_names() const {
    std::vector<std::string> names;
    for (const StateSpec& spec : draft_.network.state) {
      if (spec.kind == StateSpec::Kind::parameter) names.push_back(spec.name);
    }
    return names;
  }

  /// Returns the gradients that the optimizer reads.
  std::vector<TensorId> add_optimizer(TensorId loss) {
    const std::vector<TensorId> parameters = draft_.trained_parameters;
    const auto gradients = differentiate(program_, loss, parameters);
    const ParameterGroups groups(*model_.optimizer);
    groups.check_names(parameter_names());
    std::vector<TensorId> read;
    for (std::size_t index = 0; index < parameters.size(); ++index) {
      if (!gradients[index]) continue;
      const std::size_t first_companion = draft_.network.state.size();
      const std::string name = program_.tensors[parameters[index]].name;
      const int group = groups.group_of(name);
      const Fields& fields = groups.settings()[group];
      Builder builder(draft_, name, fields, {});
      read.push_back(part_ == StepPart::whole ? *gradients[index]
                                              : gradient_companion(parameters[index]));
      if (part_ == StepPart::batch) {
        add_update(
            {std::make_shared<Accumulate>(), *gradients[index], {read.back()}, builder.name()});
      }
      if (model_.session.keeps_gradients && part_ == StepPart::whole) {
        builder.update(std::make_shared<Assign>(), read.back(),
                       {gradient_companion(parameters[index])});
      }
      std::ranges::find(optimizer_definitions(), fields.text("op"), &OptimizerDefinition::op)
          ->build(builder, {parameters[index], read.back(), dims_of(parameters[index]), group});
      store_like(parameters[index], first_companion);
    }
    if (read.empty()) {
      model_.optimizer->fail(
          "nothing to train: the loss depends on no layer with trainable weights.");
    }
    return read;
  }

  /// A later batch may still fail, so until the step is done the results go to copies.
  void add_tracker(const Update& tracker) {
    if (part_ == StepPart::whole) return add_update(tracker);
    std::vector<TensorId>& copies = pending_[tracker.state.front()];
    if (!copies.empty()) {  // An earlier layer shares this state, and has filled the copies.
      if (part_ == StepPart::batch) add_update({tracker.op, tracker.source, copies, tracker.layer});
      return;
    }
    for (const TensorId state : tracker.state) {
      copies.push_back(companion(state, "pending"));
      if (part_ == StepPart::update) {
        add_update({std::make_shared<Assign>(), copies.back(), {state}, tracker.layer});
      }
    }
    if (part_ == StepPart::batch) {
      add_update({tracker.op, tracker.source, copies, tracker.layer}, tracker.state);
    }
  }

  Draft& draft_;
  Program& program_;
  const Model& model_;
  StepPart part_;
  std::map<TensorId, std::vector<TensorId>> pending_;  // By the first of the state that they copy.
  TensorId gate_ = 0;
};

}  // namespace

void add_learning(Draft& draft, const Model& model, TensorId loss, StepPart part) {
  Learning(draft, model, part).add(loss);
}

}  // namespace ooc
