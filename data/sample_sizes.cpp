#include "data/sample_sizes.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "ooc/error.h"

namespace ooc {

std::string describe_size(Extent size, bool is_volume) {
  return is_volume
             ? fmt::format("{} wide, {} high and {} deep", size.columns, size.rows, size.planes)
             : fmt::format("{} wide and {} high", size.columns, size.rows);
}

SampleSizes::SampleSizes(const std::vector<std::unique_ptr<Column>>& columns,
                         const SampleSpec& spec)
    : columns_(columns), spec_(spec) {
  for (std::size_t input = 0; input < columns.size(); ++input) {
    if (!spec.inputs[input].is_spatial()) continue;
    spatial_.push_back(input);
    const Extent size = spec.inputs[input].size();
    cells_ = {
        std::gcd(cells_.rows, size.rows), std::gcd(cells_.columns, size.columns),
        spec.inputs[input].is_volume() ? std::gcd(cells_.planes, size.planes) : cells_.planes};
  }
  for (std::int64_t sample = 0; sample < columns.front()->size(); ++sample) {
    for (const std::size_t input : spatial_) {
      check_against_input(sample, input);
      check_against_partner(sample, input);
    }
  }
}

Box SampleSizes::window(std::int64_t sample, std::size_t input, Crop crop) const {
  const Extent stored = columns_[input]->stored_size(sample);
  const auto cut = [&](int Extent::*side, double share) {
    const int wanted = spec_.inputs[input].size().*side;
    if (spec_.fit != Fit::crop || stored.*side <= wanted) return Range{0, stored.*side};
    const int cell = wanted / cells_.*side;
    const int positions = (stored.*side - wanted) / cell + 1;
    return Range{0, wanted}.shifted(cell * static_cast<int>(share * positions));
  };
  return {{0, 1},
          cut(&Extent::rows, crop.down),
          cut(&Extent::columns, crop.across),
          {0, spec_.inputs[input].shape(1).c},
          cut(&Extent::planes, crop.back)};
}

void SampleSizes::fail(std::int64_t sample, std::size_t input, const std::string& rest) const {
  const bool is_volume = spec_.inputs[input].is_volume();
  throw InputError(fmt::format(
      "{}: the {} is {}, but {}", columns_[input]->file_of(sample), is_volume ? "volume" : "image",
      describe_size(columns_[input]->stored_size(sample), is_volume), rest));
}

void SampleSizes::check_against_input(std::int64_t sample, std::size_t input) const {
  const InputSpec& spec = spec_.inputs[input];
  const Extent stored = columns_[input]->stored_size(sample);
  const Extent wanted = spec.size();
  const bool can_resize = columns_[input]->can_resize();
  if (stored == wanted || (spec_.fit == Fit::resize && can_resize)) return;
  const auto advise = [&](const char* fix) {
    fail(sample, input,
         fmt::format(R"("{}" is {}. {}, or change the input's "shape", which gives the {} first.)",
                     spec.name, describe_size(wanted, spec.is_volume()), fix,
                     spec.is_volume() ? "depth" : "height"));
  };
  const bool is_smaller =
      std::ranges::any_of(kSides, [&](auto side) { return stored.*side < wanted.*side; });
  const bool is_larger =
      std::ranges::any_of(kSides, [&](auto side) { return stored.*side > wanted.*side; });
  if (spec_.fit == Fit::resize)
    advise(R"(Only pictures can be resized. Use "fit": "crop" or "pad")");
  if (spec_.fit == Fit::exact && !spec.is_volume())
    advise(can_resize ? R"(Add "fit": "resize" or "crop" to "data")"
                      : R"(Add "fit": "crop" or "pad" to "data")");
  if (is_larger && spec_.fit != Fit::crop)
    advise(R"(Padding cannot make it smaller. Use "fit": "crop")");
  if (is_smaller && spec_.fit == Fit::crop && !spec.is_volume())
    advise(can_resize ? R"(A crop cannot be larger than its image. Use "fit": "resize")"
                      : "A crop cannot be larger than its image. Remove the file");
  if (is_smaller && spec.is_target && !spec.is_labels())
    advise(
        R"(A loss can ignore padding only in labels. Give the input "classes", crop the samples to one size)");
}

void SampleSizes::check_against_partner(std::int64_t sample, std::size_t input) const {
  const std::size_t first = spatial_.front();
  const Extent stored = columns_[input]->stored_size(sample);
  const Extent partner = columns_[first]->stored_size(sample);
  const Extent wanted = spec_.inputs[input].size();
  const Extent partner_wanted = spec_.inputs[first].size();
  const bool are_volumes = spec_.inputs[input].is_volume() && spec_.inputs[first].is_volume();
  const auto advise = [&](const char* fix) {
    fail(sample, input,
         fmt::format("its partner {} is {}. {}", columns_[first]->file_of(sample),
                     describe_size(partner, spec_.inputs[first].is_volume()), fix));
  };
  if (!are_volumes && stored.rows != stored.columns &&
      stored == Extent{partner.columns, partner.rows} && wanted == partner_wanted)
    advise("One lies on its side, perhaps by its EXIF orientation. Save both upright.");
  const auto is_in_scale = [&](int Extent::*side) {
    return (side == &Extent::planes && !are_volumes) ||
           std::int64_t{stored.*side} * (partner_wanted.*side) ==
               std::int64_t{partner.*side} * (wanted.*side);
  };
  if (spec_.fit != Fit::resize && !std::ranges::all_of(kSides, is_in_scale)) {
    advise(spec_.fit == Fit::crop && !are_volumes
               ? "To be cropped together, they must be in the proportion of their inputs' shapes."
               : "Their grids differ. Resample one onto the other's grid.");
  }
  const std::optional<WorldGrid> own = columns_[input]->placement(sample);
  const std::optional<WorldGrid> other = columns_[first]->placement(sample);
  if (own && other && spec_.inputs[input].rank() == spec_.inputs[first].rank() &&
      !cover_the_same(*own, stored, *other, partner)) {
    throw InputError(
        fmt::format("{} and {}: their grids differ in origin, spacing or orientation, so their "
                    "pixels do not lie on each other. Resample one onto the other's grid.",
                    columns_[first]->file_of(sample), columns_[input]->file_of(sample)));
  }
}

}  // namespace ooc
