#include "storage/subsets.h"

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
        answers_for_whole_(answers_for_whole) {
    std::ranges::sort(samples_);
  }

  [[nodiscard]] std::int64_t size() const override { return std::ssize(samples_); }
  [[nodiscard]] Bytes working_bytes() const override {
    return std::span(samples_).size_bytes() + (answers_for_whole_ ? whole_->working_bytes() : 0);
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

}  // namespace

void shuffle(std::span<std::int64_t> samples, const Random& random) {
  for (std::size_t count = samples.size(); count > 1; --count) {
    std::swap(samples[count - 1], samples[random.bits(count) % count]);
  }
}

DataSplit hold_out(std::unique_ptr<Dataset> whole, double share) {
  std::vector<std::int64_t> samples(whole->size());
  std::iota(samples.begin(), samples.end(), 0);
  shuffle(samples, Random(0).fork("validation"));
  const auto held = std::clamp<std::int64_t>(
      std::llround(share * static_cast<double>(whole->size())), 1, whole->size() - 1);
  const std::shared_ptr<Dataset> shared = std::move(whole);
  return {std::make_unique<Subset>(shared, std::span(samples).subspan(held), true),
          std::make_unique<Subset>(shared, std::span(samples).first(held), false)};
}

}  // namespace ooc
