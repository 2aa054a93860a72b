#include "graph/ops/optimizers.h"

#include "model/layers/parts.h"
#include "model/layers/registry.h"

namespace ooc {

double read_learning_rate(const Fields& optimizer) {
  return optimizer.number("lr", kNonNegative, optimizer.text("op") == "rmsprop" ? 1e-2 : 1e-3);
}

namespace {

/// Adds the update of one parameter, which keeps a zeroed tensor for each of `slots`.
void add_update(Builder& optimizer, const Trained& trained, std::shared_ptr<const Op> op,
                const std::vector<std::string>& slots) {
  std::vector<TensorId> state{trained.parameter};
  for (const std::string& slot : slots) {
    state.push_back(optimizer.state(slot, trained.dims, StateSpec::Kind::moment, {}));
    Network& network = optimizer.network();
    network.program.tensors[state.back()].spread = network.state.back().spread = Spread::own_rows;
  }
  optimizer.update(std::move(op), trained.gradient, state);
}

Objective read_objective(const Fields& fields, const Trained& trained, double default_decay = 0) {
  return {fields.flag("maximize", false) ? -1.0F : 1.0F,
          fields.real("weight_decay", kNonNegative, default_decay), trained.group};
}

void build_sgd(Builder& optimizer, const Trained& trained) {
  const Fields& fields = optimizer.fields();
  const SgdSettings settings{read_objective(fields, trained),
                             fields.real("momentum", kNonNegative, 0),
                             fields.real("dampening", {}, 0), fields.flag("nesterov", false)};
  if (settings.nesterov && (settings.momentum == 0 || settings.dampening != 0)) {
    fields.fail(R"("nesterov" needs a "momentum" above 0 and no "dampening".)");
  }
  std::vector<std::string> slots;
  if (settings.momentum != 0) slots.emplace_back("momentum_buffer");
  add_update(optimizer, trained, std::make_shared<Sgd>(settings), slots);
}

void build_adam(Builder& optimizer, const Trained& trained) {
  const Fields& fields = optimizer.fields();
  const bool is_adamw = fields.text("op") == "adamw";
  AdamSettings settings{read_objective(fields, trained, is_adamw ? 1e-2 : 0)};
  if (is_adamw) std::swap(settings.decoupled_decay, settings.objective.weight_decay);
  if (fields.has("betas")) {
    const std::vector<double> betas = fields.numbers("betas", kFraction);
    if (betas.size() != 2 || betas[0] == 1 || betas[1] == 1) {
      fields.fail("\"betas\" must be two numbers below 1, such as [0.9, 0.999].");
    }
    settings.beta1 = betas[0];
    settings.beta2 = betas[1];
  }
  settings.eps = fields.real("eps", kNonNegative, settings.eps);
  settings.amsgrad = fields.flag("amsgrad", false);
  std::vector<std::string> slots{"exp_avg", "exp_avg_sq"};
  if (settings.amsgrad) slots.emplace_back("max_exp_avg_sq");
  add_update(optimizer, trained, std::make_shared<Adam>(settings), slots);
}

void build_rmsprop(Builder& optimizer, const Trained& trained) {
  const Fields& fields = optimizer.fields();
  const RmsPropSettings settings{
      read_objective(fields, trained), fields.number("alpha", kFraction, 0.99),
      fields.real("eps", kNonNegative, 1e-8), fields.real("momentum", kNonNegative, 0),
      fields.flag("centered", false)};
  std::vector<std::string> slots{"square_avg"};
  if (settings.centered) slots.emplace_back("grad_avg");
  if (settings.momentum > 0) slots.emplace_back("momentum_buffer");
  add_update(optimizer, trained, std::make_shared<RmsProp>(settings), slots);
}

}  // namespace

const std::vector<OptimizerDefinition>& optimizer_definitions() {
  static const std::vector<OptimizerDefinition> all{
      {"sgd", {"momentum", "dampening", "nesterov"}, build_sgd},
      {"adam", {"betas", "eps", "amsgrad"}, build_adam},
      {"adamw", {"betas", "eps", "amsgrad"}, build_adam},
      {"rmsprop", {"alpha", "eps", "momentum", "centered"}, build_rmsprop},
  };
  return all;
}

}  // namespace ooc
