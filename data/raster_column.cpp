// A column of NIfTI files, or of TIFF files that are no pictures.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "data/column.h"
#include "data/file_pairs.h"
#include "data/raster.h"
#include "ooc/error.h"

namespace ooc {
namespace {

class RasterColumn final : public Column {
 public:
  RasterColumn(std::vector<std::string> files, InputSpec input, std::optional<int> ignored_label)
      : files_(std::move(files)), input_(std::move(input)), ignored_label_(ignored_label) {
    for (const std::string& file : files_) {
      const RasterHeader& header = headers_.emplace_back(read_raster_header(file, input_.level));
      const Shape stored = header.size.with_channels(header.channels);
      if (stored.c != input_.shape(1).c || (stored.d > 1 && !input_.is_volume())) {
        Dims dims = dims_of(stored, standard_arrangement(stored.d > 1 ? 4 : 3));
        if (input_.is_labels() && stored.c == 1) dims.erase(dims.begin());
        throw InputError(fmt::format(
            R"({}: it has the shape {}, but "{}" has {}. Change the input's "shape", or the file.)",
            file, describe_dims(dims), input_.name, describe_dims(input_.dims)));
      }
      reading_bytes_ =
          std::max(reading_bytes_, header.reading_bytes + RowGatherer::working_bytes(stored));
    }
  }

  [[nodiscard]] std::int64_t size() const override { return std::ssize(files_); }
  [[nodiscard]] Bytes listing_bytes() const override {
    return bytes_of(files_) + headers_.capacity() * sizeof(RasterHeader);
  }
  [[nodiscard]] Bytes reading_bytes() const override { return reading_bytes_; }
  [[nodiscard]] std::string file_of(std::int64_t sample) const override { return files_[sample]; }
  [[nodiscard]] Extent stored_size(std::int64_t sample) const override {
    return headers_[sample].size;
  }
  [[nodiscard]] std::optional<WorldGrid> placement(std::int64_t sample) const override {
    return headers_[sample].placement;
  }
  [[nodiscard]] bool has_byte_levels() const override {
    return !input_.is_volume() && std::ranges::all_of(headers_, [](const RasterHeader& header) {
      return header.white == kWhite;
    });
  }

  void prepare(MaskReadings& /*readings*/, const Notify& notify) override {
    const auto differs = [&](const RasterHeader& header) {
      return header.white != headers_.front().white;
    };
    const auto other = std::ranges::find_if(headers_, differs);
    if (other == headers_.end() || input_.is_labels() || (input_.standardizes && !input_.clip))
      return;
    notify(fmt::format(
        "Warning: the values of {} are divided by {}, but those of {} by {}. Save all files with "
        "one type.",
        files_.front(), headers_.front().white, files_[other - headers_.begin()], other->white));
  }

  void read(std::int64_t sample, const Box& window, Extent size, const BandSink& sink) override {
    const RasterHeader& header = headers_[sample];
    RowGatherer rows(size.with_channels(header.channels), sink);
    read_raster(
        files_[sample], input_.level, header.size.with_channels(header.channels), window,
        [&](std::span<float> stored) {
          for (float& value : stored)
            value = input_.is_labels() ? label_of(value, sample) : value / header.white;
          if (const auto problem = find_bad_value(input_, ignored_label_, stored)) {
            const std::int64_t row = rows.rows_added();
            throw InputError(fmt::format(
                "{}: the row at y={}{} {}", files_[sample], window.h.begin + row % size.rows,
                input_.is_volume() ? fmt::format(", z={}", window.d.begin + row / size.rows) : "",
                *problem));
          }
          rows.add([&](std::span<float> row) { std::ranges::copy(stored, row.begin()); });
        });
  }

 private:
  [[nodiscard]] float label_of(float value, std::int64_t sample) const {
    const float label = nearly_whole(value);
    const std::vector<Color>& colors = input_.class_colors;
    if (colors.empty()) return label;
    const auto listed = std::ranges::find(
        colors, label, [](const Color& color) { return static_cast<float>(color[0]); });
    if (listed != colors.end()) return static_cast<float>(listed - colors.begin());
    if (ignored_label_ && label == static_cast<float>(*ignored_label_)) return label;
    throw InputError(fmt::format(
        R"({}: it has the label {}, which "{}" does not list. Correct the mask, or its "values".)",
        files_[sample], label, input_.name));
  }

  std::vector<std::string> files_;
  InputSpec input_;
  std::optional<int> ignored_label_;
  std::vector<RasterHeader> headers_;
  Bytes reading_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Column> open_raster_column(std::vector<std::string> files, const SampleSpec& spec,
                                           std::size_t input) {
  return std::make_unique<RasterColumn>(std::move(files), spec.inputs[input],
                                        spec.ignored_label(input));
}

}  // namespace ooc
