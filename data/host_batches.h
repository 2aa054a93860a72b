// Batches between the caller's memory, in PyTorch's order, and a home, a band at a time.
#pragma once

#include "data/bands.h"
#include "ooc/session.h"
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

/// The values must outlive the result.
template <class T>
BatchReader reader_of(std::span<const T> values) {
  return {std::ssize(values), [values](std::int64_t first, std::span<float> part) {
            std::ranges::transform(values.subspan(first, part.size()), part.begin(),
                                   [](T value) { return static_cast<float>(value); });
          }};
}

/// Writes the samples of `share`. `check(sample, band)` first sees each band of all, and may throw.
template <class Check>
void write_batch(const Engine& engine, const Home& home, int slot, Shape sample, Range share,
                 const BatchReader& values, const Check& check) {
  constexpr std::int64_t kRun = 1024;
  std::array<float, kRun> run{};
  for (std::int64_t start = 0; start < values.count; start += sample.elements()) {
    for_each_band(
        sample, band_of(sample), [&](const Box& box, std::int64_t first, std::span<float> band) {
          const bool is_in_order = sample.c == 1 || sample.pixels() == 1;
          if (is_in_order) values.read(start + first, band);
          for (std::int64_t pixel = 0; !is_in_order && pixel < box.shape().pixels();
               pixel += kRun) {
            const std::span part =
                std::span(run).first(std::min(kRun, box.shape().pixels() - pixel));
            for (int c = 0; c < sample.c; ++c) {
              values.read(start + c * sample.pixels() + first / sample.c + pixel, part);
              for (std::size_t index = 0; index < part.size(); ++index)
                band[(pixel + index) * sample.c + c] = part[index];
            }
          }
          const auto index = static_cast<int>(start / sample.elements());
          check(index, band);
          if (share.contains(index))
            engine.write({home, (index - share.begin) * sample.elements() + first, slot}, band);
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
