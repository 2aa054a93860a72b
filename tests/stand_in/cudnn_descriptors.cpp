// cuDNN's descriptors need no card, so these calls go on to the real library. They pass through
// here so that they can fail, and so that leaks show.
#include <cudnn.h>
#include <dlfcn.h>

#include "tests/stand_in/machine.h"

namespace ooc::stand_in {
namespace {

/// `objects` is how many descriptors the call adds.
template <class... Arguments>
cudnnStatus_t pass_on(const char* name, int objects, Arguments... arguments) {
  return library_call(
      name, objects < 0 ? CallKind::release : CallKind::query, CUDNN_STATUS_INTERNAL_ERROR,
      [&](Machine& machine) {
        static std::map<const char*, void*> real;
        if (!real.contains(name)) real[name] = ::dlsym(RTLD_NEXT, name);
        const cudnnStatus_t status =
            reinterpret_cast<cudnnStatus_t (*)(Arguments...)>(real[name])(arguments...);
        require(status == CUDNN_STATUS_SUCCESS, "arguments that the real cuDNN refuses");
        machine.report.live_objects += objects;
        return status;
      });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* descriptor) {
  return pass_on(__func__, 1, descriptor);
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t descriptor) {
  return pass_on(__func__, -1, descriptor);
}

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* descriptor) {
  return pass_on(__func__, 1, descriptor);
}

cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t descriptor) {
  return pass_on(__func__, -1, descriptor);
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* descriptor) {
  return pass_on(__func__, 1, descriptor);
}

cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t descriptor) {
  return pass_on(__func__, -1, descriptor);
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t descriptor,
                                         cudnnTensorFormat_t format, cudnnDataType_t type, int n,
                                         int c, int h, int w) {
  return pass_on(__func__, 0, descriptor, format, type, n, c, h, w);
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t descriptor, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return pass_on(__func__, 0, descriptor, type, format, k, c, h, w);
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t descriptor, int pad_h,
                                              int pad_w, int stride_h, int stride_w, int dilation_h,
                                              int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t type) {
  return pass_on(__func__, 0, descriptor, pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w,
                 mode, type);
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t descriptor, int groups) {
  return pass_on(__func__, 0, descriptor, groups);
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t descriptor,
                                          cudnnMathType_t math) {
  return pass_on(__func__, 0, descriptor, math);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace ooc::stand_in
