#pragma once

#include <functional>
#include <optional>

#include "graph/op.h"

namespace ooc {

/// Device addresses and scratch are aligned for cuBLAS and cuDNN.
inline constexpr Bytes kDeviceAlignment = 256;
/// Host and disk addresses are aligned for direct I/O.
inline constexpr Bytes kPageBytes = 4096;

/// All that the planner knows of a machine. Rates are sustained, per second.
struct Target {
  double flops = 1e12;
  double memory_rate = 80e9;
  double link_rate = 12e9;  ///< In each direction.
  double disk_read_rate = 700e6;
  double disk_write_rate = 550e6;

  double launch_seconds = 10e-6;
  double copy_seconds = 10e-6;   ///< Fixed cost of a transfer over the link.
  double disk_seconds = 100e-6;  ///< Fixed cost of a disk request.
  int copy_engines = 2;          ///< With one, uploads and downloads take turns.

  /// Thin tiles leave a card partly idle: arithmetic runs at half speed if a launch's largest
  /// operand has this many elements.
  double half_speed_elements = 0;
  /// Seconds of compute lost for each byte over the link, where the same cores do both.
  double copy_toll = 0;

  /// Larger tiles than this gain nothing.
  Bytes largest_tile_bytes = 16 * kMiB;

  /// Tiles are cut until no task takes longer, where cutting can do that. Empty for no limit.
  std::optional<double> longest_task_seconds;

  /// Host memory that the backend itself may take.
  Bytes host_staging_bytes = 0;

  /// Scratch that the backend wants for a launch on top of `Op::scratch_bytes`, given the tile
  /// size. May be empty.
  std::function<Bytes(const Op&, Regions, Bytes tile_bytes)> extra_scratch;

  /// What the backend's algorithm takes with this much scratch, in place of `Effort::of`. May be
  /// empty.
  std::function<Effort(const Op&, Regions, Bytes scratch_bytes)> effort;
};

}  // namespace ooc
