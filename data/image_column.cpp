#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "data/bands.h"
#include "data/column.h"
#include "data/file_pairs.h"
#include "data/image_rows.h"
#include "data/mask.h"
#include "ooc/error.h"

namespace ooc {
namespace {

constexpr std::int64_t kMasksExamined = 1000;

class ImageColumn final : public Column {
 public:
  ImageColumn(std::vector<std::string> files, InputSpec input, std::optional<int> ignored_label)
      : files_(std::move(files)), input_(std::move(input)), masks_(input_, ignored_label) {
    if (!input_.can_be_image_file()) {
      throw InputError(fmt::format(
          "{}: \"{}\" has the shape {}, but image files give 1 or 3 channels. Use .npy or HDF5.",
          files_.front(), input_.name, describe_dims(input_.dims)));
    }
    sizes_.reserve(files_.size());
    for (const std::string& file : files_) {
      const ImageHeader header = read_image_header(file);
      sizes_.push_back(header.size);
      decoding_bytes_ = std::max(decoding_bytes_, header.decoding_bytes);
      turned_ += static_cast<int>(header.is_turned);
    }
  }

  [[nodiscard]] std::int64_t size() const override { return std::ssize(files_); }
  [[nodiscard]] Bytes listing_bytes() const override { return bytes_of(files_); }
  [[nodiscard]] Bytes reading_bytes() const override {
    return decoding_bytes_ + band_of(input_.shape(1)).bytes() +
           ImageRows::working_bytes(input_.shape(1).w);
  }
  [[nodiscard]] std::string file_of(std::int64_t sample) const override { return files_[sample]; }
  [[nodiscard]] Extent stored_size(std::int64_t sample) const override { return sizes_[sample]; }

  void prepare(MaskReadings& readings, const Notify& notify) override {
    if (turned_ > 0) {
      notify(fmt::format(
          R"(Their EXIF orientation turns {} of the "{}" files upright. Their partners must match them as a viewer shows them.)",
          turned_, input_.name));
    }
    if (is_mask()) {
      const auto [reading, is_new] = readings.try_emplace(input_.name);
      if (is_new) reading->second.is_in_alpha = has_masks_in_alpha();
      is_in_alpha_ = reading->second.is_in_alpha;
      if (is_new && masks_.needs_evidence()) reading->second.white_is_one = is_white_one(notify);
      if (reading->second.white_is_one) masks_.read_white_as_one();
    }
    if (!input_.is_labels() && input_.deviation_of(0) == 1 && has_only_zeros_and_ones()) {
      notify(fmt::format(
          "Warning: the \"{}\" files hold only 0 and 1, which are read as 0 and 1/255. To train "
          "on 0 and 1, give that input \"std\": 0.00392157.",
          input_.name));
    }
  }

  void read(std::int64_t sample, const Box& window, const BandSink& sink) override {
    const Image image = decode(sample);
    const Shape shape = input_.shape(1);
    const std::size_t row_size = shape.elements() / shape.h;
    ImageRows rows(image, window, input_);
    for_each_band(
        shape, band_of(shape), [&](const Box& box, std::int64_t first, std::span<float> values) {
          for (int h = box.h.begin; h < box.h.end; ++h) {
            const std::span row = values.subspan((h - box.h.begin) * row_size, row_size);
            if (input_.is_labels()) {
              masks_.read_row(image, files_[sample],
                              window.h.begin + nearest_position(h, window.h.size(), shape.h),
                              window.w, row);
            } else {
              rows.read(h, row);
            }
          }
          sink(first, values);
        });
  }

 private:
  [[nodiscard]] Image decode(std::int64_t sample) const {
    const std::string& path = files_[sample];
    Image image = decode_image(path, [&](const ImageHeader& header) {
      if (header.size == sizes_[sample]) return true;
      throw InputError(path +
                       ": its size has changed since the run began. Start again, or resume.");
    });
    if (is_mask()) flatten_alpha(image, is_in_alpha_);
    if (input_.is_labels()) masks_.clean(image, path);
    return image;
  }

  [[nodiscard]] bool is_mask() const { return input_.is_labels() || input_.is_binary; }

  [[nodiscard]] bool has_masks_in_alpha() const {
    for (std::int64_t sample = 0; sample < std::min(size(), kMasksExamined); ++sample) {
      const Image mask = decode_image(files_[sample], [](const ImageHeader&) { return true; });
      if (const std::optional<bool> answer = has_labels_in_alpha(mask)) return *answer;
    }
    return false;
  }

  /// Goes by the first masks only. A later one that disagrees is an error when it is read.
  [[nodiscard]] bool is_white_one(const Notify& notify) const {
    constexpr std::int64_t kEnoughWithOnes = 200;
    std::string with_white;
    std::string with_one;
    for (std::int64_t sample = 0;
         sample < std::min(size(), with_one.empty() ? kMasksExamined : kEnoughWithOnes); ++sample) {
      const MaskReader::Evidence evidence = MaskReader::evidence_in(decode(sample));
      if (evidence.has_one && evidence.has_white) return false;
      if (evidence.has_one) with_one = files_[sample];
      if (evidence.has_white) with_white = files_[sample];
    }
    if (with_white.empty()) return false;
    notify(with_one.empty()
               ? fmt::format("The \"{}\" files hold only 0 and 255, so 255 is read as class 1.",
                             input_.name)
               : fmt::format("Warning: {} has 1 but no 255, and {} has 255 but no 1. If both mean "
                             "class 1, save all masks alike, for 255 is not read as that.",
                             with_one, with_white));
    return with_one.empty();
  }

  /// Goes by the first image that is not black.
  [[nodiscard]] bool has_only_zeros_and_ones() const {
    for (std::int64_t sample = 0; sample < std::min(size(), kMasksExamined); ++sample) {
      const Image image = decode(sample);
      int largest = 0;
      for (std::size_t pixel = 0; pixel < image.pixels() && largest <= 1; ++pixel) {
        largest = std::max(largest, std::ranges::max(image.color(pixel)));
      }
      if (largest > 0) return largest == 1 && image.brightest() == kWhite;
    }
    return false;
  }

  std::vector<std::string> files_;
  InputSpec input_;
  MaskReader masks_;
  std::vector<Extent> sizes_;
  Bytes decoding_bytes_ = 0;
  std::int64_t turned_ = 0;
  bool is_in_alpha_ = false;
};

}  // namespace

std::unique_ptr<Column> open_image_column(std::vector<std::string> files, const SampleSpec& spec,
                                          std::size_t input) {
  return std::make_unique<ImageColumn>(std::move(files), spec.inputs[input],
                                       spec.ignored_label(input));
}

}  // namespace ooc
