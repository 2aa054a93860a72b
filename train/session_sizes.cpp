// The part of SessionCore that moves between batch sizes and input shapes.
#include "train/session_core.h"

namespace ooc {

void SessionCore::switch_to(const GraphFile& file, Options options, std::vector<StepSpec> specs,
                            int batch_size, bool trains) {
  if (job_->serves(file.model, batch_size, trains)) return;
  for (auto job = jobs_.begin(); job != jobs_.end(); ++job) {
    if (!job->serves(file.model, batch_size, trains)) continue;
    if (job != jobs_.begin()) jobs_.splice(jobs_.end(), jobs_, job);
    return activate(*job, false);
  }
  constexpr std::size_t kMostKept = 32;
  if (const auto oldest = std::next(jobs_.begin()); jobs_.size() >= kMostKept && &*oldest != job_)
    jobs_.erase(oldest);
  if (!lasting_homes_) {  // The engine still has the first plans.
    std::vector<std::string> names;
    for (const StateSpec& spec : state_.specs()) {
      if (spec.kind != StateSpec::Kind::internal) names.push_back(spec.name);
    }
    lasting_homes_ = engine_.homes().of_state(names);
  }
  options.batch_size = batch_size;
  options.on_notice = {};  // They would be those of the first plans.
  for (StepSpec& spec : specs) spec.other_batch_sizes = spec.evaluation_batch_sizes = {};
  const Planned& first = jobs_.front().planned;
  EarlierPlans earlier{first.summary, first.rates, *lasting_homes_, jobs_.front().state};
  earlier.division = engine_.division();
  for (const SessionJob& kept : jobs_) earlier.plan_bytes += kept.planned.summary.plan_bytes;
  SessionJob& job = jobs_.emplace_back(file, options, specs, &earlier, trains);
  try {
    activate(job, true);
  } catch (const Error&) {
    if (job_ != &job) jobs_.pop_back();
    throw;
  }
}

void SessionCore::activate(SessionJob& job, bool is_first_use) {
  // Also after a failure, which may have moved whatever lies past the state.
  const auto start_afresh = [&] {
    fed_ = next_ = {};
    returned_.clear();
    state_.replace_internal(job_->state);
    index_job();
  };
  try {
    engine_.swap_plans(job.planned.plans, is_first_use);
  } catch (const Error&) {
    start_afresh();
    throw;
  }
  std::swap(job.planned.plans, job_->planned.plans);
  job_ = &job;
  start_afresh();
}

void SessionCore::index_job() {
  for (const auto& [name, job] : job_->steps) {
    RunningStep& step = steps_[name];
    step.job = &job;
    step.is_paused = step.has_gradients = false;
  }
  weights_.clear();
  for (const StateSpec& spec : state_.specs()) {
    if (spec.is_weight()) weights_[spec.name] = &spec;
  }
}

}  // namespace ooc
