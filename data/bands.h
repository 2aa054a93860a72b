// A sample moves between a file and its home in bands, so that it never has to fit in memory.
#pragma once

#include <span>
#include <vector>

#include "model/model.h"

namespace ooc {

/// Whole rows of one plane, at least `least_rows` of them, or for a single pixel a run of its
/// channels.
constexpr Shape band_of(Shape sample, int least_rows = 1) {
  constexpr std::int64_t kElements = 256 * kKiB;
  if (sample.pixels() == 1) return sample.with_channels(std::min<int>(sample.c, kElements));
  const auto rows = static_cast<int>(kElements / sample.w / sample.c);
  return {1, std::min(std::max(rows, least_rows), sample.h), sample.w, sample.c};
}

inline Bytes largest_band_bytes(std::span<const InputSpec> inputs) {
  Bytes most = 0;
  for (const InputSpec& input : inputs) most = std::max(most, band_of(input.shape(1)).bytes());
  return most;
}

/// Calls visit(box, its first element in the sample, a buffer of its size) for each band.
template <class Visit>
void for_each_band(Shape sample, Shape band, const Visit& visit) {
  std::vector<float> buffer(band.elements());
  std::int64_t first = 0;
  const Shape counts{1,       ceil_div(sample.h, band.h), 1, ceil_div(sample.c, band.c), sample.d,
                     sample.v};
  for_each_position(Box::of(counts), [&](Point corner) {
    corner.h *= band.h;
    corner.c *= band.c;
    const Box box = Box::of(band).shifted(corner).within(Box::of(sample));
    visit(box, first, std::span(buffer).first(box.shape().elements()));
    first += box.shape().elements();
  });
}

}  // namespace ooc
