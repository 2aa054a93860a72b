#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/summary.h"
#include "cli/trace.h"
#include "runtime/job.h"

namespace ooc::cli {

int run_plan(const Arguments& arguments) {
  const Graph graph = Graph::load(arguments.graph);
  if (arguments.trace) check_trace_path(*arguments.trace);
  const Planned planned = Job(contents_of(graph), arguments.options, arguments.card).planned;
  const PlanSummary& summary = planned.summary;
  fmt::print(arguments.json ? stderr : stdout, "{}", summary_text(summary) + wear_text(summary));
  if (arguments.trace) {
    const Plan& plan = planned.plans.plans.front();
    write_traces(*arguments.trace, plan, traces_of(plan, planned.rates));
  }
  if (arguments.json) fmt::print("{}\n", summary_json(summary, {}));
  return 0;
}

}  // namespace ooc::cli
