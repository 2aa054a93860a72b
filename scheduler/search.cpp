#include "scheduler/search.h"

#include <cmath>
#include <utility>

#include "ooc/error.h"
#include "scheduler/cost.h"
#include "scheduler/order.h"
#include "scheduler/recompute.h"
#include "scheduler/simulate.h"
#include "scheduler/synchronize.h"

namespace ooc {
namespace {

/// All that decides a plan.
struct Choice {
  SharedGraph graph;
  SharedHomes homes;
  ResidencyChoice residency;
  double phase_share = 0.5;  ///< Of the device, for the nodes that run band by band together.
};

Plan schedule(const Choice& choice) {
  const double phase_bytes =
      choice.phase_share * static_cast<double>(choice.residency.device_bytes);
  Plan plan =
      assign_residency(choice.graph, order_tasks(*choice.graph, static_cast<Bytes>(phase_bytes)),
                       choice.homes, choice.residency);
  synchronize(plan);
  return plan;
}

class Search {
 public:
  Search(const Ladder& ladder, Bytes device_bytes, Bytes host_bytes, const Target& target,
         double turns_per_run)
      : ladder_(ladder),
        target_(target),
        turns_per_run_(turns_per_run),
        budgets_{device_bytes, host_bytes},
        ideal_seconds_(kernel_seconds(*ladder.coarsest(), target)) {}

  Plan run(std::span<const SharedHomes> layouts) && {
    // Down the ladder, for as long as the step gets faster.
    for (SharedGraph graph = ladder_.coarsest(); graph; graph = ladder_.finer_than(graph)) {
      try_layouts(graph, layouts);
      if (best_.graph && best_.graph != graph) break;
    }
    if (!best_.graph) throw InternalError("no plan fits a budget above the minimum");
    for (double before = INFINITY; seconds_ < before && is_worth_refining();) {
      before = seconds_;
      refine();
    }
    grant_wishes();
    return std::move(plan_);
  }

 private:
  [[nodiscard]] double seconds_per_run(const Plan& plan) const {
    const auto seconds = [&](const Schedule& part) {
      return simulate(plan, part, target_).seconds;
    };
    return seconds(plan.body) + turns_per_run_ * (seconds(plan.prologue) + seconds(plan.epilogue));
  }

  [[nodiscard]] bool fits(const Choice& choice) const {
    return choice.graph && choice.graph->least_device_bytes() <= budgets_.device_bytes &&
           choice.homes->host_bytes + choice.graph->least_host_bytes() <= budgets_.host_bytes;
  }

  /// Keeps the choice if it is clearly faster. Returns whether it may need the disk.
  bool consider(const Choice& choice) {
    constexpr double kWorthwhile = 0.998;  // Below this gain, the earlier, simpler choice stands.
    if (!fits(choice)) return true;
    Plan plan = schedule(choice);
    uses_scheduled_ += std::ssize(choice.graph->uses);
    const bool uses_disk = plan.disk_bytes > 0;
    if (const double seconds = seconds_per_run(plan); seconds < kWorthwhile * seconds_) {
      best_ = choice;
      plan_ = std::move(plan);
      seconds_ = seconds;
    }
    return uses_disk;
  }

  void try_layouts(const SharedGraph& graph, std::span<const SharedHomes> layouts) {
    // Residents need spare room, so without much of it there is nothing to compare.
    const bool roomy = budgets_.device_bytes >= 2 * graph->least_device_bytes();
    for (const SharedHomes& homes : layouts) {
      Choice choice{graph, homes, budgets_};
      bool uses_disk = false;
      for (const double share : roomy ? std::vector{0.5, 0.0625} : std::vector{0.0625}) {
        choice.residency.resident_share = share;
        uses_disk = consider(choice) || uses_disk;
      }
      if (!uses_disk) return;
    }
  }

  [[nodiscard]] bool is_worth_refining() const {
    constexpr std::int64_t kMostUsesScheduled = 500'000;  // About a third of a second.
    return seconds_ > 1.005 * ideal_seconds_ && uses_scheduled_ < kMostUsesScheduled;
  }

  /// Varies one thing at a time.
  void refine() {
    const auto vary = [&](std::initializer_list<double> values, const auto& set) {
      const Choice start = best_;
      for (const double value : values) {
        if (!is_worth_refining()) return;
        Choice choice = start;
        set(choice, value);
        consider(choice);
      }
    };
    vary({0.125, 0.25, 1, 4}, [](Choice& choice, double share) { choice.phase_share = share; });
    vary({2, 6, 48}, [](Choice& choice, double tiles) { choice.residency.prefetch_tiles = tiles; });
    vary({0.01, 0.25, 0.85},
         [](Choice& choice, double share) { choice.residency.resident_share = share; });
    vary({0.125, 0.9},
         [](Choice& choice, double share) { choice.residency.host_resident_share = share; });
    if (target_.layout == Layout::channels_first) {
      vary({0}, [&](Choice& choice, double) {
        choice.graph =
            chunk(tile(fuse(ladder_.plain_program(), target_.layout, PartsInPlace::short_lived),
                       choice.graph->tiling.tile_bytes),
                  target_);
      });
    }
    vary({16, 128, 1024}, [&](Choice& choice, double flops_per_byte) {
      std::optional<Program> program = with_recomputation(ladder_.plain_program(), flops_per_byte);
      const Bytes tile_bytes = choice.graph->tiling.tile_bytes;
      choice.graph =
          program ? chunk(tile(fuse(*std::move(program), target_.layout, PartsInPlace::short_lived),
                               tile_bytes),
                          target_)
                  : nullptr;
    });
    vary({2, 0.5}, [&](Choice& choice, double factor) {
      const Tiling& tiling = choice.graph->tiling;
      const auto size = static_cast<Bytes>(factor * static_cast<double>(tiling.tile_bytes));
      const bool is_on_ladder = size >= ladder_.finest()->tiling.tile_bytes &&
                                size <= ladder_.coarsest()->tiling.tile_bytes;
      choice.graph = is_on_ladder ? chunk(tile(tiling.program, size), target_) : nullptr;
    });
  }

  /// Among the plans that are about as fast as the best, takes the one whose scratch area serves
  /// the most of `Target::wished_scratch`. Smaller tiles wish for less.
  void grant_wishes() {
    constexpr double kAboutAsFast = 1.005;
    constexpr int kMostHalvings = 2;
    double granted = best_.graph->share_granted(best_.graph->scratch_bytes);
    SharedGraph graph = best_.graph;
    for (int halvings = 0; granted < 1; ++halvings) {
      std::vector<Bytes> areas;
      for (const auto& [bytes, flops] : graph->wishes) {
        if (graph->share_granted(bytes) > granted &&
            bytes + graph->most_task_bytes <= budgets_.device_bytes) {
          areas.push_back(bytes);
        }
      }
      // By bisection, from the largest.
      for (std::size_t low = 0, high = areas.size(), next = high - 1; low < high;
           next = (low + high) / 2) {
        Choice choice = best_;
        choice.graph = with_scratch(*graph, areas[next]);
        Plan plan = schedule(choice);
        if (seconds_per_run(plan) > kAboutAsFast * seconds_) {
          high = next;
          continue;
        }
        plan_ = std::move(plan);
        granted = graph->share_granted(choice.graph->scratch_bytes);
        low = next + 1;
      }
      const Bytes size = graph->tiling.tile_bytes / 2;
      if (granted == 1 || halvings == kMostHalvings || size < ladder_.finest()->tiling.tile_bytes)
        return;
      graph = chunk(tile(graph->tiling.program, size), target_);
      if (!fits({graph, best_.homes}) || kernel_seconds(*graph, target_) > kAboutAsFast * seconds_)
        return;
    }
  }

  const Ladder& ladder_;
  const Target& target_;
  double turns_per_run_;
  ResidencyChoice budgets_;
  double ideal_seconds_;
  std::int64_t uses_scheduled_ = 0;

  Choice best_;
  Plan plan_;
  double seconds_ = INFINITY;
};

}  // namespace

Plan plan_in_core(const Ladder& ladder, const SharedHomes& homes) {
  const SharedGraph& graph = ladder.coarsest();
  if (graph->wishes.empty()) return schedule({graph, homes});
  return schedule({with_scratch(*graph, graph->wishes.rbegin()->first), homes});
}

Plan search(const Ladder& ladder, std::span<const SharedHomes> layouts, Bytes device_bytes,
            Bytes host_bytes, const Target& target, double turns_per_run) {
  return Search(ladder, device_bytes, host_bytes, target, turns_per_run).run(layouts);
}

}  // namespace ooc
