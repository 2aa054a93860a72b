#include "train/teamwork.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "base/hints.h"
#include "kernels/cpu/parallel.h"
#include "runtime/calibration.h"
#include "runtime/rates.h"

namespace ooc {
namespace {

std::string describe_sizes(const Shape& x) {
  return fmt::format("[{} {} {} {} {} {}]", x.n, x.v, x.d, x.h, x.w, x.c);
}

/// In FLOP a second. A measurement is kept for a week, so that a resumed run divides as before.
double measured_speed(const OpenBackend& backend) {
  Target target = backend.device->target();
  if (calibrate_device(target, backend, /*may_measure=*/true) != Calibration::none)
    return target.flops;
  const DeviceRates rates = measure_device(*backend.device);
  backend.device->reserve(kDeviceAlignment, kPageBytes);
  remember_rates(backend, rates);
  return rates.flops;
}

}  // namespace

Division choose_division(ProcessGroup& processes, int count, const OpenBackend& backend,
                         const Options& options) {
  Division division{processes.rank(), std::vector<double>(count, 1)};
  if (count == 1) return division;
  processes.require_same(fmt::format("{}", options.shares), "their " + hint("shares"),
                         "Give all of them the same list.");
  if (!options.shares.empty()) {
    const auto is_share = [](double share) { return share > 0 && std::isfinite(share); };
    if (std::ssize(options.shares) != count || !std::ranges::all_of(options.shares, is_share)) {
      throw InputError(fmt::format("{} needs a number above 0 for each of the {} processes.",
                                   hint("shares"), count));
    }
    division.speeds = options.shares;
    return division;
  }
  if (processes.count() == 1) return division;
  // Devices of one kind count as equal, since noise in a measurement would change a run's bits.
  const int sharers = processes.count_local_with(backend.device->card_id());
  const bool is_card = backend.kind == Backend::cuda;
  const std::vector<std::string> kinds = processes.gather(
      is_card ? fmt::format("{} {}", backend.device->target().flops, sharers)
              : fmt::format("{} {}", platform::processor_name(), kernels::cpu::thread_count()));
  if (std::ranges::count(kinds, kinds.front()) == count) return division;
  double speed = 0;
  processes.together([&] { speed = measured_speed(backend) / (is_card ? sharers : 1); });
  const std::vector<double> speeds = processes.gather_values(speed);
  for (int rank = 0; rank < count; ++rank)
    division.speeds[rank] = speeds[std::ranges::find(kinds, kinds[rank]) - kinds.begin()];
  return division;
}

std::string connect_devices(ProcessGroup& processes, Device& device) {
  const bool can_connect = processes.count_local_with(device.card_id()) == 1 && device.has_nccl();
  if (std::ranges::count(processes.gather_values(static_cast<int>(can_connect)), 0) > 0)
    return processes.transport_name();
  device.connect_by_nccl(processes);
  return "NCCL";
}

void set_network(Target& target, const ProcessGroup& processes, const Options& options) {
  constexpr double kWithinMachine = 6e9;
  const bool is_one_machine = processes.local_count() == processes.count();
  target.network_rate =
      options.network_rate.value_or(is_one_machine ? kWithinMachine : target.network_rate);
  if (!(target.network_rate > 0)) throw InputError(hint("network_rate") + " must be above 0.");
}

void require_same_programs(ProcessGroup& processes, std::span<const Program> programs) {
  if (processes.count() == 1) return;
  std::string text;
  for (const Program& program : programs) {
    text += program.uses_bf16 ? "bf16" : "fp32";
    for (const Node& node : program.nodes)
      text += std::string(node.op->name()) + describe_sizes(node.shapes.back());
    for (const Tensor& tensor : program.tensors) {
      if (!tensor.source) continue;
      std::string start(std::min<Bytes>(tensor.shape.bytes(), kDeviceAlignment), ' ');
      tensor.source->read(0, std::as_writable_bytes(std::span(start)));
      text += start;
    }
  }
  processes.require_same(text, "their model, its frozen weights or the sizes of a batch",
                         "Give all of them the same graph, options and whole batches.");
}

void require_same_messages(ProcessGroup& processes, std::span<const Plan> plans) {
  std::string text;
  for (const Plan& plan : plans) {
    const TaskGraph& graph = *plan.graph;
    for (const int task : graph.messages) {
      text += std::to_string(static_cast<int>(op_cast<Exchange>(graph.op_of(task))->collective)) +
              describe_sizes(graph.tiles[graph.message_of(task)].box.shape());
    }
    text += '\n';
  }
  processes.require_same(text, "the messages of their plans", "Run the same build of ooc in all.");
}

Bytes message_staging_bytes(const Program& program) {
  Bytes largest = 0;
  for (const Node& node : program.nodes) {
    if (const auto* exchange = op_cast<Exchange>(*node.op))
      largest = std::max(largest, exchange->message.bytes());
  }
  return 3 * largest;  // A card's copy, and the others' parts, which may be uneven.
}

Bytes optimizer_bytes(std::span<const StateSpec> state, const Division& division) {
  Bytes bytes = 0;
  for (const StateSpec& spec : state) {
    if (spec.kind != StateSpec::Kind::moment) continue;
    const std::optional<OwnRows> rows = division.own_rows(spec.shape);
    bytes += (rows ? rows->shape() : spec.shape).bytes();
  }
  return bytes;
}

}  // namespace ooc
