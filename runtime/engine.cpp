#include "runtime/engine.h"

#include <cstring>
#include <utility>

#include "ooc/error.h"

namespace ooc {
namespace {

Bytes byte_address(const HomeAddress& address) {
  return address.home.address + address.batch_slot * address.home.slot_bytes +
         address.element * sizeof(float);
}

}  // namespace

Engine::Engine(std::unique_ptr<Device> device, PlanSet plans,
               const std::filesystem::path& spill_dir)
    : plans_(std::move(plans)), device_(std::move(device)) {
  if (plans_.disk_bytes > 0) {
    disk_ =
        SpillFile::create_in(spill_dir, homes().disk_bytes, plans_.disk_bytes - homes().disk_bytes);
  }
  machine_ = {device_.get(), device_->target(), {}, disk_.get()};
  device_->require_room(plans_.device_bytes);  // Now, since a first rehearsal may take minutes.
  device_->rehearse([&](const CallVisitor& visit) {
    for (const Plan& plan : plans_.plans) {
      for (int task = 0; task < std::ssize(plan.graph->tasks); ++task) {
        for_each_call(machine_, plan, task, {}, visit);
      }
    }
  });
  machine_.arenas = device_->reserve(plans_.device_bytes, plans_.host_bytes);
}

void Engine::run_schedule(const Plan& plan, const Schedule& schedule, const RunInputs& inputs) {
  if (broken_) {
    throw RunError("an earlier step failed halfway, so the weights are no longer whole.");
  }
  broken_ = true;
  execute(machine_, plan, schedule, inputs);
  broken_ = false;
}

void Engine::run(std::size_t plan, const RunInputs& inputs) {
  const Plan& next = plans_.plans.at(plan);
  if (active_ != &next) {
    settle();
    active_ = &next;
    run_schedule(next, next.prologue, {});
  }
  run_schedule(next, next.body, inputs);
}

void Engine::settle() {
  if (active_ != nullptr) run_schedule(*active_, active_->epilogue, {});
  active_ = nullptr;
}

void Engine::read(const HomeAddress& address, std::span<float> values) const {
  if (address.home.tier == Tier::disk) {
    disk_->read(byte_address(address), std::as_writable_bytes(values));
  } else {
    std::memcpy(values.data(), machine_.arenas.host + byte_address(address), values.size_bytes());
  }
}

void Engine::write(const HomeAddress& address, std::span<const float> values) const {
  if (address.home.tier == Tier::disk) {
    disk_->write(byte_address(address), std::as_bytes(values));
  } else {
    std::memcpy(machine_.arenas.host + byte_address(address), values.data(), values.size_bytes());
  }
}

}  // namespace ooc
