#include "runtime/engine.h"

#include <algorithm>
#include <utility>

#include "ooc/error.h"
#include "runtime/launch.h"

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

Engine::Engine(std::unique_ptr<Device> device, PlanSet plans, std::filesystem::path spill_dir)
    : plans_(std::move(plans)),
      spill_dir_(std::move(spill_dir)),
      device_(std::move(device)),
      machine_{device_.get(), device_->target()} {
  machine_.processes = division().is_alone() ? &lone_process() : &current_processes();
  in_turn([&] {
    reserve_disk(plans_);
    rehearse(plans_);
    reserve(plans_.device_bytes, plans_.host_bytes);
  });
}

// A machine's first process fills the tuning cache, so all choose kernels as a resumed run will.
void Engine::in_turn(const std::function<void()>& work) const {
  for (const bool is_first : {true, false}) {
    processes().together([&] {
      if (is_first == (processes().local_rank() == 0)) work();
    });
  }
}

void Engine::reserve_disk(const PlanSet& plans) {
  const Bytes home_bytes = plans.plans.front().homes->disk_bytes;
  if (disk_) {
    disk_->extend(spill_dir_, plans.disk_bytes);
  } else if (plans.disk_bytes > 0) {
    disk_ = SpillFile::create_in(spill_dir_, home_bytes, plans.disk_bytes - home_bytes);
  }
  machine_.disk = disk_.get();
}

void Engine::rehearse(const PlanSet& plans) {
  device_->require_room(plans.device_bytes);  // Now, since a first rehearsal may take minutes.
  device_->rehearse([&](const CallVisitor& visit) {
    for (const Plan& plan : plans.plans) {
      for (int task = 0; task < std::ssize(plan.graph->tasks); ++task) {
        for_each_call(machine_, plan, task, {}, visit);
      }
    }
  });
}

void Engine::reserve(Bytes device_bytes, Bytes host_bytes) {
  machine_.arenas = device_->reserve(device_bytes, host_bytes);
  device_bytes_ = device_bytes;
  host_bytes_ = host_bytes;
}

void Engine::swap_plans(PlanSet& other, bool is_first_use) {
  settle();
  processes().together([&] { reserve_disk(other); });
  const std::pair before(device_bytes_, host_bytes_);
  const std::pair after(std::max(device_bytes_, other.device_bytes),
                        std::clamp(host_bytes_, other.host_bytes, other.most_host_bytes));
  try {
    in_turn([&] {
      if (is_first_use) {
        reserve(kDeviceAlignment, host_bytes_);  // A rehearsal takes memory of its own.
        rehearse(other);
      }
      if (after != std::pair(device_bytes_, host_bytes_)) reserve(after.first, after.second);
    });
  } catch (const Error&) {
    broken_ = true;  // Unless the arenas can be had again.
    reserve(before.first, before.second);
    broken_ = false;
    throw;
  }
  std::swap(plans_, other);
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
