#include "train/prediction_outputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/hints.h"
#include "base/text.h"
#include "data/file_pairs.h"
#include "data/raster.h"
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

struct Formats {
  std::vector<std::string> extensions;
  bool is_raster = false;
};

/// For a result of `source`, which may be empty. A TIFF picture that is large or has a place on the
/// Earth gets a TIFF beside the usual PNG.
Formats formats_for(const fs::path& source, const InputSpec& input, const OutputSpec& output,
                    ImageFormat format) {
  constexpr std::int64_t kLargePixels = 1 << 26;
  const bool is_raster = !output.is_image() ||
                         (!source.empty() && (!input.can_be_image_file() || holds_raster(source)));
  if (format == ImageFormat::png) return {{".png"}};
  if (format == ImageFormat::tiff) return {{".tif"}, is_raster};
  if (names_nifti(source)) return {{has_extension(source, {".gz"}) ? ".nii.gz" : ".nii"}, true};
  if (format == ImageFormat::nifti) return {{".nii.gz"}, true};
  if (is_raster) return {{".tif"}, true};
  if (!names_tiff(source)) return {{".png"}};
  const ImageHeader header = read_image_header(source, {input.level});
  if (!header.placement && header.size.with_channels(1).pixels() < kLargePixels) return {{".png"}};
  return {{".png", ".tif"}};
}

/// What the output stands for in an image file.
OutputMeaning painted_meaning(const Model& model, const OutputSpec& output) {
  OutputMeaning meaning = meaning_of_output(model);
  if (output.is_spatial() && meaning.target.name.empty() && !is_paintable(output, meaning))
    meaning.target.classes = output.shape.c;
  return meaning;
}

using FindFormats = std::function<Formats(const fs::path& source)>;

ResultFiles files_named(const fs::path& stem, const fs::path& source, const Formats& formats) {
  ResultFiles files{{}, source, formats.is_raster};
  for (const std::string& extension : formats.extensions)
    files.paths.emplace_back(stem.string() + extension);
  return files;
}

/// Each image keeps its name, and its place below the deepest folder that holds them all.
ImagePaths paths_like(const FileSamples& samples, const fs::path& output,
                      const FindFormats& find_formats) {
  fs::path root = folder_of(samples.front().front());
  for (const std::vector<std::string>& files : samples) {
    const fs::path folder = folder_of(files.front());
    while (std::mismatch(root.begin(), root.end(), folder.begin(), folder.end()).first !=
           root.end()) {
      root = root.parent_path();
    }
  }
  return [&samples, root, output, find_formats](std::int64_t sample) {
    const fs::path& file = samples[sample].front();
    const fs::path stem =
        names_nifti(file) && has_extension(file, {".gz"}) ? file.stem().stem() : file.stem();
    return files_named(
        output / (folder_of(file).lexically_relative(root) / stem).lexically_normal(), file,
        find_formats(file));
  };
}

void check_image_paths(const FileSamples& samples, const ImagePaths& paths, const KeptFiles& kept) {
  std::map<std::string, std::int64_t> taken;
  for (std::int64_t sample = 0; sample < std::ssize(samples); ++sample) {
    for (const fs::path& path : paths(sample).paths) {
      kept.check(path);
      if (const auto [other, is_new] = taken.emplace(path, sample); !is_new) {
        throw InputError(fmt::format("{} and {} would both be written to {}. Rename one of them.",
                                     samples[other->second].front(), samples[sample].front(),
                                     path.string()));
      }
    }
  }
  std::set<fs::path> folders;
  for (const auto& entry : taken) {
    if (folders.insert(fs::path(entry.first).parent_path()).second) prepare_for(entry.first);
  }
}

std::unique_ptr<ResultWriter> open_image_results(const Model& model, const PredictionInputs& inputs,
                                                 const fs::path& folder, const KeptFiles& kept,
                                                 const Options& options) {
  const OutputSpec output = build_prediction(model, 1).output;
  const OutputMeaning meaning = painted_meaning(model, output);
  const FindFormats find_formats = [input = inputs.groups().front().model.inputs.front(), output,
                                    format = options.image_format](const fs::path& source) {
    return formats_for(source, input, output, format);
  };
  if (meaning.target.name.empty() && meaning.target.is_labels()) {
    notifier_of(options)(fmt::format(
        "The graph declares no labels, so the output's {} channels are taken for classes.",
        output.shape.c));
  }
  if (options.image_format == ImageFormat::png && output.is_spatial() && !output.is_image())
    throw InputError(model.source +
                     ": the output is a volume, which PNG cannot hold. Choose TIFF or NIfTI.");
  const bool takes_any_channels =
      output.is_spatial() && !meaning.target.is_labels() &&
      (inputs.files().empty() ? find_formats({}).is_raster
                              : std::ranges::all_of(inputs.files(), [&](const auto& files) {
                                  return find_formats(files.front()).is_raster;
                                }));
  if (!is_paintable(output, meaning) && !takes_any_channels) {
    throw InputError(fmt::format(
        "{}: the output is {}, which is neither a mask nor a picture. Write it to an HDF5 file, "
        "with {} FILE.h5.",
        model.source, describe_dims(output.dims()), output_hint()));
  }
  if (names_nifti(folder) ||
      has_extension(folder, {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".npy"})) {
    throw InputError(folder.string() + ": " + output_hint() +
                     " takes a folder for the images, or a .h5 file.");
  }
  if (!inputs.files().empty()) {
    const ImagePaths paths = paths_like(inputs.files(), folder, find_formats);
    check_image_paths(inputs.files(), paths, kept);
    return make_image_writer(paths, meaning);
  }
  const ImagePaths numbered = [folder, formats = find_formats({}),
                               digits =
                                   std::to_string(inputs.count() - 1).size()](std::int64_t sample) {
    return files_named(folder / fmt::format("{:0{}}", sample, digits), {}, formats);
  };
  for (std::int64_t sample = 0; sample < inputs.count(); ++sample)
    kept.check(numbered(sample).paths.front());
  prepare_for(numbered(0).paths.front());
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
  output.shape =
      output.shape.with(Axis::h, size.rows).with(Axis::w, size.columns).with(Axis::d, size.planes);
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
  if (names_hdf5(output) && options.image_format != ImageFormat::automatic)
    throw InputError(output.string() +
                     ": an HDF5 file holds no images. Give a folder, or leave the format out.");
  const KeptFiles kept(graph, inputs, options);
  return names_hdf5(output) ? open_hdf5_results(graph.model, inputs, output, kept)
                            : open_image_results(graph.model, inputs, output, kept, options);
}

Bytes tiled_writing_bytes(const Model& model, const PredictionInputs& inputs,
                          const SampleGroup& group, Shape result, const Options& options) {
  const OutputSpec output = build_prediction(model, 1).output;
  if (!output.is_spatial()) return 0;
  const OutputMeaning meaning = painted_meaning(model, output);
  const auto bytes_for = [&](const fs::path& source) {
    const Formats formats =
        formats_for(source, group.model.inputs.front(), output, options.image_format);
    return formats.extensions.back() == ".png"
               ? 0
               : raster_result_bytes(result, meaning, formats.is_raster);
  };
  Bytes most = inputs.files().empty() ? bytes_for({}) : 0;
  for (const std::int64_t sample : group.samples)
    most = std::max(most, bytes_for(inputs.files()[sample].front()));
  return most;
}

}  // namespace ooc
