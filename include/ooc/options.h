#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "ooc/error.h"

namespace ooc {

enum class Backend { automatic, cpu, cuda };

/// With bf16, activations are kept and moved in 16 bits. Sums, weights and optimizers stay fp32.
enum class Precision { fp32, bf16 };

/// Of the files that a Predictor writes to a folder. By default, they follow their inputs.
enum class ImageFormat { automatic, png, tiff, nifti };

/// A limit on one memory tier. The default is automatic: chosen from what the machine has free.
class Budget {
 public:
  constexpr Budget() = default;
  constexpr explicit Budget(std::uint64_t bytes) : bytes_(bytes) {}

  static constexpr Budget unlimited() { return Budget(std::numeric_limits<std::uint64_t>::max()); }

  /// Accepts "4096", "512MiB", "1.5GB", "2g", "unlimited" and "auto". Throws InputError.
  static Budget parse(std::string_view text);

  /// Empty when automatic.
  [[nodiscard]] constexpr std::optional<std::uint64_t> bytes() const { return bytes_; }

 private:
  std::optional<std::uint64_t> bytes_;
};

/// What a run does about the results of an earlier one in its folder.
enum class EarlierRun {
  refuse,     ///< Throws InputError.
  resume,     ///< Goes on from its checkpoint, or starts afresh if there is none.
  overwrite,  ///< Deletes them.
};

/// How to run a graph. Whatever is left empty comes from the graph's own settings.
struct Options {
  Backend backend = Backend::automatic;
  std::optional<Budget> device_memory;
  std::optional<Budget> host_memory;
  /// Where the spill file goes. The current folder, if the graph names none either.
  std::optional<std::filesystem::path> spill_dir;
  std::optional<int> batch_size;
  std::optional<std::uint64_t> seed;
  /// How long the run is meant to be, in place of the graph's epochs.
  std::optional<std::int64_t> steps;
  /// A safetensors file or a checkpoint whose weights to start from, in place of random ones.
  std::optional<std::filesystem::path> weights;
  /// Receives one-line remarks for the user, such as how masks were read, on the calling thread.
  std::function<void(std::string_view)> on_notice;
  /// Which GPU, counted from 0 as CUDA counts them. Naming one asks for the CUDA backend, which
  /// makes it the calling thread's current CUDA device.
  std::optional<int> device;
  /// Lets cards from sm_80 on multiply in TF32: faster, but with about 3 digits in place of 7.
  bool allow_tf32 = false;
  /// A checkpoint to go on from. It takes the place of `weights` and `seed`.
  std::optional<std::filesystem::path> resume;
  /// Takes from `weights` only what fits by name and shape, as for a new head. A notice names the
  /// rest.
  bool partial_weights = false;
  /// A folder that a Trainer or a Session locks, and fills as ooc-run does: metrics.csv, timed
  /// checkpoints, the best weights and the report. Call `finish` at the end.
  std::optional<std::filesystem::path> out = {};
  EarlierRun earlier_run = EarlierRun::refuse;
  /// For the hints in notices. Those in an error go through `Error::worded`.
  Wording wording = {};
  std::optional<Precision> precision = {};
  /// Hears how much of a batch is done, from 0 to 1, and the seconds that it has left. The calls
  /// start once the batch has taken two seconds, come each second on the calling thread, and end
  /// with one for 1.
  std::function<void(double done, double seconds_left)> on_progress = {};
  /// For the spill file. To stay within it, a plan recomputes early layers. Automatic is the disk's
  /// free space.
  std::optional<Budget> disk_space = {};
  ImageFormat image_format = ImageFormat::automatic;
  /// With several processes: a number for each, in whose proportion they divide a batch. By
  /// default, that of their devices' speeds.
  std::vector<double> shares = {};
  /// The bytes a second that a process can send to the others, which the plan counts on. By default
  /// 1 Gbit/s between machines, and 6 GB/s within one.
  std::optional<double> network_rate = {};
};

}  // namespace ooc
