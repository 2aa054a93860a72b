// All of the stand-in's state, and the way into it that every call takes.
#pragma once

#include "tests/stand_in/memory.h"
#include "tests/stand_in/misuse.h"
#include "tests/stand_in/streams.h"

namespace ooc::stand_in {

struct BackendDescriptor;

/// Of cuBLAS or cuDNN.
struct Handle {
  int card = 0;
  cudaStream_t stream = nullptr;
  bool allows_tf32 = false;  ///< For cuBLAS.
  Access workspace;          ///< For cuBLAS.
};

/// Objects of one kind, by the opaque pointers that stand for them.
template <class T>
class Objects {
 public:
  explicit Objects(Report& report) : report_(report) {}

  template <class Pointer>
  void create(Pointer* pointer, T value) {
    auto object = std::make_unique<T>(std::move(value));
    *pointer = reinterpret_cast<Pointer>(object.get());
    objects_[*pointer] = std::move(object);
    ++report_.live_objects;
  }
  T& at(const void* pointer) {
    const auto found = objects_.find(pointer);
    require(found != objects_.end(), "a handle that was never created, or has been destroyed");
    return *found->second;
  }
  void destroy(const void* pointer) {
    at(pointer);
    objects_.erase(pointer);
    --report_.live_objects;
  }

 private:
  Report& report_;
  std::map<const void*, std::unique_ptr<T>> objects_;
};

struct Machine {
  explicit Machine(Settings initial) : settings(std::move(initial)) {}

  /// The calling thread's.
  static int& current_card();

  /// Enqueues a kernel, which must be for the current card. `run` is dropped if nothing is
  /// computed.
  void launch(cudaStream_t stream, double seconds, std::span<const Access> accesses,
              std::function<void()> run);

  [[nodiscard]] const CardModel& card() const { return settings.cards.at(current_card()); }
  [[nodiscard]] double peak_flops() const {
    return 256e3 * card().multiprocessors * card().kilohertz;
  }

  Settings settings;
  Report report;
  Memory memory{settings, report};
  Streams streams{settings, report};
  Objects<Event> events{report};
  Objects<Handle> cublas{report};
  Objects<Handle> cudnn{report};
  Objects<std::shared_ptr<BackendDescriptor>> backend_descriptors{report};
  std::set<const void*> loaded_kernels;
  std::unique_lock<std::mutex>* lock = nullptr;  ///< That of the latest call to enter.
};

enum class CallKind {
  work,     ///< Fails once the context has ended.
  query,    ///< Needs no context.
  release,  ///< Never fails.
};

/// Runs `body` under the lock, and returns success, or returns why it did not run to its end.
cudaError_t enter(const char* name, CallKind kind, const std::function<void(Machine&)>& body);

/// For a library: `body` returns its status, and whatever else goes wrong becomes `failure`.
template <class Status, class Body>
Status library_call(const char* name, CallKind kind, Status failure, const Body& body) {
  Status status{};
  return enter(name, kind, [&](Machine& machine) { status = body(machine); }) == cudaSuccess
             ? status
             : failure;
}

/// For the runtime, which also keeps the thread's last error.
cudaError_t runtime_call(const char* name, CallKind kind,
                         const std::function<cudaError_t(Machine&)>& body);

/// The host functions behind the backend's kernels, which it names when it is loaded.
std::set<const void*>& registered_kernels();

/// Runs a stream's host function, during which no call is allowed.
void run_host_function(cudaHostFn_t function, void* data);

/// Throws Misuse if one of a library call's results or its workspace overlaps another of its
/// ranges.
void require_writes_apart(std::span<const Access> ranges);

/// With the 10 bits of mantissa that a tensor core reads.
float as_tf32(float value);

}  // namespace ooc::stand_in
