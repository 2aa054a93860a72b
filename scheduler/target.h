#pragma once

#include <functional>
#include <optional>

#include "graph/op.h"

namespace ooc {

struct Call;

/// Device addresses and scratch are aligned for cuBLAS and cuDNN.
inline constexpr Bytes kDeviceAlignment = 256;
/// Host and disk addresses are aligned for direct I/O.
inline constexpr Bytes kPageBytes = 4096;

/// Whole rows make a tile one run of bytes with two neighbours, so only wider images are cut
/// along their columns.
inline constexpr int kWidestWholeRow = 2048;

/// All that the planner knows of a machine. Rates are sustained, per second.
struct Target {
  double flops = 1e12;
  double memory_rate = 80e9;
  double link_rate = 12e9;  ///< In each direction.
  double disk_read_rate = 700e6;
  double disk_write_rate = 550e6;

  double network_rate = 125e6;  ///< From each process to the others, and as much back.

  double network_seconds = 20e-6;  ///< Fixed cost of a collective, for each other process.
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
  int widest_whole_row = kWidestWholeRow;  ///< At least `kNarrowColumns`.

  /// Tiles are cut until no task takes longer, where cutting can do that. Empty for no limit.
  std::optional<double> longest_task_seconds;

  bool is_in_ram = false;  ///< Whether the host can read and write the device's memory.
  /// Host memory that the backend itself may take.
  Bytes host_staging_bytes = 0;

  /// Scratch that the backend wants for a launch on top of `Op::scratch_bytes`, given a measure
  /// of what is affordable: the tile size, up to `largest_workspace_bytes`. May be empty.
  std::function<Bytes(const Op&, Regions, Bytes workspace_bytes)> extra_scratch;

  /// What the backend's kernel takes, in place of `Effort::of`. The call has strides and the size
  /// of its scratch, but no addresses. May be empty.
  std::function<Effort(const Call&, Regions)> effort;

  /// Whether the backend has a kernel for this piece of an operator with `Traits::has_parts`. May
  /// be empty.
  std::function<bool(const Op&, Regions, Bytes workspace_bytes)> runs_whole;
  /// Whether MatMul takes two bf16 factors, on tensor cores.
  bool multiplies_bf16 = false;
  /// Of all operands of an operator with `Traits::dense_inputs`, and so of temporary images.
  Layout layout = Layout::channels_last;

  /// The box in which the backend wants one of that operator's inputs, with zeros wherever it
  /// passes the input's region. It has all of the region's columns. May be empty.
  std::function<Box(const Op&, Regions, std::size_t input)> padded_region;

  Bytes largest_workspace_bytes = ~Bytes{0};
  /// Scratch with which a library may run the launch faster than the cost model says, or 0. If this
  /// is not empty, each launch that has `extra_scratch` also gets the rest of the scratch area.
  std::function<Bytes(const Op&, Regions)> ample_scratch;
};

}  // namespace ooc
