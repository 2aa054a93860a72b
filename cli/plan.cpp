#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/trace.h"
#include "report/summary.h"
#include "train/job.h"

namespace ooc::cli {

namespace {

void show(const Arguments& arguments, const Planned& planned, const std::string& text,
          const report::Figures& figures) {
  fmt::print(arguments.json ? stderr : stdout, "{}", text);
  if (arguments.trace) {
    const Plan& plan = planned.plans.plans.front();
    write_traces(*arguments.trace, plan, report::traces_of(plan, planned.rates));
  }
  if (arguments.json) fmt::print("{}\n", report::summary_json(planned.summary, figures));
}

}  // namespace

int run_plan(const Arguments& arguments) {
  const std::shared_ptr<const GraphFile> file = contents_of(Graph::load(arguments.graph));
  if (arguments.trace) check_trace_path(*arguments.trace);
  if (arguments.predicts || file->model.losses.empty()) {
    const Planned planned = plan_prediction(*file, arguments.options, arguments.card);
    show(arguments, planned,
         fmt::format("This is a plan for prediction, at a batch size of {}.\n{}",
                     arguments.options.batch_size.value_or(1),
                     report::summary_text(planned.summary)),
         {});
    return 0;
  }
  const Job job(file, arguments.options, arguments.card);
  const PlanSummary& summary = job.planned.summary;
  const std::optional<double> loading = job.seconds_to_load_step();
  report::Figures figures{{"loading_seconds", nullptr}};
  if (loading) figures.front().second = *loading;
  show(arguments, job.planned,
       report::summary_text(summary, loading.value_or(0)) +
           report::wear_text(summary, job.layout().steps() * job.settings.epochs),
       figures);
  return 0;
}

}  // namespace ooc::cli
