#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/output_folder.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "cli/summary.h"
#include "cli/trace.h"
#include "formats/metrics_file.h"
#include "ooc/error.h"
#include "platform/system.h"
#include "train/training.h"

namespace ooc::cli {
namespace {

using Clock = std::chrono::steady_clock;

double minutes_since(Clock::time_point time) {
  return std::chrono::duration<double, std::chrono::minutes::period>(Clock::now() - time).count();
}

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

/// Takes the steps, and keeps the output folder up to date with them.
class TrainingRun {
 public:
  TrainingRun(Training& training, const OutputFolder& out, const Arguments& arguments,
              double checkpoint_minutes)
      : training_(training),
        out_(out),
        arguments_(arguments),
        checkpoint_minutes_(arguments.no_save ? 0 : checkpoint_minutes),
        metrics_(out.metrics(), steps_done(), training.validates()) {
    if (!arguments.no_save) warn_of_little_room();
  }

  [[nodiscard]] std::int64_t steps_done() const { return training_.progress().done.steps; }
  [[nodiscard]] bool is_unfinished() const {
    return steps_done() < last_step_of(training_, arguments_);
  }
  [[nodiscard]] const std::vector<float>& step_seconds() const { return seconds_; }

  [[nodiscard]] std::vector<Trace> traces() const {
    return traces_of(training_.usual_plan(), training_.rates(), timeline_);
  }

  /// For how long the compute stream stood idle in the batch that was timed.
  [[nodiscard]] Figure stall_seconds() const {
    if (timeline_.empty()) return nullptr;
    return length_of(timeline_) -
           busy_seconds(training_.usual_plan().body, timeline_, Stream::compute);
  }

  void train() {
    constexpr double kReportMinutes = 2;
    ProgressBar progress(last_step_of(training_, arguments_), "step", steps_done());
    while (is_unfinished() && platform::stop_signal() == 0) {
      const StepResult result = saving_on_bad_input([&] { return step(); });
      seconds_.push_back(static_cast<float>(result.seconds));
      metrics_.add(result);
      progress.update(result.step, result.seconds, fmt::format("loss {:.4f}  ", result.loss));
      if (result.validation) {
        progress.end_line();
        say("Epoch {}  validation {}{}\n", result.epoch, describe_validation(*result.validation),
            result.is_best ? "  (best)" : "");
      }
      // Before any checkpoint that counts them as the best.
      if (result.is_best && !arguments_.no_save) training_.state().save_weights(out_.best());
      if (!is_unfinished()) break;
      if (checkpoint_minutes_ > 0 && minutes_since(checkpointed_) >= checkpoint_minutes_)
        save_checkpoint_or_weights();
      if (minutes_since(reported_) >= kReportMinutes)
        report("Running", result.validation.has_value());
    }
  }

  /// Saves the run. If it has stopped in mid-epoch, it also validates.
  void finish() {
    if (training_.validates() && !seconds_.empty() && training_.progress().steps_in_epoch > 0) {
      // After a signal, the process may not be given the time. It validates only to have a best.
      const bool is_signalled = platform::stop_signal() != 0;
      if (is_signalled) save();
      if (is_signalled && training_.progress().best_loss) return list_saved();
      validate();
    }
    save();
    list_saved();
  }

  /// A report that cannot be written is no reason to lose a run.
  void report(const std::string& status, bool renews_previews) {
    try {
      if (renews_previews) previews_ = training_.previews();
      const Report content{arguments_.graph.string(),
                           status,
                           training_.summary(),
                           training_.planned_steps(),
                           out_.metrics(),
                           previews_,
                           training_.validates(),
                           timeline_svg(training_.usual_plan(), traces())};
      platform::replace_file(out_.report(), report_html(content));
    } catch (const Error& error) {
      say("Warning: the report was not written: {}\n", error.what());
    }
    reported_ = Clock::now();
  }

 private:
  /// A sample that has gone bad since the start does the weights no harm.
  template <class Action>
  std::invoke_result_t<Action> saving_on_bad_input(const Action& action) {
    try {
      return action();
    } catch (const InputError&) {
      save();
      list_saved();
      throw;
    }
  }

  void validate() {
    const bool is_pause = steps_done() < training_.planned_steps();
    const bool is_best = saving_on_bad_input([&] { return training_.validate(is_pause); });
    say("Step {}  validation {}{}\n", steps_done(),
        describe_validation(*training_.progress().validation), is_best ? "  (best)" : "");
    if (is_best && !arguments_.no_save) training_.state().save_weights(out_.best());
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

  void save() {
    if (arguments_.no_save) return;
    if (checkpoint_minutes_ > 0) save_checkpoint_or_weights();
    training_.state().save_weights(out_.weights());
  }

  void list_saved() const {
    if (arguments_.no_save) return;
    say("Weights     {}\n", out_.weights().string());
    if (std::filesystem::exists(out_.best())) say("Best        {}\n", out_.best().string());
    if (checkpoint_minutes_ > 0) say("Checkpoint  {}\n", out_.checkpoint().string());
  }

  void save_checkpoint_or_weights() {
    try {
      metrics_.sync();
      training_.save_checkpoint(out_.checkpoint());
    } catch (const RunError&) {
      training_.state().save_weights(out_.weights());  // They are smaller, and may still fit.
      say("Weights     {}\n", out_.weights().string());
      throw;
    }
    checkpointed_ = Clock::now();
  }

  /// A file and its replacement lie side by side for a moment.
  void warn_of_little_room() const {
    Bytes weights = 0;
    Bytes checkpoint = 0;
    for (const StateSpec& spec : training_.state().specs()) {
      if (spec.is_weight()) weights += spec.shape.bytes();
      if ((spec.is_weight() || spec.is_optimizers(false)) && checkpoint_minutes_ > 0)
        checkpoint += spec.shape.bytes();
    }
    const Bytes needed =
        (out_.resumed() ? 1 : 2) * checkpoint + (training_.validates() ? 2 : 1) * weights;
    if (const Bytes free = free_disk_bytes(out_.weights()); free < needed) {
      say("Warning: saving takes up to {}, but the output folder's disk has only {} free.\n",
          describe_bytes(needed), describe_bytes(free));
    }
  }

  Training& training_;
  const OutputFolder& out_;
  const Arguments& arguments_;
  double checkpoint_minutes_;
  MetricsLog metrics_;
  std::vector<float> seconds_;
  Timeline timeline_;
  std::vector<Preview> previews_;
  Clock::time_point checkpointed_ = Clock::now();
  Clock::time_point reported_ = Clock::now();
};

}  // namespace

int run_training(const Arguments& arguments) {
  const Graph graph = Graph::load(arguments.graph);
  const OutputFolder out(arguments);
  if (arguments.trace) check_trace_path(*arguments.trace);
  Options options = arguments.options;
  options.resume = out.resumed();
  Training training(Job(graph, options), options);
  say("{}{}\n", summary_text(training.summary()),
      wear_text(training.summary(),
                std::max<std::int64_t>(
                    last_step_of(training, arguments) - training.progress().done.steps, 0)));

  platform::catch_stop_signals();
  std::vector<std::filesystem::path> worth_keeping;
  if (training.has_new_measure()) worth_keeping.push_back(out.best());
  if (training.may_lose_split()) worth_keeping.push_back(out.checkpoint());
  out.make_room(worth_keeping);
  TrainingRun run(training, out, arguments, contents_of(graph)->train.checkpoint_minutes);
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
    run.report(fmt::format("Failed: {}", error.what()), false);
    if (std::filesystem::exists(out.checkpoint()))
      say("The last good checkpoint is {}.\n", out.checkpoint().string());
    throw;
  }
  const char* const ending =
      run.steps_done() < training.planned_steps() ? "Stopped as asked" : "Finished";
  run.report(run.is_unfinished() ? "Stopped by a signal" : ending, !run.is_unfinished());
  say("Losses      {}\nReport      {}\n", out.metrics().string(), out.report().string());
  if (contents_of(graph)->model.file && !arguments.no_save)
    say("To write the weights back into the ONNX model, see \"ooc-run export --help\".\n");
  if (arguments.trace) write_traces(*arguments.trace, training.usual_plan(), run.traces());
  if (arguments.json) {
    const std::optional<double> median = median_step_seconds(run.step_seconds());
    const std::optional<Validation>& validation = training.progress().validation;
    const Figures figures{{"steps", run.steps_done()},
                          {"step_seconds", median ? Figure(*median) : nullptr},
                          {"stall_seconds", run.stall_seconds()},
                          {"validation", validation ? Figure(*validation) : nullptr}};
    fmt::print("{}\n", summary_json(training.summary(), figures));
  }
  return run.is_unfinished() ? kSignalStatusBase + platform::stop_signal() : 0;
}

}  // namespace ooc::cli
