#include "tests/stand_in/cudnn_backend.h"

namespace ooc::stand_in {
namespace {

/// An operation's attributes.
struct Roles {
  Product product;
  std::array<BackendDescriptor::Attribute, 3> xwy;
  BackendDescriptor::Attribute windows, alpha, beta;
};

Roles roles_in(cudnnBackendDescriptorType_t type) {
  if (type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) {
    return {Product::forward,
            {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
  }
  if (type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
    return {
        Product::data_gradient,
        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
  }
  return {Product::filter_gradient,
          {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
}

template <std::size_t kSize>
std::array<int, kSize> sizes_in(const BackendDescriptor& descriptor,
                                BackendDescriptor::Attribute attribute) {
  const std::vector<std::int64_t>& numbers = descriptor.list(attribute);
  require(numbers.size() == kSize, "a convolution that is not of images");
  std::array<int, kSize> sizes{};
  std::ranges::copy(numbers, sizes.begin());
  return sizes;
}

}  // namespace

const std::vector<std::int64_t>& BackendDescriptor::list(Attribute attribute) const {
  require(numbers.contains(attribute), "a descriptor that lacks an attribute");
  return numbers.at(attribute);
}

const BackendDescriptor& BackendDescriptor::part(Attribute attribute) const {
  require(parts.contains(attribute), "a descriptor that lacks an attribute");
  return *parts.at(attribute);
}

GraphConvolution read_operation(const BackendDescriptor& operation) {
  const Roles roles = roles_in(operation.type);
  GraphConvolution result{{roles.product}};
  Problem& problem = result.problem;
  for (std::size_t i = 0; i < roles.xwy.size(); ++i) {
    const BackendDescriptor& tensor = operation.part(roles.xwy[i]);
    require(tensor.number(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_FLOAT,
            "a type that is not float");
    require(!tensor.numbers.contains(CUDNN_ATTR_TENSOR_IS_VIRTUAL) ||
                tensor.number(CUDNN_ATTR_TENSOR_IS_VIRTUAL) == 0,
            "a virtual tensor, which is never stored");
    problem.tensors[i] = {sizes_in<4>(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS),
                          sizes_in<4>(tensor, CUDNN_ATTR_TENSOR_STRIDES)};
    result.ids[i] = tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID);
    result.alignments[i] = tensor.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
  }
  const BackendDescriptor& windows = operation.part(roles.windows);
  problem.padding = sizes_in<2>(windows, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  problem.stride = sizes_in<2>(windows, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  problem.dilation = sizes_in<2>(windows, CUDNN_ATTR_CONVOLUTION_DILATIONS);
  require(sizes_in<2>(windows, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS) == problem.padding,
          "unequal padding, which few engines take");
  require(windows.number(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT,
          "a type that is not float");
  require(windows.number(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION,
          "a flipped filter, which the stand-in lacks");
  const auto is_channels_last = [](const TensorLayout& t) {
    return t.is_packed(CUDNN_TENSOR_NHWC);
  };
  if (std::ranges::all_of(problem.tensors, is_channels_last)) problem.format = CUDNN_TENSOR_NHWC;
  problem.groups = std::max(1, problem.tensors[0].sizes[1] / problem.tensors[1].sizes[1]);
  problem.math = CUDNN_FMA_MATH;  // Here the engine alone decides.
  problem.require_consistent();
  require(operation.factors.size() == 2, "an operation without alpha and beta");
  result.alpha = operation.factors.at(roles.alpha);
  result.beta = operation.factors.at(roles.beta);
  return result;
}

}  // namespace ooc::stand_in
