// A strict stand-in for NVIDIA's driver, the CUDA runtime, cuBLAS and cuDNN. A program that links
// it runs the real libooc-cuda.so with no GPU. See docs/cuda.md. This header is how tests steer it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/shape.h"

namespace ooc::stand_in {

struct CardModel {
  std::string name;
  int architecture = 0;  ///< 52 for sm_52.
  int multiprocessors = 0;
  int kilohertz = 0;
  int memory_kilohertz = 0;
  bool has_watchdog = false;
  int copy_engines = 2;
  Bytes total_bytes = 2000 * kMiB;
  Bytes free_bytes = 1946 * kMiB;  ///< Before there is a context.
  int largest_pitch = INT32_MAX;
};

inline CardModel gtx950() { return {"Stand-in GTX 950", 52, 6, 1'188'000, 3'305'000, true}; }
inline CardModel rtx3050() { return {"Stand-in RTX 3050", 86, 20, 1'777'000, 7'000'000}; }

/// One of cuDNN's convolutions, about to run.
struct ConvolutionRun {
  std::string name;  ///< As in `Report::counts`.
  int least_channels = 0;
  bool accumulates = false;
  int row_padding = 0;
};

struct Settings {
  std::vector<CardModel> cards{gtx950()};
  std::uint64_t seed = 0;  ///< For the order in which streams advance.
  /// Without it, nothing is computed or copied, and the card's memory takes no RAM.
  bool computes = true;
  /// What the context and the libraries take of the card in all, each part at its first use.
  Bytes overhead_bytes = 400 * kMiB;
  /// What cuBLAS and cuDNN take beyond that for each kernel, at its first launch. They have one for
  /// each algorithm, alignment and class of sizes, and the smallest come free.
  Bytes library_kernel_bytes = 128 * kKiB;
  Bytes pinnable_bytes = 64 * kGiB;
  Bytes largest_registration_bytes = 64 * kGiB;  ///< For cudaHostRegister alone.
  /// The share of algorithms that cuDNN refuses for no reason: half when asked, and half when run.
  double refused_share = 0.25;
  Bytes spared_elements = 0;  ///< It refuses none for an x of at most this size.
  /// The convolutions whose last element comes out with the wrong sign. May be empty.
  std::function<bool(const ConvolutionRun&)> is_wrong;

  int driver_status = 0;  ///< Of cuInit.
  bool driver_is_too_old = false;
  int oldest_card_of_build = 0;
  int oldest_card_of_cudnn = 0;
  int legacy_status = 0;  ///< If not 0, cuDNN's legacy calls give it for every algorithm.
  int graph_status = 0;   ///< The same for the graph API's execution plans.

  /// This call of this function fails, counting from 1, unless it only releases something.
  std::string failing_function;
  std::int64_t failing_call = 0;
  /// This kernel or copy, counting from 1, ends the context when its turn comes, with this error.
  std::optional<std::int64_t> faulting_operation;
  int fault = 700;
};

/// From the comma-separated words of OOC_STAND_IN.
Settings settings_from_environment();

struct Report {
  /// Races, and uses that NVIDIA's manuals forbid. The first also ends the context.
  std::vector<std::string> violations;
  std::int64_t operations = 0;
  std::int64_t live_objects = 0;  ///< Allocations, pinnings, streams, events, handles, descriptors.
  std::int64_t failed_allocations = 0;
  Bytes least_free_bytes = UINT64_MAX;
  /// Copies that entered the only copy engine's queue before what they wait for had finished.
  std::int64_t engine_holdups = 0;
  std::int64_t kernels_not_loaded = 0;  ///< Of those that the backend holds.
  /// By function, by convolution such as "forward nchw 6" or "forward nhwc eng1", by "range " and
  /// an NVTX name, and by "library kernel loaded" and "execution plan built".
  std::map<std::string, std::int64_t> counts;
};

/// Starts afresh. Nothing of the earlier machine may be in use.
void reset(const Settings& settings);
Report report();

}  // namespace ooc::stand_in
