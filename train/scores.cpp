#include "train/scores.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ooc {

Scores::Scores(OutputMeaning meaning, int channels, bool reconstructs)
    : meaning_(std::move(meaning)), channels_(channels), classes_(meaning_.target.classes) {
  if (classes_.empty() && meaning_.form != OutputMeaning::Form::values && !reconstructs)
    classes_.resize(2);
}

void Scores::count(int predicted, int wanted) {
  ++counted_;
  ++classes_[wanted].either;
  ++classes_[wanted].wanted;
  ++(predicted == wanted ? classes_[wanted].right : classes_[predicted].either);
}

void Scores::add_labels(std::span<const float> predictions, std::span<const float> labels) {
  for (std::size_t pixel = 0; pixel < labels.size(); ++pixel) {
    const auto wanted = static_cast<int>(labels[pixel]);
    if (wanted < 0 || wanted >= channels_ || wanted == meaning_.ignored_label) continue;
    const std::span scores = predictions.subspan(pixel * channels_, channels_);
    count(static_cast<int>(std::ranges::max_element(scores) - scores.begin()), wanted);
  }
}

void Scores::add(std::span<const float> predictions, std::span<const float> targets) {
  if (meaning_.target.is_labels()) return add_labels(predictions, targets);
  const bool are_logits = meaning_.form == OutputMeaning::Form::logits;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (!classes_.empty()) {
      count(static_cast<int>(predictions[i] > (are_logits ? 0 : 0.5)),
            static_cast<int>(targets[i] > 0.5));
      continue;
    }
    const double value = are_logits ? 1 / (1 + std::exp(-double{predictions[i]})) : predictions[i];
    const double error =
        (value - targets[i]) * meaning_.target.deviation_of(static_cast<int>(i % channels_));
    squared_error_ += error * error;
    ++counted_;
  }
}

void Scores::add_up(const std::function<void(std::span<double>)>& sum) {
  std::vector counts{&counted_};
  for (ClassCounts& one : classes_)
    counts.insert(counts.end(), {&one.right, &one.either, &one.wanted});
  std::vector totals{squared_error_};
  for (const std::int64_t* count : counts) totals.push_back(static_cast<double>(*count));
  sum(totals);
  squared_error_ = totals.front();
  for (std::size_t index = 0; index < counts.size(); ++index)
    *counts[index] = std::llround(totals[index + 1]);
}

ScoreSheet Scores::result(double loss) const {
  ScoreSheet sheet{{loss}};
  if (counted_ == 0) return sheet;
  const auto counted = static_cast<double>(counted_);
  if (classes_.empty()) {
    sheet.overall.psnr = -10 * std::log10(squared_error_ / counted);
    return sheet;
  }
  double all_right = 0;
  double overlaps = 0;
  for (int label = 0; label < std::ssize(classes_); ++label) {
    const ClassCounts& counts = classes_[label];
    if (counts.either == 0) continue;
    const auto right = static_cast<double>(counts.right);
    const auto either = static_cast<double>(counts.either);
    sheet.classes.push_back({label, counts.wanted, right / either, 2 * right / (either + right)});
    all_right += right;
    overlaps += right / either;
  }
  sheet.overall.accuracy = all_right / counted;
  sheet.overall.mean_iou = overlaps / static_cast<double>(sheet.classes.size());
  return sheet;
}

}  // namespace ooc
