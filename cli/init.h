// What the kinds of `ooc-run init` share.
#pragma once

#include "cli/commands.h"
#include "data/survey.h"
#include "ooc/graph_builder.h"

namespace ooc::cli {

/// A graph.json in the making. Paths that are given to it start from the current folder.
class NewGraph {
 public:
  /// Throws InputError if the file exists.
  explicit NewGraph(const Arguments& arguments);

  /// As the file must spell it.
  [[nodiscard]] std::string rebased(const std::filesystem::path& path) const;

  /// Reads the files of --images and --masks.
  const Survey& survey();
  [[nodiscard]] std::size_t pairs() const { return pairs_; }
  /// Makes those files the data of these two inputs.
  void feed_from_files(const std::string& image, const std::string& mask, Fit fit);

  /// With the label of --ignore-index.
  void add_loss(OpSpec loss);

  /// Adds the optimizer and the settings for samples of so many pixels, checks the whole as a run
  /// would, and only then writes it.
  Graph write(std::int64_t pixels, int smallest_batch = 1);
  [[nodiscard]] std::string name() const { return path_; }

  GraphBuilder builder;

 private:
  const Arguments& arguments_;
  std::filesystem::path path_;
  Survey survey_;
  std::size_t pairs_ = 0;
  Settings data_;
};

/// The sizes in a "shape", which has the planes only if there are several.
Dims sides_of(Extent size);
Settings mask_settings(const InputSpec& labels, Extent size);
/// The size for the samples' input: a multiple of this along each side.
Extent size_for(const Survey& survey, int multiple);
/// How the samples get to that size.
Fit fit_for(const Survey& survey, Extent size);

void init_unet(const Arguments& arguments);
void init_onnx(const Arguments& arguments);

}  // namespace ooc::cli
