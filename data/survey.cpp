#include "data/survey.h"

#include <fmt/format.h>

#include <map>
#include <utility>

#include "data/mask.h"
#include "data/raster.h"
#include "ooc/error.h"

namespace ooc {
namespace {

using ColorCounts = std::map<Color, std::int64_t>;

constexpr Color kBlackColor{0, 0, 0};
constexpr Color kWhiteColor{kWhite, kWhite, kWhite};

void for_each_piece(const std::string& path, bool is_mask, const PieceSink& take) {
  decode_pieces(
      path, {.is_mask = is_mask}, [](const ImageHeader&) { return true; }, take);
}

bool has_color(const std::string& path) {
  bool is_found = false;
  for_each_piece(path, false, [&](const Image& piece) {
    for (std::size_t pixel = 0; pixel < piece.pixels() && !is_found; ++pixel)
      is_found = !is_grey(piece.color(pixel));
    return !is_found;
  });
  return is_found;
}

/// A picture's gives no channels, since only its pixels can tell.
RasterHeader header_of_either(const std::string& path, bool is_mask) {
  return (is_mask ? holds_raster : is_best_read_as_raster)(path)
             ? read_raster_header(path)
             : RasterHeader{read_image_header(path).size, 0};
}

class MaskTally {
 public:
  explicit MaskTally(std::optional<int> ignored) : ignored_(ignored) {}

  void add(const std::string& path) {
    if (holds_raster(path)) return add_raster(path);
    for_each_piece(path, true, [&](Image& mask) {
      flatten_alpha(mask);
      mask.is_lossy ? add_flat_patches(mask) : add_exact(mask);
      refuse_many_colors(path);
      return true;
    });
  }

  [[nodiscard]] InputSpec labels() const {
    if (colors_.size() < 2)
      throw InputError(
          "the masks have only one value between them, so there is nothing to learn. In JPEG "
          "masks, only areas of 9 by 9 pixels count: save thinner shapes as PNG.");
    refuse_blurred();
    if (are_indices() && !(has_rasters_ && foreground() == kWhite)) {
      int largest = 1;
      for (const auto& entry : indices_)
        largest = entry.first == void_label() ? largest : std::max(largest, entry.first);
      return {.classes = largest + 1};
    }
    InputSpec labels{.classes = static_cast<int>(colors_.size())};
    if (!ignored_ && !has_rasters_ && labels.classes == 2 && colors_.contains(kBlackColor) &&
        colors_.contains(kWhiteColor))
      return labels;
    for (const auto& entry : colors_) labels.class_colors.push_back(entry.first);
    if (ignored_ && *ignored_ < labels.classes) {
      // A label is then a place in the list, so the ignored grey must stand at its own.
      labels.class_colors.insert(labels.class_colors.begin() + *ignored_,
                                 {*ignored_, *ignored_, *ignored_});
      ++labels.classes;
    }
    return labels;
  }

  [[nodiscard]] std::optional<int> foreground() const {
    const Color& lighter = colors_.rbegin()->first;
    const bool is_plain = colors_.size() == 2 && colors_.contains(kBlackColor) &&
                          (lighter == kWhiteColor || lighter == Color{1, 1, 1});
    return is_plain ? std::optional<int>(lighter[0]) : std::nullopt;
  }

 private:
  [[nodiscard]] int void_label() const { return ignored_.value_or(kWhite); }

  void refuse_many_colors(const std::string& path) const {
    constexpr std::size_t kMostColors = 1024;
    if (colors_.size() <= kMostColors) return;
    throw InputError(
        fmt::format("{}: the masks have over {} colours, so they are no labels. Are --images and "
                    "--masks swapped?",
                    path, kMostColors));
  }

  void add_raster(const std::string& path) {
    has_rasters_ = true;
    const RasterHeader header = read_raster_header(path);
    if (header.channels > 1)
      throw InputError(
          fmt::format("{}: it has {} channels, but a mask needs one, which holds the classes.",
                      path, header.channels));
    const Shape shape = header.size.with_channels(1);
    read_raster(path, 0, shape, Box::of(shape), [&](std::span<const float> row) {
      for (auto run = row.begin(); run != row.end();) {
        const float label = nearly_whole(*run);
        if (label != std::rint(label) || label < 0 || label > UINT16_MAX) {
          throw InputError(
              fmt::format("{}: it holds {}, but labels are whole numbers from 0 to 65535. Are "
                          "--images and --masks swapped?",
                          path, label));
        }
        const auto end = std::find_if(run, row.end(), [&](float value) { return value != *run; });
        const auto index = static_cast<int>(label);
        count({index, index, index}, index, end - std::exchange(run, end));
      }
      refuse_many_colors(path);
    });
  }

  void count(const Color& color, std::optional<int> index, std::int64_t pixels) {
    if (index && index == ignored_) return;
    colors_[color] += pixels;
    has_only_indices_ =
        has_only_indices_ && index && indices_.try_emplace(*index, color).first->second == color;
  }

  void add_exact(const Image& mask) {
    for (std::size_t pixel = 0; pixel < mask.pixels();) {
      const auto length = static_cast<std::int64_t>(mask.end_of_run(pixel, mask.pixels()) - pixel);
      const Color color = mask.color(pixel);
      // An encoder that makes a palette for each file gives one index different colours.
      const int index = is_grey(color) && !has_colors_in(mask.palette)
                            ? color[0]
                            : mask.value(pixel * mask.channels);
      count(color, mask.channels < 3 || is_grey(color) ? std::optional(index) : std::nullopt,
            length);
      pixel += length;
    }
  }

  static bool has_colors_in(const std::vector<Color>& palette) {
    return !std::ranges::all_of(palette, is_grey);
  }

  /// JPEG blurs the edges, and moves each colour a little.
  void add_flat_patches(const Image& mask) {
    constexpr int kStride = 4;
    constexpr int kSameClass = 32;
    has_only_indices_ = false;
    for (int row = 0; row < mask.height; row += kStride) {
      for (int column = 0; column < mask.width; column += kStride) {
        if (!lies_in_flat_patch(mask, row, column)) continue;
        Color color = mask.color(mask.pixel_at(row, column));
        for (const Color& plain : {kBlackColor, kWhiteColor})
          color = color_distance(color, plain) <= kSameClass / 2 ? plain : color;
        const auto known = std::ranges::find_if(colors_, [&](const auto& entry) {
          return color_distance(entry.first, color) <= kSameClass;
        });
        ++(known == colors_.end() ? colors_[color] : known->second);
      }
    }
  }

  /// Indices lie close together, but for the ignored one. Greys such as 0, 128 and 255 do not.
  [[nodiscard]] bool are_indices() const {
    constexpr int kSmallIndex = 40;
    if (!has_only_indices_) return false;
    const auto last = std::find_if(indices_.rbegin(), indices_.rend(),
                                   [&](const auto& entry) { return entry.first != void_label(); });
    return last->first < std::max(kSmallIndex, 2 * static_cast<int>(indices_.size())) &&
           (last->first > 0 || indices_.begin()->second == kBlackColor);
  }

  /// Resizing or a soft brush leaves many values with few pixels each, around a few with nearly
  /// all.
  void refuse_blurred() const {
    constexpr std::size_t kFewClasses = 8;
    constexpr std::size_t kManyValues = 48;
    if (colors_.size() < kManyValues) return;
    std::vector<double> counts;
    for (const auto& entry : colors_) counts.push_back(static_cast<double>(entry.second));
    std::ranges::sort(counts, std::greater());
    double total = 0;
    double rare = 0;
    for (std::size_t rank = 0; rank < counts.size(); ++rank)
      (rank < kFewClasses ? total : rare) += counts[rank];
    if (rare > 0.1 * (total + rare) && colors_.size() < kWhite - kManyValues) return;
    throw InputError(fmt::format(
        "the masks have {} different values, as photographs or masks with soft edges do. Each "
        "class "
        "needs one exact value. Check --masks, and resize masks only by the nearest pixel.",
        colors_.size()));
  }

  std::optional<int> ignored_;
  ColorCounts colors_;
  std::map<int, Color> indices_;
  bool has_only_indices_ = true;
  bool has_rasters_ = false;
};

}  // namespace

Survey survey_samples(const FileSamples& samples, std::optional<int> ignored) {
  constexpr std::size_t kImagesDecoded = 50;
  Survey survey;
  std::map<Extent, int> sizes;
  MaskTally masks(ignored);
  for (std::size_t index = 0; index < samples.size(); ++index) {
    const std::string& image = samples[index].front();
    const RasterHeader header = header_of_either(image, false);
    const RasterHeader mask = header_of_either(samples[index].back(), true);
    if (header.size.planes > 1 && mask.size.planes == 1) {
      throw InputError(
          fmt::format("{} has {} planes, but its mask {} has one. If they are channels, save them "
                      "as the bands of one TIFF page.",
                      image, header.size.planes, samples[index].back()));
    }
    ++sizes[header.size];
    for (const auto side : kSides)
      survey.largest.*side = std::max(survey.largest.*side, header.size.*side);
    survey.sizes_differ = survey.sizes_differ || sizes.size() > 1 || mask.size != header.size;
    survey.has_rasters = survey.has_rasters || header.channels > 0 || mask.channels > 0;
    if (header.channels > 0) {
      survey.channels = header.channels;
      survey.has_levels = survey.has_levels && header.white == kWhite;
    } else if (survey.channels == 1 && index % ceil_div(samples.size(), kImagesDecoded) == 0) {
      survey.channels = has_color(image) ? 3 : 1;
    }
    masks.add(samples[index].back());
  }
  survey.size =
      std::ranges::max_element(sizes, {}, [](const auto& entry) { return entry.second; })->first;
  survey.labels = masks.labels();
  survey.foreground = masks.foreground();
  return survey;
}

}  // namespace ooc
