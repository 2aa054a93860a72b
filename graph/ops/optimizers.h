// The learning rate and the step count reach these operators' kernels at run time.
#pragma once

#include "graph/ops/updates.h"

namespace ooc {

/// How a gradient becomes the slope that an optimizer descends.
struct Objective {
  float sign = 1;  ///< -1 to maximise.
  float weight_decay = 0;
  int group = 0;  ///< Whose learning rate it takes.
};

struct SgdSettings {
  Objective objective;
  float momentum = 0;
  float dampening = 0;
  bool nesterov = false;
};

/// (gradient, gate) -> the parameter and, with momentum, its velocity.
struct Sgd final : UpdateOp<Sgd> {
  static constexpr std::string_view kName = "sgd";
  explicit Sgd(SgdSettings settings) : settings(settings) {}

  SgdSettings settings;
};

struct AdamSettings {
  Objective objective;
  double beta1 = 0.9;
  double beta2 = 0.999;
  float eps = 1e-8F;
  float decoupled_decay = 0;  ///< AdamW's.
  bool amsgrad = false;
};

/// (gradient, gate) -> the parameter, both moments and, with amsgrad, the second's maximum.
struct Adam final : UpdateOp<Adam> {
  static constexpr std::string_view kName = "adam";
  explicit Adam(AdamSettings settings) : settings(settings) {}

  AdamSettings settings;
};

struct RmsPropSettings {
  Objective objective;
  double alpha = 0;
  float eps = 0;
  float momentum = 0;
  bool centered = false;
};

/// (gradient, gate) -> the parameter, the mean square, the mean if centred, and with momentum the
/// velocity.
struct RmsProp final : UpdateOp<RmsProp> {
  static constexpr std::string_view kName = "rmsprop";
  explicit RmsProp(RmsPropSettings settings) : settings(settings) {}

  RmsPropSettings settings;
};

}  // namespace ooc
