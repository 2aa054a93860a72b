#pragma once

#include <string>
#include <vector>

#include "runtime/device.h"

namespace ooc {

/// One GPU, and what the driver says of it.
class Card {
 public:
  /// Makes it current and loads the project's kernels. Throws RunError, with the fix, if the driver
  /// or the build cannot serve it.
  explicit Card(int index);

  /// Every thread starts out on card 0, so each must do this before it calls CUDA.
  void make_current() const;

  [[nodiscard]] int index() const { return index_; }
  /// Such as "GeForce GTX 950 (sm_52)".
  [[nodiscard]] const std::string& name() const { return name_; }
  /// 52 for sm_52.
  [[nodiscard]] int architecture() const { return architecture_; }
  [[nodiscard]] Bytes total_bytes() const { return total_bytes_; }
  [[nodiscard]] Bytes free_bytes() const;
  /// It then also has a watchdog, which ends a context whose kernel runs for about two seconds.
  [[nodiscard]] bool drives_display() const;
  [[nodiscard]] Bytes largest_pitch() const;
  /// The rates and limits that come from the hardware.
  [[nodiscard]] Target target() const;
  [[nodiscard]] std::vector<Fact> facts() const;

  /// For when cuDNN or cuBLAS does not work on it: the likely reason, and the fix.
  [[nodiscard]] std::string explain_library_failure(const std::string& cause) const;

 private:
  [[nodiscard]] int attribute(int which) const;

  int index_;
  std::string name_;
  int architecture_ = 0;
  Bytes total_bytes_ = 0;
};

/// Of the library that is loaded, such as "9.10.2".
std::string cudnn_version();

}  // namespace ooc
