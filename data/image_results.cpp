// Predictions as PNG files, in the form in which the graph reads their target.
#include <cmath>
#include <utility>

#include "data/png_writer.h"
#include "data/results.h"

namespace ooc {
namespace {

/// Deals the bits of the index out to red, green and blue, from their highest down, so that the
/// first classes differ most.
Color distinct_color(int index) {
  Color color{};
  for (int bit = 0; index >> bit != 0; ++bit) color[bit % 3] |= (index >> bit & 1) << (7 - bit / 3);
  return color;
}

/// How each class is stored: its colour, or its index if `colors` is empty.
struct MaskStyle {
  explicit MaskStyle(const InputSpec& labels) : colors(labels.class_colors) {
    if (colors.empty() && labels.classes == 2) colors = {{0, 0, 0}, {kWhite, kWhite, kWhite}};
    int brightest = colors.empty() ? labels.classes - 1 : 0;
    for (const Color& color : colors) {
      if (!is_grey(color)) form.channels = 3;
      brightest = std::max(brightest, std::ranges::max(color));
    }
    if (brightest > kWhite) form.bits = 16;
    for (int index = 0; colors.empty() && form.bits == 8 && index < labels.classes; ++index) {
      form.palette.push_back(distinct_color(index));
    }
  }

  void paint(std::span<const float> scores, std::size_t classes,
             std::span<std::uint8_t> bytes) const {
    auto byte = bytes.begin();
    for (; !scores.empty(); scores = scores.subspan(classes)) {
      const std::span pixel = scores.first(classes);
      const auto label = static_cast<int>(std::ranges::max_element(pixel) - pixel.begin());
      for (int c = 0; c < form.channels; ++c) {
        const int value = colors.empty() ? label : colors[label][c];
        if (form.bits == 16) *byte++ = value >> 8;
        *byte++ = value & kWhite;
      }
    }
  }

  std::vector<Color> colors;
  Image form;
};

void paint_picture(const OutputMeaning& meaning, std::span<const float> values, int channels,
                   std::span<std::uint8_t> bytes) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto c = static_cast<int>(i % channels);
    const float value =
        meaning.form == OutputMeaning::Form::logits ? 1 / (1 + std::exp(-values[i])) : values[i];
    const float level = value * meaning.target.deviation_of(c) + meaning.target.mean_of(c);
    bytes[i] = level > 0 ? std::lround(std::min(level, 1.0F) * kWhite) : 0;
  }
}

class ImageWriter final : public ResultWriter {
 public:
  ImageWriter(ImagePaths paths, OutputMeaning meaning)
      : paths_(std::move(paths)), meaning_(std::move(meaning)) {
    if (meaning_.target.is_labels()) mask_.emplace(meaning_.target);
  }

  void write(std::int64_t sample, const ResultRows& result) override {
    const Shape shape = result.shape;
    Image form = mask_ ? mask_->form : Image{.channels = shape.c};
    form.width = shape.w;
    form.height = shape.h;
    std::vector<float> values(shape.elements() / shape.h);
    write_png_rows(paths_(sample), form, [&](int row, std::span<std::uint8_t> bytes) {
      result.read(row, values);
      if (mask_) return mask_->paint(values, shape.c, bytes);
      paint_picture(meaning_, values, shape.c, bytes);
    });
  }

 private:
  ImagePaths paths_;
  OutputMeaning meaning_;
  std::optional<MaskStyle> mask_;
};

}  // namespace

bool is_paintable(const OutputSpec& output, const OutputMeaning& meaning) {
  constexpr int kMostClasses = 65536;
  if (!output.is_image()) return false;
  if (meaning.target.is_labels()) return meaning.target.classes <= kMostClasses;
  return output.shape.c == 1 || output.shape.c == 3;
}

std::unique_ptr<ResultWriter> make_image_writer(ImagePaths paths, const OutputMeaning& meaning) {
  return std::make_unique<ImageWriter>(std::move(paths), meaning);
}

}  // namespace ooc
