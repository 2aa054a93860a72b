#include "data/subsets.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace ooc {
namespace {

class Subset final : public Dataset {
 public:
  /// One part answers for the whole's memory and preparation.
  Subset(std::shared_ptr<Dataset> whole, std::span<const std::int64_t> samples,
         bool answers_for_whole)
      : whole_(std::move(whole)),
        samples_(samples.begin(), samples.end()),
        answers_for_whole_(answers_for_whole) {}

  [[nodiscard]] std::int64_t size() const override { return std::ssize(samples_); }
  [[nodiscard]] std::string name_of(std::int64_t sample) const override {
    return whole_->name_of(samples_[sample]);
  }
  [[nodiscard]] std::string file_of(std::int64_t sample, std::size_t input) const override {
    return whole_->file_of(samples_[sample], input);
  }
  [[nodiscard]] Bytes working_bytes() const override {
    return std::span(samples_).size_bytes() + (answers_for_whole_ ? whole_->working_bytes() : 0);
  }
  [[nodiscard]] bool has_byte_levels(std::size_t input) const override {
    return whole_->has_byte_levels(input);
  }
  void prepare(MaskReadings& readings, const Notify& notify) override {
    if (answers_for_whole_) whole_->prepare(readings, notify);
  }
  void read(std::int64_t sample, std::size_t input, Crop crop, const BandSink& sink) override {
    whole_->read(samples_[sample], input, crop, sink);
  }

 private:
  std::shared_ptr<Dataset> whole_;
  std::vector<std::int64_t> samples_;
  bool answers_for_whole_;
};

/// Checkpoints depend on this function, so it can never change.
double key_of(const Dataset& whole, std::int64_t sample) {
  const std::uint64_t bits = Random(0).fork("validation").fork(whole.name_of(sample)).bits(0);
  return static_cast<double>(bits >> 11U) * 0x1p-53;
}

}  // namespace

void shuffle(std::span<std::int64_t> samples, const Random& random) {
  for (std::size_t count = samples.size(); count > 1; --count) {
    std::swap(samples[count - 1], samples[random.bits(count) % count]);
  }
}

HoldOutRule HoldOutRule::by_name(const Dataset& whole, double share) {
  std::vector<double> keys(whole.size());
  for (std::int64_t sample = 0; sample < whole.size(); ++sample)
    keys[sample] = key_of(whole, sample);
  const auto first_trained = keys.begin() + count(whole.size(), share);
  std::ranges::nth_element(keys, first_trained);
  constexpr std::int64_t kMostListed = 200'000;
  if (first_trained - keys.begin() > kMostListed) return {share, *first_trained};
  keys.erase(first_trained, keys.end());
  std::ranges::sort(keys);
  return {share, 0, std::move(keys)};
}

std::int64_t HoldOutRule::count(std::int64_t samples, double share) {
  return std::clamp<std::int64_t>(std::llround(share * static_cast<double>(samples)), 1,
                                  samples - 1);
}

HoldOutRule HoldOutRule::by_position(const Dataset& whole, double share) {
  std::vector<std::int64_t> samples(whole.size());
  std::iota(samples.begin(), samples.end(), 0);
  shuffle(samples, Random(0).fork("validation"));
  HoldOutRule rule{share};
  for (const std::int64_t sample : std::span(samples).first(count(whole.size(), share))) {
    rule.keys.push_back(key_of(whole, sample));
  }
  std::ranges::sort(rule.keys);
  return rule;
}

bool HoldOutRule::holds(double key) const {
  return key < bound || std::ranges::binary_search(keys, key);
}

DataSplit hold_out(std::unique_ptr<Dataset> whole, HoldOutRule rule) {
  std::vector<std::int64_t> trained;
  std::vector<std::int64_t> held;
  for (std::int64_t sample = 0; sample < whole->size(); ++sample) {
    (rule.holds(key_of(*whole, sample)) ? held : trained).push_back(sample);
  }
  const std::shared_ptr<Dataset> shared = std::move(whole);
  DataSplit split{.rule = std::move(rule)};
  if (!trained.empty()) split.train = std::make_unique<Subset>(shared, trained, true);
  if (!held.empty()) split.validation = std::make_unique<Subset>(shared, held, false);
  return split;
}

}  // namespace ooc
