#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/trace.h"
#include "ooc/error.h"
#include "report/summary.h"
#include "train/job.h"

namespace ooc::cli {

namespace {

void show(const Arguments& arguments, const Planned& planned, const std::string& text,
          const report::Figures& figures) {
  print_result(text, arguments.json);
  if (arguments.trace) {
    const Plan& plan = planned.plans.plans.front();
    write_traces(*arguments.trace, plan, report::traces_of(plan, planned.rates));
  }
  if (arguments.json) fmt::print("{}\n", report::summary_json(planned.summary, figures));
}

/// The simulated step with another number of processes. Empty if they cannot train.
std::optional<double> step_seconds_with(const std::shared_ptr<const GraphFile>& file,
                                        const Arguments& arguments, int processes) {
  Options options = arguments.options;
  options.on_notice = {};
  options.shares = {};
  try {
    return Job(file, options, arguments.card, processes).planned.summary.predicted_step_seconds;
  } catch (const BudgetError&) {
    return {};
  }
}

/// How the step compares with that of one process, and whether twice as many would help.
std::string scaling_text(const std::shared_ptr<const GraphFile>& file, const Arguments& arguments,
                         const PlanSummary& plan, report::Figures& figures) {
  constexpr double kWorthwhile = 1.2;
  const double seconds = plan.predicted_step_seconds;
  std::string text;
  if (const auto alone = step_seconds_with(file, arguments, 1)) {
    figures.emplace_back("speedup", *alone / seconds);
    text = fmt::format("speed    {:.2f} times that of one process, at the same batch size\n",
                       *alone / seconds);
  }
  const int twice = 2 * plan.processes;
  const double gain = seconds / step_seconds_with(file, arguments, twice).value_or(seconds);
  if (gain >= kWorthwhile)
    return text + fmt::format("more     {} processes would be {:.2f} times as fast as these\n",
                              twice, gain);
  return text +
         fmt::format("more     processes would not help: {}\n",
                     std::ranges::max(plan.shares) == 1
                         ? "none has more than one sample. Raise the batch size."
                         : "the network and the weights' own moves take the time. Raise the batch "
                           "size or \"accumulate\", or use a faster network.");
}

}  // namespace

int run_plan(const Arguments& arguments) {
  const std::shared_ptr<const GraphFile> file = contents_of(Graph::load(arguments.graph));
  if (arguments.trace) check_trace_path(*arguments.trace);
  constexpr int kMostProcesses = 1024;
  const int processes = arguments.processes.value_or(0);
  if (arguments.processes && (processes < 1 || processes > kMostProcesses))
    throw InputError(fmt::format("--processes must be from 1 to {}.", kMostProcesses));
  if (arguments.predicts || file->model.losses.empty()) {
    const Planned planned = plan_prediction(*file, arguments.options, arguments.card, processes);
    show(arguments, planned,
         fmt::format("This is a plan for prediction, at a batch size of {}.\n{}",
                     arguments.options.batch_size.value_or(1),
                     report::summary_text(planned.summary)),
         {});
    return 0;
  }
  const Job job(file, arguments.options, arguments.card, processes);
  const PlanSummary& summary = job.planned.summary;
  const std::optional<double> loading = job.seconds_to_load_step();
  report::Figures figures{{"loading_seconds", nullptr}};
  if (loading) figures.front().second = *loading;
  const std::string scaling = processes > 1 ? scaling_text(file, arguments, summary, figures) : "";
  show(arguments, job.planned,
       report::summary_text(summary, loading.value_or(0)) + scaling +
           report::wear_text(summary, job.layout().steps() * job.settings.epochs),
       figures);
  return 0;
}

}  // namespace ooc::cli
