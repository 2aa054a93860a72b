#include "data/normalization.h"

#include <algorithm>
#include <cmath>

namespace ooc {
namespace {

/// Calls visit(value, what `prepare(its channel)` gave).
template <class T, class Prepare, class Visit>
void for_each_by_channel(std::int64_t channels, std::int64_t first, std::span<T> values,
                         const Prepare& prepare, const Visit& visit) {
  for (std::int64_t start = 0; start < std::min(channels, std::ssize(values)); ++start) {
    auto&& prepared = prepare(static_cast<int>((first + start) % channels));
    for (std::int64_t index = start; index < std::ssize(values); index += channels)
      visit(values[index], prepared);
  }
}

Moments given_moments(const InputSpec& input, int channel) {
  return {input.mean_of(channel), input.deviation_of(channel)};
}

}  // namespace

void MomentSums::add(std::int64_t first, std::span<const float> values) {
  for_each_by_channel(
      std::ssize(channels_), first, values, [&](int c) -> Sums& { return channels_[c]; },
      [&](float value, Sums& sums) {
        if (clip_) value = std::clamp(value, clip_->front(), clip_->back());
        if (sums.count++ == 0) sums.origin = value;
        sums.sum += value - sums.origin;
        sums.squares += (value - sums.origin) * (value - sums.origin);
      });
}

std::vector<Moments> MomentSums::result() const {
  std::vector<Moments> moments;
  for (const Sums& sums : channels_) {
    const double shift = sums.sum / sums.count;
    const auto deviation =
        static_cast<float>(std::sqrt(std::max(sums.squares / sums.count - shift * shift, 0.0)));
    moments.push_back(
        {static_cast<float>(sums.origin + shift), std::isnormal(deviation) ? deviation : 1});
  }
  return moments;
}

void normalize(const InputSpec& input, std::span<const Moments> own, bool is_normalized,
               std::int64_t first, std::span<float> values) {
  const int channels = input.shape(1).c;
  const auto apply = [](float& value, Moments moments) {
    value = (value - moments.mean) / moments.deviation;
  };
  if (const auto& clip = input.clip) {
    for (float& value : values) value = std::clamp(value, clip->front(), clip->back());
  }
  if (!own.empty())
    for_each_by_channel(
        channels, first, values, [&](int c) { return own[c]; }, apply);
  if (is_normalized && (input.mean != InputSpec{}.mean || input.deviation != InputSpec{}.deviation))
    for_each_by_channel(
        channels, first, values, [&](int c) { return given_moments(input, c); }, apply);
}

void restore_byte_levels(const InputSpec& input, std::int64_t first, std::span<float> values) {
  for_each_by_channel(
      input.shape(1).c, first, values, [&](int c) { return given_moments(input, c); },
      [](float& value, Moments moments) {
        value =
            std::clamp(std::rint((value * moments.deviation + moments.mean) * 255), 0.0F, 255.0F);
      });
}

}  // namespace ooc
