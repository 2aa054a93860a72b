#include "train/run_record.h"

#include <fmt/format.h>

#include "base/text.h"
#include "report/report.h"

namespace ooc {
namespace {

double minutes_since(std::chrono::steady_clock::time_point time) {
  using Minutes = std::chrono::duration<double, std::chrono::minutes::period>;
  return Minutes(std::chrono::steady_clock::now() - time).count();
}

}  // namespace

RunRecord::RunRecord(const RunFolder& folder, RecordedLoop& loop, const GraphFile& graph,
                     const Options& options, bool saves)
    : folder_(folder),
      loop_(loop),
      title_(graph.model.source),
      notify_(notifier_of(options)),
      saves_(saves),
      checkpoint_minutes_(saves ? graph.train.checkpoint_minutes : 0),
      processes_(loop.core().engine().processes()) {
  processes_.in_leader([&] {
    folder.make_room(loop.worth_keeping(folder));
    metrics_.emplace(folder.metrics(), loop.steps_done(), loop.validates());
    if (saves) warn_of_little_room();
  });
}

void RunRecord::add(const StepResult& result) {
  processes_.in_leader([&] { metrics_->add(result); });
  if (result.is_best) save_best();  // Before any checkpoint that counts them as the best.
}

void RunRecord::amend(const StepResult& result) {
  processes_.in_leader([&] { metrics_->amend(result); });
}

void RunRecord::save_best() {
  if (saves_) loop_.core().state().save_weights(folder_.best());
}

void RunRecord::keep_up(bool renews_previews) {
  constexpr double kReportMinutes = 2;
  const auto is_due = [&](bool by_own_clock) {
    return processes_.gather_values(static_cast<int>(by_own_clock)).front() != 0;
  };
  if (is_due(saves_checkpoints() && minutes_since(checkpointed_) >= checkpoint_minutes_))
    save_checkpoint_or_weights();
  if (is_due(minutes_since(reported_) >= kReportMinutes)) report("Running", renews_previews);
}

void RunRecord::save() {
  if (saves_checkpoints()) save_checkpoint_or_weights();
  if (saves_) loop_.core().state().save_weights(folder_.weights());
}

void RunRecord::report(const std::string& status, bool renews_previews) {
  try {
    if (renews_previews) previews_ = loop_.previews();
    if (!processes_.is_leader()) return;
    const SessionCore& core = loop_.core();
    const Plan& plan = core.engine().plan(0);
    const report::Report content{
        title_,
        status,
        core.summary(),
        loop_.last_step(),
        folder_.metrics(),
        previews_,
        loop_.validates(),
        report::timeline_svg(plan, report::traces_of(plan, core.rates(), measured_timeline))};
    platform::replace_file(folder_.report(), report::report_html(content));
  } catch (const Error& error) {
    notify_("Warning: the report was not written: " + with_hints(error));
  }
  reported_ = Clock::now();
}

void RunRecord::save_checkpoint_or_weights() {
  try {
    processes_.in_leader([&] { metrics_->sync(); });
    loop_.save_checkpoint(folder_.checkpoint());
  } catch (const RunError&) {
    loop_.core().state().save_weights(folder_.weights());  // They are smaller, and may still fit.
    notify_("Weights     " + folder_.weights().string());
    throw;
  }
  checkpointed_ = Clock::now();
}

// A file and its replacement lie side by side for a moment.
void RunRecord::warn_of_little_room() const {
  Bytes weights = 0;
  Bytes checkpoint = 0;
  for (const StateSpec& spec : loop_.core().state().specs()) {
    if (spec.is_weight()) weights += spec.shape.bytes();
    if ((spec.is_weight() || spec.is_optimizers(false)) && saves_checkpoints())
      checkpoint += spec.shape.bytes();
  }
  const Bytes needed =
      (folder_.resumed() ? 1 : 2) * checkpoint + (loop_.validates() ? 2 : 1) * weights;
  if (const Bytes free = free_disk_bytes(folder_.weights()); free < needed) {
    notify_(fmt::format(
        "Warning: saving takes up to {}, but the output folder's disk has only {} free.",
        describe_bytes(needed), describe_bytes(free)));
  }
}

}  // namespace ooc
