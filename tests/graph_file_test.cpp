#include "formats/json/graph_file.h"

#include <gmock/gmock.h>

#include "formats/json/json_file.h"
#include "ooc/error.h"
#include "tests/support/files.h"
#include "tests/support/graphs.h"

namespace ooc::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

GraphFile read(const std::string& text) { return read_graph(parse_json(text, "net.json"), "home"); }

std::string error_of(const std::string& text) {
  return input_error_of([&] { read(text); });
}

TEST(GraphFile, ReadsSettingsWithCommentsAndAByteOrderMark) {
  GraphText graph = small_unet();
  graph.more_keys = R"(, // A comment.
    "format": 1.0, "data": {"train": "a.h5"}, /* Another. */
    "train": {"batch_size": 4.0, "epochs": 2e0, "shuffle": false, "seed": 9.0},
    "memory": {"device": "1GiB", "host": 4096.0, "spill_dir": "spill"})";
  const GraphFile file = read("\xef\xbb\xbf" + graph.json() + "\r\n");
  EXPECT_EQ(std::get<ArraySource>(file.data.train).path, "home/a.h5");
  EXPECT_THAT(file.train, testing::FieldsAre(4, 2, false, 9, 10, false, false, false, false,
                                             testing::Property(&Augmentation::is_any, false)));
  EXPECT_EQ(file.memory.device.bytes(), kGiB);
  EXPECT_EQ(file.memory.host.bytes(), 4096);
  EXPECT_EQ(file.memory.spill_dir, "home/spill");
  EXPECT_EQ(file.model.layers[3].name, "3");
}

TEST(GraphFile, EachMistakeNamesItsPlaceAndItsFix) {
  struct Mistake {
    std::string right, wrong, message;
  };
  const std::vector<Mistake> mistakes{
      {R"("layers": [)", R"("layers": [,)", "line 2, column 12"},
      {R"("optimizer")", R"("optimiser")", R"(unknown key "optimiser". Did you mean "optimizer"?)"},
      {R"("batch_norm")", R"("BatchNorm")",
       R"(layer "a.norm": unknown op "BatchNorm". Did you mean "batch_norm"?)"},
      {R"("out_channels": 16)", R"("out_chanels": 16)",
       R"(layer "b": unknown key "out_chanels". Did)"},
      {R"("out_channels": 16,)", "", R"(layer "b": "out_channels" is missing)"},
      {R"("out_channels": 16)", R"("out_channels": "16")", "must be a whole number from 1 to"},
      {R"("out_channels": 16)", R"("out_channels": 1e99)", "must be a whole number from 1 to"},
      {R"("out_channels": 16)", R"("out_channels": 16, "groups": 3)", "must divide"},
      {R"("bias": false)", R"("bias": 0)", "must be true or false"},
      {R"("bias": false)", R"("bias": false, "bias": true)", R"("bias" appears twice)"},
      {R"("name": "b",)", R"("name": "a",)", "has the same name"},
      {R"(["skip", "up"])", R"(["skip", "upp"])", R"(named "upp". Did you mean "up"?)"},
      {R"(["skip", "up"])", R"(["skip", "mask"])", "holds class labels"},
      {"[3, 32, 24]", "[3, 33, 24]", R"(layer "8": cannot join [8, 33, 24] and [8, 32, 24])"},
      {"[3, 32, 24]", "[3, 1, 24]", "more than its input [8, 1, 24]"},
      {"[3, 32, 24]", "[32, 24]", R"(layer "a": needs an input of shape [C, H, W], not [32, 24])"},
      {"[3, 32, 24]", "[1, 1, 1, 3, 32, 24]", R"(inputs: image: "shape" has 1 to 5 sizes)"},
      {"[3, 32, 24]", "[16777216, 16777216, 16777216]", "past the limit"},
      {"[32, 24]", "[24, 32]", R"(the prediction is [3, 32, 24], but "mask" is [24, 32])"},
      {R"("classes": 3)", R"("classes": 4)", R"(3 channels, but "mask" has 4 classes)"},
      {R"("classes": 3)", R"("classes": 3, "values": [0, 1])", "needs 3 different entries"},
      {R"("target": "mask")", R"("target": "image")", "must hold labels"},
      {R"("lr": 0.1)", R"("lr": -1)", R"(optimizer: "lr" must be a number of at least 0)"},
      {R"("lr": 0.1)", R"("nesterov": true)", R"(needs a "momentum")"},
      {R"({"inputs")", R"({"format": 2, "inputs")", "this version of ooc reads 1"},
      {R"({"inputs")", R"({"memory": {"host": "lots"}, "inputs")",
       R"(memory: host: "lots" is not a size)"},
      {R"({"inputs")", R"({"data": {"train": {"image": "*"}}, "inputs")", R"("mask" is missing)"},
  };
  for (const auto& [right, wrong, message] : mistakes) {
    std::string text = small_unet().json();
    text.replace(text.find(right), right.size(), wrong);
    EXPECT_THAT(error_of(text), AllOf(StartsWith("net.json: "), HasSubstr(message)));
  }
}

TEST(GraphFile, ALayerThatCannotTakeItsInputSaysWhy) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {R"("reshape", "shape": [5, -1, 2])", "has 144 values, which do not make [5, -1, 2]"},
      {R"("reshape", "shape": [72])", "has 144 values"},
      {R"("reshape", "shape": [12, 12, 1, 1, 1, 1])", "must be 1 to 5 sizes"},
      {R"("permute", "dims": [1, 0, 2, 3])", "The batch cannot move"},
      {R"("matmul", "inputs": ["image", "image"])", "must equal the second to last"},
      {R"("embedding", "embedding_dim": 4)", "needs ids"},
      {R"("embedding", "inputs": ["mask"], "embedding_dim": 4, "num_embeddings": 2)",
       "has 3 \"classes\""},
      {R"("rms_norm", "normalized_shape": 7)", "must be the last sizes of its input"},
      {R"("softmax", "dim": 0)", "which is the batch"},
      {R"("group_norm", "num_groups": 4)", "must divide the 6 channels"},
      {R"("pixel_shuffle", "upscale_factor": 2)", "a multiple of 4"},
      {R"("prelu", "num_parameters": 2)", "1 or the input's 6 channels"},
      {R"("pad", "pad": [4, 0, 0, 0], "mode": "reflect")", "smaller than its input [6, 6, 4]"},
      {R"("pad", "pad": [-2, -2, 0, 0])", "crops all"},
      {R"("pad", "pad": [16777216, 0])", "past the limit"},
      {R"("upsample")", R"(either "scale_factor" or "size")"},
      {R"("upsample", "scale_factor": 0.1)", "leaves nothing"},
      {R"("upsample", "scale_factor": 1e6)", "past the limit"},
      {R"("upsample", "size": 3, "mode": "bilinar")", R"(Did you mean "bilinear"?)"},
      {R"("add")", "two or more"},
      {R"("mul", "inputs": ["image", "other"])", "cannot combine [6, 6, 4] and [3, 6, 4]"},
      {R"("dropout", "p": 2)", "from 0 to 1"},
      {R"("hardtanh", "min_val": 2)", "must not be above"},
      {R"("pow")", R"("exponent" is missing)"},
      {R"("conv2d", "out_channels": 1, "kernel_size": 1, "padding": [1, 1, 1])",
       "[left, right, top, bottom]"},
      {R"("max_pool2d", "kernel_size": 3, "padding": 2)", "at most half"},
      {R"("max_pool2d", "kernel_size": 3, "padding": [0, 3, 0, 0])", "less than the 3 pixels"},
      {R"("parameter", "shape": [])", "must be 1 to 5 sizes"},
      {R"("pixel_unshuffle", "downscale_factor": 3)", "must divide the rows and columns"},
      {R"("slice", "start": [0], "stop": [1])", "one entry for each size of its input [6, 6, 4]"},
      {R"("slice", "start": [0, 0, 4], "stop": [6, 6, 0], "step": [1, 1, -1])",
       "nothing along axis 2"},
      {R"("slice", "start": [0, 0, 0], "stop": [6, -1, 4])", "nothing along axis 1"},
      {R"("slice", "start": [0, 0, 0], "stop": [6, 6, 4], "step": [0, 1, 1])", "must not be 0"},
      {R"("permute", "view": [6, 6], "dims": [1, 0], "shape": [144])", "whose product is 144"},
      {R"("permute", "view": [6, 24], "dims": [1, 1], "shape": [144])", "each of the 2 axes"},
      {R"("permute", "view": [6, 24], "dims": [1, 0], "shape": [72])", "has 144 values"},
      {R"("mean", "dims": [3])", "from 0 to 2"},
      {R"("amax", "dims": [])", R"("dims" is empty)"},
  };
  for (const auto& [layer, message] : mistakes) {
    GraphText graph{{6, 6, 4}, R"({"name": "x", "op": )" + layer + "}"};
    graph.more_inputs = R"(, "other": {"shape": [3, 6, 4]})";
    EXPECT_THAT(error_of(graph.json()), AllOf(HasSubstr(R"(layer "x": )"), HasSubstr(message)));
  }
}

TEST(GraphFile, ALossThatCannotTakeItsTargetSaysWhy) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {R"("mse", "target": "mask")", R"(the shape [3, 32, 24] and no "classes")"},
      {R"("l1", "target": "image", "input": "b")",
       R"(is [16, 16, 12], but "image" is [3, 32, 24])"},
      {R"("bce_with_logits", "target": "image", "pos_weight": [1, 2, 3])", "as in [[[2]], [[5]]]"},
  };
  for (const auto& [loss, message] : mistakes) {
    GraphText graph = small_unet();
    graph.other_loss = R"({"op": )" + loss + "}";
    EXPECT_THAT(error_of(graph.json()), HasSubstr(message));
  }
}

TEST(GraphFile, InputPastALimitIsRefused) {
  EXPECT_THAT(error_of(std::string(100000, '[')), HasSubstr("nested deeper"));
  GraphText graph = small_unet();
  for (int layer = 0; layer < 5000; ++layer) graph.layers += R"(, {"op": "relu"})";
  EXPECT_THAT(error_of(graph.json()), HasSubstr("past the limit of 4096"));
  std::string wide = R"(, {"op": "mul", "inputs": ["image")";
  for (int input = 1; input < 1000; ++input) wide += R"(, "image")";
  graph = small_unet();
  for (int layer = 0; layer < 17; ++layer) graph.layers += wide + "]}";
  EXPECT_THAT(error_of(graph.json()), HasSubstr("more than the limit of 16384"));
  const TemporaryFolder folder;
  write_text(folder / "large.json", std::string(5 * kMiB, ' '));
  EXPECT_THAT(input_error_of([&] { read_json_file(folder / "large.json"); }),
              HasSubstr("larger than the limit"));
}

TEST(Budget, ParsesSizesAsPeopleTypeThem) {
  const std::vector<std::pair<std::string, Bytes>> sizes{
      {"4096", 4096},   {"512MiB", 512 * kMiB},  {"1.5GB", 1'500'000'000},
      {"2g", 2 * kGiB}, {" 64 mib ", 64 * kMiB}, {"1e9", 1'000'000'000}};
  for (const auto& [text, bytes] : sizes) EXPECT_EQ(Budget::parse(text).bytes(), bytes) << text;
  EXPECT_EQ(Budget::parse("Unlimited").bytes(), Budget::unlimited().bytes());
  EXPECT_EQ(Budget::parse("auto").bytes(), std::nullopt);
  for (const char* text : {"", "GiB", "-1g", "1,5GB", "1 potato", "nan", "inf", "1e30"}) {
    EXPECT_THROW(Budget::parse(text), InputError) << text;
  }
}

}  // namespace
}  // namespace ooc::test
