#include "ooc/session.h"

#include "data/host_batches.h"
#include "train/caller_loop.h"

namespace ooc {

Session::Session(const Graph& graph, const Options& options, const std::vector<StepSpec>& steps)
    : loop_(std::make_unique<CallerLoop>(*contents_of(graph), options, steps)) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

const PlanSummary& Session::summary() const { return loop_->core().summary(); }

void Session::feed(const std::string& input, std::span<const float> values) {
  loop_->core().feed(input, reader_of(values));
}
void Session::feed(const std::string& input, std::span<const std::int64_t> values) {
  loop_->core().feed(input, reader_of(values));
}
void Session::feed(const std::string& input, std::span<const std::int32_t> values) {
  loop_->core().feed(input, reader_of(values));
}
void Session::feed(const std::string& input, std::span<const std::uint8_t> values) {
  loop_->core().feed(input, reader_of(values));
}
void Session::feed(const std::string& input, const BatchReader& values) {
  loop_->core().feed(input, values);
}
void Session::feed_next(const std::string& input, const BatchReader& values) {
  loop_->core().feed_next(input, values);
}
void Session::feed_next(const std::string& input, std::span<const float> values) {
  loop_->core().feed_next(input, reader_of(values));
}
void Session::feed_next(const std::string& input, std::span<const std::int64_t> values) {
  loop_->core().feed_next(input, reader_of(values));
}
bool Session::take_next() { return loop_->core().take_next(); }
void Session::switch_to(const Graph& graph, int batch_size, bool trains) {
  loop_->switch_to(*contents_of(graph), batch_size, trains);
}
void Session::feed_gradient(const std::string& layer, std::span<const float> values) {
  loop_->core().feed_gradient(layer, values);
}

double Session::step(const std::string& step) {
  return loop_->step(loop_->core().step_named(step));
}
bool Session::update(const std::string& step) {
  return loop_->update(loop_->core().step_named(step));
}
std::optional<double> Session::evaluate(const std::string& step) {
  return loop_->core().evaluate(loop_->core().step_named(step));
}
double Session::forward(const std::string& step) {
  return loop_->forward(loop_->core().step_named(step));
}
void Session::backward(const std::string& step) { loop_->backward(loop_->core().step_named(step)); }
void Session::report_loss(double loss) { loop_->report_loss(loss); }

HostTensor Session::output(const std::string& layer) { return loop_->core().output(layer); }
HostTensor Session::gradient(const std::string& parameter, const std::string& step) {
  return loop_->core().gradient(parameter, loop_->core().step_named(step));
}

std::vector<std::string> Session::parameter_names() const {
  std::vector<std::string> names;
  for (const StateSpec& spec : loop_->core().state().specs()) {
    if (spec.is_weight()) names.push_back(spec.name);
  }
  return names;
}
HostTensor Session::parameter(const std::string& name) {
  return loop_->core().copy_of(loop_->core().weight_named(name));
}
void Session::set_parameter(const std::string& name, std::span<const float> values) {
  loop_->core().set_parameter(name, values);
}

double Session::learning_rate(const std::string& step) const {
  return learning_rates(step).front();
}
std::vector<double> Session::learning_rates(const std::string& step) const {
  return loop_->core().step_named(step).rates;
}
void Session::set_learning_rate(double rate, const std::string& step) {
  const std::optional<RateSchedule>& schedule = loop_->core().step_named(step).job->schedule;
  set_learning_rates(schedule ? schedule->in_proportion_to(rate) : std::vector{rate}, step);
}
void Session::set_learning_rates(const std::vector<double>& rates, const std::string& step) {
  loop_->set_rates(loop_->core().step_named(step), rates);
}
void Session::follow_schedule(std::int64_t epochs, std::int64_t steps) {
  loop_->follow_schedule({steps, epochs});
}
bool Session::end_epoch(std::optional<double> validation_loss) {
  return loop_->end_epoch(validation_loss);
}
std::int64_t Session::epochs_done() const { return loop_->epochs_done(); }
void Session::finish() { loop_->finish(); }
std::int64_t Session::steps_done(const std::string& step) const {
  return loop_->core().step_named(step).steps;
}

void Session::save_weights(const std::filesystem::path& path) {
  loop_->core().state().save_weights(path);
}
void Session::load_weights(const std::filesystem::path& path) {
  loop_->core().load_weights(path, /*partly=*/false);
}
WeightsReport Session::load_matching_weights(const std::filesystem::path& path) {
  return loop_->core().load_weights(path, /*partly=*/true);
}
void Session::save_checkpoint(const std::filesystem::path& path) { loop_->save_checkpoint(path); }

}  // namespace ooc
