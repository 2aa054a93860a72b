#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/progress.h"
#include "cli/trace.h"
#include "cli/wording.h"
#include "ooc/error.h"
#include "platform/system.h"
#include "report/summary.h"
#include "train/training.h"

namespace ooc::cli {
namespace {

/// Leaves out the first step, which pays for warming up, unless it is the only one.
std::optional<double> median_step_seconds(std::vector<float> seconds) {
  if (seconds.empty()) return {};
  if (seconds.size() > 1) seconds.erase(seconds.begin());
  std::ranges::sort(seconds);
  return (double{seconds[(seconds.size() - 1) / 2]} + seconds[seconds.size() / 2]) / 2;
}

std::int64_t last_step_of(const Training& training, const Arguments& arguments) {
  return std::min(training.planned_steps(),
                  arguments.stop_after.value_or(training.planned_steps()));
}

/// The signal that any of the processes has had, or 0.
int agreed_stop_signal() {
  return std::ranges::max(current_processes().gather_values(platform::stop_signal()));
}

/// Takes the steps, and tells the terminal and the record of them.
class TrainingRun {
 public:
  TrainingRun(Training& training, const RunFolder& out, RunRecord& record,
              const Arguments& arguments)
      : training_(training), out_(out), record_(record), arguments_(arguments) {}

  [[nodiscard]] std::int64_t steps_done() const { return training_.progress().done.steps; }
  [[nodiscard]] bool is_unfinished() const {
    return steps_done() < last_step_of(training_, arguments_);
  }
  [[nodiscard]] const std::vector<float>& step_seconds() const { return seconds_; }

  [[nodiscard]] std::vector<report::Trace> traces() const {
    return report::traces_of(training_.usual_plan(), training_.rates(), timeline_);
  }

  /// For how long the compute stream stood idle in the batch that was timed.
  [[nodiscard]] report::Figure stall_seconds() const {
    if (timeline_.empty()) return nullptr;
    return length_of(timeline_) -
           busy_seconds(training_.usual_plan().body, timeline_, Stream::compute);
  }

  void train() {
    ProgressBar progress(last_step_of(training_, arguments_), "step", steps_done());
    while (is_unfinished() && agreed_stop_signal() == 0) {
      const StepResult result = saving_on_bad_input([&] { return step(); });
      seconds_.push_back(static_cast<float>(result.seconds));
      record_.add(result);
      progress.update(result.step, result.seconds, fmt::format("loss {:.4f}  ", result.loss));
      if (result.validation) {
        progress.end_line();
        say("Epoch {}  validation {}{}\n", result.epoch,
            report::describe_validation(*result.validation), result.is_best ? "  (best)" : "");
      }
      if (is_unfinished()) record_.keep_up(result.validation.has_value());
    }
  }

  /// Saves the run. If it has stopped in mid-epoch, it also validates.
  void finish() {
    if (training_.validates() && !seconds_.empty() && training_.progress().steps_in_epoch > 0) {
      // After a signal, the process may not be given the time. It validates only to have a best.
      const bool is_signalled = agreed_stop_signal() != 0;
      if (is_signalled) record_.save();
      if (is_signalled && training_.progress().best_loss) return list_saved();
      validate();
    }
    record_.save();
    list_saved();
  }

 private:
  /// A sample that has gone bad since the start does the weights no harm.
  template <class Action>
  std::invoke_result_t<Action> saving_on_bad_input(const Action& action) {
    try {
      return action();
    } catch (const InputError&) {
      record_.save();
      list_saved();
      throw;
    }
  }

  void validate() {
    const bool is_pause = steps_done() < training_.planned_steps();
    const bool is_best = saving_on_bad_input([&] { return training_.validate(is_pause); });
    say("Step {}  validation {}{}\n", steps_done(),
        report::describe_validation(*training_.progress().validation), is_best ? "  (best)" : "");
    if (is_best) record_.save_best();
  }

  StepResult step() {
    // The second step replaces the first, which pays for warming up. On a GPU, noting the times
    // holds up the streams, so that is done only on request.
    const bool is_timed = (seconds_.size() < 2 || timeline_.empty()) &&
                          (arguments_.trace || training_.summary().backend == Backend::cpu);
    Timeline timeline;
    const StepResult result = training_.step(is_timed ? &timeline : nullptr);
    if (!timeline.empty()) timeline_ = std::move(timeline);
    return result;
  }

  void list_saved() const {
    if (arguments_.no_save) return;
    say("Weights     {}\n", out_.weights().string());
    if (std::filesystem::exists(out_.best())) say("Best        {}\n", out_.best().string());
    if (record_.saves_checkpoints()) say("Checkpoint  {}\n", out_.checkpoint().string());
  }

  Training& training_;
  const RunFolder& out_;
  RunRecord& record_;
  const Arguments& arguments_;
  std::vector<float> seconds_;
  Timeline& timeline_ = record_.measured_timeline;
};

}  // namespace

int run_training(const Arguments& arguments) {
  const Graph graph = Graph::load(arguments.graph);
  Options options = arguments.options;
  options.out = arguments.out_folder();
  if (arguments.overwrite) options.earlier_run = EarlierRun::overwrite;
  if (arguments.resume) options.earlier_run = EarlierRun::resume;
  const RunFolder out(options);
  if (arguments.trace) check_trace_path(*arguments.trace);
  options = out.resuming(options);
  Training training(Job(graph, options), options);
  say("{}{}\n", report::summary_text(training.summary()),
      report::wear_text(
          training.summary(),
          std::max<std::int64_t>(last_step_of(training, arguments) - training.progress().done.steps,
                                 0)));

  platform::catch_stop_signals();
  RunRecord record(out, training, *contents_of(graph), options, !arguments.no_save);
  TrainingRun run(training, out, record, arguments);
  if (options.resume && run.steps_done() >= training.planned_steps())
    say("The run is already at its end. For more, raise \"epochs\" or --steps.\n");
  try {
    run.train();
    if (run.is_unfinished()) say("Stopped by a signal after step {}.\n", run.steps_done());
    if (!run.is_unfinished() && run.steps_done() < training.planned_steps()) {
      say("Paused after step {} of {}. Go on with --resume.\n", run.steps_done(),
          training.planned_steps());
    }
    run.finish();
  } catch (const Error& error) {
    record.report("Failed: " + message_of(error), false);
    if (std::filesystem::exists(out.checkpoint()))
      say("The last good checkpoint is {}.\n", out.checkpoint().string());
    throw;
  }
  const char* const ending =
      run.steps_done() < training.planned_steps() ? "Stopped as asked" : "Finished";
  record.report(run.is_unfinished() ? "Stopped by a signal" : ending, !run.is_unfinished());
  say("Losses      {}\nReport      {}\n", out.metrics().string(), out.report().string());
  if (contents_of(graph)->model.file && !arguments.no_save)
    say("To write the weights back into the ONNX model, see \"ooc-run export --help\".\n");
  if (arguments.trace) write_traces(*arguments.trace, training.usual_plan(), run.traces());
  if (arguments.json) {
    const std::optional<double> median = median_step_seconds(run.step_seconds());
    const std::optional<Validation>& validation = training.progress().validation;
    const report::Figures figures{
        {"steps", run.steps_done()},
        {"step_seconds", median ? report::Figure(*median) : nullptr},
        {"stall_seconds", run.stall_seconds()},
        {"validation", validation ? report::Figure(*validation) : nullptr}};
    fmt::print("{}\n", report::summary_json(training.summary(), figures));
  }
  return run.is_unfinished() ? kSignalStatusBase + agreed_stop_signal() : 0;
}

}  // namespace ooc::cli
