// Predictions as images or volumes, in the form in which the graph reads their target.
#include <cmath>
#include <utility>

#include "base/file_names.h"
#include "data/png_writer.h"
#include "data/raster.h"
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

/// Turns the rows of a result into those of a file.
class ResultPainter {
 public:
  ResultPainter(const OutputMeaning& meaning, Shape result, bool is_raster)
      : meaning_(meaning),
        channels_(result.c),
        is_raster_(is_raster),
        colors_(meaning.target.class_colors) {
    const int classes = meaning.target.classes;
    form = {result, is_raster && classes == 0 ? NumberType{'f', 4} : NumberType{'u', 1}};
    if (classes == 0) return;
    if (colors_.empty() && classes == 2 && !is_raster)
      colors_ = {{0, 0, 0}, {kWhite, kWhite, kWhite}};
    form.shape.c = std::ranges::all_of(colors_, is_grey) ? 1 : 3;
    int brightest = colors_.empty() ? classes - 1 : 0;
    for (const Color& color : colors_) brightest = std::max(brightest, std::ranges::max(color));
    if (brightest > kWhite) form.type.bytes = 2;
    for (int index = 0; colors_.empty() && form.type.bytes == 1 && result.d == 1 && index < classes;
         ++index)
      form.palette.push_back(distinct_color(index));
  }

  void paint(std::span<const float> result, std::span<float> row) const {
    meaning_.target.is_labels() ? paint_mask(result, row) : paint_numbers(result, row);
  }

  RasterRows form;  ///< With no `read`.

 private:
  void paint_mask(std::span<const float> scores, std::span<float> row) const {
    for (auto value = row.begin(); !scores.empty(); scores = scores.subspan(channels_)) {
      const std::span pixel = scores.first(channels_);
      const auto label = static_cast<int>(std::ranges::max_element(pixel) - pixel.begin());
      for (int c = 0; c < form.shape.c; ++c)
        *value++ = static_cast<float>(colors_.empty() ? label : colors_[label][c]);
    }
  }

  void paint_numbers(std::span<const float> values, std::span<float> row) const {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto c = static_cast<int>(i % channels_);
      const float value =
          meaning_.form == OutputMeaning::Form::logits ? 1 / (1 + std::exp(-values[i])) : values[i];
      const float level = value * meaning_.target.deviation_of(c) + meaning_.target.mean_of(c);
      row[i] = is_raster_ ? level : std::round(level > 0 ? std::min(level, 1.0F) * kWhite : 0);
    }
  }

  const OutputMeaning& meaning_;
  std::size_t channels_;
  bool is_raster_;
  std::vector<Color> colors_;  // How each class is stored. Empty for its index.
};

void write_png(const std::filesystem::path& path, const RasterRows& rows) {
  const Image form{rows.shape.w, rows.shape.h, rows.shape.c, 8 * rows.type.bytes, rows.palette};
  std::vector<float> values(Strides::dense(rows.shape).h);
  write_png_rows(path, form, [&](int row, std::span<std::uint8_t> bytes) {
    rows.read(row, values);
    auto byte = bytes.begin();
    for (const float value : values) {
      if (form.bits == 16) *byte++ = static_cast<int>(value) >> 8;
      *byte++ = static_cast<int>(value) & kWhite;
    }
  });
}

class ImageWriter final : public ResultWriter {
 public:
  ImageWriter(ImagePaths paths, OutputMeaning meaning)
      : paths_(std::move(paths)), meaning_(std::move(meaning)) {}

  void write(std::int64_t sample, const ResultRows& result) override {
    const ResultFiles files = paths_(sample);
    const ResultPainter painter(meaning_, result.shape, files.is_raster);
    std::vector<float> values(Strides::dense(result.shape).h);
    RasterRows rows = painter.form;
    rows.read = [&](int row, std::span<float> painted) {
      result.read(row, values);
      painter.paint(values, painted);
    };
    for (const std::filesystem::path& path : files.paths) {
      if (names_nifti(path)) {
        write_nifti(path, rows, files.source);
      } else {
        names_tiff(path) ? write_tiff(path, rows, files.source) : write_png(path, rows);
      }
    }
  }

 private:
  ImagePaths paths_;
  OutputMeaning meaning_;
};

}  // namespace

Bytes raster_result_bytes(Shape result, const OutputMeaning& meaning, bool is_raster) {
  const RasterRows form = ResultPainter(meaning, result, is_raster).form;
  return raster_writing_bytes(form.shape, form.type);
}

bool is_paintable(const OutputSpec& output, const OutputMeaning& meaning) {
  constexpr int kMostClasses = 65536;
  if (!output.is_spatial()) return false;
  if (meaning.target.is_labels()) return meaning.target.classes <= kMostClasses;
  return output.shape.c == 1 || output.shape.c == 3;
}

std::unique_ptr<ResultWriter> make_image_writer(ImagePaths paths, const OutputMeaning& meaning) {
  return std::make_unique<ImageWriter>(std::move(paths), meaning);
}

}  // namespace ooc
