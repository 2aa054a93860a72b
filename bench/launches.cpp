// Where a step's compute goes, kernel by kernel, and how well the simulator knows it. For a card's
// profile it only simulates. Otherwise it runs the plan, and times each launch by itself.
#include <fmt/format.h>

#include <chrono>

#include "bench/copy_rate.h"
#include "graph/ops/convolution.h"
#include "ooc/error.h"
#include "runtime/calibration.h"
#include "scheduler/cost.h"
#include "scheduler/simulate.h"
#include "train/training.h"

namespace ooc {
namespace {

constexpr std::string_view kOwnKernels = "all but convolutions";

struct Tally {
  Effort effort;
  double operand_bytes = 0;
  double seconds = 0;
};
using Tallies = std::map<std::string, Tally>;

/// The lines of the table to which a launch counts.
std::vector<std::string> lines_of(const Op& op) {
  const auto* convolution = op_cast<Convolution>(op);
  if (convolution == nullptr) return {std::string(op.name()), std::string(kOwnKernels)};
  constexpr std::array kPasses{"forward", "input gradient", "weight gradient"};
  return {fmt::format("convolution {}x{}, {}", convolution->geometry.rows.size,
                      convolution->geometry.columns.size,
                      kPasses.at(static_cast<std::size_t>(convolution->pass)))};
}

Tallies simulate_launches(const TaskGraph& graph, const Target& target) {
  Tallies tallies;
  for (const Task& task : graph.tasks) {
    for_each_launch(graph.tiling, target, task, [&](const Launch& launch) {
      for (const std::string& line : lines_of(*launch.op)) {
        tallies[line].effort += launch_effort(target, launch);
        tallies[line].operand_bytes += Effort::of(*launch.op, launch.regions()).bytes;
      }
    });
  }
  return tallies;
}

/// While it has tallies, it waits for each launch, and adds the time to them.
class Stopwatch final : public Device {
 public:
  explicit Stopwatch(std::unique_ptr<Device> device) : device_(std::move(device)) {}

  void add_to(Tallies* tallies) { tallies_ = tallies; }

  void launch(const Call& call) override {
    if (tallies_ == nullptr) return device_->launch(call);
    device_->drain(Stream::compute);
    const double waiting = seconds_to_drain([] {});
    const double seconds = seconds_to_drain([&] { device_->launch(call); }) - waiting;
    for (const std::string& line : lines_of(*call.op)) (*tallies_)[line].seconds += seconds;
  }

  [[nodiscard]] Target target() const override { return device_->target(); }
  [[nodiscard]] std::optional<Bytes> free_bytes() const override { return device_->free_bytes(); }
  void rehearse(const std::function<void(const CallVisitor&)>& list) override {
    device_->rehearse(list);
  }
  Arenas reserve(Bytes device_bytes, Bytes host_bytes) override {
    return device_->reserve(device_bytes, host_bytes);
  }
  void copy(Stream stream, std::byte* device, std::byte* host, const Runs& runs) override {
    device_->copy(stream, device, host, runs);
  }
  void call_back(Stream stream, std::function<void()> function) override {
    device_->call_back(stream, std::move(function));
  }
  void record(Event event) override { device_->record(event); }
  void wait(Stream stream, Event event) override { device_->wait(stream, event); }
  void synchronize(Event event) override { device_->synchronize(event); }

 private:
  template <class Action>
  double seconds_to_drain(const Action& action) {
    const auto start = std::chrono::steady_clock::now();
    action();
    device_->drain(Stream::compute);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  std::unique_ptr<Device> device_;
  Tallies* tallies_ = nullptr;
};

void print_simulated(const Job& job, std::string_view card) {
  const Plan& plan = job.planned.plans.plans.front();
  const Target& target = job.planned.rates;
  fmt::print("Simulated for {}.\n{:<34}{:>9}{:>10}{:>8}\n", card, "kernel", "launches", "ms", "GB");
  for (const auto& [line, tally] : simulate_launches(*plan.graph, target)) {
    fmt::print("{:<34}{:9.0f}{:10.1f}{:8.2f}\n", line, tally.effort.launches,
               1e3 * compute_seconds(target, tally.effort), tally.effort.bytes / 1e9);
  }
  fmt::print("{:<43}{:10.1f}\n", "the step", 1e3 * simulate(plan, plan.body, target).seconds);
  fmt::print("{:.0f}% of the 3x3 arithmetic has room for unfused Winograd.\n",
             100 * plan.graph->share_with_ample_scratch(plan.graph->scratch_bytes));
}

void print_measured(const Graph& graph, const Options& options) {
  constexpr int kSteps = 3;
  std::optional<double> copy_rate;
  {  // As `ooc-run doctor` does.
    const OpenBackend backend = open_backend(options);
    fmt::print("Measured on the {} backend: {}.\n", backend.kind == Backend::cuda ? "cuda" : "cpu",
               backend.reason);
    if (backend.kind == Backend::cuda) copy_rate = card_copy_rate();
    remember_rates(backend, measure_device(*backend.device));
  }
  Job job(graph, options);
  auto owned = std::make_unique<Stopwatch>(std::move(job.planned.device));
  Stopwatch& stopwatch = *owned;
  job.planned.device = std::move(owned);
  Training training(std::move(job), options);
  double step_seconds = INFINITY;
  for (int step = 0; step < kSteps; ++step)
    step_seconds = std::min(step_seconds, training.step().seconds);
  const Plan& plan = training.usual_plan();
  Tallies tallies = simulate_launches(*plan.graph, training.rates());
  stopwatch.add_to(&tallies);
  training.step();

  if (copy_rate) fmt::print("cudaMemcpy reads and writes {:.1f} GB/s.\n", *copy_rate / 1e9);
  fmt::print("{:<34}{:>9}{:>13}{:>14}{:>8}{}\n", "kernel", "launches", "measured ms",
             "simulated ms", "error", copy_rate ? "  share of the copy rate" : "");
  const auto times = [](double measured, double simulated) {
    return fmt::format("{:13.1f}{:14.1f}{:+7.0f}%", 1e3 * measured, 1e3 * simulated,
                       100 * (simulated / measured - 1));
  };
  for (const auto& [line, tally] : tallies) {
    const bool streams = copy_rate && !line.starts_with(Convolution::kName);
    fmt::print(
        "{:<34}{:9.0f}{}{}\n", line, tally.effort.launches,
        times(tally.seconds, compute_seconds(training.rates(), tally.effort)),
        streams ? fmt::format("{:24.2f}", tally.operand_bytes / tally.seconds / *copy_rate) : "");
  }
  fmt::print("{:<43}{}\n", "the step",
             times(step_seconds, simulate(plan, plan.body, training.rates()).seconds));
}

}  // namespace
}  // namespace ooc

int main(int argc, char** argv) {
  try {
    if (argc != 3 && argc != 4)
      throw ooc::InputError("usage: ooc-bench-launches graph.json DEVICE_MEMORY [CARD]");
    const ooc::Graph graph = ooc::Graph::load(argv[1]);
    const ooc::Options options{.device_memory = ooc::Budget::parse(argv[2]),
                               .host_memory = ooc::Budget(8 * ooc::kGiB)};
    if (argc == 3) {
      ooc::print_measured(graph, options);
    } else {
      ooc::print_simulated({contents_of(graph), options, &ooc::find_card(argv[3])}, argv[3]);
    }
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 1;
  }
}
