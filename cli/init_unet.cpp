// ooc-run init unet.
#include <fmt/format.h>

#include <algorithm>

#include "cli/console.h"
#include "cli/init.h"
#include "data/sample_sizes.h"
#include "ooc/error.h"

namespace ooc::cli {
namespace {

std::string add_unet(GraphBuilder& graph, std::string x, int width, int depth, int classes,
                     bool is_3d) {
  const auto op = [&](const char* name) { return fmt::format("{}{}d", name, is_3d ? 3 : 2); };
  const auto block = [&](const std::string& name, const std::string& input, int channels) {
    return graph.module(name, [&] {
      std::string y = input;
      for (const char* number : {"1", "2"}) {
        y = graph.layer(op("conv"), y,
                        {{"name", fmt::format("conv{}", number)},
                         {"out_channels", channels},
                         {"kernel_size", 3},
                         {"padding", 1},
                         {"bias", false}});
        // A batch of volumes is too small for batch norm.
        Settings norm{{"name", fmt::format("norm{}", number)}};
        if (is_3d) norm.emplace_back("affine", true);
        y = graph.layer(is_3d ? "instance_norm" : "batch_norm", y, norm);
        y = graph.layer("relu", y, {{"name", fmt::format("relu{}", number)}});
      }
      return y;
    });
  };
  std::vector<std::string> skips;
  for (int level = 0; level < depth; ++level) {
    skips.push_back(block(fmt::format("down{}", level), x, width << level));
    x = graph.layer(op("max_pool"), skips.back(),
                    {{"name", fmt::format("down{}.pool", level)}, {"kernel_size", 2}});
  }
  x = block("middle", x, width << depth);
  for (int level = depth - 1; level >= 0; --level) {
    const std::string name = fmt::format("up{}", level);
    x = graph.layer(op("conv_transpose"), x,
                    {{"name", fmt::format("{}.grow", name)},
                     {"out_channels", width << level},
                     {"kernel_size", 2},
                     {"stride", 2}});
    x = block(name,
              graph.layer("concat", {skips[level], x}, {{"name", fmt::format("{}.join", name)}}),
              width << level);
  }
  return graph.layer(op("conv"), x,
                     {{"name", "head"}, {"out_channels", classes}, {"kernel_size", 1}});
}

int choose_depth(const Arguments& arguments, Extent size) {
  constexpr int kSmallestBottom = 4;
  const auto side = static_cast<int>(std::ranges::min(sides_of(size)));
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

void init_unet(const Arguments& arguments) {
  NewGraph graph(arguments);
  if (arguments.width && (*arguments.width < 1 || *arguments.width > 1024))
    throw InputError("--width: it must be from 1 to 1024.");
  const Survey& survey = graph.survey();
  const bool is_3d = survey.has_volumes();
  const int depth = choose_depth(arguments, survey.has_rasters ? survey.largest : survey.size);
  const Extent size = size_for(survey, 1 << depth);
  const Fit fit = fit_for(survey, size);

  Dims shape = sides_of(size);
  shape.insert(shape.begin(), survey.channels);
  Settings image{{"shape", shape}};
  if (!survey.has_levels) image.emplace_back("standardize", true);
  graph.builder.input("image", image);
  graph.builder.input("mask", mask_settings(survey.labels, size));
  add_unet(graph.builder, "image", arguments.width.value_or(is_3d ? 16 : 32), depth,
           survey.labels.classes, is_3d);
  graph.add_loss({"cross_entropy", {{"target", "mask"}}});
  if (is_3d) graph.add_loss({"dice", {{"target", "mask"}}});  // An organ is a small part of a scan.
  graph.feed_from_files("image", "mask", fit);
  graph.write(size.with_channels(1).pixels());

  std::string kind = survey.channels == 1 ? "grey" : "RGB";
  if (survey.has_rasters) kind = fmt::format("{}-channel", survey.channels);
  say("Wrote {0}: a U-Net for {1} pairs, {2} {3} {4}{5}, and {6} classes.\n"
      "Check the labels:  ooc-run data {0}\nTrain:             ooc-run {0}\n",
      graph.name(), graph.pairs(), kind, is_3d ? "volumes" : "images",
      std::array{"", "resized to ", "cropped to ", "padded to "}.at(static_cast<std::size_t>(fit)),
      describe_size(size, is_3d), survey.labels.classes);
}

}  // namespace ooc::cli
