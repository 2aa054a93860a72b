// The half of a training step that follows the loss: gradients, clipping and updates.
#pragma once

#include "model/builder.h"

namespace ooc {

enum class StepPart {
  whole,   ///< A step of one batch.
  batch,   ///< One batch of several. It writes only totals, which are internal state.
  update,  ///< What follows the last of them. It reads only those totals.
};

/// The last two parts declare the same state. Throws InputError.
void add_learning(Draft& draft, const Model& model, TensorId loss, StepPart part);

}  // namespace ooc
