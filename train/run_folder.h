#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "base/hints.h"
#include "platform/file.h"

namespace ooc {

/// The files that a training run leaves. No other run can have the folder while this lives.
class RunFolder {
 public:
  /// Creates `options.out` and proves that it can be written, but changes no earlier result. Throws
  /// InputError if it cannot, or if the options do not say what becomes of earlier weights.
  explicit RunFolder(const Options& options);

  [[nodiscard]] std::filesystem::path weights() const { return folder_ / "weights.safetensors"; }
  [[nodiscard]] std::filesystem::path best() const { return folder_ / "best.safetensors"; }
  [[nodiscard]] std::filesystem::path checkpoint() const { return folder_ / "checkpoint.h5"; }
  [[nodiscard]] std::filesystem::path metrics() const { return folder_ / "metrics.csv"; }
  [[nodiscard]] std::filesystem::path report() const { return folder_ / "report.html"; }

  /// The checkpoint, if it was asked for and is there.
  [[nodiscard]] std::optional<std::filesystem::path> resumed() const;
  /// The options, with that checkpoint to resume from.
  [[nodiscard]] Options resuming(Options options) const {
    if (resumed()) options.resume = resumed();
    return options;
  }

  /// For when the run is sure to start: deletes or sets aside what it would otherwise overwrite.
  /// A resumed run also sets aside copies of the files that are `worth_keeping`.
  void make_room(const std::vector<std::filesystem::path>& worth_keeping) const;

 private:
  [[nodiscard]] std::vector<std::filesystem::path> results() const;
  /// Results that resuming would lose: later than the checkpoint, or with unreadable rows.
  [[nodiscard]] std::vector<std::filesystem::path> beyond_checkpoint() const;
  void take_over();
  [[nodiscard]] platform::File claim() const;
  void set_aside(const std::vector<std::filesystem::path>& files, bool keeps_originals) const;

  EarlierRun earlier_run_;
  std::optional<std::filesystem::path> starting_weights_;
  Notify notify_;
  std::filesystem::path folder_;
  std::optional<platform::File> lock_;  // The leader alone has it.
};

}  // namespace ooc
