#include "scheduler/search.h"

#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "base/hints.h"
#include "ooc/error.h"
#include "scheduler/cost.h"
#include "scheduler/recompute.h"
#include "scheduler/simulate.h"
#include "scheduler/stages.h"

namespace ooc {
namespace {

std::vector<Bytes> largest_tensor_by_stage(const FusedProgram& program) {
  const std::vector<int> stages = find_stages(program);
  std::vector<Bytes> largest(stages.back() + 1);
  for (std::size_t index = 0; index < stages.size(); ++index) {
    const Node& node = program.nodes[index];
    if (!program.has_tasks(node) || program.is_prompt(node)) continue;
    for (const Shape shape : node.shapes) {
      largest[stages[index]] = std::max(largest[stages[index]], shape.bytes());
    }
  }
  return largest;
}

void scale_tiles(Variant& variant, double factor) {
  const auto scale = [&](Bytes& size) {
    size = static_cast<Bytes>(factor * static_cast<double>(size));
  };
  scale(variant.tile_bytes);
  std::ranges::for_each(variant.style.stage_tile_bytes, scale);
}

class Search {
 public:
  Search(const Ladder& ladder, Bytes device_bytes, Bytes host_bytes, Bytes disk_bytes,
         const Target& target, double turns_per_run)
      : ladder_(ladder),
        disk_bytes_(disk_bytes),
        target_(target),
        turns_per_run_(turns_per_run),
        budgets_{device_bytes, host_bytes},
        ideal_seconds_(kernel_seconds(*ladder.coarsest(), target)) {}

  Plan run(std::span<const SharedHomes> layouts, std::optional<Finding>& finding) && {
    if (ladder_.finest()->least_device_bytes() > budgets_.device_bytes)
      return plan_large(layouts.front());
    if (finding) {
      if (const Choice known = choice_of(*finding, layouts.front()); fits(known))
        return within_disk(known, schedule(known));
    }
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
    widen_scratch();
    finding = {best_.variant, best_.residency, best_.phase_share, best_.graph->scratch_bytes};
    return within_disk(best_, std::move(plan_));
  }

 private:
  struct Trial {
    double seconds = INFINITY;
    bool may_need_disk = true;
  };

  Choice choice_of(const Finding& finding, const SharedHomes& homes) {
    SharedGraph graph = finding.residency.device_bytes == budgets_.device_bytes &&
                                finding.residency.host_bytes == budgets_.host_bytes
                            ? cut(finding.variant)
                            : nullptr;
    if (graph && graph->scratch_bytes < finding.scratch_bytes)
      graph = with_scratch(*graph, finding.scratch_bytes);
    return {graph, homes, finding.residency, finding.variant, finding.phase_share};
  }

  /// It takes too long to make several.
  [[nodiscard]] Plan plan_large(const SharedHomes& homes) const {
    Choice choice{ladder_.cut_large(budgets_.device_bytes), homes, budgets_};
    if (!fits(choice)) {
      throw BudgetError("this graph needs a little more than its estimated minimum. Raise " +
                        hint("device_memory") + ".");
    }
    choice.residency.resident_share = 0.0625;
    choice.variant.tile_bytes = choice.graph->tiling.tile_bytes;
    Plan plan = schedule(choice);
    return within_disk(std::move(choice), std::move(plan));
  }

  /// Recomputes more and more of the forward pass until the disk holds the rest. If it never does,
  /// this gives the plan that needs the least.
  [[nodiscard]] Plan within_disk(Choice choice, Plan plan) const {
    const PlanSize limit{4 * std::ssize(plan.graph->tasks), 4 * std::ssize(plan.graph->uses)};
    for (const int segments : {1, 2, 3, 4, 6, 8, 12, 16, 32}) {
      const Bytes homes = choice.homes->disk_bytes;
      const bool is_hopeless = homes > disk_bytes_ && plan.disk_bytes <= homes + homes / 8;
      if (plan.disk_bytes <= disk_bytes_ || is_hopeless) break;
      choice.variant.repeated_in_each_stage = expansions(ladder_.plain_program());
      choice.variant.segments = segments;
      choice.graph = ladder_.cut_variant(choice.variant, limit);
      if (!fits(choice)) continue;
      if (Plan other = schedule(choice); other.disk_bytes < plan.disk_bytes)
        plan = std::move(other);
    }
    return plan;
  }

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

  /// Keeps the choice if it is clearly faster.
  Trial consider(const Choice& choice) {
    constexpr double kWorthwhile = 0.999;  // Below this gain, the earlier, simpler choice stands.
    if (!fits(choice)) return {};
    Plan plan = schedule(choice);
    uses_scheduled_ += std::ssize(choice.graph->uses);
    const Trial trial{seconds_per_run(plan), plan.uses_disk()};
    if (trial.seconds < kWorthwhile * seconds_) {
      best_ = choice;
      plan_ = std::move(plan);
      seconds_ = trial.seconds;
    }
    return trial;
  }

  void try_layouts(const SharedGraph& graph, std::span<const SharedHomes> layouts) {
    // Residents need spare room, so without much of it there is nothing to compare.
    const bool roomy = budgets_.device_bytes >= 2 * graph->least_device_bytes();
    for (const SharedHomes& homes : layouts) {
      Choice choice{graph, homes, budgets_, {graph->tiling.tile_bytes}};
      bool uses_disk = false;
      for (const double share : roomy ? std::vector{0.5, 0.0625} : std::vector{0.0625}) {
        choice.residency.resident_share = share;
        uses_disk = consider(choice).may_need_disk || uses_disk;
      }
      if (!uses_disk) return;
    }
  }

  [[nodiscard]] bool is_worth_refining() const {
    constexpr std::int64_t kMostUsesScheduled = 2'000'000;
    return seconds_ > 1.005 * ideal_seconds_ && uses_scheduled_ < kMostUsesScheduled;
  }

  /// Tries each value in the best choice so far. If the `setting` has a name, its values are the
  /// same in each round, and one that was far off is not tried again.
  template <class Values, class Set>
  void vary(std::string_view setting, const Values& values, const Set& set) {
    constexpr double kFarOff = 1.025;
    const Choice start = best_;
    for (std::size_t index = 0; index < values.size() && is_worth_refining(); ++index) {
      Choice choice = start;
      set(choice, values[index]);
      if (choice == start || far_off_.contains({setting, index})) continue;
      if (choice.variant != start.variant) choice.graph = cut(choice.variant);
      const double seconds = consider(choice).seconds;
      if (seconds > kFarOff * seconds_ && !setting.empty()) far_off_.emplace(setting, index);
    }
  }

  SharedGraph cut(const Variant& variant) {
    const auto is_off_ladder = [&](Bytes size) {
      return size < ladder_.finest()->tiling.tile_bytes ||
             size > ladder_.coarsest()->tiling.tile_bytes;
    };
    if (is_off_ladder(variant.tile_bytes) ||
        std::ranges::any_of(variant.style.stage_tile_bytes, is_off_ladder)) {
      return nullptr;
    }
    SharedGraph graph = ladder_.cut_variant(variant);
    if (graph) uses_scheduled_ += std::ssize(graph->uses) / 2;
    return graph;
  }

  /// Varies one thing at a time.
  void refine() {
    using Numbers = std::vector<double>;
    vary("phases", Numbers{0.125, 0.25, 1, 4},
         [](Choice& choice, double share) { choice.phase_share = share; });
    if (target_.layout == Layout::channels_first) {
      vary("parts", std::array{PartsInPlace::all, PartsInPlace::short_lived},
           [](Choice& choice, PartsInPlace parts) { choice.variant.parts = parts; });
    }
    vary("prefetch", Numbers{2, 4, 6, 10, 48},
         [](Choice& choice, double tiles) { choice.residency.prefetch_tiles = tiles; });
    vary("residents", Numbers{0.01, 0.25, 0.85},
         [](Choice& choice, double share) { choice.residency.resident_share = share; });
    if (plan_.uses_disk()) {
      vary("host residents", Numbers{0.125, 0.9},
           [](Choice& choice, double share) { choice.residency.host_resident_share = share; });
    }
    vary("direction", std::array{false, true},
         [](Choice& choice, bool alternates) { choice.variant.style.alternates = alternates; });
    vary_repeats();
    vary("recomputation", Numbers{16, 128, 1024}, [](Choice& choice, double flops_per_byte) {
      choice.variant.flops_per_recomputed_byte = flops_per_byte;
    });
    vary("tiles", Numbers{2, 0.5},
         [](Choice& choice, double factor) { scale_tiles(choice.variant, factor); });
    thicken_light_stages();
    fill_waits();
  }

  void vary_repeats() {
    constexpr std::size_t kMostTried = 4;
    std::vector<TensorId> tensors = cheaper_to_repeat(ladder_.plain_program(), target_);
    tensors.resize(std::min(tensors.size(), kMostTried));
    vary("repeats", tensors, [](Choice& choice, TensorId tensor) {
      std::vector<TensorId>& repeated = choice.variant.repeated_in_each_stage;
      if (std::erase(repeated, tensor) == 0) repeated.push_back(tensor);
    });
  }

  /// A stage whose tensors are small streams little, so it can afford thicker launches.
  void thicken_light_stages() {
    const std::vector<Bytes> loads = largest_tensor_by_stage(ladder_.plain_program());
    const Bytes usual = best_.variant.tile_bytes;
    std::vector<std::vector<Bytes>> mixtures;
    for (Bytes light = std::ranges::max(loads) / 2; light >= usual && mixtures.size() < 8;
         light /= 2) {
      for (const Bytes thicker : {usual * 3 / 2, usual * 2}) {
        std::vector<Bytes>& sizes = mixtures.emplace_back();
        for (const Bytes load : loads) sizes.push_back(load <= light ? thicker : usual);
      }
    }
    vary("stages", mixtures, [](Choice& choice, const std::vector<Bytes>& sizes) {
      choice.variant.style.stage_tile_bytes = sizes;
    });
  }

  /// Moves work into the stages that wait the longest.
  void fill_waits() {
    constexpr std::size_t kMostStages = 3;
    constexpr std::size_t kMostFillers = 4;
    const std::vector<StageTime> times = time_stages(plan_, target_);
    std::vector<int> stages(times.size());
    std::iota(stages.begin(), stages.end(), 0);
    std::ranges::stable_sort(stages, std::greater{},
                             [&](int stage) { return times[stage].idle_seconds; });
    stages.resize(std::min(stages.size(), kMostStages));
    for (const int stage : stages) {
      std::vector<Deferral> fillers =
          fillers_for(ladder_.plain_program(), stage, times[stage].idle_seconds, target_);
      for (const Deferral& taken : best_.variant.deferrals) {
        std::erase_if(fillers, [&](Deferral filler) { return filler.result == taken.result; });
      }
      fillers.resize(std::min(fillers.size(), kMostFillers));
      vary({}, fillers,
           [](Choice& choice, Deferral filler) { choice.variant.deferrals.push_back(filler); });
    }
  }

  /// Gives up a little simulated time for a scratch area that serves more of
  /// `Target::ample_scratch`. Smaller tiles need less.
  void widen_scratch() {
    constexpr double kWorthOfAll = 0.02;  // Of a step. A card should gain far more.
    constexpr int kMostShrinkings = 3;
    double served = best_.graph->share_with_ample_scratch(best_.graph->scratch_bytes);
    const auto worth = [&, at_first = served](double share) {
      return seconds_ * (1 + kWorthOfAll * (share - at_first));
    };
    Choice choice = best_;
    for (int shrinkings = 0; served < 1; ++shrinkings) {
      const SharedGraph graph = choice.graph;
      std::vector<Bytes> areas;
      for (const auto& [bytes, flops] : graph->flops_by_ample_bytes) {
        if (graph->share_with_ample_scratch(bytes) > served &&
            bytes + graph->most_task_bytes <= budgets_.device_bytes) {
          areas.push_back(bytes);
        }
      }
      // By bisection, from the largest.
      for (std::size_t low = 0, high = areas.size(), next = high - 1; low < high;
           next = (low + high) / 2) {
        choice.graph = with_scratch(*graph, areas[next]);
        Plan plan = schedule(choice);
        const double share = graph->share_with_ample_scratch(choice.graph->scratch_bytes);
        if (seconds_per_run(plan) > worth(share)) {
          high = next;
          continue;
        }
        best_ = choice;
        plan_ = std::move(plan);
        served = share;
        low = next + 1;
      }
      if (served == 1 || shrinkings == kMostShrinkings) return;
      if (std::exchange(choice.variant.style.stage_tile_bytes, {}).empty()) {
        choice.variant.tile_bytes /= 2;
      }
      choice.graph = cut(choice.variant);
      if (!fits(choice) || kernel_seconds(*choice.graph, target_) > worth(1)) return;
    }
  }

  const Ladder& ladder_;
  Bytes disk_bytes_;
  const Target& target_;
  double turns_per_run_;
  ResidencyChoice budgets_;
  double ideal_seconds_;
  std::int64_t uses_scheduled_ = 0;
  std::set<std::pair<std::string_view, std::size_t>> far_off_;

  Choice best_;
  Plan plan_;
  double seconds_ = INFINITY;
};

}  // namespace

Plan plan_in_core(const Ladder& ladder, const SharedHomes& homes) {
  const SharedGraph& graph = ladder.coarsest();
  if (graph->flops_by_ample_bytes.empty()) return schedule({graph, homes});
  return schedule({with_scratch(*graph, graph->flops_by_ample_bytes.rbegin()->first), homes});
}

Plan search(const Ladder& ladder, std::span<const SharedHomes> layouts, Bytes device_bytes,
            Bytes host_bytes, Bytes disk_bytes, const Target& target, double turns_per_run,
            std::optional<Finding>& finding) {
  return Search(ladder, device_bytes, host_bytes, disk_bytes, target, turns_per_run)
      .run(layouts, finding);
}

}  // namespace ooc
