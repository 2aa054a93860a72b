// ooc-run init: a graph.json from the data.
#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/console.h"
#include "ooc/error.h"
#include "ooc/graph_builder.h"
#include "platform/file.h"
#include "storage/file_pairs.h"
#include "storage/image.h"
#include "storage/survey.h"

namespace ooc::cli {
namespace {

namespace fs = std::filesystem;

const std::string& one_pattern(const std::vector<std::string>& given, const char* flag) {
  if (given.size() == 1) return given.front();
  throw InputError(fmt::format(
      "{0} takes one pattern, in quotes so that the shell leaves it alone: {0} 'folder/*.png'.",
      flag));
}

/// From the current folder to that of the graph file.
std::string rebased(const fs::path& pattern, const fs::path& file) {
  if (pattern.is_absolute() || !file.has_parent_path()) return pattern;
  return (fs::relative(".", file.parent_path()) / pattern).lexically_normal();
}

std::string add_unet(GraphBuilder& graph, std::string x, int width, int depth, int classes) {
  const auto block = [&](const std::string& name, const std::string& input, int channels) {
    return graph.module(name, [&] {
      std::string y = input;
      for (const char* number : {"1", "2"}) {
        y = graph.layer("conv2d", y,
                        {{"name", fmt::format("conv{}", number)},
                         {"out_channels", channels},
                         {"kernel_size", 3},
                         {"padding", 1},
                         {"bias", false}});
        y = graph.layer("batch_norm", y, {{"name", fmt::format("norm{}", number)}});
        y = graph.layer("relu", y, {{"name", fmt::format("relu{}", number)}});
      }
      return y;
    });
  };
  std::vector<std::string> skips;
  for (int level = 0; level < depth; ++level) {
    skips.push_back(block(fmt::format("down{}", level), x, width << level));
    x = graph.layer("max_pool2d", skips.back(),
                    {{"name", fmt::format("down{}.pool", level)}, {"kernel_size", 2}});
  }
  x = block("middle", x, width << depth);
  for (int level = depth - 1; level >= 0; --level) {
    const std::string name = fmt::format("up{}", level);
    x = graph.layer("conv_transpose2d", x,
                    {{"name", fmt::format("{}.grow", name)},
                     {"out_channels", width << level},
                     {"kernel_size", 2},
                     {"stride", 2}});
    x = block(name,
              graph.layer("concat", {skips[level], x}, {{"name", fmt::format("{}.join", name)}}),
              width << level);
  }
  return graph.layer("conv2d", x,
                     {{"name", "head"}, {"out_channels", classes}, {"kernel_size", 1}});
}

Settings mask_settings(const InputSpec& labels, Extent size) {
  Settings settings{{"shape", {size.rows, size.columns}}, {"classes", labels.classes}};
  if (labels.class_colors.empty()) return settings;
  const bool are_greys = std::ranges::all_of(labels.class_colors, is_grey);
  std::vector<Setting> entries;
  for (const Color& color : labels.class_colors)
    entries.push_back(are_greys ? Setting(color[0]) : Setting{color[0], color[1], color[2]});
  settings.emplace_back(are_greys ? "values" : "colors", entries);
  return settings;
}

int choose_depth(const Arguments& arguments, Extent size) {
  constexpr int kSmallestBottom = 4;
  const int side = std::min(size.rows, size.columns);
  int depth = arguments.depth.value_or(4);
  while (!arguments.depth && depth > 0 && side >> depth < kSmallestBottom) --depth;
  if (depth > 8 || (depth > 0 && side >> depth < 2)) {
    throw InputError(fmt::format(
        "--depth: it is at most 8, and must leave 2 pixels of the images' shorter side, {}.",
        side));
  }
  return depth;
}

}  // namespace

int run_init(const Arguments& arguments) {
  constexpr std::size_t kFewestToValidate = 5;
  constexpr std::int64_t kPixelsInBatch = 1 << 19;
  if (arguments.model != "unet")
    throw InputError(fmt::format(R"(there is no model "{}". Give "unet".)", arguments.model));
  const fs::path path = arguments.out.value_or("graph.json");
  if (fs::exists(fs::symlink_status(path)))
    throw InputError(path.string() +
                     " exists already. Remove it, or name another file with --out.");
  const int width = arguments.width.value_or(32);
  if (width < 1 || width > 1024) throw InputError("--width: it must be from 1 to 1024.");
  const PatternSource source{
      {}, {one_pattern(arguments.images, "--images"), one_pattern(arguments.masks, "--masks")}};
  const FileSamples samples = pair_files(source, arguments.options.on_notice);
  const Survey survey = survey_samples(samples);
  const int depth = choose_depth(arguments, survey.size);
  const auto rounded = [&](int side) { return (side + (1 << depth) / 2) >> depth << depth; };
  const Extent size{rounded(survey.size.rows), rounded(survey.size.columns)};
  const bool resizes = survey.sizes_differ || size != survey.size;
  if (path.has_parent_path()) fs::create_directories(path.parent_path());

  GraphBuilder graph;
  graph.input("image", {{"shape", {survey.is_grey ? 1 : 3, size.rows, size.columns}}});
  graph.input("mask", mask_settings(survey.labels, size));
  add_unet(graph, "image", width, depth, survey.labels.classes);
  graph.loss({"cross_entropy", {{"target", "mask"}}});
  graph.optimizer(
      {"adam", {{"lr", 1e-3}, {"schedule", Settings{{"op", "cosine"}, {"interval", "step"}}}}});
  Settings data{{"train", Settings{{"image", rebased(source.patterns[0], path)},
                                   {"mask", rebased(source.patterns[1], path)}}}};
  if (samples.size() >= kFewestToValidate) data.emplace_back("validation", 0.1);
  if (resizes) data.emplace_back("fit", "resize");
  graph.section("data", data);
  graph.section(
      "train",
      {{"batch_size", std::clamp<std::int64_t>(kPixelsInBatch / size.rows / size.columns, 1, 8)},
       {"epochs", 20}});
  static_cast<void>(graph.build());
  platform::replace_file(path, graph.json());

  say("Wrote {0}: a U-Net for {1} pairs, {2} images {3}{4} wide and {5} high, and {6} classes.\n"
      "Check the labels:  ooc-run data {0}\nTrain:             ooc-run {0}\n",
      path.string(), samples.size(), survey.is_grey ? "grey" : "RGB", resizes ? "resized to " : "",
      size.columns, size.rows, survey.labels.classes);
  return 0;
}

}  // namespace ooc::cli
