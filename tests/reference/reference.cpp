#include "tests/reference/reference.h"

#include <utility>

#include "base/random.h"
#include "graph/ops/normalization.h"
#include "graph/ops/optimizers.h"
#include "graph/ops/reduction.h"

namespace ooc::test {
namespace {

constexpr double kRounding = 0x1p-22;
constexpr double kNearTie = 3e-6;

/// ooc keeps the sums of a norm with more bits.
void add_rounding(const Op& op, Numbers& result, const Random& random) {
  if (op.name() == Moments::kName || op.name() == GroupSums::kName) return;
  for (std::size_t i = 0; i < result.all.size(); ++i) {
    const double factor = 1 + kRounding * (2 * random.uniform(i) - 1);
    const double shift = kRounding * (2 * random.fork("gradient").uniform(i) - 1);
    result.all[i] = derived(result.all[i].value * factor, result.all[i], 1 + shift);
  }
}

/// One element of each of an update's outputs: the weight, and then the optimizer's state.
using Slots = std::span<double* const>;

void descend(const SgdSettings& sgd, double slope, Slots slots, double rate, int step) {
  if (sgd.momentum != 0) {
    *slots[1] = step == 1 ? slope : sgd.momentum * *slots[1] + (1.0 - sgd.dampening) * slope;
    slope = sgd.nesterov ? slope + sgd.momentum * *slots[1] : *slots[1];
  }
  *slots[0] -= rate * slope;
}

void descend(const AdamSettings& adam, double slope, Slots slots, double rate, int step) {
  *slots[1] = std::lerp(slope, *slots[1], adam.beta1);
  *slots[2] = std::lerp(slope * slope, *slots[2], adam.beta2);
  if (adam.amsgrad) *slots[3] = std::max(*slots[3], *slots[2]);
  const double mean = *slots[1] / (1 - std::pow(adam.beta1, step));
  const double square = *slots.back() / (1 - std::pow(adam.beta2, step));
  *slots[0] -= rate * (adam.decoupled_decay * *slots[0] + mean / (std::sqrt(square) + adam.eps));
}

void descend(const RmsPropSettings& rms, double slope, Slots slots, double rate, int /*step*/) {
  double variance = *slots[1] = std::lerp(slope * slope, *slots[1], rms.alpha);
  if (rms.centered) variance -= std::pow(*slots[2] = std::lerp(slope, *slots[2], rms.alpha), 2);
  slope /= std::sqrt(variance) + rms.eps;
  if (rms.momentum > 0) slope = *slots.back() = rms.momentum * *slots.back() + slope;
  *slots[0] -= rate * slope;
}

}  // namespace

Reference::Reference(Model model, int batch_size, Tensors tensors,
                     std::optional<std::uint64_t> rounding_seed)
    : batches_per_step_(std::exchange(model.batches_per_step, 1)),
      largest_norm_(model.largest_gradient_norm),
      tensors_(std::move(tensors)),
      rounding_seed_(rounding_seed) {
  program_ = build_training_step(model, batch_size).program;
}

double Reference::run_batch(int batch, Tensors& gradients) {
  Tape tape;
  std::vector<Numbers> values(program_.tensors.size());
  for (TensorId id = 0; id < std::ssize(values); ++id) {
    const Role role = program_.tensors[id].role;
    if (role != Role::input && role != Role::state) continue;
    values[id] = Numbers(program_.shape(id));
    std::ranges::transform(tensor(id), values[id].all.begin(),
                           [&](double x) { return role == Role::state ? tape.record(x) : x; });
  }
  Number loss;
  for (const Node& node : program_.nodes) {
    std::vector<const Numbers*> inputs;
    inputs.reserve(node.inputs.size());
    for (const TensorId input : node.inputs) inputs.push_back(&values[input]);
    const TensorId output = node.outputs.front();
    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      const TensorId id = node.outputs[index];
      values[id] =
          evaluate(node, inputs,
                   {tape, static_cast<std::uint64_t>(batch), rounding_seed_ ? kNearTie : 0}, index);
      if (rounding_seed_) add_rounding(*node.op, values[id], Random(*rounding_seed_).fork(id));
    }
    loss = values[output].all.front();
    if (program_.tensors[output].role == Role::output) break;
  }
  tape.differentiate(loss);
  collect(tape, values, gradients);
  return loss.value;
}

void Reference::collect(Tape& tape, const std::vector<Numbers>& values, Tensors& gradients) {
  for (const Node& node : program_.nodes) {
    if (!program_.updates_state(node)) continue;
    const bool tracks = node.op->name() == TrackStatistics::kName;
    const std::vector<Number>& source = values[tracks ? node.inputs[0] : node.outputs[0]].all;
    Doubles moments;
    Doubles& sums = tracks ? moments : gradients[program_.tensors[node.outputs[0]].name];
    sums.resize(source.size());
    for (std::size_t i = 0; i < source.size(); ++i)
      sums[i] += tracks ? source[i].value : tape.gradient(source[i]);
    if (tracks) track(node, moments);
  }
}

void Reference::track(const Node& node, const Doubles& moments) {
  const TrackStatistics& op = *op_cast<TrackStatistics>(*node.op);
  Doubles& means = tensor(node.outputs[0]);
  Doubles& variances = tensor(node.outputs[1]);
  for (std::size_t c = 0; c < means.size(); ++c) {
    const double share = op.momentum ? *op.momentum : 1 / ++tensor(node.outputs[2])[c];
    const double mean = moments[c] / op.count;
    const double squares = moments[2 * means.size() + c] - op.count * mean * mean;
    means[c] = std::lerp(means[c], mean, share);
    variances[c] = std::lerp(variances[c], squares / (op.count - 1), share);
  }
}

void Reference::update(const Node& node, const Doubles& gradient, double factor, double rate) {
  std::vector<double*> slots;
  slots.reserve(node.outputs.size());
  for (const TensorId output : node.outputs) slots.push_back(tensor(output).data());
  const auto apply = [&](const auto* op) {
    for (std::size_t i = 0; op != nullptr && i < gradient.size(); ++i) {
      const Objective objective = op->settings.objective;
      descend(op->settings,
              objective.sign * factor * gradient[i] + objective.weight_decay * *slots[0], slots,
              rate, steps_);
      for (double*& slot : slots) ++slot;
    }
  };
  apply(op_cast<Sgd>(*node.op));
  apply(op_cast<Adam>(*node.op));
  apply(op_cast<RmsProp>(*node.op));
}

double Reference::step(double learning_rate) {
  ++steps_;
  Tensors gradients;
  double loss = 0;
  for (int batch = 1; batch <= batches_per_step_; ++batch) loss = run_batch(batch, gradients);
  double squares = 0;
  for (const auto& entry : gradients) {
    for (const double x : entry.second) squares += x * x;
  }
  double factor = 1.0 / batches_per_step_;
  if (largest_norm_) factor *= std::min(1.0, *largest_norm_ / (factor * std::sqrt(squares) + 1e-6));
  for (const Node& node : program_.nodes) {
    const auto gradient = gradients.find(program_.tensors[node.outputs.front()].name);
    if (program_.updates_state(node) && gradient != gradients.end())
      update(node, gradient->second, factor, learning_rate);
  }
  return loss;
}

}  // namespace ooc::test
