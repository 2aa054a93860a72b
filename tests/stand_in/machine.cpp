#include "tests/stand_in/machine.h"

#include <fmt/format.h>

#include <bit>
#include <cstdlib>
#include <sstream>

namespace ooc::stand_in {
namespace {

thread_local bool in_host_function = false;

struct Shared {
  std::mutex mutex;
  std::unique_ptr<Machine> machine = std::make_unique<Machine>(settings_from_environment());
};

Shared& shared() {
  static auto* const instance = new Shared;  // Never destroyed, for calls made at exit.
  return *instance;
}

void add_violation(Machine& machine, const char* call, const char* what) {
  machine.report.violations.push_back(fmt::format("{}: {}", call, what));
  fmt::print(stderr, "stand-in: {}\n", machine.report.violations.back());
  machine.streams.end_context(cudaErrorIllegalAddress);
}

}  // namespace

Settings settings_from_environment() {
  Settings settings;
  const char* text = std::getenv("OOC_STAND_IN");  // NOLINT(concurrency-mt-unsafe)
  std::istringstream words(text == nullptr ? "" : text);
  for (std::string word; std::getline(words, word, ',');) {
    if (word == "rtx3050") {
      const int engines = settings.cards.front().copy_engines;
      settings.cards = {rtx3050()};
      settings.cards.front().copy_engines = engines;
    } else if (word == "one-engine") {
      settings.cards.front().copy_engines = 1;
    } else if (word == "no-pinning") {
      settings.largest_registration_bytes = 0;
    } else if (word == "no-arithmetic") {
      settings.computes = false;
    } else if (word == "no-refusals") {
      settings.refused_share = 0;
    } else if (word.starts_with("cards=")) {
      settings.cards.resize(std::stoul(word.substr(word.find('=') + 1)), settings.cards.front());
    } else if (word.starts_with("seed=")) {
      settings.seed = std::stoull(word.substr(word.find('=') + 1));
    } else {
      throw std::invalid_argument("OOC_STAND_IN has the unknown word " + word);
    }
  }
  return settings;
}

void reset(const Settings& settings) {
  const std::lock_guard lock(shared().mutex);
  shared().machine = std::make_unique<Machine>(settings);
  Machine::current_card() = 0;
}

Report report() {
  const std::lock_guard lock(shared().mutex);
  Report result = shared().machine->report;
  result.kernels_not_loaded =
      std::ssize(registered_kernels()) - std::ssize(shared().machine->loaded_kernels);
  return result;
}

int& Machine::current_card() {
  thread_local int card = 0;
  return card;
}

void Machine::launch(cudaStream_t stream, double seconds, std::span<const Access> accesses,
                     std::function<void()> run) {
  require(streams.card_of(stream) == current_card(), "a launch for a card that is not current");
  if (!settings.computes) run = nullptr;
  streams.enqueue(stream, {Operation::Kind::kernel, seconds, std::move(run)}, accesses);
}

cudaError_t enter(const char* name, CallKind kind, const std::function<void(Machine&)>& body) {
  if (in_host_function) {  // This thread holds the lock already.
    add_violation(*shared().machine, name, "a call from a host function");
    return cudaErrorNotPermitted;
  }
  std::unique_lock lock(shared().mutex);
  Machine& machine = *shared().machine;
  const std::int64_t number = ++machine.report.counts[name];
  if (kind != CallKind::release && number == machine.settings.failing_call &&
      name == machine.settings.failing_function) {
    return cudaErrorUnknown;
  }
  if (kind != CallKind::work || machine.streams.fault() == cudaSuccess) {
    try {
      machine.lock = &lock;
      body(machine);
    } catch (const Misuse& misuse) {
      add_violation(machine, name, misuse.what());
      return cudaErrorInvalidValue;
    }
  }
  return kind == CallKind::work ? machine.streams.fault() : cudaSuccess;
}

std::set<const void*>& registered_kernels() {
  static std::set<const void*> kernels;
  return kernels;
}

void run_host_function(cudaHostFn_t function, void* data) {
  in_host_function = true;
  function(data);
  in_host_function = false;
}

void require_writes_apart(std::span<const Access> ranges) {
  for (const Access& one : ranges) {
    for (const Access& other : ranges) {
      require(&one == &other || !one.writes || !one.overlaps(other), "operands that overlap");
    }
  }
}

float as_tf32(float value) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & 0xffffe000U);
}

}  // namespace ooc::stand_in
