#include "tests/stand_in/convolution.h"

#include <fmt/format.h>

namespace ooc::stand_in {
namespace {

void require_valid(cudnnStatus_t status) {
  require(status == CUDNN_STATUS_SUCCESS, "descriptors that the real cuDNN refuses");
}

}  // namespace

TensorLayout TensorLayout::of(cudnnTensorDescriptor_t descriptor) {
  TensorLayout layout;
  cudnnDataType_t type{};
  int rank = 0;
  require_valid(cudnnGetTensorNdDescriptor(descriptor, 4, &type, &rank, layout.sizes.data(),
                                           layout.strides.data()));
  require(type == CUDNN_DATA_FLOAT && rank == 4, "a tensor that is not four axes of floats");
  return layout;
}

TensorLayout TensorLayout::packed(std::array<int, 4> sizes, cudnnTensorFormat_t format) {
  const auto [n, c, h, w] = sizes;
  return {sizes, format == CUDNN_TENSOR_NCHW ? std::array{c * h * w, h * w, w, 1}
                                             : std::array{c * h * w, 1, w * c, c}};
}

bool TensorLayout::is_packed(cudnnTensorFormat_t format) const {
  const TensorLayout dense = packed(sizes, format);
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] > 1 && strides[axis] != dense.strides[axis]) return false;
  }
  return true;
}

Access TensorLayout::at(const void* data, bool writes) const {
  Bytes last = 0;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    last += static_cast<Bytes>(sizes[axis] - 1) * strides[axis];
  }
  return {data, (last + 1) * sizeof(float), writes};
}

Problem Problem::of(Product product, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
                    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y) {
  Problem p{product};
  cudnnDataType_t filter_type{};
  cudnnDataType_t sum_type{};
  cudnnConvolutionMode_t mode{};
  int rank = 0;
  std::array<int, 4> filter{};
  std::array<int, 4> output{};
  require_valid(cudnnGetFilterNdDescriptor(w, 4, &filter_type, &p.format, &rank, filter.data()));
  require_valid(cudnnGetConvolutionNdDescriptor(convolution, 2, &rank, p.padding.data(),
                                                p.stride.data(), p.dilation.data(), &mode,
                                                &sum_type));
  require_valid(cudnnGetConvolutionGroupCount(convolution, &p.groups));
  require_valid(cudnnGetConvolutionMathType(convolution, &p.math));
  require_valid(cudnnGetConvolutionNdForwardOutputDim(convolution, x, w, 4, output.data()));
  p.tensors = {TensorLayout::of(x), TensorLayout::packed(filter, p.format), TensorLayout::of(y)};
  require(filter_type == CUDNN_DATA_FLOAT && sum_type == CUDNN_DATA_FLOAT,
          "a type that is not float");
  require(mode == CUDNN_CROSS_CORRELATION, "a flipped filter, which the stand-in lacks");
  p.require_consistent();
  return p;
}

void Problem::require_consistent() const {
  const auto& x = tensors[0].sizes;
  const auto& w = tensors[1].sizes;
  const auto windows = [&](int axis) {
    const int span = (w[2 + axis] - 1) * dilation[axis] + 1;
    return (x[2 + axis] + 2 * padding[axis] - span) / stride[axis] + 1;
  };
  require(tensors[2].sizes == std::array{x[0], w[0], windows(0), windows(1)},
          "a y of another size than the convolution gives");
  require(x[1] == groups * w[1] && w[0] % groups == 0, "channels that the groups do not divide");
  for (const TensorLayout& tensor : tensors) {
    require(tensor.is_packed(format), "a tensor that is not packed in the filter's format");
  }
}

double Problem::flops() const {
  const auto& [x, w, y] = tensors;
  return 2 * static_cast<double>(y.elements()) / y.sizes[1] * static_cast<double>(w.elements());
}

cudnnStatus_t enqueue_convolution(Machine& machine, cudnnHandle_t handle, const Problem& problem,
                                  const Algorithm& algorithm, const Binding& binding) {
  constexpr std::array kProducts{"input gradient", "weight gradient", "forward"};
  constexpr Bytes kVectorBytes = 16;
  const int card = Machine::current_card();
  if (machine.card().architecture < machine.settings.oldest_card_of_cudnn) {
    return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  }
  if (algorithm.support != Algorithm::Support::yes) return CUDNN_STATUS_NOT_SUPPORTED;
  require(!algorithm.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC),
          "an algorithm whose bits differ from run to run");
  require(!algorithm.has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) &&
              !algorithm.has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION),
          "an algorithm that computes in 16 bits");
  require(!algorithm.has(CUDNN_NUMERICAL_NOTE_WINOGRAD) || problem.tensors[1].sizes[2] <= 3,
          "Winograd's algorithm on a large filter, where it is inexact");
  require(binding.workspace.bytes >= algorithm.workspace_bytes,
          "a workspace smaller than the algorithm needs");
  std::array<Access, 4> ranges{{{}, {}, {}, binding.workspace}};
  std::array<float*, 3> data{};
  for (std::size_t i = 0; i < data.size(); ++i) {
    ranges[i] = problem.tensors[i].at(binding.xwy[i], i == problem.result());
    data[i] = machine.memory.floats(card, ranges[i], kVectorBytes);
  }
  std::byte* scratch = nullptr;
  if (binding.workspace.bytes > 0) {
    scratch = machine.memory.resolve(card, binding.workspace, kVectorBytes);
  }
  const std::span touched = std::span(ranges).first(binding.workspace.bytes > 0 ? 4 : 3);
  require_writes_apart(touched);
  const char* const product = kProducts.at(problem.result());
  const std::string name = fmt::format(
      "{} {} {}", product, problem.format == CUDNN_TENSOR_NCHW ? "nchw" : "nhwc", algorithm.name);
  if (!machine.memory.take_overhead(card, product) ||
      !machine.memory.load_kernel(card, name, problem.flops(), touched.first(3))) {
    return CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  }
  ++machine.report.counts[name];
  const int channels = std::min(problem.tensors[0].sizes[1], problem.tensors[2].sizes[1]);
  const bool is_wrong =
      machine.settings.is_wrong &&
      machine.settings.is_wrong({name, channels, binding.beta != 0, problem.padding[0]});
  machine.launch(machine.cudnn.at(handle).stream, algorithm.seconds, touched, [=] {
    problem.compute(data, binding.alpha, binding.beta,
                    algorithm.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
    if (is_wrong) data[problem.result()][problem.tensors[problem.result()].elements() - 1] *= -1;
    std::fill_n(scratch, algorithm.workspace_bytes, kPoison);
  });
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace ooc::stand_in
