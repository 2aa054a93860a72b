#include "model/joined_batches.h"

#include <algorithm>
#include <map>
#include <utility>

#include "graph/ops/arithmetic.h"
#include "graph/ops/attention.h"
#include "graph/ops/routing.h"

namespace ooc {
namespace {

/// The operator with draws of its own for this batch. Null if it draws nothing.
std::shared_ptr<const Op> with_other_draws(const Op& op, int batch) {
  const auto rekeyed = [&](auto random) {
    random.layer_key += batch;
    return random;
  };
  if (const auto* dropout = op_cast<Dropout>(op))
    return std::make_shared<Dropout>(rekeyed(*dropout));
  if (const auto* noise = op_cast<RandomNoise>(op))
    return std::make_shared<RandomNoise>(rekeyed(*noise));
  const auto* attention = op_cast<Attention>(op);
  if (attention == nullptr || !attention->form.dropout) return nullptr;
  auto copy = std::make_shared<Attention>(*attention);
  copy->form.dropout = rekeyed(*attention->form.dropout);
  return copy;
}

}  // namespace

TensorId join_batches(Program& program, TensorId loss, int count) {
  std::map<TensorId, std::vector<TensorId>> by_batch;
  const std::vector<Node> nodes = std::exchange(program.nodes, {});
  for (auto id = static_cast<TensorId>(program.tensors.size()); id-- > 0;) {
    const Tensor input = program.tensors[id];
    if (input.role != Role::input) continue;
    program.tensors[id].shape.n *= count;
    for (int batch = 0; batch < count; ++batch)
      by_batch[id].push_back(
          program.apply(Slice({.n = batch * input.shape.n}), {id}, input.shape, input.name));
  }

  const auto differs = [&](TensorId tensor) { return by_batch.contains(tensor); };
  for (const Node& node : nodes) {
    if (std::ranges::none_of(node.inputs, differs) && !with_other_draws(*node.op, 0)) {
      program.nodes.push_back(node);
      continue;
    }
    for (int batch = 0; batch < count; ++batch) {
      Node& copy = program.nodes.emplace_back(node);
      if (auto op = with_other_draws(*node.op, batch)) copy.op = std::move(op);
      for (TensorId& input : copy.inputs) input = differs(input) ? by_batch[input][batch] : input;
      for (TensorId& output : copy.outputs) {
        const TensorId own = program.add_tensor(program.tensors[output]);
        by_batch[output].push_back(own);
        output = own;
      }
    }
  }

  TensorId total = by_batch.at(loss).front();
  for (const TensorId term : std::span(by_batch.at(loss)).subspan(1))
    total = program.apply(Add(), {total, term}, Shape{}, "loss");
  return total;
}

}  // namespace ooc
