// What cuDNN's two interfaces, the graph API and the legacy calls, have in common.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "kernels/cuda/check.h"
#include "kernels/cuda/frame.h"

namespace ooc::kernels::cuda {

using Scratch = std::span<std::byte>;

/// A convolution as cuDNN is shown it: dense in one layout, with the same padding on both sides.
struct Problem {
  Problem(const ConvolutionCall& call, Layout layout)
      : pass(call.pass), layout(layout), rows(call.rows), columns(call.columns) {
    const Frame frame = frame_of(call);
    x = frame.box.shape();
    w = call.w.shape();
    y = call.y.shape();
    rows.padding = frame.row_padding;
    columns.padding = frame.column_padding;
  }

  /// Winograd's rounding error grows quickly with the filter.
  [[nodiscard]] bool suits_winograd() const { return std::max(rows.size, columns.size) <= 3; }

  Convolution::Pass pass;
  Layout layout;
  Window rows, columns;
  Shape x, w, y;
};

/// Where a problem's tensors lie, each aligned to 16 bytes.
struct Addresses {
  float* x = nullptr;
  float* w = nullptr;
  float* y = nullptr;
  Scratch workspace;
};

/// How a request to cuDNN ended.
struct Outcome {
  /// Of this thread's latest cuDNN call.
  static Outcome of(cudnnStatus_t status) {
    return {status, status == CUDNN_STATUS_SUCCESS ? "" : describe_failure(status)};
  }
  [[nodiscard]] bool failed() const { return status != CUDNN_STATUS_SUCCESS; }

  cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
  std::string text;  ///< For the user.
};

/// A deterministic way to compute one problem, at the precision that the user allows.
struct Algorithm {
  std::string name;  ///< The same in every run with this card and this cuDNN.
  std::function<Outcome(const Addresses&)> enqueue;
};

/// An interface's answer for one problem.
struct Offer {
  std::vector<Algorithm> algorithms;  ///< In cuDNN's order of preference.
  std::vector<Outcome> obstacles;     ///< Why there are no more, where cuDNN said so.
};

}  // namespace ooc::kernels::cuda
