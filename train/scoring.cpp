#include "train/scoring.h"

#include <utility>

#include "data/bands.h"
#include "data/thumbnail.h"
#include "model/framing.h"
#include "train/step_results.h"

namespace ooc {

Scoring::Scoring(ScoringJob job, const Model& model, Dataset& samples, Engine& engine)
    : job_(std::move(job)),
      read_inputs_(without_targets(model).inputs),
      samples_(samples),
      inputs_(model.inputs),
      engine_(engine) {}

void Scoring::run(std::int64_t batches, const std::function<void(Batch)>& visit) {
  Loader loader(samples_, inputs_, {.batch_size = job_.plans.rbegin()->first, .shuffle = false},
                engine_);
  batches = std::min(batches, loader.batches_per_epoch());
  loader.end_after(batches);
  for (std::int64_t number = 0; number < batches; ++number) {
    const Batch batch = loader.take(number);
    // Where there is no plan for a short batch, only pictures are wanted, and a full one gives
    // them.
    engine_.run(job_.plans.lower_bound(batch.size)->second,
                {{.random_key = static_cast<std::uint64_t>(number)}, batch.slot});
    visit(batch);
  }
}

ScoreSheet Scoring::score(const std::function<void(std::int64_t)>& on_batch) {
  const InputSpec& target = job_.meaning.target;
  const Shape shape = job_.output.shape;
  Scores scores(job_.meaning, shape.c,
                std::ranges::count(read_inputs_, target.name, &InputSpec::name) > 0);
  // Labels have one value for all of a pixel's scores.
  const int scores_per_target = target.is_labels() ? shape.c : 1;
  const Shape band = target.is_labels() ? band_of(shape).with_channels(shape.c) : band_of(shape);
  std::vector<float> wanted(band.elements() / scores_per_target);
  double losses = 0;
  std::int64_t done = 0;
  run(samples_.size(), [&](Batch batch) {
    losses += batch.size * double{read_scalar(engine_, kLossOutput, batch.slot)};
    for (int row = 0; row < batch.share.size() && !target.name.empty(); ++row) {
      for_each_band(shape, band, [&](const Box&, std::int64_t first, std::span<float> predicted) {
        const std::int64_t element = row * shape.elements() + first;
        const std::span targets = std::span(wanted).first(predicted.size() / scores_per_target);
        engine_.read({engine_.homes().of(Role::output, kPredictionOutput), element, batch.slot},
                     predicted);
        engine_.read(
            {engine_.homes().of(Role::input, target.name), element / scores_per_target, batch.slot},
            targets);
        scores.add(predicted, targets);
      });
    }
    if (on_batch) on_batch(done += batch.size);
  });
  scores.add_up([&](std::span<double> totals) { engine_.processes().sum(totals); });
  return scores.result(losses / static_cast<double>(samples_.size()));
}

Preview Scoring::preview(int row, int slot) const {
  const auto thumbnail = [&](Role role, const std::string& name, Shape shape,
                             const OutputMeaning& meaning) {
    Thumbnail result(shape, meaning);
    for_each_band(
        shape, band_of(shape), [&](const Box&, std::int64_t first, std::span<float> values) {
          engine_.read({engine_.homes().of(role, name), row * shape.elements() + first, slot},
                       values);
          result.add(first, values);
        });
    return result;
  };
  const auto of_input = [&](InputSpec input) {
    if (engine_.homes().of(Role::input, input.name).type == ElementType::u8) {
      input.mean = {0};
      input.deviation = {1.0 / kWhite};
    }
    return thumbnail(Role::input, input.name, input.shape(1), {input});
  };
  const Thumbnail target = of_input(job_.meaning.target);
  const Thumbnail prediction =
      thumbnail(Role::output, kPredictionOutput, job_.output.shape, job_.meaning);
  const auto picture = std::ranges::find_if(read_inputs_, &InputSpec::is_spatial);
  if (picture == read_inputs_.end()) return {{}, target.image(), prediction.image()};
  const Image input = of_input(*picture).image();
  return {input, target.over(input), prediction.over(input)};
}

std::vector<Preview> Scoring::previews(std::int64_t batches) {
  constexpr int kMostPreviews = 4;
  std::vector<Preview> previews;
  if (!job_.meaning.target.is_spatial()) return previews;
  run(std::min<std::int64_t>(batches, ceil_div(kMostPreviews, job_.plans.rbegin()->first)),
      [&](Batch batch) {
        for (int row = 0; row < batch.share.size() && previews.size() < kMostPreviews; ++row)
          previews.push_back(preview(row, batch.slot));
      });
  return previews;
}

}  // namespace ooc
