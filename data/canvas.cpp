#include "data/canvas.h"

namespace ooc {

Canvas::Canvas(Shape sample, const std::filesystem::path& folder)
    : strides_(Strides::dense(sample)), values_(working_bytes(sample) / sizeof(float)) {
  if (std::ssize(values_) < sample.elements())
    file_.emplace(platform::File::create_nameless(folder));
}

Bytes Canvas::working_bytes(Shape sample) {
  constexpr Bytes kMostHeldBytes = 32 * kMiB;
  return sample.bytes() <= kMostHeldBytes ? sample.bytes()
                                          : std::max(4 * kMiB, Shape{1, 3, 3, sample.c, 3}.bytes());
}

void Canvas::write(std::int64_t first, std::span<const float> values) {
  if (file_) return file_->write(first * sizeof(float), std::as_bytes(values));
  std::ranges::copy(values, values_.begin() + first);
}

std::optional<Canvas::View> Canvas::view(const Box& box) {
  if (!file_) return View{&values_[strides_.offset(box.corner())], strides_};
  if (box.shape().elements() > std::ssize(values_)) return {};
  const Strides strides = Strides::dense(box.shape());
  std::span<float> unfilled = values_;
  for_each_position({box.n, box.h, {box.w.begin, box.w.begin + 1}, {0, 1}, box.d},
                    [&](Point start) {
                      file_->read(strides_.offset(start) * sizeof(float),
                                  std::as_writable_bytes(unfilled.first(strides.h)));
                      unfilled = unfilled.subspan(strides.h);
                    });
  return View{values_.data(), strides};
}

}  // namespace ooc
