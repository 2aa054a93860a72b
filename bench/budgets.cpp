// What does a budget cost, and does the simulator know? One process holds a trainer for each
// budget, and they take turns. The host budget is 8 GiB.
#include <fmt/format.h>

#include "base/text.h"
#include "bench/throttle.h"
#include "ooc/error.h"
#include "runtime/calibration.h"
#include "scheduler/simulate.h"
#include "train/training.h"

namespace ooc {
namespace {

constexpr double kFlopsPerLinkByte = 100;  // A GTX 950's balance.
constexpr double kUnthrottled = 0;

class Contender {
 public:
  Contender(const Graph& graph, Budget device)
      : options_{.device_memory = device, .host_memory = Budget(8 * kGiB)},
        training_(Job(graph, options_), options_) {
    training_.step();  // Warms up.
  }

  [[nodiscard]] const PlanSummary& summary() const { return training_.summary(); }
  [[nodiscard]] std::string name() const { return describe_bytes(summary().device_budget_bytes); }

  double measure(double link_rate) {
    Throttle up(link_rate);
    Throttle down(link_rate);
    training_.engine().set_hooks(link_rate == kUnthrottled ? StreamHooks{}
                                                           : throttled({{nullptr, &up, &down}}));
    return training_.step().seconds;
  }

  [[nodiscard]] double predict(double link_rate) const {
    Target target = training_.rates();
    if (link_rate != kUnthrottled) target.link_rate = link_rate;
    return simulate(training_.usual_plan(), training_.usual_plan().body, target).seconds;
  }

  /// By the definition of each operator, whatever its algorithm.
  [[nodiscard]] double flops() const {
    double total = 0;
    for (const Node& node : training_.usual_plan().graph->tiling.program->nodes) {
      std::vector<Box> regions;
      regions.reserve(node.shapes.size());
      for (const Shape shape : node.shapes) regions.push_back(Box::of(shape));
      total += node.op->flops(regions);
    }
    return total;
  }

 private:
  Options options_;
  Training training_;
};

void compare_with_in_core(const Graph& graph, int rounds) {
  Contender in_core(graph, Budget::unlimited());
  std::array contenders{Contender(graph, Budget(kGiB)), Contender(graph, Budget(256 * kMiB))};
  fmt::print("Measured on the {} backend, with {:.0f} GFLOP a step. Best of {}.\n",
             in_core.summary().backend == Backend::cuda ? "cuda" : "cpu", in_core.flops() / 1e9,
             rounds);
  double fastest = INFINITY;
  std::array<std::array<double, 2>, 2> best{{{INFINITY, INFINITY}, {INFINITY, INFINITY}}};
  for (int round = 0; round < rounds; ++round) {
    fastest = std::min(fastest, in_core.measure(kUnthrottled));
    for (std::size_t index = 0; index < contenders.size(); ++index) {
      auto& [plain, balanced] = best[index];
      plain = std::min(plain, contenders[index].measure(kUnthrottled));
      balanced = std::min(balanced,
                          contenders[index].measure(in_core.flops() / fastest / kFlopsPerLinkByte));
    }
  }
  fmt::print("    budget  seconds  share  at a GTX 950's balance  share\n   in core{:9.2f}\n",
             fastest);
  for (std::size_t index = 0; index < contenders.size(); ++index) {
    const auto& [plain, balanced] = best[index];
    fmt::print("{:>10}{:9.2f}{:7.2f}{:24.2f}{:7.2f}\n", contenders[index].name(), plain,
               fastest / plain, balanced, fastest / balanced);
  }
}

void compare_with_simulator(const Graph& graph) {
  constexpr double kLinkOverCompute = 1.5;
  fmt::print("\n    budget  simulated  measured  error  link-bound: simulated  measured  error\n");
  for (const Bytes mebibytes : {1024, 512, 256, 128, 64}) {
    {  // As `ooc-run doctor` does, since a shared machine's speed drifts.
      const OpenBackend backend = open_backend({});
      remember_rates(backend, measure_device(*backend.device));
    }
    Contender contender(graph, Budget(mebibytes * kMiB));
    const auto uploaded = static_cast<double>(contender.summary().traffic.to_device);
    const double slow_link = uploaded / (kLinkOverCompute * contender.predict(kUnthrottled));
    fmt::print("{:>10}", contender.name());
    for (const double rate : {kUnthrottled, slow_link}) {
      const double simulated = contender.predict(rate);
      std::vector<double> steps{contender.measure(rate)};
      while (rate == kUnthrottled && steps.size() < 3) steps.push_back(contender.measure(rate));
      std::ranges::sort(steps);
      const double measured = steps[steps.size() / 2];
      fmt::print("{:{}.2f}{:10.2f}{:+6.0f}%", simulated, rate == kUnthrottled ? 11 : 23, measured,
                 100 * (simulated / measured - 1));
    }
    fmt::print("\n");
  }
}

}  // namespace
}  // namespace ooc

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw ooc::InputError("usage: ooc-bench-budgets graph.json ROUNDS");
    const ooc::Graph graph = ooc::Graph::load(argv[1]);
    if (const int rounds = std::stoi(argv[2]); rounds > 0) ooc::compare_with_in_core(graph, rounds);
    ooc::compare_with_simulator(graph);
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 1;
  }
}
