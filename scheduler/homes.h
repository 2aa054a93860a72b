// Inputs, state and outputs each have one home, on the host or on disk, where they lie whole and
// dense whatever the tiling. All the plans of a trainer share the homes.
#pragma once

#include <map>
#include <span>
#include <string>
#include <utility>

#include "graph/program.h"

namespace ooc {

enum class Tier : std::uint8_t { device, host, disk };

/// The home of an input or an output has room for this many batches, so that the host can load
/// the next and take the last while a step runs.
inline constexpr int kBatchSlots = 2;

struct Home {
  Tier tier = Tier::host;
  Bytes address = 0;
  Bytes slot_bytes = 0;  ///< From one batch slot to the next. 0 if there is only one.
  ElementType type = ElementType::f32;
  /// If it has one, its addresses are offsets in that. It counts as on disk, unless it is direct.
  std::shared_ptr<const WeightSource> source = nullptr;
};

/// Homes take the start of their tiers, those of the state first.
struct Homes {
  std::map<std::pair<Role, std::string>, Home> by_tensor;
  Bytes host_bytes = 0;
  Bytes disk_bytes = 0;
  Bytes host_state_bytes = 0;
  Bytes disk_state_bytes = 0;

  /// The homes of this state alone, for other plans to build on.
  [[nodiscard]] Homes of_state(std::span<const std::string> names) const;
  [[nodiscard]] const Home& of(Role role, const std::string& name) const {
    return by_tensor.at({role, name});
  }
  [[nodiscard]] const Home& of(const Tensor& tensor) const { return of(tensor.role, tensor.name); }
};

/// `batches` is for the inputs and the outputs, though a small output always lives on the host. A
/// tensor that several programs name gets room for the largest. A run of `one_batch` needs no
/// second slot. The `kept` homes stay where they are.
Homes lay_out_homes(std::span<const Program* const> programs, Tier state, Tier batches,
                    bool one_batch = false, Homes kept = {});

/// Equally spaced runs of bytes.
struct Runs {
  std::int64_t count = 1;
  Bytes bytes = 0;  ///< Of each.
  Bytes pitch = 0;  ///< From the start of one to the start of the next.

  static Runs contiguous(Bytes bytes) { return {1, bytes, bytes}; }
};

/// How a tile lies in its tensor's home.
Runs runs_in_home(const Shape& tensor, const Box& tile);

}  // namespace ooc
