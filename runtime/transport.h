// What ooc asks of the library that connects its processes: MPI, or under torchrun PyTorch's own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace ooc {

/// A process's sign of life.
struct Pulse {
  std::int64_t beats = 0;
  std::int64_t collectives = 0;  ///< How many it has begun.
};

/// Bytes for each process, side by side in the order of the ranks.
struct Parcels {
  std::byte* data = nullptr;
  std::span<const int> sizes;
};

class Transport {
 public:
  virtual ~Transport() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int processes() const = 0;
  [[nodiscard]] virtual const char* name() const = 0;

  // All processes call these in the same order, from one thread at a time. They leave the
  // processor to others while they wait.
  virtual void all_to_all(Parcels sent, Parcels received) = 0;
  /// In place.
  virtual void all_gather(Parcels parcels) = 0;

  /// Sends its own, and returns the latest of each process. It waits for none of them, and another
  /// thread may be in a collective.
  virtual std::vector<Pulse> share_pulse(Pulse own) = 0;
  /// Ends this process, and has the launcher end the others.
  [[noreturn]] virtual void abort() = 0;
};

inline constexpr const char* kOpenMpi = "ooc_open_mpi";

}  // namespace ooc

/// The one entry point of libooc-mpi.so, which is loaded only under a launcher. Throws RunError.
extern "C" void ooc_open_mpi(std::unique_ptr<ooc::Transport>& transport);
