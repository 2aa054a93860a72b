#include "train/step_results.h"

#include <fmt/format.h>

#include <cmath>

#include "model/network.h"
#include "ooc/error.h"

namespace ooc {

float read_scalar(const Engine& engine, const char* output, int slot) {
  float value = 0;
  engine.read({engine.homes().of(Role::output, output), 0, slot}, {&value, 1});
  return value;
}

void require_open_gate(const Engine& engine, int slot, std::int64_t step) {
  if (std::isfinite(read_scalar(engine, kGateOutput, slot))) return;
  throw RunError(fmt::format(
      "the gradient's norm is not finite at step {}, so that step changed nothing. Try a lower "
      "\"lr\".",
      step));
}

float checked_loss(const Engine& engine, int slot, std::int64_t step) {
  const float loss = read_scalar(engine, kLossOutput, slot);
  if (!std::isfinite(loss)) {
    throw RunError(fmt::format(
        "the loss is {} at step {}, so that step changed nothing. {}",
        std::isnan(loss) ? "not a number" : "infinite", step,
        step > 1 ? "Try a lower \"lr\"."
                 : "Check the data for huge values, and that any bce reads a sigmoid."));
  }
  require_open_gate(engine, slot, step);
  return loss;
}

}  // namespace ooc
