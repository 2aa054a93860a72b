#include "data/mask.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>
#include <utility>

#include "data/dataset.h"
#include "ooc/error.h"

namespace ooc {
namespace {

/// A pixel of a mask that holds class indices. Empty if it is in colour.
std::optional<int> index_at(const Image& mask, std::size_t pixel) {
  if (mask.channels < 3) return mask.value(pixel * mask.channels);
  const Color color = mask.color(pixel);
  return is_grey(color) ? std::optional(color[0]) : std::nullopt;
}

bool is_white(const Image& mask, std::optional<int> index) {
  return index == kWhite || (mask.palette.empty() && index == mask.brightest());
}

bool has_alpha(const Image& mask) { return mask.channels % 2 == 0 && mask.palette.empty(); }

int alpha_at(const Image& mask, std::size_t pixel) {
  return mask.value((pixel + 1) * mask.channels - 1);
}

/// Too much so for JPEG to have made it of greys.
bool is_vivid(const Color& color) { return std::ranges::max(color) - std::ranges::min(color) > 96; }

std::string describe_color(const Color& color) {
  return fmt::format("[{}]", fmt::join(color, ", "));
}

}  // namespace

int color_distance(const Color& a, const Color& b) {
  return std::max({std::abs(a[0] - b[0]), std::abs(a[1] - b[1]), std::abs(a[2] - b[2])});
}

bool lies_in_flat_patch(const Image& mask, int row, int column) {
  constexpr int kReach = 4;
  constexpr int kNoise = 4;
  if (std::min({row, column, mask.height - 1 - row, mask.width - 1 - column}) < kReach)
    return false;
  const Color own = mask.color(mask.pixel_at(row, column));
  for (int h = row - kReach; h <= row + kReach; ++h) {
    for (int w = column - kReach; w <= column + kReach; ++w) {
      if (color_distance(mask.color(mask.pixel_at(h, w)), own) > kNoise) return false;
    }
  }
  return true;
}

std::optional<bool> has_labels_in_alpha(const Image& mask) {
  // One that is painted in a colour on nothing keeps that colour.
  if (!has_alpha(mask) || !is_grey(mask.color(0))) return false;
  bool alpha_varies = false;
  for (std::size_t pixel = 0; pixel < mask.pixels();
       pixel = mask.end_of_run(pixel, mask.pixels())) {
    if (mask.color(pixel) != mask.color(0)) return false;
    alpha_varies = alpha_varies || alpha_at(mask, pixel) != alpha_at(mask, 0);
  }
  return alpha_varies ? std::optional(true) : std::nullopt;
}

void flatten_alpha(Image& mask, bool others_are_in_alpha) {
  if (!has_alpha(mask)) return;
  const bool is_in_alpha = has_labels_in_alpha(mask).value_or(others_are_in_alpha);
  for (std::size_t pixel = 0; pixel < mask.pixels(); ++pixel) {
    const int alpha = alpha_at(mask, pixel);
    if (alpha != 0 && !is_in_alpha) continue;
    for (int c = 0; c < mask.channels - 1; ++c) mask.set_value(pixel * mask.channels + c, alpha);
  }
}

void resolve_grey_palette(Image& mask, int classes) {
  if (mask.palette.empty() || mask.channels != 1) return;
  // An encoder may keep only the greys that occur, and fill up with black.
  std::size_t entries = std::min<std::size_t>(classes, mask.palette.size());
  const std::size_t used = std::ranges::max(mask.bytes) + 1;
  while (entries > used && mask.palette[entries - 1] == Color{}) --entries;
  std::set<int> greys;
  for (const Color& color : std::span(mask.palette).first(entries)) {
    if (!is_grey(color) || (color[0] >= classes && color[0] != kWhite) ||
        !greys.insert(color[0]).second)
      return;
  }
  if (!std::ranges::all_of(mask.palette, is_grey)) return;
  for (std::size_t pixel = 0; pixel < mask.pixels(); ++pixel)
    mask.bytes[pixel] = mask.color(pixel)[0];
  mask.palette.clear();
  mask.bits = 8;
}

MaskReader::MaskReader(InputSpec input, std::optional<int> ignored_label)
    : input_(std::move(input)), ignored_label_(ignored_label) {}

void MaskReader::clean(Image& mask, const std::string& path) const {
  if (input_.class_colors.empty()) resolve_grey_palette(mask, input_.classes);
  if (mask.is_lossy) undo_compression(mask, path);
}

void MaskReader::undo_compression(Image& mask, const std::string& path) const {
  constexpr int kLargestError = 16;  // Of JPEG, away from edges.
  std::vector<Color> colors = input_.class_colors;
  if (needs_evidence()) colors = {{0, 0, 0}, {kWhite, kWhite, kWhite}};
  const auto is_close_to_another = [&](const Color& one) {
    return std::ranges::count_if(colors, [&](const Color& other) {
             return color_distance(one, other) <= 2 * kLargestError;
           }) > 1;
  };
  const int brightest = std::ranges::max(mask.bytes);
  if (colors.empty() || std::ranges::any_of(colors, is_close_to_another) ||
      (brightest > 0 && brightest <= kLargestError)) {
    throw InputError(fmt::format(
        R"({}: JPEG changes values too much to tell these classes apart. Save the masks as PNG or, if )"
        R"(their classes differ clearly, list the "colors" or "values" of "{}".)",
        path, input_.name));
  }
  const auto nearest_to = [&](const Color& color) {
    return *std::ranges::min_element(colors, {},
                                     [&](const Color& one) { return color_distance(one, color); });
  };
  const bool are_greys = std::ranges::all_of(colors, is_grey);
  for (int row = 0; row < mask.height; ++row) {
    for (int column = 0; column < mask.width; ++column) {
      const Color color = mask.color(mask.pixel_at(row, column));
      if (color_distance(nearest_to(color), color) <= kLargestError ||
          !((are_greys && is_vivid(color)) || lies_in_flat_patch(mask, row, column)))
        continue;
      throw InputError(fmt::format(
          R"({}: the area at x={}, y={} has the colour {}, which is no class's. List each class's in the "colors" of "{}".)",
          path, column, row, describe_color(color), input_.name));
    }
  }
  for (std::size_t pixel = 0; pixel < mask.pixels(); ++pixel) {
    const Color color = nearest_to(mask.color(pixel));
    for (int c = 0; c < std::min(mask.channels, 3); ++c)
      mask.set_value(pixel * mask.channels + c, color[c]);
  }
}

void MaskReader::Evidence::add(const Image& piece) {
  for (std::size_t pixel = 0; pixel < piece.pixels();
       pixel = piece.end_of_run(pixel, piece.pixels())) {
    const std::optional<int> index = index_at(piece, pixel);
    if (is_white(piece, index)) {
      has_white = true;
    } else if (index == 1) {
      has_one = true;
    }
  }
}

void MaskReader::read_row(const Image& mask, const std::string& path, int row, Range columns,
                          std::span<float> labels) const {
  const std::size_t start = mask.pixel_at(row - mask.top, columns.begin - mask.left);
  const auto width = static_cast<int>(labels.size());
  int column = 0;
  for (std::size_t pixel = start; pixel < start + columns.size();) {
    const std::optional<int> label = label_at(mask, pixel);
    if (!label) {
      throw InputError(fmt::format("{}: the pixel at x={}, y={} {}", path,
                                   mask.left + pixel % mask.width, row,
                                   explain_bad_label(mask, pixel)));
    }
    pixel = mask.end_of_run(pixel, start + columns.size());
    for (; column < width && start + nearest_position(column, columns.size(), width) < pixel;
         ++column) {
      labels[column] = static_cast<float>(*label);
    }
  }
}

std::optional<int> MaskReader::label_at(const Image& mask, std::size_t pixel) const {
  const std::optional<int> index = index_at(mask, pixel);
  if (!input_.class_colors.empty()) {
    const auto listed = std::ranges::find(input_.class_colors, mask.color(pixel));
    if (listed != input_.class_colors.end()) return listed - input_.class_colors.begin();
    return index && index == ignored_label_ ? index : std::nullopt;
  }
  if (white_is_one_) {
    if (is_white(mask, index)) return 1;
    return index == 0 ? index : std::nullopt;
  }
  const bool valid = index && (*index < input_.classes || index == ignored_label_);
  return valid ? index : std::nullopt;
}

std::string MaskReader::explain_bad_label(const Image& mask, std::size_t pixel) const {
  const std::string color = describe_color(mask.color(pixel));
  const std::optional<int> index = index_at(mask, pixel);
  if (!input_.class_colors.empty()) {
    return fmt::format(
        R"(has the colour {}, which "{}" does not list. Correct the mask, or its "colors" or "values".)",
        color, input_.name);
  }
  if (!index) {
    return fmt::format(R"(has the colour {}. List each class's colour in the "colors" of "{}".)",
                       color, input_.name);
  }
  const std::string problem =
      white_is_one_ ? fmt::format("{}, but the masks are otherwise 0 and 255", *index)
                    : describe_bad_label(input_, ignored_label_, static_cast<float>(*index));
  return fmt::format(
      R"(has the label {}. Correct the mask or "classes", or list each class's grey in "values".)",
      problem);
}

}  // namespace ooc
