// From the values that a column gives to those that the layers read.
#pragma once

#include <span>
#include <vector>

#include "model/model.h"

namespace ooc {

/// Of one channel of one sample.
struct Moments {
  float mean = 0;
  float deviation = 1;
};

/// Measures the moments of each channel, after the input's clipping.
class MomentSums {
 public:
  explicit MomentSums(const InputSpec& input) : clip_(input.clip), channels_(input.shape(1).c) {}

  /// Takes values from the sample's element `first` on.
  void add(std::int64_t first, std::span<const float> values);
  /// A constant channel gets the deviation 1.
  [[nodiscard]] std::vector<Moments> result() const;

 private:
  /// Of the distances from the first value, so that a large mean costs the deviation no digits.
  struct Sums {
    double origin = 0;
    double count = 0;
    double sum = 0;
    double squares = 0;
  };

  std::optional<std::array<float, 2>> clip_;
  std::vector<Sums> channels_;
};

/// Clips, standardizes by the sample's `own` moments if there are any, and then applies the input's
/// mean and deviation if it `is_normalized`.
void normalize(const InputSpec& input, std::span<const Moments> own, bool is_normalized,
               std::int64_t first, std::span<float> values);

/// From normalized values back to levels from 0 to 255.
void restore_byte_levels(const InputSpec& input, std::int64_t first, std::span<float> values);

}  // namespace ooc
