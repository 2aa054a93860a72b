#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "runtime/executor.h"
#include "runtime/processes.h"
#include "scheduler/planner.h"

namespace ooc {

/// A place in a home.
struct HomeAddress {
  const Home& home;
  std::int64_t element = 0;
  int batch_slot = 0;
};

/// Owns the three tiers, and lends them to one plan at a time.
class Engine {
 public:
  /// Reserves everything that the plans will ever use. Every home starts as zeros.
  Engine(std::unique_ptr<Device> device, PlanSet plans, std::filesystem::path spill_dir);

  [[nodiscard]] const Homes& homes() const { return *plans_.plans.front().homes; }
  [[nodiscard]] const Plan& plan(std::size_t index) const { return plans_.plans.at(index); }
  [[nodiscard]] const std::filesystem::path& spill_dir() const { return spill_dir_; }
  [[nodiscard]] const Division& division() const { return plans_.division; }
  /// Those that run the plans together.
  [[nodiscard]] ProcessGroup& processes() const { return *machine_.processes; }
  void report_progress_to(ProgressSink sink) { machine_.on_progress = std::move(sink); }
  void set_hooks(StreamHooks hooks) { machine_.hooks = std::move(hooks); }

  /// Takes up other plans, which keep the homes of the state, and gives back the present ones in
  /// their place. The reservations grow if they must. Other homes lose their contents. After an
  /// exception, the present plans stay.
  void swap_plans(PlanSet& other, bool is_first_use);

  /// Runs one step of a plan. Its state may then be away from home until `settle`.
  void run(std::size_t plan, const RunInputs& inputs);

  /// Brings all state home.
  void settle();

  /// They convert to and from the type of the home. State must be settled. A batch slot may be used
  /// while a step runs on the other.
  void read(const HomeAddress& address, std::span<float> values) const;
  void write(const HomeAddress& address, std::span<const float> values) const;

 private:
  void run_schedule(const Plan& plan, const Schedule& schedule, const RunInputs& inputs);
  /// Throws in all processes if it does in one.
  void in_turn(const std::function<void()>& work) const;
  void reserve_disk(const PlanSet& plans);
  void rehearse(const PlanSet& plans);
  void reserve(Bytes device_bytes, Bytes host_bytes);

  PlanSet plans_;
  std::filesystem::path spill_dir_;
  Bytes device_bytes_ = 0;
  Bytes host_bytes_ = 0;
  std::unique_ptr<SpillFile> disk_;
  std::unique_ptr<Device> device_;
  Machine machine_;
  const Plan* active_ = nullptr;  // The plan whose prologue has run.
  bool broken_ = false;
};

}  // namespace ooc
