// The part of SessionCore that moves between batch sizes and input shapes.
#include "train/session_core.h"

namespace ooc {

void SessionCore::switch_to(const GraphFile& file, Options options, std::vector<StepSpec> specs,
                            int batch_size, bool trains) {
  if (job_->serves(file.model, batch_size, trains)) return;
  for (SessionJob& job : jobs_) {
    if (job.serves(file.model, batch_size, trains)) return activate(job, false);
  }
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
  const EarlierPlans earlier{first.summary, first.rates, *lasting_homes_, jobs_.front().state};
  SessionJob& job = jobs_.emplace_back(file, options, specs, &earlier, trains);
  try {
    activate(job, true);
  } catch (const Error&) {
    if (job_ != &job) jobs_.pop_back();
    fed_ = next_ = {};
    state_.replace_internal(job_->state);  // The attempt may have moved what lies past the state.
    throw;
  }
}

void SessionCore::activate(SessionJob& job, bool is_first_use) {
  engine_.swap_plans(job.planned.plans, is_first_use);
  std::swap(job.planned.plans, job_->planned.plans);
  job_ = &job;
  fed_ = next_ = {};
  returned_.clear();
  state_.replace_internal(job.state);
  index_job();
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
