// ooc-run init unet.
#include <fmt/format.h>

#include <algorithm>

#include "cli/console.h"
#include "cli/init.h"
#include "ooc/error.h"

namespace ooc::cli {
namespace {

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

void init_unet(const Arguments& arguments) {
  NewGraph graph(arguments);
  const int width = arguments.width.value_or(32);
  if (width < 1 || width > 1024) throw InputError("--width: it must be from 1 to 1024.");
  const Survey& survey = graph.survey();
  const int depth = choose_depth(arguments, survey.size);
  const Extent size = rounded_to(1 << depth, survey.size);
  const bool resizes = survey.sizes_differ || size != survey.size;

  graph.builder.input("image", {{"shape", {survey.is_grey ? 1 : 3, size.rows, size.columns}}});
  graph.builder.input("mask", mask_settings(survey.labels, size));
  add_unet(graph.builder, "image", width, depth, survey.labels.classes);
  graph.add_loss({"cross_entropy", {{"target", "mask"}}});
  graph.feed_from_files("image", "mask", resizes);
  graph.write(std::int64_t{size.rows} * size.columns);

  say("Wrote {0}: a U-Net for {1} pairs, {2} images {3}{4} wide and {5} high, and {6} classes.\n"
      "Check the labels:  ooc-run data {0}\nTrain:             ooc-run {0}\n",
      graph.name(), graph.pairs(), survey.is_grey ? "grey" : "RGB", resizes ? "resized to " : "",
      size.columns, size.rows, survey.labels.classes);
}

}  // namespace ooc::cli
