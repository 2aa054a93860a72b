#include "train/prediction_outputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/hints.h"
#include "base/text.h"
#include "data/file_pairs.h"
#include "ooc/error.h"
#include "platform/file.h"

namespace ooc {
namespace {

namespace fs = std::filesystem;

std::string output_hint() { return hint_in_words("output", "the output path"); }

/// Creates the folder that `file` goes in, and proves that the file can be written.
void prepare_for(const fs::path& file) {
  std::error_code error;
  if (file.has_parent_path()) fs::create_directories(file.parent_path(), error);
  try {
    if (error) throw RunError(fmt::format("{}: {}.", file.parent_path().string(), error.message()));
    if (fs::is_directory(file, error)) throw RunError(file.string() + " is a folder.");
    const platform::ReplacementFile never_committed(file);
  } catch (const RunError& failure) {
    throw InputError(fmt::format("cannot write the results: {} Choose another place with {}.",
                                 with_hints(failure), output_hint()));
  }
}

/// The files that no result may replace: the samples, the weights, and the data that the graph
/// trains on.
class KeptFiles {
 public:
  KeptFiles(const GraphFile& graph, const PredictionInputs& inputs, const Options& options) {
    if (options.weights) roles_[resolved(*options.weights)] = "file of weights";
    for (const DataSource& source :
         {graph.data.train, graph.data.validation.value_or(SyntheticSource{})}) {
      for (const fs::path& file : files_of(source))
        roles_[resolved(file)] = "file of the graph's \"data\"";
    }
    if (inputs.files().empty()) roles_[resolved(inputs.array_path())] = "input";
    for (const std::vector<std::string>& files : inputs.files()) {
      for (const std::string& file : files) roles_[resolved(file)] = "input";
    }
  }

  void check(const fs::path& result) const {
    const auto found = roles_.find(resolved(result));
    if (found == roles_.end()) return;
    throw InputError(
        fmt::format("{}: a result would replace this {}. Choose another place with {}.",
                    result.string(), found->second, output_hint()));
  }

 private:
  static std::string resolved(const fs::path& path) {
    std::error_code error;
    const fs::path canonical = fs::weakly_canonical(fs::absolute(path), error);
    return error ? path : canonical;
  }

  std::map<std::string, const char*> roles_;
};

fs::path folder_of(const std::string& file) {
  return fs::absolute(file).lexically_normal().parent_path();
}

/// Each image keeps its name, and its place below the deepest folder that holds them all.
ImagePaths paths_like(const FileSamples& samples, const fs::path& output) {
  fs::path root = folder_of(samples.front().front());
  for (const std::vector<std::string>& files : samples) {
    const fs::path folder = folder_of(files.front());
    while (std::mismatch(root.begin(), root.end(), folder.begin(), folder.end()).first !=
           root.end()) {
      root = root.parent_path();
    }
  }
  return [&samples, root, output](std::int64_t sample) {
    const fs::path& file = samples[sample].front();
    const fs::path place = folder_of(file).lexically_relative(root) / file.filename();
    return output / place.lexically_normal().replace_extension(".png");
  };
}

void check_image_paths(const FileSamples& samples, const ImagePaths& paths, const KeptFiles& kept) {
  std::map<std::string, std::int64_t> taken;
  for (std::int64_t sample = 0; sample < std::ssize(samples); ++sample) {
    const fs::path path = paths(sample);
    kept.check(path);
    if (const auto [other, is_new] = taken.emplace(path, sample); !is_new) {
      throw InputError(fmt::format("{} and {} would both be written to {}. Rename one of them.",
                                   samples[other->second].front(), samples[sample].front(),
                                   path.string()));
    }
  }
  std::set<fs::path> folders;
  for (const auto& entry : taken) {
    if (folders.insert(fs::path(entry.first).parent_path()).second) prepare_for(entry.first);
  }
}

std::unique_ptr<ResultWriter> open_image_results(const Model& model, const PredictionInputs& inputs,
                                                 const fs::path& folder, const KeptFiles& kept,
                                                 const Notify& notify) {
  const OutputSpec output = build_prediction(model, 1).output;
  OutputMeaning meaning = meaning_of_output(model);
  if (output.is_image() && meaning.target.name.empty() && !is_paintable(output, meaning)) {
    meaning.target.classes = output.shape.c;
    notify(fmt::format(
        "The graph declares no labels, so the output's {} channels are taken for classes.",
        output.shape.c));
  }
  if (!is_paintable(output, meaning)) {
    throw InputError(fmt::format(
        "{}: the output is {}, which is neither a mask nor a picture. Write it to an HDF5 file, "
        "with {} FILE.h5.",
        model.source, describe_dims(output.dims()), output_hint()));
  }
  if (has_extension(folder, {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".npy"})) {
    throw InputError(folder.string() + ": " + output_hint() +
                     " takes a folder for the images, or a .h5 file.");
  }
  if (!inputs.files().empty()) {
    const ImagePaths paths = paths_like(inputs.files(), folder);
    check_image_paths(inputs.files(), paths, kept);
    return make_image_writer(paths, meaning);
  }
  const ImagePaths numbered =
      [folder, digits = std::to_string(inputs.count() - 1).size()](std::int64_t sample) {
        return folder / fmt::format("{:0{}}.png", sample, digits);
      };
  for (std::int64_t sample = 0; sample < inputs.count(); ++sample) kept.check(numbered(sample));
  prepare_for(numbered(0));
  return make_image_writer(numbered, meaning);
}

std::unique_ptr<ResultWriter> open_hdf5_results(const Model& model, const PredictionInputs& inputs,
                                                const fs::path& path, const KeptFiles& kept) {
  kept.check(path);
  OutputSpec output = build_prediction(model, 1).output;
  const SampleGroup& first = inputs.groups().front();
  const Extent size = inputs.result_size(first, first.sample(0));
  for (const SampleGroup& group : inputs.groups()) {
    for (const std::int64_t sample : group.samples) {
      if (inputs.result_size(group, sample) == size) continue;
      throw InputError(fmt::format(
          "{} and {} give results of different sizes, which one HDF5 dataset cannot hold. Give "
          "{} a folder, or predict each size on its own.",
          inputs.files()[first.sample(0)].front(), inputs.files()[sample].front(), output_hint()));
    }
  }
  output.shape = output.shape.with(Axis::h, size.rows).with(Axis::w, size.columns);
  Dims dims = output.dims();
  dims.insert(dims.begin(), inputs.count());
  std::vector<std::string> names;
  for (const std::vector<std::string>& files : inputs.files()) names.push_back(files.front());
  prepare_for(path);
  return make_hdf5_writer(path, dims, names);
}

}  // namespace

std::unique_ptr<ResultWriter> open_results(const GraphFile& graph, const PredictionInputs& inputs,
                                           const fs::path& output, const Options& options) {
  const KeptFiles kept(graph, inputs, options);
  return names_hdf5(output)
             ? open_hdf5_results(graph.model, inputs, output, kept)
             : open_image_results(graph.model, inputs, output, kept, notifier_of(options));
}

}  // namespace ooc
