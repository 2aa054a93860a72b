#include "ooc/trainer.h"

#include "train/training.h"

namespace ooc {

struct Trainer::Parts {
  Parts(const Graph& graph, const Options& given)
      : folder(given.out ? std::make_optional<RunFolder>(given) : std::nullopt),
        options(folder ? folder->resuming(given) : given),
        training(Job(graph, options), options) {
    if (folder) record.emplace(*folder, training, *contents_of(graph), options);
  }

  std::optional<RunFolder> folder;
  Options options;
  Training training;
  std::optional<RunRecord> record;
};

Trainer::Trainer(const Graph& graph, const Options& options)
    : parts_(std::make_unique<Parts>(graph, options)) {}
Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

const PlanSummary& Trainer::summary() const { return parts_->training.summary(); }
std::int64_t Trainer::planned_steps() const { return parts_->training.planned_steps(); }
std::int64_t Trainer::steps_done() const { return parts_->training.steps_done(); }

StepResult Trainer::step() {
  const StepResult result = parts_->training.step();
  if (auto& record = parts_->record) {
    record->add(result);
    record->keep_up(result.validation.has_value());
  }
  return result;
}

void Trainer::finish() {
  if (auto& record = parts_->record) {
    record->save();
    record->report(steps_done() < planned_steps() ? "Stopped as asked" : "Finished", true);
  }
}

void Trainer::save_weights(const std::filesystem::path& path) {
  parts_->training.state().save_weights(path);
}
void Trainer::save_checkpoint(const std::filesystem::path& path) {
  parts_->training.save_checkpoint(path);
}

}  // namespace ooc
