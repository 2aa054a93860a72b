// Synthetic data that can be learned: a road that runs to a horizon, under noise. Every input of a
// sample shows the same scene, whatever its shape.
#include <array>
#include <cmath>
#include <utility>

#include "base/random.h"
#include "data/bands.h"
#include "data/dataset.h"

namespace ooc {
namespace {

/// With fewer classes than this, the later surfaces count as class 0.
enum class Surface { verge, road, sky, marking };

class Scene {
 public:
  explicit Scene(const Random& random)
      : horizon_(0.3F + 0.25F * random.uniform(0)),
        heading_(random.uniform(1)),
        bend_(0.6F * (random.uniform(2) - 0.5F)),
        half_width_(0.3F + 0.3F * random.uniform(3)),
        light_(0.6F + 0.4F * random.uniform(4)) {}

  /// Both coordinates run from 0 to 1.
  [[nodiscard]] Surface surface_at(float down, float across) const {
    if (down < horizon_) return Surface::sky;
    const float nearness = (down - horizon_) / (1 - horizon_);
    const float vanishing_point = 0.25F + 0.5F * heading_;
    const float centre =
        std::lerp(vanishing_point, 0.5F, nearness) + bend_ * nearness * (1 - nearness);
    const float offset = std::abs(across - centre) / (half_width_ * nearness + 0.01F);
    if (offset > 1) return Surface::verge;
    const bool dash = std::fmod(4 * std::sqrt(nearness), 1.0F) < 0.5F;
    return offset < 0.05F && dash ? Surface::marking : Surface::road;
  }

  [[nodiscard]] float brightness(Surface surface, int channel) const {
    constexpr std::array<std::array<float, 3>, 4> kColors{
        {{0.3F, 0.45F, 0.25F}, {0.35F, 0.35F, 0.38F}, {0.5F, 0.62F, 0.75F}, {0.8F, 0.8F, 0.7F}}};
    return light_ * kColors[static_cast<std::size_t>(surface)][channel % 3];
  }

  /// The label of the whole scene: where the road heads.
  [[nodiscard]] int heading_class(int classes) const {
    return static_cast<int>(static_cast<double>(heading_) * classes);
  }

 private:
  float horizon_, heading_, bend_, half_width_, light_;
};

int class_of(Surface surface, int classes) {
  if (surface == Surface::marking && classes <= static_cast<int>(surface)) surface = Surface::road;
  return static_cast<int>(surface) < classes ? static_cast<int>(surface) : 0;
}

float centre(int index, int size) {
  return (static_cast<float>(index) + 0.5F) / static_cast<float>(size);
}

/// A vector of features is one row across the scene.
void draw(const Scene& scene, const InputSpec& spec, const Box& box, std::span<float> values) {
  const Shape shape = spec.shape(1);
  auto value = values.begin();
  if (spec.rank() == 1) {
    for (int c = box.c.begin; c < box.c.end; ++c) {
      *value++ = scene.brightness(scene.surface_at(0.7F, centre(c, shape.c)), 0);
    }
    return;
  }
  for (int h = box.h.begin; h < box.h.end; ++h) {
    for (int w = 0; w < shape.w; ++w) {
      const Surface surface = scene.surface_at(centre(h, shape.h), centre(w, shape.w));
      for (int c = box.c.begin; c < box.c.end; ++c) {
        *value++ = spec.is_labels() ? static_cast<float>(class_of(surface, spec.classes))
                                    : scene.brightness(surface, c);
      }
    }
  }
}

class RoadScenes final : public Dataset {
 public:
  RoadScenes(std::vector<InputSpec> inputs, std::int64_t first, std::int64_t count)
      : inputs_(std::move(inputs)), first_(first), count_(count) {}

  [[nodiscard]] std::int64_t size() const override { return count_; }
  [[nodiscard]] Bytes working_bytes() const override { return largest_band_bytes(inputs_); }

  void read(std::int64_t sample, std::size_t input, Crop /*crop*/, const BandSink& sink) override {
    const InputSpec& spec = inputs_[input];
    const Shape shape = spec.shape(1);
    const Random random(first_ + sample);
    const Scene scene(random.fork("scene"));
    const Random noise = random.fork(spec.name);
    for_each_band(shape, band_of(shape),
                  [&](const Box& box, std::int64_t first, std::span<float> values) {
                    if (spec.is_labels() && spec.rank() == 1) {
                      values[0] = static_cast<float>(scene.heading_class(spec.classes));
                    } else {
                      draw(scene, spec, box, values);
                    }
                    for (std::size_t i = 0; !spec.is_labels() && i < values.size(); ++i) {
                      values[i] = std::lerp(values[i], noise.uniform(first + i), kNoise);
                    }
                    sink(first, values);
                  });
  }

 private:
  static constexpr float kNoise = 0.3F;

  std::vector<InputSpec> inputs_;
  std::int64_t first_;
  std::int64_t count_;
};

}  // namespace

std::unique_ptr<Dataset> make_road_scenes(const SampleSpec& spec, std::int64_t first,
                                          std::int64_t count) {
  return std::make_unique<RoadScenes>(spec.inputs, first, count);
}

}  // namespace ooc
