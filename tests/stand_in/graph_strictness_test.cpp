// That the stand-in's graph API catches what it claims to.
#include <gmock/gmock.h>

#include "kernels/cuda/check.h"
#include "tests/stand_in/control.h"

namespace ooc::test {
namespace {

using BackendHandle = kernels::cuda::Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor>;
using Int64s = std::vector<std::int64_t>;

/// Statuses go unread here: a misuse shows as a violation.
class Described {
 public:
  explicit Described(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t handle = nullptr;
    cudnnBackendCreateDescriptor(type, &handle);
    handle_.reset(handle);
  }

  template <class T>
  void set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
           const std::vector<T>& values) const {
    cudnnBackendSetAttribute(get(), name, type, std::ssize(values), values.data());
  }
  void set(cudnnBackendAttributeName_t name, const Int64s& values) const {
    set(name, CUDNN_TYPE_INT64, values);
  }
  void link(cudnnBackendAttributeName_t name, const Described& part) const {
    set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::vector{part.get()});
  }
  void finalize() const { cudnnBackendFinalize(get()); }
  [[nodiscard]] cudnnBackendDescriptor_t get() const { return handle_.get(); }

 private:
  BackendHandle handle_;
};

/// A data gradient of 3x3 over a 5x5 image, and where its parts lie, in floats.
struct GraphTrial {
  int engine_rank = 5;  ///< In the heuristic's list.
  std::int64_t y_side = 3;
  std::size_t x_start = 0;
  std::size_t workspace_start = 256;
};

Described describe_square(std::int64_t id, std::int64_t side) {
  Described tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, std::vector{CUDNN_DATA_FLOAT});
  tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, {1, 1, side, side});
  tensor.set(CUDNN_ATTR_TENSOR_STRIDES, {side * side, side * side, side, 1});
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id});
  tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16});
  tensor.finalize();
  return tensor;
}

Described describe_operation(const GraphTrial& trial) {
  const Described windows(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  windows.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
              std::vector{CUDNN_DATA_FLOAT});
  windows.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
              std::vector{CUDNN_CROSS_CORRELATION});
  windows.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2});
  windows.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {0, 0});
  windows.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {0, 0});
  windows.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1});
  windows.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {1, 1});
  windows.finalize();
  Described operation(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR);
  operation.link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, describe_square(1, 5));
  operation.link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, describe_square(2, 3));
  operation.link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, describe_square(3, trial.y_side));
  operation.link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, windows);
  operation.set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT,
                std::vector{1.0F});
  operation.set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT,
                std::vector{0.0F});
  operation.finalize();
  return operation;
}

void run_graph_trial(const GraphTrial& trial) {
  using kernels::cuda::make;
  using kernels::cuda::Owned;
  const auto stream = make<Owned<cudaStream_t, cudaStreamDestroy>>(
      "stream", cudaStreamCreateWithFlags, cudaStreamNonBlocking);
  const auto cudnn = make<Owned<cudnnHandle_t, cudnnDestroy>>("cuDNN", cudnnCreate);
  const auto memory = kernels::cuda::try_allocate(2 * kKiB);
  auto* const floats = static_cast<float*>(memory.get());
  cudnnSetStream(cudnn.get(), stream.get());

  const Described graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.link(CUDNN_ATTR_OPERATIONGRAPH_OPS, describe_operation(trial));
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, std::vector{cudnn.get()});
  graph.finalize();
  const Described heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, std::vector{CUDNN_HEUR_MODE_A});
  heuristic.finalize();
  std::vector<Described> engines;
  std::vector<cudnnBackendDescriptor_t> handles(trial.engine_rank + 1);
  for (auto& handle : handles)
    handle = engines.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get();
  cudnnBackendGetAttribute(heuristic.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                           CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(handles), nullptr,
                           handles.data());
  const Described plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engines.back());
  plan.finalize();

  const Described pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {1, 2, 3});
  pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
           std::vector{floats + trial.x_start, floats + 64, floats + 128});
  pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
           std::vector{floats + trial.workspace_start});
  pack.finalize();
  cudnnBackendExecute(cudnn.get(), plan.get(), pack.get());
}

TEST(StandIn, ItsGraphApiRefusesWhatTheBackendMustNotDo) {
  const std::vector<std::pair<std::string, GraphTrial>> cases{
      {"none", {}},
      {"in 16 bits", {.engine_rank = 0}},
      {"in 16 bits", {.engine_rank = 1}},
      {"NVRTC", {.engine_rank = 2}},
      {"differ from run to run", {.engine_rank = 4}},
      {"another size", {.y_side = 4}},
      {"misaligned", {.x_start = 1}},
      {"misaligned", {.workspace_start = 257}},
      {"overlap", {.workspace_start = 120}},
      {"not inside one allocation", {.workspace_start = 508}}};
  for (const auto& [verdict, trial] : cases) {
    stand_in::reset({.cards = {stand_in::rtx3050()}, .refused_share = 0});
    run_graph_trial(trial);
    const std::vector<std::string> violations = stand_in::report().violations;
    EXPECT_THAT(violations.empty() ? "none" : violations.front(), testing::HasSubstr(verdict));
  }
  stand_in::reset({});
  static_cast<void>(cudaGetLastError());
}

}  // namespace
}  // namespace ooc::test
