#include "runtime/cuda/card_link.h"

#include <fmt/format.h>

#include "platform/system.h"

namespace ooc {
namespace {

/// The part of NCCL 2's interface that ooc uses. It is declared here so that a build needs no NCCL.
struct Nccl {
  struct Id {
    std::array<char, 128> bytes;
  };
  static constexpr int kFloat = 7;
  static constexpr int kSum = 0;

  template <class... Arguments>
  struct Function {
    const char* name;

    void operator()(Arguments... arguments) const {
      auto* const function = library().find<int(Arguments...)>(name);
      const int status = function(arguments...);
      if (status == 0) return;
      throw RunError(fmt::format(
          "{} failed: {}. NCCL_DEBUG=WARN has NCCL say more, and OOC_NCCL=0 does without it.", name,
          library().find<const char*(int)>("ncclGetErrorString")(status)));
    }
  };

  /// The one that OOC_NCCL names, or that of NVIDIA's wheel, or the system's.
  static const platform::Module& library() {
    static const platform::Module module = [] {
      if (const std::string path = platform::environment_variable("OOC_NCCL");
          path.find('/') != std::string::npos)
        return platform::Module(path);
      const platform::Module of_wheel(platform::beside_this_library("../nvidia/nccl/lib") /
                                      platform::nccl_library());
      return of_wheel.error() ? platform::Module(platform::nccl_library()) : of_wheel;
    }();
    return module;
  }

  using Size = std::size_t;
  static constexpr Function<Id*> kGetId{"ncclGetUniqueId"};
  static constexpr Function<void**, int, Id, int> kJoin{"ncclCommInitRank"};
  static constexpr Function<> kStartGroup{"ncclGroupStart"};
  static constexpr Function<> kEndGroup{"ncclGroupEnd"};
  static constexpr Function<const void*, void*, Size, int, int, void*, cudaStream_t> kAllReduce{
      "ncclAllReduce"};
  static constexpr Function<const void*, void*, Size, int, int, void*, cudaStream_t> kReduceScatter{
      "ncclReduceScatter"};
  static constexpr Function<const void*, void*, Size, int, void*, cudaStream_t> kAllGather{
      "ncclAllGather"};
  static constexpr Function<const void*, void*, Size, int, int, int, void*, cudaStream_t> kReduce{
      "ncclReduce"};
  static constexpr Function<const void*, void*, Size, int, int, void*, cudaStream_t> kBroadcast{
      "ncclBroadcast"};
};

}  // namespace

CardLink::CardLink()
    : stream_(kernels::cuda::make<decltype(stream_)>(
          "cudaStreamCreateWithFlags", cudaStreamCreateWithFlags, cudaStreamNonBlocking)) {}

// Unlike ncclCommDestroy, this waits for no other process, which may have failed.
CardLink::~CardLink() {
  if (communicator_ != nullptr) Nccl::library().find<int(void*)>("ncclCommAbort")(communicator_);
}

bool CardLink::has_nccl() {
  return platform::environment_variable("OOC_NCCL") != "0" && !Nccl::library().error();
}

void CardLink::connect(ProcessGroup& processes) {
  Nccl::Id id{};
  processes.in_leader([&] { Nccl::kGetId(&id); });
  id = processes.gather_values(id).front();
  processes.watched([&] { Nccl::kJoin(&communicator_, processes.count(), id, processes.rank()); });
  // NCCL takes its buffers at their first use, which must come before the free memory is measured.
  constexpr int kRowElements = 1 << 14;
  const Bytes bytes = sizeof(float) * kRowElements * (processes.count() + 1);
  const auto trial = kernels::cuda::make<kernels::cuda::DeviceMemory>(
      "cudaMalloc", [](void** memory, Bytes size) { return cudaMalloc(memory, size); }, bytes);
  OOC_CUDA(cudaMemsetAsync, trial.get(), 0, bytes, stream_.get());
  for (const Collective collective :
       {Collective::all_reduce, Collective::reduce_scatter, Collective::all_gather}) {
    for (const int rows : {processes.count(), processes.count() + 1})
      exchange({collective, static_cast<float*>(trial.get()), rows, kRowElements}, processes);
  }
}

void CardLink::wait() {
  OOC_CUDA(cudaEventRecord, done_.get(), stream_.get());
  OOC_CUDA(cudaEventSynchronize, done_.get());
}

void CardLink::exchange(const Message& message, ProcessGroup& processes) {
  if (communicator_ == nullptr) return exchange_through_host(message, processes);
  processes.watched([&] {
    enqueue_by_nccl(message, processes);
    wait();
  });
}

void CardLink::enqueue_by_nccl(const Message& message, const ProcessGroup& processes) {
  float* const all = message.data;
  cudaStream_t stream = stream_.get();
  if (message.collective == Collective::all_reduce)
    return Nccl::kAllReduce(all, all, message.elements(), Nccl::kFloat, Nccl::kSum, communicator_,
                            stream);
  const bool gathers = message.collective == Collective::all_gather;
  if (message.rows % processes.count() == 0) {
    const Range own = message.elements_of(processes.rank(), processes.count());
    return gathers ? Nccl::kAllGather(all + own.begin, all, own.size(), Nccl::kFloat, communicator_,
                                      stream)
                   : Nccl::kReduceScatter(all, all + own.begin, own.size(), Nccl::kFloat,
                                          Nccl::kSum, communicator_, stream);
  }
  Nccl::kStartGroup();  // Those two take only equal parts.
  for (int root = 0; root < std::min(message.rows, processes.count()); ++root) {
    const Range part = message.elements_of(root, processes.count());
    float* const data = all + part.begin;
    gathers ? Nccl::kBroadcast(data, data, part.size(), Nccl::kFloat, root, communicator_, stream)
            : Nccl::kReduce(data, data, part.size(), Nccl::kFloat, Nccl::kSum, root, communicator_,
                            stream);
  }
  Nccl::kEndGroup();
}

void CardLink::exchange_through_host(const Message& message, ProcessGroup& processes) {
  if (const Bytes bytes = sizeof(float) * message.elements(); bytes > staging_bytes_) {
    staging_.reset();
    void* memory = nullptr;
    OOC_CUDA(cudaHostAlloc, &memory, bytes, cudaHostAllocDefault);
    staging_.reset(memory);
    staging_bytes_ = bytes;
  }
  Message staged = message;
  staged.data = static_cast<float*>(staging_.get());
  const auto copy = [&](float* to, const float* from, cudaMemcpyKind kind,
                        Collective needs_only_own) {
    const Range part = message.collective == needs_only_own
                           ? message.elements_of(processes.rank(), processes.count())
                           : Range{0, message.elements()};
    if (part.size() == 0) return;
    OOC_CUDA(cudaMemcpyAsync, to + part.begin, from + part.begin, sizeof(float) * part.size(), kind,
             stream_.get());
    wait();
  };
  copy(staged.data, message.data, cudaMemcpyDeviceToHost, Collective::all_gather);
  processes.exchange(staged);
  copy(message.data, staged.data, cudaMemcpyHostToDevice, Collective::reduce_scatter);
}

}  // namespace ooc
