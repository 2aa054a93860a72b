#include "model/weight_sources.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace ooc {

std::shared_ptr<const WeightSource> in_stored_order(std::shared_ptr<const WeightSource> source,
                                                    const Shape& shape) {
  const auto taps = static_cast<Bytes>(shape.pixels() / shape.n);
  const auto channels = static_cast<Bytes>(shape.c);
  if (taps == 1 || channels == 1) return source;
  const ElementType type = source->type;
  const auto read = [=, source = std::move(source)](Bytes offset, std::span<std::byte> bytes) {
    const Bytes width = element_bytes(type);
    std::vector<std::byte> filter(taps * channels * width);  // Of one output channel.
    for (Bytes done = 0; done < bytes.size(); done += width) {
      const Bytes inside = (offset + done) % filter.size();
      if (done == 0 || inside == 0) source->read(offset + done - inside, filter);
      const Bytes element = inside / width;
      std::memcpy(&bytes[done], &filter[(element % channels * taps + element / channels) * width],
                  width);
    }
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
