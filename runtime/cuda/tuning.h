#pragma once

#include "kernels/cuda/tuned_convolution.h"
#include "runtime/cuda/ranking_file.h"

namespace ooc {

/// The rankings of one rehearsal, tied to their file and to the user's notices.
class Tuning {
 public:
  /// `setup` is as for RankingFile.
  Tuning(const std::string& setup, std::function<void(std::string_view)> notify);
  Tuning(const Tuning&) = delete;
  Tuning& operator=(const Tuning&) = delete;

  kernels::cuda::Rankings& rankings() { return rankings_; }

 private:
  void keep(const std::string& kind);

  RankingFile file_;
  std::function<void(std::string_view)> notify_;
  kernels::cuda::Rankings rankings_;
  bool has_timed_ = false;
  bool can_keep_ = true;
};

}  // namespace ooc
