// Whether the stored samples fit their inputs and each other, and which part of each is read.
#pragma once

#include "data/column.h"

namespace ooc {

/// Such as "35 wide, 50 high and 35 deep".
std::string describe_size(Extent size, bool is_volume);

class SampleSizes {
 public:
  /// Both must outlive the object. Throws InputError for a sample that does not fit.
  SampleSizes(const std::vector<std::unique_ptr<Column>>& columns, const SampleSpec& spec);

  /// It is smaller than the input where that is to be padded.
  [[nodiscard]] Box window(std::int64_t sample, std::size_t input, Crop crop) const;

 private:
  void check_against_input(std::int64_t sample, std::size_t input) const;
  void check_against_partner(std::int64_t sample, std::size_t input) const;
  [[noreturn]] void fail(std::int64_t sample, std::size_t input, const std::string& rest) const;

  const std::vector<std::unique_ptr<Column>>& columns_;
  const SampleSpec& spec_;
  std::vector<std::size_t> spatial_;  // The inputs that are images or volumes.
  Extent cells_{0, 0, 0};  // The finest grid that they share. A crop moves by whole cells.
};

}  // namespace ooc
