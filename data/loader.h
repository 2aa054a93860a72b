#pragma once

#include <chrono>
#include <future>
#include <limits>
#include <vector>

#include "data/augmenter.h"
#include "formats/json/graph_file.h"
#include "runtime/engine.h"

namespace ooc {

struct Batch {
  int size = 0;
  int slot = 0;
  Range share;  ///< The samples that lie in this process's homes.
};

/// Finds out whether batches spend most of their time waiting for their samples.
class WaitWatch {
 public:
  /// Notes one batch's wait, and its whole time with the wait. Returns a notice, at most once.
  std::optional<std::string> add(double waited_seconds, double whole_seconds);

 private:
  double waited_ = 0;
  double whole_ = 0;
  int batches_ = 0;
  bool has_spoken_ = false;
};

/// Puts each batch into the inputs' homes, on a thread of its own while the step before it runs.
/// Which samples a batch has, and how they are augmented, depends only on its number and
/// the seed.
class Loader {
 public:
  /// The data set must outlive it.
  Loader(Dataset& dataset, std::vector<InputSpec> inputs, TrainSettings settings,
         const Engine& engine);

  /// The host memory that loading takes, apart from the homes.
  static Bytes working_bytes(const Dataset& dataset);

  [[nodiscard]] std::int64_t batches_per_epoch() const;

  /// Reads every sample of the first `batches`, and some more, to find bad ones before training.
  void check_samples(std::int64_t batches, const Notify& notify);

  /// Says that no later batch will be taken, so that none is loaded in vain.
  void end_after(std::int64_t batches) { batches_ = batches; }

  /// Has `take` say so if loading is the bottleneck.
  void report_waits_to(Notify notify) { notify_ = std::move(notify); }

  /// Waits for a batch, counted from 0, and starts on the one after it. Its slot is left alone
  /// until the next call.
  Batch take(std::int64_t number);

  /// Leaves the homes and the data set alone until the next `take`.
  void pause();

 private:
  [[nodiscard]] Batch describe(std::int64_t number) const;
  void load(std::int64_t number);
  void wait_for(std::int64_t number);
  void load_sample(std::int64_t epoch, std::int64_t sample, int row, int slot);
  const std::vector<std::int64_t>& order_of(std::int64_t epoch);

  Dataset& dataset_;
  std::vector<InputSpec> inputs_;
  TrainSettings settings_;
  Augmenter augmenter_;
  const Engine& engine_;
  std::int64_t batches_ = std::numeric_limits<std::int64_t>::max();
  std::vector<std::int64_t> order_;
  std::int64_t ordered_epoch_ = -1;
  std::int64_t prefetched_number_ = -1;
  Notify notify_;
  WaitWatch waits_;
  std::chrono::steady_clock::time_point taken_;
  std::future<void> prefetch_;  // Last, so that it is waited for before the rest goes.
};

/// Has the plans keep each large input as bytes, if all of these data sets allow it. Some may be
/// null.
void keep_as_bytes(std::vector<InputSpec>& inputs, std::initializer_list<const Dataset*> datasets);

/// How long reading one sample takes, measured on the first few. Empty if they cannot be read.
std::optional<double> seconds_to_read_sample(Dataset& dataset, std::size_t inputs);

}  // namespace ooc
