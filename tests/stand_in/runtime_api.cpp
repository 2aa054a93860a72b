// The driver and the CUDA runtime, after the comments in cuda_runtime_api.h.
#include <cstring>
#include <utility>

#include "tests/stand_in/machine.h"

namespace ooc::stand_in {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

/// For a call that has no status of its own.
cudaError_t plain_call(const char* name, CallKind kind, const std::function<void(Machine&)>& body) {
  return runtime_call(name, kind, [&](Machine& machine) {
    body(machine);
    return cudaSuccess;
  });
}

struct Rectangle {
  void* to;
  std::size_t to_pitch;
  const void* from;
  std::size_t from_pitch;
  std::size_t width;
  std::size_t height;
};

void enqueue_copy(Machine& machine, const Rectangle& copy, cudaMemcpyKind kind,
                  cudaStream_t stream) {
  constexpr double kLinkRate = 12e9;
  const bool up = kind == cudaMemcpyHostToDevice;
  require(up || kind == cudaMemcpyDeviceToHost, "a kind of copy that the stand-in lacks");
  require(copy.width <= std::min(copy.to_pitch, copy.from_pitch), "a width over the pitch");
  const Access to{copy.to, (copy.height - 1) * copy.to_pitch + copy.width, true};
  const Access from{copy.from, (copy.height - 1) * copy.from_pitch + copy.width};
  machine.memory.require_pinned(up ? from : to);
  std::byte* const on_card =
      machine.memory.resolve(machine.streams.card_of(stream), up ? to : from);
  std::vector<Access> rows;
  for (std::size_t row = 0; row < copy.height; ++row) {
    rows.push_back({static_cast<std::byte*>(copy.to) + row * copy.to_pitch, copy.width, true});
    rows.push_back({static_cast<const std::byte*>(copy.from) + row * copy.from_pitch, copy.width});
  }
  std::byte* const target = up ? on_card : static_cast<std::byte*>(copy.to);
  const std::byte* const source = up ? static_cast<const std::byte*>(copy.from) : on_card;
  const auto run = [=] {
    for (std::size_t row = 0; on_card != nullptr && row < copy.height; ++row) {
      std::memcpy(target + row * copy.to_pitch, source + row * copy.from_pitch, copy.width);
    }
  };
  machine.streams.enqueue(
      stream,
      {Operation::Kind::copy, static_cast<double>(copy.width * copy.height) / kLinkRate, run},
      rows);
}

void enqueue_copy_on_card(Machine& machine, const Access& to, const Access& from,
                          cudaStream_t stream) {
  constexpr double kCopyRate = 40e9;
  std::byte* const target = machine.memory.resolve(machine.streams.card_of(stream), to);
  const std::byte* const source = machine.memory.resolve(machine.streams.card_of(stream), from);
  const auto run = [=] {
    if (target != nullptr) std::memcpy(target, source, to.bytes);
  };
  machine.streams.enqueue(stream,
                          {Operation::Kind::kernel, static_cast<double>(to.bytes) / kCopyRate, run},
                          std::vector{to, from});
}

int attribute_of(const CardModel& card, cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrAsyncEngineCount:
      return card.copy_engines;
    case cudaDevAttrClockRate:
      return card.kilohertz;
    case cudaDevAttrGlobalMemoryBusWidth:
      return 128;
    case cudaDevAttrKernelExecTimeout:
      return static_cast<int>(card.has_watchdog);
    case cudaDevAttrMaxPitch:
      return card.largest_pitch;
    case cudaDevAttrMemoryClockRate:
      return card.memory_kilohertz;
    case cudaDevAttrMultiProcessorCount:
      return card.multiprocessors;
    default:
      throw Misuse("an attribute that the stand-in lacks");
  }
}

const CardModel& card_at(const Machine& machine, int index) {
  require(index >= 0 && index < std::ssize(machine.settings.cards), "no such card");
  return machine.settings.cards[index];
}

}  // namespace

cudaError_t runtime_call(const char* name, CallKind kind,
                         const std::function<cudaError_t(Machine&)>& body) {
  cudaError_t own = cudaSuccess;
  const cudaError_t outer = enter(name, kind, [&](Machine& machine) { own = body(machine); });
  const cudaError_t status = outer == cudaSuccess ? own : outer;
  if (status != cudaSuccess) last_error = status;
  return status;
}

// The names are NVIDIA's.
// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

int cuInit(unsigned /*flags*/) {
  int status = 0;
  enter(__func__, CallKind::release,
        [&](Machine& machine) { status = machine.settings.driver_status; });
  return status;
}

int cuDeviceGetCount(int* count) {
  return enter(__func__, CallKind::release,
               [&](Machine& machine) { *count = static_cast<int>(machine.settings.cards.size()); });
}

// nvcc's code calls it. The other arguments go unread.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
void __cudaRegisterFunction(void** /*module*/, const char* kernel) {
  registered_kernels().insert(kernel);
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaDriverGetVersion(int* version) {
  return plain_call(__func__, CallKind::query, [&](Machine& machine) {
    *version = machine.settings.driver_is_too_old ? 11040 : CUDART_VERSION;
  });
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  return plain_call(__func__, CallKind::query, [&](Machine&) { *version = CUDART_VERSION; });
}

cudaError_t cudaSetDevice(int index) {
  return runtime_call(__func__, CallKind::query, [&](Machine& machine) {
    if (machine.settings.driver_is_too_old) return cudaErrorInsufficientDriver;
    card_at(machine, index);
    Machine::current_card() = index;
    return machine.memory.take_overhead(index, "context") ? cudaSuccess : cudaErrorMemoryAllocation;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int index) {
  return plain_call(__func__, CallKind::query, [&](Machine& machine) {
    const CardModel& card = card_at(machine, index);
    *properties = {};
    card.name.copy(properties->name, sizeof(properties->name) - 1);
    properties->major = card.architecture / 10;
    properties->minor = card.architecture % 10;
    properties->totalGlobalMem = card.total_bytes;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int index) {
  return plain_call(__func__, CallKind::query, [&](Machine& machine) {
    *value = attribute_of(card_at(machine, index), attribute);
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* /*attributes*/, const void* kernel) {
  return runtime_call(__func__, CallKind::work, [&](Machine& machine) {
    require(registered_kernels().contains(kernel), "not a kernel");
    if (machine.card().architecture < machine.settings.oldest_card_of_build) {
      return cudaErrorNoKernelImageForDevice;
    }
    machine.loaded_kernels.insert(kernel);
    return machine.memory.take_overhead(Machine::current_card(), "kernels")
               ? cudaSuccess
               : cudaErrorMemoryAllocation;
  });
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return plain_call(__func__, CallKind::work, [&](Machine& machine) {
    *free = machine.memory.free_bytes(Machine::current_card());
    *total = machine.card().total_bytes;
  });
}

cudaError_t cudaMalloc(void** address, std::size_t bytes) {
  return runtime_call(__func__, CallKind::work, [&](Machine& machine) {
    *address = machine.memory.allocate(Machine::current_card(), bytes);
    return *address == nullptr ? cudaErrorMemoryAllocation : cudaSuccess;
  });
}

cudaError_t cudaFree(void* address) {
  return plain_call(__func__, CallKind::release, [&](Machine& machine) {
    machine.streams.synchronize_all();
    machine.streams.require_unused(machine.memory.release(address));
  });
}

cudaError_t cudaHostRegister(void* address, std::size_t bytes, unsigned /*flags*/) {
  return runtime_call(__func__, CallKind::work, [&](Machine& machine) {
    const bool pins = bytes <= machine.settings.largest_registration_bytes &&
                      machine.memory.pin({address, bytes});
    return pins ? cudaSuccess : cudaErrorMemoryAllocation;
  });
}

cudaError_t cudaHostUnregister(void* address) {
  return plain_call(__func__, CallKind::release, [&](Machine& machine) {
    machine.streams.require_unused(machine.memory.unpin(address));
  });
}

cudaError_t cudaHostAlloc(void** address, std::size_t bytes, unsigned /*flags*/) {
  return runtime_call(__func__, CallKind::work, [&](Machine& machine) {
    *address = std::memset(::operator new(bytes),
                           machine.settings.computes ? static_cast<int>(kPoison) : 0, bytes);
    if (machine.memory.pin({*address, bytes})) return cudaSuccess;
    ::operator delete(std::exchange(*address, nullptr));
    return cudaErrorMemoryAllocation;
  });
}

cudaError_t cudaFreeHost(void* address) {
  return plain_call(__func__, CallKind::release, [&](Machine& machine) {
    machine.streams.require_unused(machine.memory.unpin(address));
    ::operator delete(address);
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return plain_call(__func__, CallKind::work, [&](Machine& machine) {
    *stream = machine.streams.create(Machine::current_card());
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return plain_call(__func__, CallKind::release,
                    [&](Machine& machine) { machine.streams.destroy(stream); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return plain_call(__func__, CallKind::work,
                    [&](Machine& machine) { machine.streams.synchronize(stream, *machine.lock); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return plain_call(__func__, CallKind::work, [&](Machine& machine) {
    require(flags == cudaEventWaitDefault, "a flag that is for graph capture");
    machine.streams.wait(stream, machine.events.at(event));
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return plain_call(__func__, CallKind::work, [&](Machine& machine) {
    machine.events.create(event, {Machine::current_card(), (flags & cudaEventDisableTiming) == 0});
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return plain_call(__func__, CallKind::release,
                    [&](Machine& machine) { machine.events.destroy(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return plain_call(__func__, CallKind::work, [&](Machine& machine) {
    machine.streams.record(machine.events.at(event), stream);
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return plain_call(__func__, CallKind::work, [&](Machine& machine) {
    machine.streams.synchronize(machine.events.at(event), *machine.lock);
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return plain_call(__func__, CallKind::work, [&](Machine& machine) {
    const auto seconds = [&](cudaEvent_t handle) {
      const Event& event = machine.events.at(handle);
      require(event.seconds != nullptr, "an event that keeps no time, or was never recorded");
      require(machine.streams.is_known_done(event), "an event that may not be complete");
      return *event.seconds;
    };
    *milliseconds = static_cast<float>(1000 * (seconds(end) - seconds(start)));
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return plain_call(__func__, CallKind::work, [&](Machine& machine) {
    if (kind == cudaMemcpyDeviceToDevice)
      return enqueue_copy_on_card(machine, {to, bytes, true}, {from, bytes}, stream);
    enqueue_copy(machine, {to, bytes, from, bytes, bytes, 1}, kind, stream);
  });
}

cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from,
                              std::size_t from_pitch, std::size_t width, std::size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream) {
  return plain_call(__func__, CallKind::work, [&](Machine& machine) {
    require(std::max(to_pitch, from_pitch) <= static_cast<Bytes>(machine.card().largest_pitch),
            "a pitch over the card's largest");
    enqueue_copy(machine, {to, to_pitch, from, from_pitch, width, height}, kind, stream);
  });
}

cudaError_t cudaMemsetAsync(void* address, int value, std::size_t bytes, cudaStream_t stream) {
  return plain_call(__func__, CallKind::work, [&](Machine& machine) {
    const std::array range{Access{address, bytes, true}};
    std::byte* const first = machine.memory.resolve(Machine::current_card(), range.front());
    machine.launch(stream, 0, range, [=] { std::memset(first, value, bytes); });
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  // Once it is enqueued the call has succeeded, whatever becomes of the context meanwhile.
  return runtime_call(__func__, CallKind::query, [&](Machine& machine) {
    if (machine.streams.fault() != cudaSuccess) return machine.streams.fault();
    machine.streams.enqueue(stream, {.run = [=] { run_host_function(function, data); }});
    return cudaSuccess;
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace ooc::stand_in
