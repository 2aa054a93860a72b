#include "ooc/session.h"

#include <fmt/format.h>

#include "ooc/error.h"
#include "train/session_core.h"

namespace ooc {

Session::Session(const Graph& graph, const Options& options, const std::vector<StepSpec>& steps)
    : core_(std::make_unique<SessionCore>(
          *contents_of(graph), SessionJob(*contents_of(graph), options, steps), options)) {
  if (!core_->changes().sentences.empty()) notifier_of(options)(core_->changes().describe());
}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

const PlanSummary& Session::summary() const { return core_->summary; }

void Session::feed(const std::string& input, std::span<const float> values) {
  core_->feed(input, values);
}
void Session::feed(const std::string& input, std::span<const std::int64_t> values) {
  core_->feed(input, values);
}
void Session::feed(const std::string& input, std::span<const std::int32_t> values) {
  core_->feed(input, values);
}
void Session::feed(const std::string& input, std::span<const std::uint8_t> values) {
  core_->feed(input, values);
}
void Session::feed_gradient(const std::string& layer, std::span<const float> values) {
  core_->feed_gradient(layer, values);
}

double Session::step(const std::string& step) { return core_->step(core_->step_named(step)); }
bool Session::update(const std::string& step) { return core_->update(core_->step_named(step)); }
std::optional<double> Session::evaluate(const std::string& step) {
  return core_->evaluate(core_->step_named(step));
}
double Session::forward(const std::string& step) { return core_->forward(core_->step_named(step)); }
void Session::backward(const std::string& step) { core_->backward(core_->step_named(step)); }

HostTensor Session::output(const std::string& layer) { return core_->output(layer); }
HostTensor Session::gradient(const std::string& parameter, const std::string& step) {
  return core_->gradient(parameter, core_->step_named(step));
}

std::vector<std::string> Session::parameter_names() const {
  std::vector<std::string> names;
  for (const StateSpec& spec : core_->state().specs()) {
    if (spec.is_weight()) names.push_back(spec.name);
  }
  return names;
}
HostTensor Session::parameter(const std::string& name) {
  return core_->copy_of(core_->weight_named(name));
}
void Session::set_parameter(const std::string& name, std::span<const float> values) {
  core_->set_parameter(name, values);
}

double Session::learning_rate(const std::string& step) const {
  return core_->step_named(step).job.learning_rate;
}
void Session::set_learning_rate(double rate, const std::string& step) {
  if (!(rate >= 0 && rate <= kNonNegative.most))
    throw InputError(fmt::format("the learning rate must be finite and at least 0, not {}.", rate));
  core_->step_named(step).job.learning_rate = rate;
}
std::int64_t Session::steps_done(const std::string& step) const {
  return core_->step_named(step).steps;
}

void Session::save_weights(const std::filesystem::path& path) { core_->state().save_weights(path); }
void Session::load_weights(const std::filesystem::path& path) {
  core_->load_weights(path, /*partly=*/false);
}
WeightsReport Session::load_matching_weights(const std::filesystem::path& path) {
  return core_->load_weights(path, /*partly=*/true);
}
void Session::save_checkpoint(const std::filesystem::path& path) { core_->save_checkpoint(path); }

}  // namespace ooc
