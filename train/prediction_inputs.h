// What a prediction reads: which samples there are, and at what size the graph takes each.
#pragma once

#include <string>
#include <vector>

#include "formats/json/graph_file.h"
#include "model/framing.h"

namespace ooc {

/// Samples that one plan serves.
struct SampleGroup {
  Model model;      ///< With the inputs that its layers read, at the size at which they are read.
  Framing framing;  ///< Of that size.
  /// Their numbers among all samples. Empty if the group is a whole HDF5 file.
  std::vector<std::int64_t> samples;
  std::int64_t count = 0;

  /// What the device adds to each input.
  [[nodiscard]] Extent margin() const {
    const Extent size = model.inputs.front().size();
    return {framing.padded.rows - size.rows, framing.padded.columns - size.columns};
  }
  [[nodiscard]] std::int64_t sample(std::int64_t index) const {
    return samples.empty() ? index : samples[index];
  }
};

class PredictionInputs {
 public:
  /// `sources` are as `Predictor` takes them. It reads only the files' headers. Throws InputError.
  PredictionInputs(const GraphFile& file, const std::vector<std::string>& sources,
                   const Notify& notify);

  [[nodiscard]] std::int64_t count() const;
  /// From the largest size to the smallest.
  [[nodiscard]] const std::vector<SampleGroup>& groups() const { return groups_; }
  [[nodiscard]] std::unique_ptr<Dataset> open(const SampleGroup& group) const;

  /// One of these two is empty.
  [[nodiscard]] const std::filesystem::path& array_path() const { return array_path_; }
  [[nodiscard]] const FileSamples& files() const { return files_; }
  /// The part of the output that belongs to a sample.
  [[nodiscard]] Extent kept_size(const SampleGroup& group, std::int64_t sample) const;
  /// The size of a sample's result.
  [[nodiscard]] Extent result_size(const SampleGroup& group, std::int64_t sample) const;
  /// The memory that the list of samples takes.
  [[nodiscard]] Bytes working_bytes() const;

 private:
  /// The size at which a sample is read. `source` names it, for the message.
  [[nodiscard]] Extent reading_size(const Model& model, Extent stored,
                                    const std::string& source) const;
  void add_array_group(const Model& model);
  void add_image_groups(const Model& model);

  std::filesystem::path array_path_;
  FileSamples files_;
  bool resizes_;
  bool pads_;  // On the host, as training does, and to no less than the graph's own size.
  bool scales_back_;
  std::vector<Extent> image_sizes_;  // By sample, or one for a whole array.
  std::vector<SampleGroup> groups_;
};

}  // namespace ooc
