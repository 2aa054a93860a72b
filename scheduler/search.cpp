#include "scheduler/search.h"

#include <cmath>
#include <utility>

#include "ooc/error.h"
#include "scheduler/cost.h"
#include "scheduler/order.h"
#include "scheduler/recompute.h"
#include "scheduler/simulate.h"
#include "scheduler/stages.h"
#include "scheduler/synchronize.h"

namespace ooc {
namespace {

/// All that decides a plan.
struct Choice {
  SharedGraph graph;
  SharedHomes homes;
  ResidencyChoice residency;
  Variant variant;           ///< Which gave the graph.
  double phase_share = 0.5;  ///< Of the device, for the nodes that run band by band together.

  friend bool operator==(const Choice&, const Choice&) = default;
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

void scale_tiles(Variant& variant, double factor) {
  const auto scale = [&](Bytes& size) {
    size = static_cast<Bytes>(factor * static_cast<double>(size));
  };
  scale(variant.tile_bytes);
  std::ranges::for_each(variant.style.stage_tile_bytes, scale);
}

/// How the compute stream spends one stage.
struct StageTime {
  double seconds = 0;
  double idle_seconds = 0;
};

std::vector<StageTime> time_stages(const Plan& plan, const Target& target) {
  const FusedProgram& program = *plan.graph->tiling.program;
  const std::vector<int> stages = find_stages(program);
  std::vector<StageTime> times(stages.back() + 1);
  Timeline timeline;
  simulate(plan, plan.body, target, &timeline);
  double end = 0;
  int stage = 0;
  for (std::size_t index = 0; index < timeline.size(); ++index) {
    if (plan.body[index].stream != Stream::compute) continue;
    const int node = plan.graph->tasks[plan.body[index].subject].node;
    if (!program.updates_state(program.nodes[node])) stage = stages[node];
    times[stage].idle_seconds += timeline[index].begin - end;
    times[stage].seconds += timeline[index].end - end;
    end = timeline[index].end;
  }
  return times;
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
    widen_scratch();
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
    last_ = 0;
    if (!fits(choice)) return true;
    Plan plan = schedule(choice);
    uses_scheduled_ += std::ssize(choice.graph->uses);
    const bool uses_disk = plan.disk_bytes > 0;
    if (const double seconds = last_ = seconds_per_run(plan); seconds < kWorthwhile * seconds_) {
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
      Choice choice{graph, homes, budgets_, {graph->tiling.tile_bytes}};
      bool uses_disk = false;
      for (const double share : roomy ? std::vector{0.5, 0.0625} : std::vector{0.0625}) {
        choice.residency.resident_share = share;
        uses_disk = consider(choice) || uses_disk;
      }
      if (!uses_disk) return;
    }
  }

  [[nodiscard]] bool is_worth_refining() const {
    constexpr std::int64_t kMostUsesScheduled = 2'000'000;
    return seconds_ > 1.005 * ideal_seconds_ && uses_scheduled_ < kMostUsesScheduled;
  }

  /// Tries each value in the best choice so far.
  template <class Values, class Set>
  void vary(const Values& values, const Set& set) {
    const Choice start = best_;
    for (const auto& value : values) {
      if (!is_worth_refining()) return;
      Choice choice = start;
      set(choice, value);
      if (choice == start) continue;
      if (choice.variant != start.variant) choice.graph = cut(choice.variant);
      consider(choice);
      if (getenv("TRACE")) {
        auto& v = choice.variant;
        printf(
            "tile %d st %s alt %d parts %d rec %g rep %zu def %zu ph %g pre %g res %g: %.4f best "
            "%.4f\n",
            int(v.tile_bytes >> 20),
            [&] {
              std::string s;
              for (auto b : v.style.stage_tile_bytes) s += std::to_string(b >> 23);
              return s;
            }()
                .c_str(),
            v.style.alternates, int(v.parts), v.flops_per_recomputed_byte,
            v.repeated_in_each_stage.size(), v.deferrals.size(), choice.phase_share,
            choice.residency.prefetch_tiles, choice.residency.resident_share, last_, seconds_);
      }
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
    vary(Numbers{0.125, 0.25, 1, 4},
         [](Choice& choice, double share) { choice.phase_share = share; });
    if (target_.layout == Layout::channels_first) {
      vary(std::array{PartsInPlace::all, PartsInPlace::short_lived},
           [](Choice& choice, PartsInPlace parts) { choice.variant.parts = parts; });
    }
    vary(Numbers{2, 4, 6, 10, 48},
         [](Choice& choice, double tiles) { choice.residency.prefetch_tiles = tiles; });
    vary(Numbers{0.01, 0.25, 0.85},
         [](Choice& choice, double share) { choice.residency.resident_share = share; });
    if (plan_.disk_bytes > 0) {
      vary(Numbers{0.125, 0.9},
           [](Choice& choice, double share) { choice.residency.host_resident_share = share; });
    }
    vary(std::array{!best_.variant.style.alternates},
         [](Choice& choice, bool alternates) { choice.variant.style.alternates = alternates; });
    vary_repeats();
    vary(Numbers{16, 128, 1024}, [](Choice& choice, double flops_per_byte) {
      choice.variant.flops_per_recomputed_byte = flops_per_byte;
    });
    vary(Numbers{2, 0.5},
         [](Choice& choice, double factor) { scale_tiles(choice.variant, factor); });
    mix_tile_sizes();
    fill_longest_wait();
  }

  void vary_repeats() {
    constexpr std::size_t kMostTried = 4;
    std::vector<TensorId> tensors = cheaper_to_repeat(ladder_.plain_program(), target_);
    tensors.resize(std::min(tensors.size(), kMostTried));
    for (const TensorId each : tensors) {
      vary(std::array{each}, [](Choice& choice, TensorId tensor) {
        std::vector<TensorId>& repeated = choice.variant.repeated_in_each_stage;
        if (std::erase(repeated, tensor) == 0) repeated.push_back(tensor);
      });
    }
  }

  /// Times all stages at each of some tile sizes, and gives each the size that suited it best.
  /// The scratch area grows with the largest, so a mixture is tried after each size.
  void mix_tile_sizes() {
    Choice uniform = best_;
    std::vector<StageTime> fastest = time_stages(plan_, target_);
    std::vector<Bytes> sizes = uniform.variant.style.stage_tile_bytes;
    sizes.resize(fastest.size(), uniform.variant.tile_bytes);
    for (const Bytes halves : {2, 3, 4}) {
      const Bytes size = uniform.variant.tile_bytes * halves / 2;
      if (halves == 2 && uniform.variant.style.stage_tile_bytes.empty()) continue;
      if (!is_worth_refining()) return;
      uniform.variant.style.stage_tile_bytes.assign(sizes.size(), size);
      uniform.graph = cut(uniform.variant);
      if (!fits(uniform)) return;
      const std::vector<StageTime> times = time_stages(schedule(uniform), target_);
      uses_scheduled_ += std::ssize(uniform.graph->uses);
      for (std::size_t stage = 0; stage < std::min(times.size(), sizes.size()); ++stage) {
        if (getenv("TRACE"))
          printf("%.0f/%.0f ", 1e3 * (times[stage].seconds - fastest[stage].seconds),
                 1e3 * times[stage].idle_seconds);
        if (times[stage].seconds >= fastest[stage].seconds) continue;
        fastest[stage] = times[stage];
        sizes[stage] = size;
      }
      if (getenv("TRACE")) puts("");
      vary(std::array{sizes}, [](Choice& choice, const std::vector<Bytes>& mixture) {
        choice.variant.style.stage_tile_bytes = mixture;
      });
    }
  }

  void fill_longest_wait() {
    constexpr std::size_t kMostTried = 4;
    const std::vector<StageTime> times = time_stages(plan_, target_);
    const auto longest = std::ranges::max_element(times, {}, &StageTime::idle_seconds);
    std::vector<Deferral> fillers =
        fillers_for(ladder_.plain_program(), static_cast<int>(longest - times.begin()),
                    longest->idle_seconds, target_);
    for (const Deferral& taken : best_.variant.deferrals) {
      std::erase_if(fillers, [&](const Deferral& filler) { return filler.result == taken.result; });
    }
    fillers.resize(std::min(fillers.size(), kMostTried));
    vary(fillers, [](Choice& choice, const Deferral& filler) {
      choice.variant.deferrals.push_back(filler);
    });
  }

  double last_ = 0;
  /// Among the plans that are about as fast as the best, takes the one whose scratch area serves
  /// the most of `Target::ample_scratch`. Smaller tiles need less.
  void widen_scratch() {
    constexpr double kAboutAsFast = 1.004;
    constexpr int kMostHalvings = 2;
    double served = best_.graph->share_with_ample_scratch(best_.graph->scratch_bytes);
    SharedGraph graph = best_.graph;
    Variant variant = best_.variant;
    for (int halvings = 0; served < 1; ++halvings) {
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
        Choice choice = best_;
        choice.graph = with_scratch(*graph, areas[next]);
        Plan plan = schedule(choice);
        if (seconds_per_run(plan) > kAboutAsFast * seconds_) {
          high = next;
          continue;
        }
        plan_ = std::move(plan);
        served = graph->share_with_ample_scratch(choice.graph->scratch_bytes);
        low = next + 1;
      }
      scale_tiles(variant, 0.5);
      if (served == 1 || halvings == kMostHalvings) return;
      graph = cut(variant);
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
  if (graph->flops_by_ample_bytes.empty()) return schedule({graph, homes});
  return schedule({with_scratch(*graph, graph->flops_by_ample_bytes.rbegin()->first), homes});
}

Plan search(const Ladder& ladder, std::span<const SharedHomes> layouts, Bytes device_bytes,
            Bytes host_bytes, const Target& target, double turns_per_run) {
  return Search(ladder, device_bytes, host_bytes, target, turns_per_run).run(layouts);
}

}  // namespace ooc
