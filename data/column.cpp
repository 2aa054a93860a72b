#include "data/column.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "data/file_pairs.h"
#include "ooc/error.h"

namespace ooc {
namespace {

std::string describe_size(Extent size) {
  return fmt::format("{} wide and {} high", size.columns, size.rows);
}

class Columns final : public Dataset {
 public:
  Columns(std::vector<std::unique_ptr<Column>> columns, SampleSpec spec,
          std::vector<std::string> names)
      : columns_(std::move(columns)), spec_(std::move(spec)), names_(std::move(names)) {
    for (std::size_t input = 0; input < columns_.size(); ++input) {
      const Column& column = *columns_[input];
      if (column.size() != size()) {
        throw InputError(fmt::format(
            R"({}: "{}" has {} samples, but "{}" has {}. They must be equal.)", column.file_of(0),
            spec_.inputs[input].name, column.size(), spec_.inputs.front().name, size()));
      }
      if (!spec_.inputs[input].is_image()) continue;
      images_.push_back(input);
      cells_ = {std::gcd(cells_.rows, wanted_size(input).rows),
                std::gcd(cells_.columns, wanted_size(input).columns)};
    }
    for (std::int64_t sample = 0; sample < size(); ++sample) {
      for (const std::size_t input : images_) check_size(sample, input);
    }
  }

  [[nodiscard]] std::int64_t size() const override { return columns_.front()->size(); }

  [[nodiscard]] std::string name_of(std::int64_t sample) const override {
    return names_.empty() ? Dataset::name_of(sample) : names_[sample];
  }
  [[nodiscard]] std::string file_of(std::int64_t sample, std::size_t input) const override {
    return columns_[input]->file_of(sample);
  }

  [[nodiscard]] Bytes working_bytes() const override {
    Bytes listing = bytes_of(names_);
    Bytes reading = 0;
    for (const auto& column : columns_) {
      listing += column->listing_bytes();
      reading = std::max(reading, column->reading_bytes());
    }
    return listing + reading;
  }

  void prepare(MaskReadings& readings, const Notify& notify) override {
    for (const auto& column : columns_) column->prepare(readings, notify);
  }

  void read(std::int64_t sample, std::size_t input, Crop crop, const BandSink& sink) override {
    const Extent stored = columns_[input]->stored_size(sample);
    Box window{{0, 1}, {0, stored.rows}, {0, stored.columns}, {0, spec_.inputs[input].shape(1).c}};
    if (spec_.fit == Fit::crop && spec_.inputs[input].is_image()) {
      const auto cut = [](int whole, int wanted, int cells, double share) {
        const int cell = wanted / cells;
        const int positions = (whole - wanted) / cell + 1;
        return Range{0, wanted}.shifted(cell * static_cast<int>(share * positions));
      };
      window.h = cut(stored.rows, wanted_size(input).rows, cells_.rows, crop.down);
      window.w = cut(stored.columns, wanted_size(input).columns, cells_.columns, crop.across);
    }
    columns_[input]->read(sample, window, sink);
  }

 private:
  [[nodiscard]] Extent wanted_size(std::size_t input) const {
    return Extent::of(spec_.inputs[input].shape(1));
  }

  void check_size(std::int64_t sample, std::size_t input) const {
    const Extent stored = columns_[input]->stored_size(sample);
    const Extent wanted = wanted_size(input);
    const auto fail = [&](const std::string& rest) {
      throw InputError(fmt::format("{}: the image is {}, but {}", columns_[input]->file_of(sample),
                                   describe_size(stored), rest));
    };
    const auto fail_against_input = [&](const char* fix) {
      fail(fmt::format(
          R"("{}" is {}. {}, or change the input's "shape", which gives the height first.)",
          spec_.inputs[input].name, describe_size(wanted), fix));
    };
    if (spec_.fit == Fit::exact && stored != wanted)
      fail_against_input(R"(Add "fit": "resize" or "crop" to "data")");
    if (spec_.fit == Fit::crop && (stored.rows < wanted.rows || stored.columns < wanted.columns)) {
      fail_against_input(R"(A crop cannot be larger than its image. Use "fit": "resize")");
    }

    const std::size_t first = images_.front();
    const Extent partner = columns_[first]->stored_size(sample);
    const auto fail_against_partner = [&](const char* fix) {
      fail(fmt::format("its partner {} is {}. {}", columns_[first]->file_of(sample),
                       describe_size(partner), fix));
    };
    if (stored.rows != stored.columns && stored == Extent{partner.columns, partner.rows} &&
        wanted == wanted_size(first)) {
      fail_against_partner(
          "One lies on its side, perhaps by its EXIF orientation. Save both upright.");
    }
    const auto is_in_scale = [&](int Extent::*axis) {
      return std::int64_t{stored.*axis} * (wanted_size(first).*axis) ==
             std::int64_t{partner.*axis} * (wanted.*axis);
    };
    if (spec_.fit == Fit::crop && !(is_in_scale(&Extent::rows) && is_in_scale(&Extent::columns))) {
      fail_against_partner(
          "To be cropped together, they must be in the proportion of their inputs' shapes.");
    }
  }

  std::vector<std::unique_ptr<Column>> columns_;
  SampleSpec spec_;
  std::vector<std::string> names_;   // Empty if the samples have only positions.
  std::vector<std::size_t> images_;  // The inputs with rows and columns.
  Extent cells_;  // The finest grid that all those share. A crop moves by whole cells.
};

}  // namespace

std::unique_ptr<Dataset> join_columns(std::vector<std::unique_ptr<Column>> columns,
                                      const SampleSpec& spec, std::vector<std::string> names) {
  return std::make_unique<Columns>(std::move(columns), spec, std::move(names));
}

}  // namespace ooc
