// cuDNN's handle, and those of its legacy calls that need a card.
#include "tests/stand_in/convolution.h"

namespace ooc::stand_in {
namespace {

/// One convolution's handle and descriptors.
struct Request {
  Product product;
  cudnnHandle_t handle;
  cudnnTensorDescriptor_t x;
  cudnnFilterDescriptor_t w;
  cudnnConvolutionDescriptor_t convolution;
  cudnnTensorDescriptor_t y;

  [[nodiscard]] Problem problem(Machine& machine) const {
    require(machine.cudnn.at(handle).card == Machine::current_card(), "a handle of another card");
    return Problem::of(product, x, w, convolution, y);
  }
};

cudnnStatus_t status_of(const Machine& machine, const Algorithm& algorithm) {
  if (algorithm.support == Algorithm::Support::no) return CUDNN_STATUS_NOT_SUPPORTED;
  return static_cast<cudnnStatus_t>(machine.settings.legacy_status);
}

/// The order is that of the enumeration, so it is worth nothing. The workspace figure is left 0. A
/// card with tensor cores first lists every algorithm in 16 bits, where all are deterministic. The
/// other entries have the default math type, whatever the descriptor's.
template <class Performance>
cudnnStatus_t rank(const char* name, const Request& request, int most, int* count,
                   Performance* ranked) {
  return cudnn_call(name, CallKind::work, [&](Machine& machine) {
    const Problem problem = request.problem(machine);
    *count = 0;
    for (const auto math : {CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION, CUDNN_DEFAULT_MATH}) {
      const bool is_half = math != CUDNN_DEFAULT_MATH;
      if (is_half && machine.card().architecture < 70) continue;
      for (int number = 0; number < Algorithm::count(request.product) && *count < most; ++number) {
        const Algorithm algorithm = Algorithm::of(machine, problem, number);
        const bool varies = !is_half && algorithm.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
        ranked[(*count)++] = {static_cast<decltype(Performance::algo)>(number),
                              status_of(machine, algorithm),
                              -1,
                              0,
                              varies ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC,
                              math};
      }
    }
    return CUDNN_STATUS_SUCCESS;
  });
}

cudnnStatus_t measure(const char* name, const Request& request, int number, std::size_t* bytes) {
  return cudnn_call(name, CallKind::work, [&](Machine& machine) {
    const Algorithm algorithm = Algorithm::of(machine, request.problem(machine), number);
    *bytes = algorithm.workspace_bytes;
    return status_of(machine, algorithm);
  });
}

cudnnStatus_t convolve(const char* name, const Request& request, int number,
                       const std::array<const void*, 3>& xwy, const Access& workspace,
                       const void* alpha, const void* beta) {
  return cudnn_call(name, CallKind::work, [&](Machine& machine) {
    const Problem problem = request.problem(machine);
    const Algorithm algorithm = Algorithm::of(machine, problem, number);
    if (const auto status = status_of(machine, algorithm); status != CUDNN_STATUS_SUCCESS) {
      return status;
    }
    return enqueue_convolution(
        machine, request.handle, problem, algorithm,
        {xwy, workspace, *static_cast<const float*>(alpha), *static_cast<const float*>(beta)});
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return cudnn_call(__func__, CallKind::work, [&](Machine& machine) {
    if (!machine.memory.take_overhead(Machine::current_card(), "cuDNN")) {
      return CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    }
    machine.cudnn.create(handle, {Machine::current_card()});
    return CUDNN_STATUS_SUCCESS;
  });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return cudnn_call(__func__, CallKind::release, [&](Machine& machine) {
    machine.cudnn.destroy(handle);
    return CUDNN_STATUS_SUCCESS;
  });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return cudnn_call(__func__, CallKind::work, [&](Machine& machine) {
    machine.cudnn.at(handle).stream = stream;
    return CUDNN_STATUS_SUCCESS;
  });
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y, int most, int* count,
    cudnnConvolutionFwdAlgoPerf_t* ranked) {
  return rank(__func__, {Product::forward, handle, x, w, convolution, y}, most, count, ranked);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t algorithm, std::size_t* bytes) {
  return measure(__func__, {Product::forward, handle, x, w, convolution, y}, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x, const void* x_data,
                                      cudnnFilterDescriptor_t w, const void* w_data,
                                      cudnnConvolutionDescriptor_t convolution,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      std::size_t bytes, const void* beta,
                                      cudnnTensorDescriptor_t y, void* y_data) {
  return convolve(__func__, {Product::forward, handle, x, w, convolution, y}, algorithm,
                  {x_data, w_data, y_data}, {workspace, bytes, true}, alpha, beta);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x, int most, int* count,
    cudnnConvolutionBwdDataAlgoPerf_t* ranked) {
  return rank(__func__, {Product::data_gradient, handle, x, w, convolution, y}, most, count,
              ranked);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x,
    cudnnConvolutionBwdDataAlgo_t algorithm, std::size_t* bytes) {
  return measure(__func__, {Product::data_gradient, handle, x, w, convolution, y}, algorithm,
                 bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t w, const void* w_data,
                                           cudnnTensorDescriptor_t y, const void* y_data,
                                           cudnnConvolutionDescriptor_t convolution,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           std::size_t bytes, const void* beta,
                                           cudnnTensorDescriptor_t x, void* x_data) {
  return convolve(__func__, {Product::data_gradient, handle, x, w, convolution, y}, algorithm,
                  {x_data, w_data, y_data}, {workspace, bytes, true}, alpha, beta);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnFilterDescriptor_t w, int most, int* count,
    cudnnConvolutionBwdFilterAlgoPerf_t* ranked) {
  return rank(__func__, {Product::filter_gradient, handle, x, w, convolution, y}, most, count,
              ranked);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnFilterDescriptor_t w,
    cudnnConvolutionBwdFilterAlgo_t algorithm, std::size_t* bytes) {
  return measure(__func__, {Product::filter_gradient, handle, x, w, convolution, y}, algorithm,
                 bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha,
                                             cudnnTensorDescriptor_t x, const void* x_data,
                                             cudnnTensorDescriptor_t y, const void* y_data,
                                             cudnnConvolutionDescriptor_t convolution,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, std::size_t bytes, const void* beta,
                                             cudnnFilterDescriptor_t w, void* w_data) {
  return convolve(__func__, {Product::filter_gradient, handle, x, w, convolution, y}, algorithm,
                  {x_data, w_data, y_data}, {workspace, bytes, true}, alpha, beta);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace ooc::stand_in
