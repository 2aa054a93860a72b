#include "data/augmenter.h"

#include <cmath>
#include <numbers>
#include <utility>

#include "data/canvas.h"

namespace ooc {
namespace {

/// Planes, rows, columns.
using Triple = std::array<double, 3>;
using Matrix = std::array<Triple, 3>;

/// In [-1, 1).
double signed_draw(const Random& random, std::string_view purpose) {
  return 2.0 * random.fork(purpose).uniform(0) - 1;
}

/// Follows the matrix by a turn about an axis.
void turn(Matrix& matrix, int axis, double cosine, double sine) {
  Triple& a = matrix[(axis + 1) % 3];
  Triple& b = matrix[(axis + 2) % 3];
  for (int column = 0; column < 3; ++column)
    std::tie(a[column], b[column]) =
        std::pair(cosine * a[column] - sine * b[column], sine * a[column] + cosine * b[column]);
}

/// Where each pixel of the result lies in the sample.
class Motion {
 public:
  /// Angles are true in the pixels of `reference`, which covers the same area as the sample.
  Motion(const Augmentation& settings, const Random& random, Extent size, Extent reference) {
    const double zoom =
        std::lerp(settings.scale[0], settings.scale[1], double{random.fork("scale").uniform(0)});
    for (int axis = 0; axis < 3; ++axis)
      matrix_[axis][axis] = axis == 0 && size.planes == 1 ? 1 : 1 / zoom;
    for (int axis = 0; axis < 3; ++axis) {
      const double angle = settings.degrees[axis] * signed_draw(random.fork(axis), "rotation") *
                           std::numbers::pi / 180;
      turn(matrix_, axis, std::cos(angle), std::sin(angle));
    }
    for (auto turns = settings.quarter_turns ? random.fork("turns").bits(0) % 4 : 0; turns > 0;
         --turns)
      turn(matrix_, 0, 0, 1);
    const Triple density{1.0 * size.planes / reference.planes, 1.0 * size.rows / reference.rows,
                         1.0 * size.columns / reference.columns};
    for (int row = 0; row < 3; ++row) {
      for (int column = 0; column < 3; ++column)
        matrix_[row][column] *= density[row] / density[column];
    }
    centre_ = {(size.planes - 1) / 2.0, (size.rows - 1) / 2.0, (size.columns - 1) / 2.0};
  }

  [[nodiscard]] Triple source_of(int plane, int row, int column) const {
    Triple source = centre_;
    for (int axis = 0; axis < 3; ++axis)
      source[axis] += matrix_[axis][0] * (plane - centre_[0]) +
                      matrix_[axis][1] * (row - centre_[1]) +
                      matrix_[axis][2] * (column - centre_[2]);
    return source;
  }

  /// The part of the sample that a box of the result blends. It is never empty.
  [[nodiscard]] Box sources_of(const Box& box, Shape sample) const {
    Box sources = Box::of(sample);
    for (int axis = 0; axis < 3; ++axis) {
      double least = source_of(box.d.begin, box.h.begin, box.w.begin)[axis];
      double most = least;
      for (int other = 0; other < 3; ++other) {
        const double reach = matrix_[axis][other] * (box[Axis::d + other].size() - 1);
        (reach < 0 ? least : most) += reach;
      }
      const int size = sample[Axis::d + axis];
      const auto bounded = [&](double position) {
        return static_cast<int>(std::clamp<double>(std::floor(position), -2, size));
      };
      sources[Axis::d + axis] = clamp_nonempty({bounded(least), bounded(most) + 2}, size);
    }
    return sources;
  }

 private:
  Matrix matrix_{};
  Triple centre_{};
};

/// Changes values in proportion to the range that their channel has in the sample.
class Shading {
 public:
  Shading(const Augmentation& settings, const Random& random, Shape sample)
      : gamma_(static_cast<float>(std::pow(1 + settings.gamma, signed_draw(random, "gamma")))),
        contrast_(static_cast<float>(1 + settings.contrast * signed_draw(random, "contrast"))),
        brightness_(static_cast<float>(settings.brightness * signed_draw(random, "brightness"))),
        noise_(static_cast<float>(settings.noise * random.fork("noise level").uniform(0))),
        random_(random.fork("noise")),
        pixels_(static_cast<double>(sample.pixels())),
        channels_(sample.c) {}

  /// Sees all of the sample before the first `shaded`.
  void measure(std::int64_t first, std::span<const float> values) {
    std::size_t c = first % channels_.size();
    for (const float value : values) {
      Channel& channel = channels_[c];
      channel = {std::min(channel.least, value), std::max(channel.most, value),
                 channel.sum + value};
      if (++c == channels_.size()) c = 0;
    }
  }

  [[nodiscard]] float shaded(float value, int c, std::int64_t element) const {
    const Channel& channel = channels_[c];
    const float range = channel.most - channel.least;
    if (gamma_ != 1 && range > 0)
      value =
          channel.least + range * std::pow(std::max(value - channel.least, 0.0F) / range, gamma_);
    const auto mean = static_cast<float>(channel.sum / pixels_);
    value = mean + (value - mean) * contrast_ + brightness_ * range;
    if (noise_ == 0) return value;
    const float radius = std::sqrt(-2 * std::log(1 - random_.uniform(2 * element)));
    return value + noise_ * range * radius *
                       std::cos(2 * std::numbers::pi_v<float> * random_.uniform(2 * element + 1));
  }

 private:
  struct Channel {
    float least = INFINITY;
    float most = -INFINITY;
    double sum = 0;
  };

  float gamma_, contrast_, brightness_, noise_;
  Random random_;
  double pixels_;
  std::vector<Channel> channels_;
};

/// Whole planes, or else whole rows of one. Thick ones have fewer sources for their size.
Shape slab_of(Shape sample) {
  constexpr Bytes kSlabBytes = 8 * kMiB;
  const Bytes row_bytes = Shape{.w = sample.w, .c = sample.c}.bytes();
  const auto rows = static_cast<int>(std::max<Bytes>(kSlabBytes / row_bytes, 1));
  return {1, std::min(rows, sample.h), sample.w, sample.c,
          std::clamp(rows / sample.h, 1, sample.d)};
}

/// Paints the result from the canvas.
struct Painter {
  /// `values` holds the slab, of which the box is a part.
  // NOLINTNEXTLINE(misc-no-recursion): each call halves the box.
  void paint(const Box& box, const Box& slab, std::span<float> values) const {
    const Box sources = motion.sources_of(box, sample);
    if (const auto view = canvas.view(sources)) {
      const Strides strides = Strides::dense(slab.shape());
      return for_each_position({box.n, box.h, box.w, {0, 1}, box.d}, [&](Point pixel) {
        paint_pixel(
            pixel, sources, *view,
            values.subspan(strides.offset(pixel) - strides.offset(slab.corner()), sample.c));
      });
    }
    const int axis = std::ranges::max(std::array<int, 3>{Axis::d, Axis::h, Axis::w}, {},
                                      [&](int one) { return box[one].size(); });
    Box first = box;
    Box second = box;
    first[axis].end = second[axis].begin = box[axis].begin + box[axis].size() / 2;
    paint(first, slab, values);
    paint(second, slab, values);
  }

  void paint_pixel(Point pixel, const Box& sources, const Canvas::View& view,
                   std::span<float> values) const {
    const Triple source = motion.source_of(pixel.d, pixel.h, pixel.w);
    const float* corner = view.first;
    std::array<float, 3> shares{};
    std::array<std::int64_t, 3> steps{};
    for (int index = 0; index < 3; ++index) {
      const int axis = Axis::d + index;
      if (source[index] < -0.5 || source[index] > sample[axis] - 0.5)
        return std::fill(values.begin(), values.end(), outside);
      const double position = std::clamp<double>(source[index] + (blends ? 0 : 0.5),
                                                 sources[axis].begin, sources[axis].end - 1);
      const auto low = static_cast<int>(position);
      corner += (low - sources[axis].begin) * view.strides[axis];
      shares[index] = blends ? static_cast<float>(position - low) : 0;
      steps[index] = shares[index] > 0 ? view.strides[axis] : 0;
    }
    const auto mix = [](float a, float b, float share) { return a + (b - a) * share; };
    const auto in_row = [&](const float* at) { return mix(at[0], at[steps[2]], shares[2]); };
    const auto in_plane = [&](const float* at) {
      return mix(in_row(at), in_row(at + steps[1]), shares[1]);
    };
    for (int c = 0; c < sample.c; ++c) {
      const float near = in_plane(corner + c);
      values[c] = steps[0] == 0 ? near : mix(near, in_plane(corner + c + steps[0]), shares[0]);
      if (shading)
        values[c] = shading->shaded(values[c], c, Strides::dense(sample).offset(pixel) + c);
    }
  }

  Shape sample;
  Canvas& canvas;
  const Motion& motion;
  const std::optional<Shading>& shading;
  bool blends = false;  ///< Or else it takes the nearest pixel.
  float outside = 0;
};

}  // namespace

Augmenter::Augmenter(Augmentation settings, std::vector<InputSpec> inputs,
                     std::filesystem::path spill_dir)
    : settings_(std::move(settings)),
      inputs_(std::move(inputs)),
      spill_dir_(std::move(spill_dir)) {}

Bytes Augmenter::working_bytes(const Augmentation& settings, std::span<const InputSpec> inputs) {
  Bytes most = 0;
  for (const InputSpec& input : inputs) {
    if (settings.is_any() && input.is_spatial())
      most =
          std::max(most, Canvas::working_bytes(input.shape(1)) + slab_of(input.shape(1)).bytes());
  }
  return most;
}

void Augmenter::apply(std::size_t input, const Random& random,
                      const std::function<void(const BandSink&)>& read,
                      const BandSink& sink) const {
  const InputSpec& spec = inputs_[input];
  const Shape sample = spec.shape(1);
  std::optional<Shading> shading;
  if (settings_.changes_values() && std::ranges::count(settings_.pictures, spec.name) > 0)
    shading.emplace(settings_, random.fork(spec.name), sample);
  if (!shading && !(settings_.moves_pixels() && spec.is_spatial())) return read(sink);

  Canvas canvas(sample, spill_dir_);
  read([&](std::int64_t first, std::span<float> values) {
    if (shading) shading->measure(first, values);
    canvas.write(first, values);
  });
  const Motion motion(settings_, random, spec.size(),
                      std::ranges::find_if(inputs_, &InputSpec::is_spatial)->size());
  constexpr float kNoClass = -1;
  const Painter painter{sample,
                        canvas,
                        motion,
                        shading,
                        !spec.is_labels() && !spec.is_binary,
                        spec.is_labels() ? kNoClass : 0};
  const Shape slab = slab_of(sample);
  const Strides strides = Strides::dense(sample);
  std::vector<float> values(slab.elements());
  for_each_position({{0, 1},
                     Range{0, sample.h}.coarsened(slab.h),
                     {0, 1},
                     {0, 1},
                     Range{0, sample.d}.coarsened(slab.d)},
                    [&](Point index) {
                      const Box box = Box::of(slab)
                                          .shifted({.h = index.h * slab.h, .d = index.d * slab.d})
                                          .within(Box::of(sample));
                      painter.paint(box, box, values);
                      const std::int64_t band = box.h.size() * strides.h;
                      for (int plane = 0; plane < box.d.size(); ++plane)
                        sink(strides.offset(box.corner()) + plane * strides.d,
                             std::span(values).subspan(plane * band, band));
                    });
}

}  // namespace ooc
