#include "model/weight_sources.h"

#include <algorithm>
#include <bit>
#include <vector>

namespace ooc {

namespace {

/// Reads from `first` on, in the order of taps and then channels.
template <class T>
void read_filters(const WeightSource& source, std::size_t taps, std::size_t channels,
                  std::size_t first, std::span<T> values) {
  std::vector<std::array<std::byte, sizeof(T)>> filter(taps * channels);  // Of one output channel.
  for (std::size_t done = 0; done < values.size();) {
    const std::size_t inside = (first + done) % filter.size();
    if (done == 0 || inside == 0)
      source.read((first + done - inside) * sizeof(T), std::as_writable_bytes(std::span(filter)));
    const std::size_t tap = inside / channels;
    for (std::size_t channel = inside % channels; channel < channels && done < values.size();)
      values[done++] = std::bit_cast<T>(filter[channel++ * taps + tap]);
  }
}

}  // namespace

std::shared_ptr<const WeightSource> in_stored_order(std::shared_ptr<const WeightSource> source,
                                                    const Shape& shape) {
  const auto taps = static_cast<std::size_t>(shape.pixels() / shape.n);
  const auto channels = static_cast<std::size_t>(shape.c);
  if (taps == 1 || channels == 1 || !source->read) return source;
  const ElementType type = source->type;
  const auto read = [=, source = std::move(source)](Bytes offset, std::span<std::byte> bytes) {
    with_element_type(type, [&]<class T>(T /*zero*/) {
      read_filters(*source, taps, channels, offset / sizeof(T),
                   std::span(reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)));
    });
  };
  return std::make_shared<WeightSource>(WeightSource{type, read});
}

Transfer floats_of(std::shared_ptr<const WeightSource> source) {
  return [source = std::move(source)](std::int64_t first, std::span<float> values) {
    with_element_type(source->type, [&]<class T>(T /*zero*/) {
      std::array<T, 64 * kKiB / sizeof(T)> buffer;
      for (std::size_t done = 0; done < values.size(); done += buffer.size()) {
        const auto part = std::span(buffer).first(std::min(buffer.size(), values.size() - done));
        source->read((first + done) * sizeof(T), std::as_writable_bytes(part));
        std::ranges::transform(part, &values[done], [](T x) { return static_cast<float>(x); });
      }
    });
  };
}

}  // namespace ooc
