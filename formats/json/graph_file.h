// graph.json. docs/graph-json.md is its reference.
#pragma once

#include <filesystem>

#include "data/augmentation.h"
#include "data/dataset.h"
#include "model/model.h"
#include "ooc/graph_builder.h"
#include "ooc/options.h"

namespace ooc {

struct TrainSettings {
  int batch_size = 1;
  int epochs = 1;
  bool shuffle = true;
  std::uint64_t seed = 0;
  double checkpoint_minutes = 10;
  // What is done to each training sample at random.
  bool mirrors = false;
  bool upends = false;
  bool reverses_planes = false;
  bool moves_crops = false;
  Augmentation augmentation;
};

struct DataSettings {
  DataSource train;
  std::optional<DataSource> validation;
  double held_out = 0;  ///< The share of `train` that is for validation.
  Fit fit = Fit::exact;
};

struct MemorySettings {
  Budget device;
  Budget host;
  std::filesystem::path spill_dir = ".";
  Budget disk = {};
};

struct GraphFile {
  Model model;
  DataSettings data;
  TrainSettings train;
  MemorySettings memory;
};

/// Checks all of the file, the layers' shapes included. Relative paths start from `folder`.
/// A front end that has `traced` a model gives it in place of "layers". Throws InputError.
GraphFile read_graph(const Fields& root, const std::filesystem::path& folder, Model traced = {});

/// Windows' separator is accepted too.
std::string read_path(const Fields& fields, const std::string& key);

std::shared_ptr<const GraphFile> contents_of(const Graph& graph);
Graph graph_of(GraphFile file);

/// The object that stands for it in the file.
Setting setting_of(const OpSpec& spec);

}  // namespace ooc
