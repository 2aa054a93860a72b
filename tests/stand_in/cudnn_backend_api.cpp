// The calls of cuDNN's graph API, which cudnn-frontend makes.
#include <dlfcn.h>

#include "tests/stand_in/cudnn_backend.h"

/// The real cuDNN's function of that name.
#define OOC_REAL(function) reinterpret_cast<decltype(&(function))>(::dlsym(RTLD_NEXT, #function))

namespace ooc::stand_in {
namespace {

using Attribute = BackendDescriptor::Attribute;

bool is_operation(cudnnBackendDescriptorType_t type) {
  return type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR ||
         type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR ||
         type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR;
}

void require_accepted(cudnnStatus_t status) {
  require(status == CUDNN_STATUS_SUCCESS, "a descriptor that the real cuDNN refuses");
}

BackendDescriptor& descriptor_at(Machine& machine, cudnnBackendDescriptor_t handle) {
  return *machine.backend_descriptors.at(handle);
}

const BackendDescriptor& finalized_at(Machine& machine, cudnnBackendDescriptor_t handle) {
  const BackendDescriptor& descriptor = descriptor_at(machine, handle);
  require(descriptor.is_finalized, "a descriptor that is not finalized");
  return descriptor;
}

const GraphConvolution& convolution_of(const BackendDescriptor& descriptor) {
  require(descriptor.convolution.has_value(), "a descriptor of the wrong type");
  return *descriptor.convolution;
}

Algorithm engine_of(const Machine& machine, const BackendDescriptor& descriptor) {
  return Algorithm::of_engine(machine, convolution_of(descriptor).problem, descriptor.engine);
}

void inherit(BackendDescriptor& heir, const BackendDescriptor& source) {
  heir.convolution = convolution_of(source);
  heir.card = source.card;
  heir.engine = source.engine;
  heir.is_finalized = true;
}

template <class T>
std::vector<std::int64_t> widened(const void* elements, std::int64_t count) {
  return {static_cast<const T*>(elements), static_cast<const T*>(elements) + count};
}

std::vector<std::int64_t> numbers_of(cudnnBackendAttributeType_t type, const void* elements,
                                     std::int64_t count) {
  switch (type) {
    case CUDNN_TYPE_BOOLEAN:
      return widened<bool>(elements, count);
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_HANDLE:
      return widened<std::int64_t>(elements, count);
    case CUDNN_TYPE_DATA_TYPE:
    case CUDNN_TYPE_CONVOLUTION_MODE:
    case CUDNN_TYPE_HEUR_MODE:
      return widened<int>(elements, count);
    default:
      throw Misuse("a type of attribute that the stand-in lacks");
  }
}

void* as_address(std::int64_t number) {
  return reinterpret_cast<void*>(number);  // NOLINT(performance-no-int-to-ptr)
}

cudnnStatus_t finalize_plan(Machine& machine, BackendDescriptor& plan) {
  const BackendDescriptor& configuration = plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const Algorithm algorithm = engine_of(machine, configuration);
  require(!algorithm.is_compiled_at_run_time, "an engine that needs NVRTC");
  if (algorithm.support == Algorithm::Support::no) return CUDNN_STATUS_NOT_SUPPORTED;
  if (machine.settings.graph_status != 0) {
    return static_cast<cudnnStatus_t>(machine.settings.graph_status);
  }
  ++machine.report.counts["execution plan built"];
  inherit(plan, configuration);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t finalize(Machine& machine, BackendDescriptor& descriptor) {
  require(!descriptor.is_finalized, "a descriptor that is finalized twice");
  if (is_operation(descriptor.type)) descriptor.convolution = read_operation(descriptor);
  if (descriptor.twin) require_accepted(OOC_REAL(cudnnBackendFinalize)(descriptor.twin.get()));
  if (descriptor.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
    inherit(descriptor, descriptor.part(CUDNN_ATTR_OPERATIONGRAPH_OPS));
    descriptor.card =
        machine.cudnn.at(as_address(descriptor.number(CUDNN_ATTR_OPERATIONGRAPH_HANDLE))).card;
    require(descriptor.card == Machine::current_card(), "a handle of another card");
  } else if (descriptor.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    inherit(descriptor, descriptor.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
  } else if (descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    return finalize_plan(machine, descriptor);
  }
  descriptor.is_finalized = true;
  return CUDNN_STATUS_SUCCESS;
}

/// The arguments of cudnnBackendGetAttribute that take the answer.
struct Answer {
  template <class T>
  void give(cudnnBackendAttributeType_t of_type, const std::vector<T>& values) const {
    std::copy_n(values.begin(), announce(of_type, std::ssize(values)), static_cast<T*>(elements));
  }

  /// Fills the caller's own descriptors: one for each of the engines.
  void give(Machine& machine, cudnnBackendDescriptorType_t of_type, const BackendDescriptor& source,
            const std::vector<int>& engines) const {
    const std::int64_t wanted = announce(CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(engines));
    for (std::int64_t i = 0; i < wanted; ++i) {
      BackendDescriptor& descriptor =
          descriptor_at(machine, static_cast<cudnnBackendDescriptor_t*>(elements)[i]);
      require(descriptor.type == of_type, "a descriptor of the wrong type");
      inherit(descriptor, source);
      descriptor.engine = engines[i];
    }
  }

  /// Returns how many to write.
  [[nodiscard]] std::int64_t announce(cudnnBackendAttributeType_t of_type,
                                      std::int64_t available) const {
    require(type == of_type, "an attribute that has another type");
    const std::int64_t written = elements == nullptr ? 0 : std::min(room, available);
    if (count != nullptr) *count = elements == nullptr ? available : written;
    return written;
  }

  cudnnBackendAttributeType_t type;
  std::int64_t room;
  std::int64_t* count;
  void* elements;
};

/// The usual heuristic lists engines that turn out not to serve. The fallback repeats two.
std::vector<int> recommended(const BackendDescriptor& heuristic) {
  if (heuristic.number(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK) return {0, 1};
  return Algorithm::engines(convolution_of(heuristic).problem.product);
}

void answer_query(Machine& machine, const BackendDescriptor& descriptor, Attribute attribute,
                  const Answer& answer) {
  using Numbers = std::vector<std::int64_t>;
  switch (attribute) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS:
      return answer.give(machine, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, descriptor,
                         recommended(descriptor));
    case CUDNN_ATTR_ENGINECFG_ENGINE:
      return answer.give(machine, CUDNN_BACKEND_ENGINE_DESCRIPTOR, descriptor, {descriptor.engine});
    case CUDNN_ATTR_ENGINECFG_KNOB_CHOICES:
      return answer.give(machine, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, descriptor, {});
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX:
      return answer.give(CUDNN_TYPE_INT64, Numbers{descriptor.engine});
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
      return answer.give(CUDNN_TYPE_NUMERICAL_NOTE, engine_of(machine, descriptor).notes);
    case CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE:
      return answer.give(CUDNN_TYPE_BEHAVIOR_NOTE,
                         std::vector(engine_of(machine, descriptor).is_compiled_at_run_time ? 1 : 0,
                                     CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION));
    case CUDNN_ATTR_ENGINECFG_SHARED_MEMORY_USED:
      return answer.give(CUDNN_TYPE_INT32, std::vector{0});
    case CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE:
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
      return answer.give(
          CUDNN_TYPE_INT64,
          Numbers(1, static_cast<std::int64_t>(engine_of(machine, descriptor).workspace_bytes)));
    default:
      throw Misuse("an attribute that the stand-in lacks");
  }
}

/// The graph API is not told the workspace's size, so what the engine needs is what it touches.
Binding bind(const GraphConvolution& convolution, const BackendDescriptor& pack,
             Bytes workspace_bytes) {
  const std::vector<std::int64_t>& ids = pack.list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const std::vector<std::int64_t>& addresses = pack.list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  require(ids.size() == 3 && addresses.size() == 3, "a variant pack that is not of three tensors");
  Binding binding{
      {},
      {as_address(pack.number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)), workspace_bytes, true},
      convolution.alpha,
      convolution.beta};
  for (std::size_t i = 0; i < binding.xwy.size(); ++i) {
    const auto found = std::ranges::find(ids, convolution.ids[i]);
    require(found != ids.end(), "a tensor that the variant pack lacks");
    const std::int64_t address = addresses[found - ids.begin()];
    require(address % convolution.alignments[i] == 0, "a misaligned address");
    binding.xwy[i] = as_address(address);
  }
  return binding;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* handle) {
  return cudnn_call(__func__, CallKind::query, [&](Machine& machine) {
    const auto descriptor = std::make_shared<BackendDescriptor>(BackendDescriptor{type});
    if (type == CUDNN_BACKEND_TENSOR_DESCRIPTOR || type == CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR ||
        is_operation(type)) {
      cudnnBackendDescriptor_t twin = nullptr;
      require_accepted(OOC_REAL(cudnnBackendCreateDescriptor)(type, &twin));
      descriptor->twin = {twin, [](void* real) {
                            OOC_REAL(cudnnBackendDestroyDescriptor)
                            (static_cast<cudnnBackendDescriptor_t>(real));
                          }};
    }
    machine.backend_descriptors.create(handle, descriptor);
    return CUDNN_STATUS_SUCCESS;
  });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  return cudnn_call(__func__, CallKind::release, [&](Machine& machine) {
    if (handle != nullptr) machine.backend_descriptors.destroy(handle);
    return CUDNN_STATUS_SUCCESS;
  });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, Attribute attribute,
                                       cudnnBackendAttributeType_t type, std::int64_t count,
                                       const void* elements) {
  return cudnn_call(__func__, CallKind::query, [&](Machine& machine) {
    BackendDescriptor& descriptor = descriptor_at(machine, handle);
    require(!descriptor.is_finalized, "a change to a finalized descriptor");
    require(count > 0, "an attribute of no elements");
    void* twin_of_part = nullptr;
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      require(count == 1, "a graph of several operations, which the stand-in lacks");
      const BackendDescriptor& part =
          finalized_at(machine, *static_cast<const cudnnBackendDescriptor_t*>(elements));
      descriptor.parts[attribute] = std::make_shared<BackendDescriptor>(part);
      twin_of_part = part.twin.get();
      elements = &twin_of_part;
    } else if (type == CUDNN_TYPE_FLOAT) {
      descriptor.factors[attribute] = *static_cast<const float*>(elements);
    } else {
      descriptor.numbers[attribute] = numbers_of(type, elements, count);
    }
    if (descriptor.twin) {
      require_accepted(OOC_REAL(cudnnBackendSetAttribute)(descriptor.twin.get(), attribute, type,
                                                          count, elements));
    }
    return CUDNN_STATUS_SUCCESS;
  });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  return cudnn_call(__func__, CallKind::query, [&](Machine& machine) {
    return finalize(machine, descriptor_at(machine, handle));
  });
}

// NOLINTNEXTLINE(readability-non-const-parameter): the answer is written through `count`.
cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, Attribute attribute,
                                       cudnnBackendAttributeType_t type, std::int64_t room,
                                       std::int64_t* count, void* elements) {
  return cudnn_call(__func__, CallKind::query, [&](Machine& machine) {
    answer_query(machine, finalized_at(machine, handle), attribute, {type, room, count, elements});
    return CUDNN_STATUS_SUCCESS;
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_handle,
                                  cudnnBackendDescriptor_t pack) {
  return cudnn_call(__func__, CallKind::work, [&](Machine& machine) {
    const BackendDescriptor& plan = finalized_at(machine, plan_handle);
    require(plan.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, "a descriptor of the wrong type");
    require(machine.cudnn.at(handle).card == plan.card, "a plan for another card");
    const Algorithm algorithm = engine_of(machine, plan);
    return enqueue_convolution(
        machine, handle, plan.convolution->problem, algorithm,
        bind(*plan.convolution, finalized_at(machine, pack), algorithm.workspace_bytes));
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace ooc::stand_in
