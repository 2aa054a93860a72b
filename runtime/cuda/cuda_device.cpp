#include <fmt/format.h>
#include <nvtx3/nvToolsExt.h>

#include <array>
#include <utility>
#include <vector>

#include "base/hints.h"
#include "base/text.h"
#include "kernels/cuda/cudnn_engines.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/scratch.h"
#include "runtime/cards.h"
#include "runtime/cuda/card.h"
#include "runtime/cuda/card_link.h"
#include "runtime/cuda/host_arena.h"
#include "runtime/cuda/module.h"
#include "runtime/cuda/tuning.h"

namespace ooc {
namespace {

namespace cuda = kernels::cuda;

using OwnedStream = cuda::Owned<cudaStream_t, cudaStreamDestroy>;

/// A stream and its ring of events.
struct Queue {
  Queue() {
    for (cuda::OwnedEvent& event : events) event = cuda::make_event();
  }

  OwnedStream stream = cuda::make<OwnedStream>("cudaStreamCreateWithFlags",
                                               cudaStreamCreateWithFlags, cudaStreamNonBlocking);
  std::array<cuda::OwnedEvent, kEventsPerStream> events;
};

/// Keeps a stream's pending calls far below the thousand or so at which a launch blocks inside the
/// driver, where it may hold up other threads' copies. One task can be hundreds of calls.
class Pacer {
 public:
  Pacer() {
    for (cuda::OwnedEvent& mark : marks_) mark = cuda::make_event();
  }

  void count_call(cudaStream_t stream) {
    constexpr std::size_t kCallsPerMark = 16;
    if (++calls_ % kCallsPerMark != 0) return;
    auto* const mark = marks_[calls_ / kCallsPerMark % marks_.size()].get();
    OOC_CUDA(cudaEventSynchronize, mark);
    OOC_CUDA(cudaEventRecord, mark, stream);
  }

 private:
  std::array<cuda::OwnedEvent, 8> marks_;
  std::size_t calls_ = 0;
};

class CudaDevice final : public Device {
 public:
  /// The card must be current.
  CudaDevice(Card card, const Options& options)
      : card_(std::move(card)), allows_tf32_(options.allow_tf32), notify_(notifier_of(options)) {
    try {
      kernels_.emplace(handle(Stream::compute), card_.architecture(), allows_tf32_);
      if (!kernels_->warm_up()) throw RunError(kernels_->cudnn_troubles().gravest());
    } catch (const RunError& error) {
      throw RunError(card_.explain_library_failure(with_hints(error)));
    }
  }

  ~CudaDevice() override {
    // No copy may outlive the arenas. A failure here has been reported by an earlier call.
    static_cast<void>(cudaSetDevice(card_.index()));
    for (const Queue& queue : queues_) static_cast<void>(cudaStreamSynchronize(queue.stream.get()));
  }

  [[nodiscard]] Target target() const override {
    // cuDNN's fp32 kernels have their channels first, and those for tensor cores have them last.
    const bool uses_tensor_cores = allows_tf32_ && card_.architecture() >= cuda::kAmpere;
    return with_cuda_rules(card_.target(), card_.architecture(),
                           uses_tensor_cores ? Layout::channels_last : Layout::channels_first);
  }

  [[nodiscard]] std::vector<Fact> facts() const override {
    std::vector<Fact> facts = card_.facts();
    facts.push_back({"Convolutions", cuda::uses_graph_api(card_.architecture())
                                         ? "by cuDNN's graph API"
                                         : "by cuDNN's legacy calls"});
    facts.push_back({"TF32", allows_tf32_ ? "allowed" : "off"});
    return facts;
  }

  [[nodiscard]] std::optional<Bytes> free_bytes() const override {
    // The libraries still load kernels for the real sizes, and a desktop's needs vary.
    const Bytes headroom = (card_.drives_display() ? 320 : 160) * kMiB;
    const Bytes free = card_.free_bytes();
    return free - std::min(free / 2, std::max(headroom, free / 16));
  }

  void require_room(Bytes device_bytes) const override {
    const Bytes free = card_.free_bytes();
    if (device_bytes > free - std::min(free / 4, least_headroom())) throw_no_room();
  }

  Arenas reserve(Bytes device_bytes, Bytes host_bytes) override {
    card_.make_current();
    device_arena_.reset();
    require_room(device_bytes);
    device_arena_ = cuda::try_allocate(device_bytes);
    if (!device_arena_) throw_no_room();
    const Bytes page_bytes = align_up(std::max<Bytes>(host_bytes, 1), kPageBytes);
    if (!host_arena_ || host_pages_.bytes().size() != page_bytes) pin(page_bytes);
    return {static_cast<std::byte*>(device_arena_.get()), host_arena_->data()};
  }

  void rehearse(const std::function<void(const CallVisitor&)>& list) override {
    card_.make_current();
    Tuning tuning(fmt::format("{} cuDNN {} {}", card_.name(), cudnn_version(),
                              allows_tf32_ ? "tf32" : "fp32"),
                  notify_);
    std::optional<cuda::RehearsalRoom> room(std::in_place);
    bool all_served = true;
    try {
      list([&](const Call& call) {
        all_served = kernels_->rehearse(call, *room, tuning.rankings()) && all_served;
      });
      drain(Stream::compute);
    } catch (const RunError&) {
      // A library that cannot load a kernel only says that it failed.
      if (!room->was_denied() && card_.free_bytes() >= least_headroom()) throw;
      room.reset();
      throw_no_room();
    }
    warn_of_cudnn(all_served);
  }

  void launch(const Call& call) override {
    card_.make_current();
    int launches = 0;
    try {
      launches = kernels_->execute(call);
    } catch (const RunError&) {
      // A library only says that it failed. If the card has, that is the better message.
      OOC_CUDA(cudaStreamSynchronize, handle(Stream::compute));
      throw;
    }
    while (launches-- > 0) pacer_.count_call(handle(Stream::compute));
  }

  int count_ways(const Call& call) override {
    card_.make_current();
    return kernels_->count_ways(call);
  }

  void launch_by(const Call& call, int way) override {
    card_.make_current();
    kernels_->execute_by(call, way);
  }

  void copy(Stream stream, std::byte* device, std::byte* host, const Runs& runs) override {
    card_.make_current();
    if (stream == Stream::upload) {
      host_arena_->upload(device, host, runs, handle(stream));
    } else {
      host_arena_->download(device, host, runs, handle(stream));
    }
  }

  [[nodiscard]] std::string card_id() const override {
    return fmt::format("card {} of {}", card_.index(),
                       platform::environment_variable("CUDA_VISIBLE_DEVICES"));
  }
  [[nodiscard]] bool has_nccl() const override { return CardLink::has_nccl(); }
  void connect_by_nccl(ProcessGroup& processes) override { link().connect(processes); }
  void exchange(const Message& message, ProcessGroup& processes) override {
    link().exchange(message, processes);
  }

  void call_back(Stream stream, std::function<void()> function) override {
    using Function = std::function<void()>;
    auto owned = std::make_unique<Function>(std::move(function));
    const auto run = [](void* data) {
      (*std::unique_ptr<Function>(static_cast<Function*>(data)))();
    };
    card_.make_current();
    OOC_CUDA(cudaLaunchHostFunc, handle(stream), run, owned.get());
    static_cast<void>(owned.release());  // `run` owns it now.
  }

  void record(Event event) override {
    card_.make_current();
    OOC_CUDA(cudaEventRecord, handle(event), handle(event.stream));
  }

  void wait(Stream stream, Event event) override {
    card_.make_current();
    OOC_CUDA(cudaStreamWaitEvent, handle(stream), handle(event), cudaEventWaitDefault);
  }

  void synchronize(Event event) override {
    card_.make_current();
    OOC_CUDA(cudaEventSynchronize, handle(event));
  }

  void begin_range(const std::string& name) override { nvtxRangePushA(name.c_str()); }
  void end_range() override { nvtxRangePop(); }

 private:
  CardLink& link() {
    card_.make_current();
    return link_ ? *link_ : link_.emplace();
  }

  void pin(Bytes host_bytes) {
    host_arena_.reset();
    host_pages_.resize(host_bytes);
    host_arena_.emplace(host_pages_.bytes(), card_.largest_pitch());
    if (const auto& failure = host_arena_->pinning_failure()) {
      notify_(fmt::format(
          "Cannot pin {} of host memory ({}), so copies take a slower way. Training with a "
          "{} of 512MiB or less may be faster, above all on WSL2.",
          describe_bytes(host_bytes), *failure, hint("host_memory")));
    }
  }

  /// What must stay free once every kernel is loaded, for the driver and a desktop.
  [[nodiscard]] Bytes least_headroom() const { return (card_.drives_display() ? 64 : 32) * kMiB; }

  /// The size that it names leaves room for the other kernels that a smaller plan would load.
  [[noreturn]] void throw_no_room() const {
    throw RunError(fmt::format(
        "the plan does not fit on the card beside cuDNN's and cuBLAS's kernels: only {} is free, "
        "and some must stay so. Give {} or less.",
        describe_bytes(card_.free_bytes()),
        hint("device_memory", fmt::format("{}MiB", *free_bytes() / kMiB))));
  }

  void warn_of_cudnn(bool all_served) {
    const cuda::Troubles& troubles = kernels_->cudnn_troubles();
    if (!all_served) {
      notify_(fmt::format(
          "Warning: cuDNN has no usable algorithm for some convolutions, so they run as plain "
          "loops, which are slow. The likely cause: {}.",
          troubles.gravest()));
    } else if (troubles.installation() && !std::exchange(warned_of_installation_, true)) {
      notify_(fmt::format("Warning: some of cuDNN's algorithms cannot be used: {}.",
                          *troubles.installation()));
    }
  }

  [[nodiscard]] cudaStream_t handle(Stream stream) const {
    return queues_[static_cast<std::size_t>(stream)].stream.get();
  }
  [[nodiscard]] cudaEvent_t handle(Event event) const {
    return queues_[static_cast<std::size_t>(event.stream)].events[event.slot].get();
  }

  Card card_;
  bool allows_tf32_;
  bool warned_of_installation_ = false;
  std::function<void(std::string_view)> notify_;
  std::array<Queue, kDeviceStreamCount> queues_;
  Pacer pacer_;
  std::optional<cuda::Kernels> kernels_;
  cuda::DeviceMemory device_arena_;
  platform::Pages host_pages_{0};
  std::optional<HostArena> host_arena_;
  std::optional<CardLink> link_;
};

}  // namespace
}  // namespace ooc

extern "C" void ooc_open_cuda_card(const ooc::Options& options, ooc::CudaCard& card) {
  const ooc::Card hardware(options.device.value_or(0));
  card.device = std::make_unique<ooc::CudaDevice>(hardware, options);
  card.description =
      fmt::format("{} with {}, of which the context, libraries and other programs take {}",
                  hardware.name(), ooc::describe_bytes(hardware.total_bytes()),
                  ooc::describe_bytes(hardware.total_bytes() - hardware.free_bytes()));
}
