// Training in double precision, with no tiles, no plan and none of ooc's kernels.
#pragma once

#include <map>
#include <optional>

#include "model/network.h"
#include "tests/reference/operators.h"

namespace ooc::test {

using Doubles = std::vector<double>;
/// By name, in the order of memory.
using Tensors = std::map<std::string, Doubles>;

class Reference {
 public:
  /// `tensors` has the inputs and the state. With a `rounding_seed`, each result is off by a few
  /// units in the last place of a float, and near-ties go the other way. That shows how far the
  /// graph lets any single-precision run stray.
  Reference(Model model, int batch_size, Tensors tensors,
            std::optional<std::uint64_t> rounding_seed = {});

  /// As `Rig::step`.
  double step(double learning_rate);

  [[nodiscard]] const Doubles& get(const std::string& name) const { return tensors_.at(name); }

 private:
  /// Adds to the gradients, tracks the running statistics, and returns the loss.
  double run_batch(int batch, Tensors& gradients);
  void collect(Tape& tape, const std::vector<Numbers>& values, Tensors& gradients);
  void track(const Node& node, const Doubles& moments);
  void update(const Node& node, const Doubles& gradient, double factor, double rate);
  Doubles& tensor(TensorId id) { return tensors_.at(program_.tensors[id].name); }

  Program program_;
  int batches_per_step_;
  std::optional<double> largest_norm_;
  Tensors tensors_;
  std::optional<std::uint64_t> rounding_seed_;
  int steps_ = 0;
};

}  // namespace ooc::test
