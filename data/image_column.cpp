#include <fmt/format.h>

#include <algorithm>
#include <utility>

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
  ImageColumn(std::vector<std::string> files, const SampleSpec& spec, std::size_t input)
      : files_(std::move(files)),
        input_(spec.inputs[input]),
        masks_(input_, spec.ignored_label(input)),
        crops_(spec.fit == Fit::crop) {
    sizes_.reserve(files_.size());
    for (const std::string& file : files_) {
      const ImageHeader header =
          read_image_header(file, request(input_.standardizes ? std::nullopt : first_part()));
      if (header.placement) placements_[std::ssize(sizes_)] = *header.placement;
      sizes_.push_back(header.size);
      const Extent widest = input_.standardizes && crops_ ? header.size : input_.size();
      reading_bytes_ = std::max(
          reading_bytes_, header.decoding_bytes +
                              RowGatherer::working_bytes(widest.with_channels(input_.shape(1).c)));
      turned_ += static_cast<int>(header.is_turned);
      has_byte_levels_ =
          has_byte_levels_ && header.has_byte_levels && (header.is_grey || input_.shape(1).c == 3);
    }
  }

  [[nodiscard]] std::int64_t size() const override { return std::ssize(files_); }
  [[nodiscard]] Bytes listing_bytes() const override {
    return bytes_of(files_) + placements_.size() * 2 * sizeof(WorldGrid);
  }
  [[nodiscard]] Bytes reading_bytes() const override {
    return reading_bytes_ + ImageRows::working_bytes(input_.shape(1).w);
  }
  [[nodiscard]] std::string file_of(std::int64_t sample) const override { return files_[sample]; }
  [[nodiscard]] Extent stored_size(std::int64_t sample) const override { return sizes_[sample]; }
  [[nodiscard]] std::optional<WorldGrid> placement(std::int64_t sample) const override {
    return placements_.contains(sample) ? std::optional(placements_.at(sample)) : std::nullopt;
  }
  [[nodiscard]] bool can_resize() const override { return true; }
  [[nodiscard]] bool has_byte_levels() const override { return has_byte_levels_; }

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

  void read(std::int64_t sample, const Box& window, Extent size, const BandSink& sink) override {
    const Shape shape = size.with_channels(input_.shape(1).c);
    RowGatherer rows(shape, sink);
    if (input_.is_labels()) return read_labels(sample, window, size, rows);
    ImageRows levels(window, shape, rows);
    decode(sample, window, [&](const Image& piece) {
      levels.add(piece);
      return true;
    });
  }

 private:
  [[nodiscard]] bool is_mask() const { return input_.is_labels() || input_.is_binary; }
  [[nodiscard]] ImageRequest request(std::optional<Box> window) const {
    return {input_.level, window, is_mask()};
  }
  /// A window as wide as any that is read.
  [[nodiscard]] std::optional<Box> first_part() const {
    return crops_ ? std::optional(Box::of(input_.shape(1))) : std::nullopt;
  }

  void decode(std::int64_t sample, std::optional<Box> window,
              const std::function<bool(const Image&)>& take) const {
    const std::string& path = files_[sample];
    const auto check_size = [&](const ImageHeader& header) {
      if (header.size == sizes_[sample]) return true;
      throw InputError(path +
                       ": its size has changed since the run began. Start again, or resume.");
    };
    decode_pieces(path, request(window), check_size, [&](Image& piece) {
      if (is_mask()) flatten_alpha(piece, is_in_alpha_);
      if (input_.is_labels()) masks_.clean(piece, path);
      return take(piece);
    });
  }

  /// All of it, in windows no wider than those that the budget allows for.
  void scan(std::int64_t sample, const std::function<bool(const Image&)>& take) const {
    const Box whole = Box::of(sizes_[sample].with_channels(1));
    const int width = crops_ ? input_.shape(1).w : whole.w.size();
    bool goes_on = true;
    for (int left = 0; left < whole.w.end && goes_on;) {
      Box window = whole;
      window.w = Range{left, left + width}.within(whole.w);
      decode(sample, window, [&](const Image& piece) {
        left = piece.left + piece.width;
        return goes_on = take(piece);
      });
    }
  }

  void read_labels(std::int64_t sample, const Box& window, Extent size, RowGatherer& rows) const {
    decode(sample, window, [&](const Image& piece) {
      while (rows.rows_added() < size.rows) {
        const int row =
            window.h.begin + nearest_position(rows.rows_added(), window.h.size(), size.rows);
        if (row >= piece.top + piece.height) break;
        rows.add([&](std::span<float> labels) {
          masks_.read_row(piece, files_[sample], row, window.w, labels);
        });
      }
      return true;
    });
  }

  [[nodiscard]] bool has_masks_in_alpha() const {
    std::optional<bool> answer;
    for (std::int64_t sample = 0; sample < std::min(size(), kMasksExamined) && !answer; ++sample) {
      decode_pieces(
          files_[sample], request(first_part()), [](const ImageHeader&) { return true; },
          [&](const Image& mask) {
            answer = has_labels_in_alpha(mask);
            return false;
          });
    }
    return answer.value_or(false);
  }

  /// Goes by the first masks only. A later one that disagrees is an error when it is read.
  [[nodiscard]] bool is_white_one(const Notify& notify) const {
    constexpr std::int64_t kEnoughWithOnes = 200;
    std::string with_white;
    std::string with_one;
    for (std::int64_t sample = 0;
         sample < std::min(size(), with_one.empty() ? kMasksExamined : kEnoughWithOnes); ++sample) {
      MaskReader::Evidence evidence;
      scan(sample, [&](const Image& piece) {
        evidence.add(piece);
        return true;
      });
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
      int largest = 0;
      int brightest = 0;
      scan(sample, [&](const Image& piece) {
        for (std::size_t pixel = 0; pixel < piece.pixels() && largest <= 1; ++pixel) {
          largest = std::max(largest, std::ranges::max(piece.color(pixel)));
        }
        brightest = piece.brightest();
        return largest <= 1;
      });
      if (largest > 0) return largest == 1 && brightest == kWhite;
    }
    return false;
  }

  std::vector<std::string> files_;
  InputSpec input_;
  MaskReader masks_;
  bool crops_;
  std::vector<Extent> sizes_;
  std::map<std::int64_t, WorldGrid> placements_;  // By sample.
  Bytes reading_bytes_ = 0;
  bool has_byte_levels_ = true;
  std::int64_t turned_ = 0;
  bool is_in_alpha_ = false;
};

}  // namespace

std::unique_ptr<Column> open_image_column(std::vector<std::string> files, const SampleSpec& spec,
                                          std::size_t input) {
  return std::make_unique<ImageColumn>(std::move(files), spec, input);
}

}  // namespace ooc
