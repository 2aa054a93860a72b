#include "runtime/rates.h"

#include <algorithm>
#include <chrono>
#include <future>

#include "base/random.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/convolution.h"
#include "platform/system.h"
#include "scheduler/cost.h"
#include "storage/spill_file.h"

namespace ooc {
namespace {

constexpr Bytes kTransferBytes = 16 * kMiB;
constexpr int kTransfers = 16;
constexpr Bytes kProbeArenaBytes = 64 * kMiB;

template <class Action>
double seconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Of `action`, which moves kTransfers transfers.
template <class Action>
double rate_of(const Action& action) {
  return kTransfers * static_cast<double>(kTransferBytes) / seconds_of(action);
}

DeviceRates measure_link(Device& device, const Arenas& arenas) {
  const auto copy = [&](Stream stream) {
    const Bytes offset = stream == Stream::upload ? 0 : kTransferBytes;
    for (int transfer = 0; transfer < kTransfers; ++transfer) {
      device.copy(stream, arenas.device + 2 * offset + transfer % 2 * kTransferBytes,
                  arenas.host + offset, Runs::contiguous(kTransferBytes));
    }
    device.drain(stream);
  };
  const auto both = [&] {
    auto upload = std::async(std::launch::async, copy, Stream::upload);
    copy(Stream::download);
    upload.get();
  };
  both();  // Touches the pages, and wakes the link from saving power.
  return {rate_of([&] { copy(Stream::upload); }), rate_of([&] { copy(Stream::download); }),
          2 * rate_of(both)};
}

/// Launches on the arena, timed together.
class Probe {
 public:
  Probe(Device& device, std::byte* arena)
      : device_(device), target_(device.target()), arena_(arena) {}

  /// The operands lie side by side, and the scratch after them.
  Probe& add(const Op& op, const std::vector<Shape>& shapes) {
    Call& call = calls_.emplace_back(Call{&op, shapes.size()});
    std::vector<Box> boxes;
    call.scratch = arena_;
    for (const Shape shape : shapes) {
      call.operands[boxes.size()] =
          View::dense(reinterpret_cast<float*>(call.scratch), Box::of(shape), target_.layout);
      call.scratch += align_up(boxes.emplace_back(Box::of(shape)).bytes(), kDeviceAlignment);
    }
    call.scratch_bytes = std::min<Bytes>(target_.extra_scratch(op, boxes, kTransferBytes),
                                         arena_ + kProbeArenaBytes - call.scratch);
    effort_ += launch_effort(target_, call);
    return *this;
  }

  /// A step's tiles come from RAM, but a server's last cache can hold a whole probe.
  void start_cold(Bytes bytes) {
    const bool is_in_ram = !device_.free_bytes();
    if (is_in_ram) cold_ = {arena_, bytes};
  }

  [[nodiscard]] const Effort& effort() const { return effort_; }

  /// The median of the rounds that fill a wait, since threads and clocks take time to wake.
  [[nodiscard]] double seconds(double wait) const {
    device_.rehearse([&](const CallVisitor& visit) { std::ranges::for_each(calls_, visit); });
    std::vector<double> times;
    while (times.size() < 2 || wait > 0) {
      const auto start = std::chrono::steady_clock::now();
      platform::evict_from_caches(cold_);
      times.push_back(seconds_of([&] {
        for (const Call& call : calls_) device_.launch(call);
        device_.drain(Stream::compute);
      }));
      wait -= std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    std::ranges::sort(times);
    return times[(times.size() - 1) / 2];
  }

 private:
  Device& device_;
  Target target_;
  std::byte* arena_;
  std::vector<Call> calls_;
  Effort effort_;
  std::span<const std::byte> cold_;
};

/// The three passes of a 3x3 convolution, on bands as large as a short wait allows.
double measure_flops(Device& device, std::byte* arena, const DeviceRates& rates) {
  using Pass = Convolution::Pass;
  constexpr int kChannels = 192;
  constexpr int kWidest = 320;
  constexpr double kLongEnough = 0.02;
  constexpr ConvolutionGeometry kGeometry{{3, 1, 1, 1}, {3, 1, 1, 1}};
  const Convolution forward(Pass::forward, kGeometry);
  const Convolution input_gradient(Pass::input_gradient, kGeometry);
  const Convolution weight_gradient(Pass::weight_gradient, kGeometry);
  const Shape filter{kChannels, 3, 3, kChannels};
  for (Shape band{1, 4, 5, kChannels};; band = {1, 2 * band.h, 4 * band.w, kChannels}) {
    Probe probe(device, arena);
    probe.add(forward, {band, filter, band})
        .add(input_gradient, {band, filter, band})
        .add(weight_gradient, {band, band, filter});
    if (band.w < kWidest && probe.seconds(0) < kLongEnough) continue;
    probe.start_cold(2 * band.bytes() + filter.bytes());
    const double seconds = probe.seconds(0.25);
    const Effort& effort = probe.effort();
    const double others = effort.launches * rates.launch_seconds + effort.bytes / rates.memory_rate;
    return effort.flops / std::max(seconds - others, seconds / 2);
  }
}

}  // namespace

DeviceRates measure_device(Device& device) {
  constexpr int kTinyLaunches = 200;
  constexpr double kMeasuringSeconds = 2.5;
  const Arenas arenas = device.reserve(kProbeArenaBytes, 2 * kTransferBytes);
  DeviceRates rates = measure_link(device, arenas);  // It leaves the arena full of zeros.

  const Add add;
  Probe tiny(device, arenas.device);
  for (int launch = 0; launch < kTinyLaunches; ++launch) tiny.add(add, {{}, {}, {}});
  rates.launch_seconds = tiny.seconds(0.01) / kTinyLaunches;

  const Shape band{1, 64, 640, 128};
  Probe streaming(device, arenas.device);
  // About half of a step's bytes are tiles from RAM, and the rest scratch that was just written.
  streaming.add(add, {band, band, band}).add(add, {band, band, band}).start_cold(3 * band.bytes());
  // The median of several passes, so that a moment's other work on the machine does not count.
  std::vector<DeviceRates> passes;
  double spent = 0;
  while (spent < kMeasuringSeconds) {
    spent += seconds_of([&] {
      rates.memory_rate = streaming.effort().bytes / streaming.seconds(0.05);
      rates.flops = measure_flops(device, arenas.device, rates);
    });
    passes.push_back(rates);
  }
  for (const auto rate : {&DeviceRates::memory_rate, &DeviceRates::flops}) {
    std::ranges::sort(passes, {}, rate);
    rates.*rate = passes[passes.size() / 2].*rate;
  }
  return rates;
}

DiskRates measure_disk(const std::filesystem::path& folder) {
  const auto file = SpillFile::create_in(folder, 0, kTransfers * kTransferBytes);
  const platform::Pages buffer(kTransferBytes);
  // Some disks and file systems compress.
  std::ranges::generate(
      std::span(reinterpret_cast<std::uint64_t*>(buffer.bytes().data()), kTransferBytes / 8),
      [index = 0]() mutable { return Random(0).bits(index++); });
  return {rate_of([&] {
            for (int i = 0; i < kTransfers; ++i) file->write(i * kTransferBytes, buffer.bytes());
          }),
          rate_of([&] {
            for (int i = 0; i < kTransfers; ++i) file->read(i * kTransferBytes, buffer.bytes());
          })};
}

}  // namespace ooc
