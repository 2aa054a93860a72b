#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "model/network.h"
#include "ooc/options.h"
#include "runtime/engine.h"
#include "scheduler/simulate.h"
#include "tests/support/files.h"

namespace ooc::test {

using Values = std::vector<float>;

struct Conditions {
  Backend backend = Backend::cpu;
  int batch_size = 2;
  /// By default, so large that nothing is cut.
  Bytes tile_bytes = kGiB;
  /// Where each budget lies between its minimum, 0, and what the step takes in core, 1.
  double device_room = 1;
  double host_room = 1;
  Options options;  ///< For the backend, whose own choice in here is ignored.
  /// Forces the recomputation that the search would otherwise only choose for its speed.
  double flops_per_recomputed_byte = 0;
  /// Forces a random one of the variants among which the search chooses.
  std::optional<std::uint64_t> variant_seed;
  int widest_whole_row = kWidestWholeRow;
  Division division = {};  ///< For one of `run_as_processes`.
};

PlanSet make_plans(const Model& model, const Conditions& conditions);

/// One network on one engine, with seeded weights and one seeded batch.
class Rig {
 public:
  Rig(const Model& model, const Conditions& conditions);

  /// Returns the last batch's loss. Every step drops out the same elements.
  float step(double learning_rate);

  /// In the order of memory: channels last.
  [[nodiscard]] Values get(const std::string& state);
  void set(const std::string& state, const Values& values);
  void set_input(const std::string& input, const Values& values);
  [[nodiscard]] std::map<std::string, Values> all_state();

  [[nodiscard]] const std::vector<StateSpec>& state() const { return network_.state; }
  [[nodiscard]] const Simulation& simulation() const { return simulation_; }
  [[nodiscard]] Engine& engine() { return *engine_; }

 private:
  TemporaryFolder spill_folder_;
  Network network_;
  int batches_per_step_;
  Simulation simulation_;
  std::unique_ptr<Engine> engine_;
  std::int64_t steps_ = 0;
};

/// What a Rig feeds. Labels are ignored ones here and there, except in an input named "ids".
Values random_input(const InputSpec& input, int batch_size);

/// Uniform in [-1, 1).
Values random_values(std::size_t count, std::uint64_t seed);

double norm(const Values& values);
double distance(const Values& a, const Values& b);

}  // namespace ooc::test
