#include "data/column.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "data/file_pairs.h"
#include "data/normalization.h"
#include "data/sample_sizes.h"
#include "ooc/error.h"

namespace ooc {
namespace {

using ColumnList = std::vector<std::unique_ptr<Column>>;

ColumnList of_one_length(ColumnList columns, const SampleSpec& spec) {
  for (std::size_t input = 0; input < columns.size(); ++input) {
    if (columns[input]->size() == columns.front()->size()) continue;
    throw InputError(fmt::format(R"({}: "{}" has {} samples, but "{}" has {}. They must be equal.)",
                                 columns[input]->file_of(0), spec.inputs[input].name,
                                 columns[input]->size(), spec.inputs.front().name,
                                 columns.front()->size()));
  }
  return columns;
}

/// Puts what `read` gives, a sample of the size `part`, at the start of each axis of a larger one.
void read_padded(Extent part, Shape whole, float padding,
                 const std::function<void(const BandSink&)>& read, const BandSink& sink) {
  RowGatherer rows(whole, sink);
  const auto pad_up_to = [&](std::int64_t row) {
    while (rows.rows_added() < row)
      rows.add([&](std::span<float> values) { std::ranges::fill(values, padding); });
  };
  const std::int64_t width = std::int64_t{part.columns} * whole.c;
  read([&](std::int64_t first, std::span<float> values) {
    const std::int64_t row = first / width;
    pad_up_to(row / part.rows * whole.h + row % part.rows);
    for (; !values.empty(); values = values.subspan(width)) {
      rows.add([&](std::span<float> padded) {
        std::fill(std::copy_n(values.begin(), width, padded.begin()), padded.end(), padding);
      });
    }
  });
  pad_up_to(std::int64_t{whole.d} * whole.h);
}

class Columns final : public Dataset {
 public:
  Columns(ColumnList columns, SampleSpec spec, std::vector<std::string> names)
      : columns_(of_one_length(std::move(columns), spec)),
        spec_(std::move(spec)),
        names_(std::move(names)),
        sizes_(columns_, spec_) {}

  [[nodiscard]] std::int64_t size() const override { return columns_.front()->size(); }

  [[nodiscard]] std::string name_of(std::int64_t sample) const override {
    return names_.empty() ? Dataset::name_of(sample) : names_[sample];
  }
  [[nodiscard]] std::string file_of(std::int64_t sample, std::size_t input) const override {
    return columns_[input]->file_of(sample);
  }

  [[nodiscard]] Bytes working_bytes() const override {
    constexpr Bytes kEntryBytes = 96;
    Bytes listing = bytes_of(names_);
    Bytes reading = 0;
    for (std::size_t input = 0; input < columns_.size(); ++input) {
      const InputSpec& spec = spec_.inputs[input];
      listing += columns_[input]->listing_bytes();
      if (spec.standardizes) listing += size() * (kEntryBytes + spec.shape(1).c * sizeof(Moments));
      const bool may_pad = spec.is_volume() || spec_.fit == Fit::pad;
      reading = std::max(reading, columns_[input]->reading_bytes() +
                                      (may_pad ? RowGatherer::working_bytes(spec.shape(1)) : 0));
    }
    return listing + reading;
  }

  [[nodiscard]] bool has_byte_levels(std::size_t input) const override {
    const InputSpec& spec = spec_.inputs[input];
    if (!columns_[input]->has_byte_levels() || spec.clip || spec.standardizes) return false;
    for (std::int64_t sample = 0; sample < size(); ++sample) {
      if (Extent::of(sizes_.window(sample, input, {}).shape()) != spec.size()) return false;
    }
    return true;
  }

  void prepare(MaskReadings& readings, const Notify& notify) override {
    for (const auto& column : columns_) column->prepare(readings, notify);
  }

  void read(std::int64_t sample, std::size_t input, Crop crop, const BandSink& sink) override {
    const InputSpec& spec = spec_.inputs[input];
    Column& column = *columns_[input];
    if (!spec.is_spatial()) return column.read(sample, Box::of(spec.shape(1)), spec.size(), sink);
    const Box window = sizes_.window(sample, input, crop);
    const Extent size = spec_.fit == Fit::resize ? spec.size() : Extent::of(window.shape());
    const std::span<const Moments> moments = moments_of(sample, input);
    const auto read_part = [&](const BandSink& take) {
      column.read(sample, window, size, [&](std::int64_t first, std::span<float> values) {
        normalize(spec, moments, column.is_normalized(), first, values);
        take(first, values);
      });
    };
    if (size == spec.size()) return read_part(sink);
    read_padded(size, spec.shape(1), spec_.padding_of(input), read_part, sink);
  }

 private:
  /// Of the whole sample, whichever part is cropped. Empty unless the input is standardized.
  std::span<const Moments> moments_of(std::int64_t sample, std::size_t input) {
    const InputSpec& spec = spec_.inputs[input];
    if (!spec.standardizes) return {};
    std::vector<Moments>& moments = moments_[{sample, input}];
    if (!moments.empty()) return moments;
    const Extent stored = columns_[input]->stored_size(sample);
    MomentSums sums(spec);
    columns_[input]->read(
        sample, Box::of(stored.with_channels(spec.shape(1).c)),
        spec_.fit == Fit::resize ? spec.size() : stored,
        [&](std::int64_t first, std::span<float> values) { sums.add(first, values); });
    return moments = sums.result();
  }

  ColumnList columns_;
  SampleSpec spec_;
  std::vector<std::string> names_;  // Empty if the samples have only positions.
  SampleSizes sizes_;
  std::map<std::pair<std::int64_t, std::size_t>, std::vector<Moments>> moments_;
};

}  // namespace

std::unique_ptr<Dataset> join_columns(std::vector<std::unique_ptr<Column>> columns,
                                      const SampleSpec& spec, std::vector<std::string> names) {
  return std::make_unique<Columns>(std::move(columns), spec, std::move(names));
}

}  // namespace ooc
