#include "doctor/referee.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <set>
#include <utility>

#include "doctor/repacking.h"
#include "graph/ops/convolution.h"
#include "runtime/cpu_device.h"

namespace ooc::doctor {
namespace {

/// Tells apart the calls for which a backend may have other ways, or take other paths in them.
std::vector<std::int64_t> kind_of_call(const Call& call) {
  std::vector<std::int64_t> kind{static_cast<int>(call.accumulates)};
  if (const auto* op = op_cast<Convolution>(*call.op)) {
    kind.push_back(static_cast<int>(op->pass));
    for (const Window& window : {op->geometry.rows, op->geometry.columns}) {
      kind.insert(kind.end(), {window.stride, window.dilation, window.padding});
    }
  }
  for (const View& view : std::span(call.operands).first(call.operand_count)) {
    const Shape x = view.shape();
    kind.insert(kind.end(),
                {x.n, x.h, x.w, x.c, view.strides().c, std::min(view.box().h.begin, 1)});
  }
  return kind;
}

/// Each call is finished when it returns, so events have nothing to do.
class Referee final : public Device {
 public:
  Referee(std::unique_ptr<Device> candidate, Deviations& deviations)
      : candidate_(std::move(candidate)), deviations_(deviations) {}

  [[nodiscard]] Target target() const override { return candidate_->target(); }
  [[nodiscard]] std::optional<Bytes> free_bytes() const override { return {}; }

  /// The candidate's arena mirrors the CPU's, and its host arena carries bytes between the two.
  Arenas reserve(Bytes device_bytes, Bytes host_bytes) override {
    theirs_ = candidate_->reserve(device_bytes, device_bytes);
    ours_ = cpu_->reserve(device_bytes, host_bytes);
    return ours_;
  }

  void rehearse(const std::function<void(const CallVisitor&)>& list) override {
    candidate_->rehearse(list);
  }

  void launch(const Call& call) override {
    const std::span operands(call.operands.data(), call.operand_count);
    const std::span outputs = operands.last(call.output_count);
    std::vector<std::vector<std::byte>> before;
    for (const View& view : operands) {
      const auto* const bytes = reinterpret_cast<const std::byte*>(view.data());
      before.emplace_back(bytes, bytes + view.extent_bytes());
    }
    execute_repacked(call);
    const Call repeated = moved(call, theirs_.device);
    const int ways =
        kinds_.insert(kind_of_call(call)).second ? candidate_->count_ways(repeated) : 1;
    for (int way = 0; way < ways; ++way) {
      for (std::size_t i = 0; i < operands.size(); ++i) {
        std::ranges::copy(before[i], theirs_.host + offset_of(operands[i].data()));
      }
      transfer(Stream::upload, operands);
      ways > 1 ? candidate_->launch_by(repeated, way) : candidate_->launch(repeated);
      candidate_->drain(Stream::compute);
      transfer(Stream::download, outputs);
      judge(*call.op, outputs);
    }
  }

  void copy(Stream stream, std::byte* device, std::byte* host, const Runs& runs) override {
    cpu_->copy(stream, device, host, runs);
    cpu_->drain(stream);
  }
  void call_back(Stream /*stream*/, std::function<void()> function) override { function(); }
  void record(Event /*event*/) override {}
  void wait(Stream /*stream*/, Event /*event*/) override {}
  void synchronize(Event /*event*/) override {}

 private:
  [[nodiscard]] std::ptrdiff_t offset_of(const void* address) const {
    return static_cast<const std::byte*>(address) - ours_.device;
  }
  [[nodiscard]] View moved(const View& view, std::byte* arena) const {
    return view.moved_to(reinterpret_cast<float*>(arena + offset_of(view.data())));
  }
  [[nodiscard]] Call moved(Call call, std::byte* arena) const {
    for (std::size_t i = 0; i < call.operand_count; ++i)
      call.operands[i] = moved(call.operands[i], arena);
    call.scratch = arena + offset_of(call.scratch);
    return call;
  }

  void transfer(Stream stream, std::span<const View> views) {
    for (const View& view : views) {
      const std::ptrdiff_t offset = offset_of(view.data());
      candidate_->copy(stream, theirs_.device + offset, theirs_.host + offset,
                       Runs::contiguous(view.extent_bytes()));
    }
    candidate_->drain(stream);
  }

  /// One wrong algorithm, or a small gradient, would be lost in a sum over all convolutions. Other
  /// kernels have results, such as sums that cancel, that mean little by themselves.
  void judge(const Op& op, std::span<const View> outputs) {
    Deviation& total = deviations_[op.name()];
    const bool keeps_worst = op.name() == Convolution::kName;
    Deviation deviation = keeps_worst ? Deviation{} : total;
    for (const View& view : outputs) compare(view, deviation);
    if (!keeps_worst || std::isnan(deviation.relative()) ||
        deviation.relative() > total.relative()) {
      total = deviation;
    }
  }

  void compare(const View& expected, Deviation& deviation) const {
    const View actual = moved(expected, theirs_.host);
    with_element_type(expected.box().type, [&]<class T>(T /*zero*/) {
      for_each_position(expected.box(), [&](const Point& position) {
        const auto value_in = [&](const View& view) -> double {
          return static_cast<float>(*reinterpret_cast<const T*>(view.address(position)));
        };
        // What a mask writes would drown all other values.
        if (value_in(expected) <= -FLT_MAX && value_in(actual) == value_in(expected)) return;
        deviation.squared_error += std::pow(value_in(actual) - value_in(expected), 2);
        deviation.squared_size += std::pow(value_in(expected), 2);
      });
    });
  }

  std::unique_ptr<Device> candidate_;
  std::unique_ptr<Device> cpu_ = make_cpu_device();
  Deviations& deviations_;
  Arenas theirs_, ours_;
  std::set<std::vector<std::int64_t>> kinds_;
};

}  // namespace

double Deviation::relative() const {
  return squared_error == 0 ? 0 : std::sqrt(squared_error / squared_size);
}

std::unique_ptr<Device> make_referee(std::unique_ptr<Device> candidate, Deviations& deviations) {
  return std::make_unique<Referee>(std::move(candidate), deviations);
}

}  // namespace ooc::doctor
