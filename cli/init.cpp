// ooc-run init: a graph.json from the data.
#include "cli/init.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/file_pairs.h"
#include "data/image.h"
#include "formats/json/graph_file.h"
#include "formats/json/json_file.h"
#include "ooc/error.h"
#include "platform/file.h"

namespace ooc::cli {
namespace {

namespace fs = std::filesystem;

const std::string& one_pattern(const std::vector<std::string>& given, const char* flag) {
  if (given.size() == 1) return given.front();
  if (given.empty())
    throw InputError(fmt::format("{0} is missing. Give it, as in {0} 'folder/*.png'.", flag));
  throw InputError(fmt::format(
      "{0} takes one pattern, in quotes so that the shell leaves it alone: {0} 'folder/*.png'.",
      flag));
}

}  // namespace

NewGraph::NewGraph(const Arguments& arguments)
    : arguments_(arguments), path_(arguments.out.value_or("graph.json")) {
  if (!fs::exists(fs::symlink_status(path_))) return;
  throw InputError(name() + " exists already. Remove it, or name another file with --out.");
}

std::string NewGraph::rebased(const fs::path& path) const {
  if (path.is_absolute() || !path_.has_parent_path()) return path;
  fs::create_directories(path_.parent_path());  // Or a path through it leads nowhere.
  return (fs::relative(".", path_.parent_path()) / path).lexically_normal();
}

const Survey& NewGraph::survey() {
  const PatternSource source{
      {}, {one_pattern(arguments_.images, "--images"), one_pattern(arguments_.masks, "--masks")}};
  const FileSamples samples = pair_files(source, arguments_.options.on_notice).samples;
  pairs_ = samples.size();
  return survey_ = survey_samples(samples, arguments_.ignore_index);
}

void NewGraph::feed_from_files(const std::string& image, const std::string& mask, Fit fit) {
  constexpr std::size_t kFewestToValidate = 5;
  data_ = {{"train", Settings{{image, rebased(arguments_.images.front())},
                              {mask, rebased(arguments_.masks.front())}}}};
  if (pairs_ >= kFewestToValidate) data_.emplace_back("validation", 0.1);
  if (fit != Fit::exact)
    data_.emplace_back("fit",
                       std::array{"", "resize", "crop", "pad"}.at(static_cast<std::size_t>(fit)));
}

void NewGraph::add_loss(OpSpec loss) {
  if (arguments_.ignore_index) {
    if (loss.op != "cross_entropy" && loss.op != "dice") {
      throw InputError(
          fmt::format("--ignore-index needs a model with a channel for each class, but this one is "
                      "trained with {}. Leave it out.",
                      loss.op));
    }
    loss.settings.emplace_back("ignore_index", *arguments_.ignore_index);
  }
  builder.loss(loss);
}

Graph NewGraph::write(std::int64_t pixels, int smallest_batch) {
  // Sets of volumes are small, and need more steps than large batches would leave them.
  const std::int64_t pixels_in_batch = survey_.has_volumes() ? 1 << 17 : 1 << 19;
  builder.optimizer(
      {"adam", {{"lr", 1e-3}, {"schedule", Settings{{"op", "cosine"}, {"interval", "step"}}}}});
  builder.section("data", data_.empty() ? Settings{{"train", "synthetic"}} : data_);
  builder.section("train", {{"batch_size",
                             std::clamp<std::int64_t>(pixels_in_batch / pixels, smallest_batch, 8)},
                            {"epochs", 20}});
  Graph graph = graph_of(read_graph(parse_json(builder.json(), name()), path_.parent_path()));
  if (path_.has_parent_path()) fs::create_directories(path_.parent_path());
  platform::replace_file(path_, builder.json());
  return graph;
}

Dims sides_of(Extent size) {
  return size.planes > 1 ? Dims{size.planes, size.rows, size.columns}
                         : Dims{size.rows, size.columns};
}

Settings mask_settings(const InputSpec& labels, Extent size) {
  Settings settings{{"shape", sides_of(size)}, {"classes", labels.classes}};
  if (labels.class_colors.empty()) return settings;
  const bool are_greys = std::ranges::all_of(labels.class_colors, is_grey);
  std::vector<Setting> entries;
  entries.reserve(labels.class_colors.size());
  for (const Color& color : labels.class_colors)
    entries.push_back(are_greys ? Setting(color[0]) : Setting{color[0], color[1], color[2]});
  settings.emplace_back(are_greys ? "values" : "colors", entries);
  return settings;
}

Extent size_for(const Survey& survey, int multiple) {
  Extent size;
  for (const auto side : std::span(kSides).first(survey.has_volumes() ? 3 : 2)) {
    size.*side = multiple * (survey.has_rasters
                                 ? ceil_div(survey.largest.*side, multiple)
                                 : std::max((survey.size.*side + multiple / 2) / multiple, 1));
  }
  return size;
}

Fit fit_for(const Survey& survey, Extent size) {
  if (!survey.sizes_differ && size == survey.size) return Fit::exact;
  if (!survey.has_rasters) return Fit::resize;
  return std::ranges::any_of(kSides, [&](auto side) { return survey.largest.*side > size.*side; })
             ? Fit::crop
             : Fit::pad;
}

int run_init(const Arguments& arguments) {
  if (arguments.model != "unet" && !names_onnx(arguments.model)) {
    throw InputError(
        fmt::format(R"(there is no model "{}". Give "unet", or a file whose name ends in .onnx.)",
                    arguments.model));
  }
  arguments.model == "unet" ? init_unet(arguments) : init_onnx(arguments);
  return 0;
}

}  // namespace ooc::cli
