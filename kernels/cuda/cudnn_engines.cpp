#include "kernels/cuda/cudnn_engines.h"

#include "kernels/cuda/scratch.h"

#ifdef OOC_HAS_CUDNN_FRONTEND

#define CUDNN_FRONTEND_SKIP_JSON_LIB
#define NV_CUDNN_FRONTEND_DISABLE_LOGGING
#include <cudnn_frontend.h>

#include <algorithm>

namespace ooc::kernels::cuda {
namespace {

namespace frontend = cudnn_frontend;
using frontend::graph::Graph;
using frontend::graph::Tensor_attributes;

enum TensorId : std::int64_t { kX = 1, kW, kY };

/// cudnn-frontend passes cuDNN's status on only as a name in its message. With none there, the
/// failure is its own, and counts as `otherwise`.
Outcome outcome_of(const frontend::error_t& error, cudnnStatus_t otherwise) {
  if (error.is_good()) return {};
  constexpr int kCategories = 5;
  constexpr int kCodesInCategory = 32;
  cudnnStatus_t status = otherwise;
  std::size_t longest = 0;  // A category's name is the start of its members' names.
  for (int category = 1; category <= kCategories; ++category) {
    for (int code = 0; code < kCodesInCategory; ++code) {
      const auto candidate = static_cast<cudnnStatus_t>(1000 * category + code);
      const std::string_view name = cudnnGetErrorString(candidate);
      if (name.size() <= longest || error.err_msg.find(name) == std::string::npos) continue;
      status = candidate;
      longest = name.size();
    }
  }
  return {status, describe_failure(status, error.err_msg)};
}

void describe_tensor(Tensor_attributes& tensor, TensorId id, Shape shape, Layout layout) {
  constexpr int kAlignment = 16;
  const Strides strides = Strides::dense(shape, layout);
  tensor.set_uid(id)
      .set_dim({shape.n, shape.c, shape.h, shape.w})
      .set_stride({strides.n, strides.c, strides.h, strides.w})
      .set_alignment(kAlignment);
}

template <class Attributes>
Attributes windows_of(const Problem& problem) {
  Attributes attributes;
  attributes.set_padding({problem.rows.padding, problem.columns.padding})
      .set_stride({problem.rows.stride, problem.columns.stride})
      .set_dilation({problem.rows.dilation, problem.columns.dilation})
      .set_convolution_mode(frontend::ConvolutionMode_t::CROSS_CORRELATION);
  return attributes;
}

void add_convolution(Graph& graph, const Problem& problem) {
  const auto input = [&](TensorId id, Shape shape) {
    auto tensor = graph.tensor({});
    describe_tensor(*tensor, id, shape, problem.layout);
    return tensor;
  };
  const auto output = [&](const auto& tensor, TensorId id, Shape shape) {
    describe_tensor(tensor->set_output(true), id, shape, problem.layout);
  };
  graph.set_io_data_type(frontend::DataType_t::FLOAT)
      .set_compute_data_type(frontend::DataType_t::FLOAT);
  switch (problem.pass) {
    case Convolution::Pass::forward:
      return output(graph.conv_fprop(input(kX, problem.x), input(kW, problem.w),
                                     windows_of<frontend::graph::Conv_fprop_attributes>(problem)),
                    kY, problem.y);
    case Convolution::Pass::input_gradient:
      return output(graph.conv_dgrad(input(kY, problem.y), input(kW, problem.w),
                                     windows_of<frontend::graph::Conv_dgrad_attributes>(problem)),
                    kX, problem.x);
    case Convolution::Pass::weight_gradient:
      return output(graph.conv_wgrad(input(kY, problem.y), input(kX, problem.x),
                                     windows_of<frontend::graph::Conv_wgrad_attributes>(problem)),
                    kW, problem.w);
  }
}

frontend::error_t list_engines(Graph& graph, cudnnHandle_t handle) {
  if (auto error = graph.validate(); error.is_bad()) return error;
  if (auto error = graph.build_operation_graph(handle); error.is_bad()) return error;
  return graph.create_execution_plans({frontend::HeurMode_t::A, frontend::HeurMode_t::FALLBACK});
}

void bar_engines(Graph& graph, const Problem& problem, Bytes workspace_bytes, bool allow_tf32) {
  using Note = frontend::NumericalNote_t;
  // TF32 is noted as the use of tensor cores. A conversion of the inputs is one to 16 bits.
  graph.deselect_numeric_notes({Note::NONDETERMINISTIC, Note::DOWN_CONVERT_INPUTS,
                                Note::REDUCED_PRECISION_REDUCTION, Note::WINOGRAD_TILE_13x13});
  if (!allow_tf32) graph.deselect_numeric_notes({Note::TENSOR_CORE});
  if (!problem.suits_winograd()) graph.deselect_numeric_notes({Note::WINOGRAD});
  // Those would need NVRTC, and a compilation for each size of band.
  graph.deselect_behavior_notes({frontend::BehaviorNote_t::RUNTIME_COMPILATION});
  graph.deselect_workspace_greater_than(static_cast<std::int64_t>(workspace_bytes));
}

Outcome run_plan(const Graph& graph, std::int64_t plan, cudnnHandle_t handle, const Addresses& at) {
  std::unordered_map<std::int64_t, void*> tensors{{kX, at.x}, {kW, at.w}, {kY, at.y}};
  return outcome_of(graph.execute_plan_at_index(handle, tensors, at.workspace.data(), plan),
                    CUDNN_STATUS_EXECUTION_FAILED);
}

}  // namespace

bool uses_graph_api(int architecture) { return architecture >= kAmpere; }

Offer offer_engines(cudnnHandle_t handle, const Problem& problem, Bytes workspace_bytes,
                    bool allow_tf32, std::size_t most) {
  Offer offer;
  const auto succeeded = [&](const frontend::error_t& error) {
    const Outcome outcome = outcome_of(error, CUDNN_STATUS_NOT_SUPPORTED);
    if (outcome.failed() && !is_refusal(outcome.status)) offer.obstacles.push_back(outcome);
    return !outcome.failed();
  };
  const auto graph = std::make_shared<Graph>();
  add_convolution(*graph, problem);
  if (!succeeded(list_engines(*graph, handle))) return offer;
  bar_engines(*graph, problem, workspace_bytes, allow_tf32);
  for (std::int64_t plan = 0;
       plan < graph->get_execution_plan_count() && offer.algorithms.size() < most; ++plan) {
    // The engine's number and its settings, such as "eng34_k2=1". Both heuristics may list it.
    std::string name;
    std::int64_t bytes = 0;
    if (succeeded(graph->get_plan_name_at_index(plan, name)) &&
        std::ranges::count(offer.algorithms, name, &Algorithm::name) == 0 &&
        succeeded(graph->build_plan_at_index(plan)) &&
        succeeded(graph->get_workspace_size_plan_at_index(plan, bytes)) &&
        static_cast<Bytes>(bytes) <= workspace_bytes) {
      offer.algorithms.push_back(
          {name, [=](const Addresses& at) { return run_plan(*graph, plan, handle, at); }});
    }
  }
  return offer;
}

}  // namespace ooc::kernels::cuda

#else

namespace ooc::kernels::cuda {

bool uses_graph_api(int /*architecture*/) { return false; }

Offer offer_engines(cudnnHandle_t /*handle*/, const Problem& /*problem*/, Bytes /*workspace_bytes*/,
                    bool /*allow_tf32*/, std::size_t /*most*/) {
  return {};
}

}  // namespace ooc::kernels::cuda

#endif
