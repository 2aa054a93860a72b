#include "scheduler/planner.h"

#include <fmt/format.h>

#include <utility>

#include "base/hints.h"
#include "base/text.h"
#include "ooc/error.h"
#include "scheduler/search.h"
#include "scheduler/verify.h"

namespace ooc {
namespace {

void require_budget(std::string_view tier, Bytes budget, Bytes minimum) {
  if (budget >= minimum) return;
  const std::string enough = minimum < kMiB ? fmt::format("{}KiB", ceil_div(minimum, kKiB))
                                            : fmt::format("{}MiB", ceil_div(minimum, kMiB));
  throw BudgetError(
      fmt::format("the {0} memory budget, {1}, is below this graph's minimum of {2} ({3} bytes). "
                  "Use {4} or more.",
                  tier, describe_bytes(budget), describe_bytes(minimum), minimum,
                  hint(fmt::format("{}_memory", tier), enough)));
}

double turns_per_run(std::span<const int> runs, std::size_t plan) {
  return take_turns(runs) && plan < runs.size() && runs[plan] > 0 ? 1.0 / runs[plan] : 0;
}

void adopt(PlanSet& set, std::vector<Plan> plans) {
  set.plans = std::move(plans);
  set.device_bytes = set.host_bytes = set.disk_bytes = 0;
  for (const Plan& plan : set.plans) {
    set.device_bytes = std::max(set.device_bytes, plan.device_bytes);
    set.host_bytes = std::max(set.host_bytes, plan.host_bytes);
    set.disk_bytes = std::max(set.disk_bytes, plan.disk_bytes);
  }
}

}  // namespace

bool take_turns(std::span<const int> runs) {
  return std::ranges::count_if(runs, [](int count) { return count > 0; }) > 1;
}

PlanSet plan_programs(std::vector<Program> programs, const Target& target, const Budgets& budgets,
                      std::vector<Program> covered, std::span<const int> runs) {
  PlanSet set;
  std::vector<Ladder> ladders;
  std::vector<const Program*> fused;
  Bytes least_host_cache = 0;
  for (Program& program : programs) {
    const Ladder& ladder = ladders.emplace_back(std::move(program), target);
    fused.push_back(&ladder.program());
    set.minimum_device_bytes = std::max(set.minimum_device_bytes, ladder.least_device_bytes());
    const Ladder::Needs needs = ladder.needs_at(budgets.device_bytes);
    least_host_cache = std::max(least_host_cache, needs.host_cache_bytes);
    set.plan_bytes += needs.plan_bytes;
  }
  const auto homes = [&](Tier state, Tier batches) {
    return std::make_shared<const Homes>(
        lay_out_homes(fused, state, batches, budgets.one_batch, budgets.kept_homes));
  };
  // State that lives on the disk stays there. Homes on the host are then only to compare with.
  const bool keeps_disk = budgets.kept_homes.disk_bytes > 0;
  const SharedHomes all_on_host =
      keeps_disk ? std::make_shared<const Homes>(lay_out_homes(fused, Tier::host, Tier::host))
                 : homes(Tier::host, Tier::host);
  const SharedHomes state_on_disk = homes(Tier::disk, Tier::host);
  const SharedHomes all_on_disk = homes(Tier::disk, Tier::disk);
  set.minimum_host_bytes =
      budgets.host_reserved_bytes + set.plan_bytes + all_on_disk->host_bytes + least_host_cache;
  for (Program& program : covered) {
    const Ladder ladder(std::move(program), target);
    const Bytes home_bytes =
        lay_out_homes(std::array<const Program*, 1>{&ladder.program()}, Tier::disk, Tier::disk)
            .host_bytes;
    set.minimum_device_bytes = std::max(set.minimum_device_bytes, ladder.least_device_bytes());
    const Ladder::Needs needs = ladder.needs_at(budgets.device_bytes);
    set.minimum_host_bytes =
        std::max(set.minimum_host_bytes, budgets.host_reserved_bytes + home_bytes +
                                             needs.host_cache_bytes + needs.plan_bytes);
  }
  require_budget("device", budgets.device_bytes, set.minimum_device_bytes);
  require_budget("host", budgets.host_bytes, set.minimum_host_bytes);
  const Bytes device_bytes = std::min(budgets.device_bytes, kUnlimited);
  const Bytes host_bytes =
      std::min(budgets.host_bytes, kUnlimited) - budgets.host_reserved_bytes - set.plan_bytes;
  set.most_host_bytes = host_bytes;

  for (const Ladder& ladder : ladders)
    set.in_core_plans.push_back(plan_in_core(ladder, all_on_host));
  adopt(set, set.in_core_plans);
  set.in_core_bytes = set.device_bytes;

  if (keeps_disk || set.device_bytes > device_bytes || set.host_bytes > host_bytes) {
    const bool batches_fit = state_on_disk->host_bytes <= (host_bytes - least_host_cache) / 2;
    std::vector<SharedHomes> layouts{batches_fit ? state_on_disk : all_on_disk};
    if (!keeps_disk && all_on_host->host_bytes + least_host_cache <= host_bytes) {
      layouts.insert(layouts.begin(), all_on_host);
    }
    std::vector<Plan> chosen;
    set.findings = budgets.findings;
    set.findings.resize(ladders.size());
    for (const Ladder& ladder : ladders) {
      const std::size_t index = chosen.size();
      chosen.push_back(search(ladder, layouts, device_bytes, host_bytes, budgets.disk_bytes, target,
                              budgets.is_visiting ? 1 : turns_per_run(runs, index),
                              set.findings[index]));
      layouts = {chosen.front().homes};
    }
    adopt(set, std::move(chosen));
  }
  for (const Plan& plan : set.plans) verify(plan, device_bytes, host_bytes);
  return set;
}

}  // namespace ooc
