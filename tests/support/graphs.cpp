#include "tests/support/graphs.h"

#include <fmt/format.h>

#include "base/random.h"
#include "base/text.h"
#include "formats/json/graph_file.h"
#include "formats/json/json_file.h"
#include "tests/support/files.h"

namespace ooc::test {

std::string GraphText::json() const {
  const std::string usual_loss =
      fmt::format(R"({{"op": "cross_entropy", "target": "mask"{}}})", loss_attributes);
  return fmt::format(
      R"({{"inputs": {{"image": {{"shape": {}}}, "mask": {{"shape": {}, "classes": {}}}{}}},
"layers": [{}],
"loss": {},
"optimizer": {}{}}})",
      describe_dims(image), describe_dims(mask), classes, more_inputs, layers,
      other_loss.empty() ? usual_loss : other_loss, optimizer, more_keys);
}

Model GraphText::model() const { return read_graph(parse_json(json(), "test.json"), {}).model; }

GraphText small_unet() {
  return {
      {3, 32, 24},
      R"({"name": "a", "op": "conv2d", "out_channels": 8, "kernel_size": 3, "padding": 1, "bias": false},
             {"name": "a.norm", "op": "batch_norm"},
             {"name": "skip", "op": "relu"},
             {"op": "max_pool2d", "kernel_size": 2},
             {"name": "b", "op": "conv2d", "out_channels": 16, "kernel_size": 3, "padding": 1, "bias": false},
             {"name": "b.norm", "op": "batch_norm"},
             {"op": "relu"},
             {"name": "up", "op": "conv_transpose2d", "out_channels": 8, "kernel_size": 2, "stride": 2},
             {"op": "concat", "inputs": ["skip", "up"]},
             {"name": "c", "op": "conv2d", "out_channels": 8, "kernel_size": 3, "padding": 1},
             {"op": "relu"},
             {"name": "head", "op": "conv2d", "out_channels": 3, "kernel_size": 1})",
      {32, 24}};
}

GraphText restless_unet() {
  GraphText graph = small_unet();
  graph.layers += R"(, {"op": "dropout", "p": 0.1})";
  graph.optimizer = R"({"op": "adam", "lr": 0.01,
      "schedule": {"op": "plateau", "patience": 1, "threshold": 0.9, "factor": 0.9, "warmup_steps": 2}})";
  graph.more_keys = R"(, "data": {"train": {"image": "images/*.png", "mask": "masks/*.png"},
      "validation": 0.2, "fit": "crop", "flip": "both"},
      "train": {"batch_size": 2, "accumulate": 2, "epochs": 4, "checkpoint_minutes": 1e-9})";
  return graph;
}

void write_road_pairs(const std::filesystem::path& folder, int count) {
  for (const char* part : {"images", "masks"}) std::filesystem::create_directory(folder / part);
  for (int index = 0; index < count; ++index) {
    Picture image{30, 36, 1};
    Picture mask = image;
    for (int pixel = 0; pixel < 30 * 36; ++pixel) {
      mask.bytes.push_back((pixel / 30 + pixel % 30 + 5 * index) / 12 % 3);
      image.bytes.push_back(60 * mask.bytes.back() + Random(index).bits(pixel) % 100);
    }
    write_png(folder / fmt::format("images/{}.png", index), image);
    write_png(folder / fmt::format("masks/{}.png", index), mask);
  }
}

}  // namespace ooc::test
