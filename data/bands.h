// A sample moves between a file and its home in bands, so that it never has to fit in memory.
#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "model/model.h"

namespace ooc {

/// Takes consecutive values of a sample, from its element `first` on, and may change them. In an
/// image of more than one pixel, they are whole rows of one plane.
using BandSink = std::function<void(std::int64_t first, std::span<float> values)>;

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

/// Gathers the rows of a sample, through all its planes, into bands.
class RowGatherer {
 public:
  /// The sink must outlive the object.
  RowGatherer(Shape sample, const BandSink& sink)
      : strides_(Strides::dense(sample)), sink_(sink), buffer_(band_of(sample).h * strides_.h) {}

  /// The most memory that one takes for a sample of up to this size.
  static constexpr Bytes working_bytes(Shape sample) {
    const Shape plane{1, sample.h, sample.w, sample.c};
    return std::min(plane.bytes(), std::max(kMiB, plane.with(Axis::h, 1).bytes()));
  }

  /// Calls fill(the next row).
  template <class Fill>
  void add(const Fill& fill) {
    fill(std::span(buffer_).subspan(held_, strides_.h));
    held_ += strides_.h;
    if (held_ < std::ssize(buffer_) && (sent_ + held_) % strides_.d != 0) return;
    sink_(sent_, std::span(buffer_).first(held_));
    sent_ += std::exchange(held_, 0);
  }

  [[nodiscard]] std::int64_t rows_added() const { return (sent_ + held_) / strides_.h; }

 private:
  Strides strides_;
  const BandSink& sink_;
  std::vector<float> buffer_;
  std::int64_t sent_ = 0;
  std::int64_t held_ = 0;
};

}  // namespace ooc
