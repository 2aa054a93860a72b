// Batches between the caller's memory, in PyTorch's order, and a home, a band at a time.
#pragma once

#include "data/bands.h"
#include "runtime/engine.h"

namespace ooc {

/// Calls visit(position in the band, position in the sample with its channels first).
template <class Visit>
void for_each_element(Shape sample, const Box& band, const Visit& visit) {
  std::size_t position = 0;
  const std::int64_t first =
      Strides::dense(sample.with_channels(1)).offset(band.corner()) - band.c.begin;
  for (std::int64_t pixel = first; pixel < first + band.shape().pixels(); ++pixel) {
    for (int c = band.c.begin; c < band.c.end; ++c) visit(position++, c * sample.pixels() + pixel);
  }
}

/// `check(sample, band)` sees each band before it is written, and may throw.
template <class T, class Check>
void write_batch(const Engine& engine, const Home& home, int slot, Shape sample,
                 std::span<const T> values, const Check& check) {
  for (std::int64_t start = 0; start < std::ssize(values); start += sample.elements()) {
    for_each_band(sample, band_of(sample),
                  [&](const Box& box, std::int64_t first, std::span<float> band) {
                    for_each_element(sample, box, [&](std::size_t ours, std::int64_t theirs) {
                      band[ours] = static_cast<float>(values[start + theirs]);
                    });
                    check(start / sample.elements(), band);
                    engine.write({home, start + first, slot}, band);
                  });
  }
}

inline void read_batch(const Engine& engine, const Home& home, int slot, Shape sample,
                       std::span<float> values) {
  for (std::int64_t start = 0; start < std::ssize(values); start += sample.elements()) {
    for_each_band(sample, band_of(sample),
                  [&](const Box& box, std::int64_t first, std::span<float> band) {
                    engine.read({home, start + first, slot}, band);
                    for_each_element(sample, box, [&](std::size_t ours, std::int64_t theirs) {
                      values[start + theirs] = band[ours];
                    });
                  });
  }
}

}  // namespace ooc
