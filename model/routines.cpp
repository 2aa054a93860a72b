#include "model/routines.h"

#include <algorithm>
#include <map>
#include <utility>

#include "graph/autodiff.h"
#include "graph/ops/arithmetic.h"
#include "model/layers/registry.h"
#include "model/trace/lowering.h"

namespace ooc {
namespace {

Arrangement arrangement_of_argument(std::size_t rank) {
  return rank == 3 ? standard_arrangement(rank) : row_major(rank);
}

std::shared_ptr<const WeightSource> source_of_floats(Transfer transfer) {
  const auto read = [transfer = std::move(transfer)](Bytes offset, std::span<std::byte> bytes) {
    transfer(static_cast<std::int64_t>(offset / sizeof(float)),
             {reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float)});
  };
  return std::make_shared<WeightSource>(WeightSource{ElementType::f32, read});
}

/// The caller checks its own losses, so the gate of these updates is always open.
void add_ungated(Program& program, const std::vector<Update>& updates) {
  const Transfer one = [](std::int64_t /*first*/, std::span<float> gate) { gate.front() = 1; };
  const TensorId gate = program.add_tensor({kGateOutput, {}, Role::state, source_of_floats(one)});
  for (const Update& update : updates)
    program.add_node(update.op, {update.source, gate}, update.state, update.layer);
}

std::map<std::string, Value> add_arguments_for_inputs(Draft& draft, const Trace& trace) {
  std::map<std::string, Value> values;
  for (const TraceNode& node : trace.nodes()) {
    const auto* input = node.as<traced::Input>();
    if (input == nullptr) continue;
    const Builder builder(draft, input->name, {FieldValues{}, trace.where(input->name)}, {});
    if (node.dims.size() > kAxes) builder.fields().fail("it has more than six axes. Reshape it.");
    Dims dims = node.dims;
    dims.resize(std::max<std::size_t>(dims.size(), 2), 1);
    const Arrangement axes = arrangement_of_argument(dims.size() - 1);
    const Shape shape = shape_of(static_cast<int>(dims[0]), {dims.begin() + 1, dims.end()}, axes);
    const TensorId id = draft.network.program.add_tensor({input->name, shape, Role::input});
    values[input->name] = {id, shape, axes};
    if (input->learns) draft.trained_parameters.push_back(id);
  }
  return values;
}

}  // namespace

TracedCall build_call(const Trace& trace, bool learns) {
  Draft draft;
  Program& program = draft.network.program;
  const std::map<std::string, Value> outputs =
      lower_trace(draft, trace, add_arguments_for_inputs(draft, trace), arrangement_of_argument);
  std::vector<Seed> seeds;
  for (const auto& [name, id] : trace.outputs()) {
    const Value& value = outputs.at(name);
    program.add_copy_as_output(value.id, output_name_of(name));
    if (learns && trace[id].learns)
      seeds.push_back(
          {value.id, program.add_tensor({gradient_name_of(name), value.shape, Role::input})});
  }
  merge_neighbours(program);

  TracedCall call;
  const auto gradients = differentiate(program, seeds, draft.trained_parameters);
  for (std::size_t index = 0; index < gradients.size(); ++index) {
    const std::string name = program.tensors[draft.trained_parameters[index]].name;
    if (const Tensor& tensor = program.tensors[draft.trained_parameters[index]];
        tensor.role == Role::state)
      call.gradient_sizes[name] = {tensor.shape.n, tensor.shape.c,
                                   tensor.shape.pixels() / tensor.shape.n};
    if (const std::optional<TensorId> gradient = gradients[index])
      call.gradients.push_back(program.add_copy_as_output(*gradient, gradient_state_of(name, "")));
  }
  add_ungated(program, draft.trackers);
  for (const StateSpec& spec : draft.network.state) {
    if (!spec.initial.read) continue;  // Only constants have elements.
    program.tensors[draft.state_by_name.at(spec.name).first].source =
        source_of_floats(spec.initial.read);
  }
  for (const CounterSpec& counter : draft.network.counters) {
    if (counter.counts) call.counters.push_back(counter.name);
  }
  drop_unused_nodes(program);
  call.program = std::move(program);
  return call;
}

Program build_optimizer_step(const Fields& optimizer, const std::vector<Dims>& parameters) {
  const auto definition =
      look_up(optimizer_definitions(), optimizer, {"op", "weight_decay", "maximize"});
  Draft draft;
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    const std::int64_t count = count_elements(parameters[index]);
    const std::int64_t rows = parameters[index].size() > 1 ? parameters[index].front() : 1;
    const Dims matrix{rows, count / rows};
    Builder builder(draft, std::to_string(index), optimizer, {});
    const TensorId gradient = builder.state("gradient", matrix, StateSpec::Kind::internal, {});
    Program& program = draft.network.program;
    const TensorId parameter =
        program.add_tensor({builder.name(), program.shape(gradient), Role::state});
    definition.build(builder, {parameter, gradient, matrix});
  }
  add_ungated(draft.network.program, draft.updates);
  return std::move(draft.network.program);
}

}  // namespace ooc
