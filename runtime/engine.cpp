#include "runtime/engine.h"

#include <algorithm>
#include <utility>

#include "ooc/error.h"

namespace ooc {
namespace {

Bytes byte_address(const HomeAddress& address) {
  return address.home.address + address.batch_slot * address.home.slot_bytes +
         address.element * element_bytes(address.home.type);
}

template <class From, class To>
void convert(const From* from, To* to, std::size_t count) {
  std::transform(from, from + count, to, [](From value) { return static_cast<To>(value); });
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
  with_element_type(address.home.type, [&]<class T>(T /*zero*/) {
    if (address.home.tier == Tier::disk && std::is_same_v<T, float>)
      return disk_->read(byte_address(address), std::as_writable_bytes(values));
    std::vector<std::byte> fetched(address.home.tier == Tier::disk ? values.size() * sizeof(T) : 0);
    if (!fetched.empty()) disk_->read(byte_address(address), fetched);
    const std::byte* const stored =
        fetched.empty() ? machine_.arenas.host + byte_address(address) : fetched.data();
    convert(reinterpret_cast<const T*>(stored), values.data(), values.size());
  });
}

void Engine::write(const HomeAddress& address, std::span<const float> values) const {
  with_element_type(address.home.type, [&]<class T>(T /*zero*/) {
    if (address.home.tier == Tier::disk && std::is_same_v<T, float>)
      return disk_->write(byte_address(address), std::as_bytes(values));
    std::vector<std::byte> staged(address.home.tier == Tier::disk ? values.size() * sizeof(T) : 0);
    std::byte* const stored =
        staged.empty() ? machine_.arenas.host + byte_address(address) : staged.data();
    convert(values.data(), reinterpret_cast<T*>(stored), values.size());
    if (!staged.empty()) disk_->write(byte_address(address), staged);
  });
}

}  // namespace ooc
