// What a prediction reads: which samples there are, and at what size the graph takes each.
#pragma once

#include <string>
#include <vector>

#include "formats/json/graph_file.h"
#include "model/framing.h"

namespace ooc {

/// Samples that one plan serves.
struct SampleGroup {
  Model model;  ///< With the inputs that its layers read, at the samples' size.
  Framing framing;
  /// Their numbers among all samples. Empty if the group is a whole HDF5 file.
  std::vector<std::int64_t> samples;
  std::int64_t count = 0;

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
  /// The size of a sample's result.
  [[nodiscard]] Extent result_size(const SampleGroup& group, std::int64_t sample) const;
  /// The memory that the list of samples takes.
  [[nodiscard]] Bytes working_bytes() const;

 private:
  void add_array_group(const Model& model);
  void add_image_groups(const Model& model);

  std::filesystem::path array_path_;
  FileSamples files_;
  bool resizes_;
  bool scales_back_;
  std::vector<Extent> image_sizes_;  // By sample.
  std::vector<SampleGroup> groups_;
};

}  // namespace ooc
