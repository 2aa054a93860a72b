// What cuDNN's convolutions compute, and which of its algorithms do what. The descriptors are the
// real cuDNN's. The restrictions follow its manual; the workspace sizes and speeds are made up.
#pragma once

#include <cudnn.h>

#include "tests/stand_in/machine.h"

namespace ooc::stand_in {

/// Sizes and strides in the order n, c, h, w.
struct TensorLayout {
  std::array<int, 4> sizes{}, strides{};

  static TensorLayout of(cudnnTensorDescriptor_t descriptor);
  static TensorLayout packed(std::array<int, 4> sizes, cudnnTensorFormat_t format);

  [[nodiscard]] Bytes elements() const {
    return Bytes{1} * sizes[0] * sizes[1] * sizes[2] * sizes[3];
  }
  [[nodiscard]] bool is_packed(cudnnTensorFormat_t format) const;
  [[nodiscard]] Access at(const void* data, bool writes) const;
};

/// Named by their results, and numbered as in `Problem::tensors`.
enum class Product { data_gradient, filter_gradient, forward };

struct Problem {
  /// From the legacy descriptors. Throws Misuse if they do not agree.
  static Problem of(Product product, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
                    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y);

  /// Throws Misuse unless the sizes and the layouts agree.
  void require_consistent() const;

  [[nodiscard]] std::size_t result() const { return static_cast<std::size_t>(product); }
  [[nodiscard]] double flops() const;

  /// As one product of matrices for each tap. A beta of 0 does not read the result.
  void compute(const std::array<float*, 3>& data, float alpha, float beta, bool tf32) const;

  Product product = Product::forward;
  std::array<TensorLayout, 3> tensors;  ///< x, w and y.
  cudnnTensorFormat_t format = CUDNN_TENSOR_NCHW;
  std::array<int, 2> padding{}, stride{}, dilation{};
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

struct Algorithm {
  enum class Support { yes, no, only_until_run };

  Support support = Support::no;
  Bytes workspace_bytes = 0;
  double seconds = 0;
  std::string name;
  std::vector<cudnnBackendNumericalNote_t> notes;  ///< What the graph API says of it.
  bool is_compiled_at_run_time = false;

  [[nodiscard]] bool has(cudnnBackendNumericalNote_t note) const {
    return std::ranges::count(notes, note) > 0;
  }

  static int count(Product product);
  static Algorithm of(const Machine& machine, const Problem& problem, int number);

  /// The graph API has those algorithms as its engines, and before them some that are faster.
  static std::vector<int> engines(Product product);
  static Algorithm of_engine(const Machine& machine, const Problem& problem, int engine);
};

/// Where a convolution's operands lie, and how its result is blended.
struct Binding {
  std::array<const void*, 3> xwy{};
  Access workspace;
  float alpha = 1;
  float beta = 0;
};

/// Checks a convolution of either interface, and enqueues it.
cudnnStatus_t enqueue_convolution(Machine& machine, cudnnHandle_t handle, const Problem& problem,
                                  const Algorithm& algorithm, const Binding& binding);

template <class Body>
cudnnStatus_t cudnn_call(const char* name, CallKind kind, const Body& body) {
  return library_call(name, kind, CUDNN_STATUS_EXECUTION_FAILED, body);
}

}  // namespace ooc::stand_in
