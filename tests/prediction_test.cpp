// The Predictor, from image files to masks, pictures and HDF5.
#include <gmock/gmock.h>

#include "data/image.h"
#include "ooc/ooc.h"
#include "tests/support/backends.h"
#include "tests/support/graphs.h"
#include "tests/support/rig.h"

namespace ooc::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

Picture noisy_picture(int width, int height, int seed = 0) {
  Picture picture{width, height, 3};
  for (const float value : random_values(Shape{1, height, width, 3}.elements(), seed)) {
    picture.bytes.push_back(static_cast<std::uint8_t>(128 + 127 * value));
  }
  return picture;
}

class Predicts : public OnEachBackend {
 protected:
  Predicts() {
    options.backend = GetParam();
    options.spill_dir = folder.path();
  }

  Graph load(const std::string& json) {
    write_text(folder / "graph.json", json);
    return Graph::load(folder / "graph.json");
  }

  /// With its random initial weights.
  Graph untrained(const GraphText& text) {
    Graph graph = load(text.json());
    Trainer(graph, {.backend = GetParam()}).save_weights(folder / "weights");
    options.weights = folder / "weights";
    return graph;
  }

  /// A graph whose output is its RGB input.
  Graph identity(const std::string& target, const std::string& loss, const std::string& more = "") {
    return load(R"({"inputs": {"image": {"shape": [3, 1, 2]}, "target": )" + target +
                R"(}, "layers": [{"op": "scale"}], "loss": {"target": "target", "op": ")" + loss +
                "\"}" + more + "}");
  }

  void predict(const Graph& graph, const std::string& input, const std::string& output) {
    Predictor predictor(graph, {folder.path() / input}, folder.path() / output, options);
    while (predictor.samples_done() < predictor.samples()) predictor.step();
  }

  std::string error_of(const Graph& graph, const std::string& input, const std::string& output) {
    return input_error_of([&] { predict(graph, input, output); });
  }

  Image image(const std::string& name) {
    return decode_image(folder / name, [](const ImageHeader&) { return true; });
  }

  Values output_of(const Graph& graph, const std::string& input) {
    predict(graph, input, "out.h5");
    const Array array = read_hdf5(folder / "out.h5", "output");
    return {array.values.begin(), array.values.end()};
  }

  TemporaryFolder folder;
  Options options;
};

INSTANTIATE_TEST_SUITE_P(, Predicts, testing::Values(Backend::cpu, Backend::cuda), backend_name);

TEST_P(Predicts, MasksInTheColoursOfTheirInput) {
  write_png(folder / "a.png", {2, 1, 3, {0, 9, 0, 0, 0, 9}});
  const auto mask = [&](const std::string& keys) {
    predict(identity(R"({"shape": [1, 2], "classes": 3)" + keys + "}", "cross_entropy"), "a.png",
            "out");
    return image("out/a.png");
  };
  EXPECT_THAT(mask(R"(, "colors": [[0, 0, 0], [255, 0, 0], [1, 2, 3]])").bytes,
              ElementsAre(255, 0, 0, 1, 2, 3));
  EXPECT_THAT(mask(R"(, "values": [0, 70, 140])").bytes, ElementsAre(70, 140));
  EXPECT_EQ(mask(R"(, "values": [0, 700, 1400])").value(1), 1400);
  const Image indexed = mask("");
  EXPECT_THAT(indexed.bytes, ElementsAre(1, 2));
  EXPECT_NE(indexed.color(0), indexed.color(1));
}

TEST_P(Predicts, MasksWhereTheGraphDeclaresNoLabels) {
  write_png(folder / "a.png", {2, 1, 3, {0, 9, 0, 9, 0, 0}});
  predict(load(R"({"inputs": {"image": {"shape": [3, 1, 2]}},
                   "layers": [{"op": "slice", "start": [0, 0, 0], "stop": [2, 1, 2]}]})"),
          "a.png", "out");
  EXPECT_THAT(image("out/a.png").bytes, ElementsAre(255, 0));
}

TEST_P(Predicts, OneBatchWithRoomForNoSecond) {
  const Graph graph = identity(R"({"shape": [3, 1, 2]})", "mse");
  write_png(folder / "a.png", noisy_picture(500, 1000));
  const auto needs = [&] {
    return Predictor(graph, {folder / "a.png"}, folder / "out.h5", options).summary();
  };
  options.device_memory = Budget(kMiB);
  options.host_memory = Budget(needs().minimum_host_bytes);
  const Bytes input_and_output = 2 * Shape{1, 1000, 500, 3}.bytes();
  EXPECT_THAT(needs().disk_bytes,
              testing::AllOf(testing::Ge(input_and_output), testing::Le(input_and_output + kMiB)));
}

TEST_P(Predicts, PicturesOnTheScaleOfTheirTarget) {
  write_png(folder / "a.png", {2, 1, 3, {0, 51, 255, 0, 102, 204}});
  predict(identity(R"({"shape": [3, 1, 2], "mean": [0.2, 0, 0], "std": [1, 0.4, 2]})", "mse"),
          "a.png", "out");
  EXPECT_THAT(image("out/a.png").bytes, ElementsAre(51, 20, 255, 51, 41, 255));
  predict(identity(R"({"shape": [3, 1, 2]})", "bce_with_logits"), "a.png", "out");
  EXPECT_THAT(image("out/a.png").bytes, ElementsAre(128, 140, 186, 128, 153, 176));
}

TEST_P(Predicts, EachImageAtItsOwnSizeAndInItsOwnFolder) {
  const Graph graph = untrained(small_unet());
  const std::vector<std::pair<std::string, Extent>> files{
      {"x/a", {32, 24}}, {"x/b", {7, 51}}, {"y/a", {45, 33}}, {"y/c", {1, 1}}, {"y/d", {7, 51}}};
  for (const auto& [name, size] : files) {
    write_jpeg(folder / ("in/" + name + ".JPG"), noisy_picture(size.columns, size.rows));
  }
  predict(graph, "in/*/*", "out");
  for (const auto& [name, size] : files) {
    EXPECT_EQ(read_image_header(folder / ("out/" + name + ".png")).size, size) << name;
  }
  EXPECT_EQ(image("out/x/b.png").bytes, image("out/y/d.png").bytes);
  EXPECT_THAT(error_of(graph, "in/x", "out.h5"), HasSubstr("results of different sizes"));
}

TEST_P(Predicts, WithoutSeamsAndAsIfTheLastRowAndColumnWereRepeated) {
  const Graph graph = untrained(small_unet());
  const Picture odd = noisy_picture(61, 95);
  Picture even{62, 96, 3};
  for (int i = 0; i < 96 * 62 * 3; ++i) {
    even.bytes.push_back(
        odd.bytes[(std::min(i / 3 / 62, 94) * 61 + std::min(i / 3 % 62, 60)) * 3 + i % 3]);
  }
  write_png(folder / "odd.png", odd);
  write_png(folder / "even.png", even);
  const Values whole = output_of(graph, "even.png");
  Values expected;
  for (int i = 0; i < std::ssize(whole); ++i) {
    if (i % 62 < 61 && i / 62 % 96 < 95) expected.push_back(whole[i]);
  }
  const PlanSummary needs =
      Predictor(graph, {folder / "odd.png"}, folder / "out.h5", options).summary();
  ASSERT_LT(8 * needs.minimum_device_bytes, needs.in_core_bytes);
  options.device_memory = Budget(needs.minimum_device_bytes);
  options.host_memory = Budget(needs.minimum_host_bytes);
  const Values tiled = output_of(graph, "odd.png");
  ASSERT_EQ(tiled.size(), expected.size());
  EXPECT_LE(distance(tiled, expected), 1e-5 * norm(expected));
}

TEST_P(Predicts, TheSameAtAnyBatchSize) {
  const Graph graph = untrained(small_unet());
  for (int seed = 0; seed < 7; ++seed) {
    write_png(folder / ("in/" + std::to_string(seed) + ".png"), noisy_picture(24, 32, seed));
  }
  const Values expected = output_of(graph, "in");
  EXPECT_THAT(read_hdf5(folder / "out.h5", "output").dims, ElementsAre(7, 3, 32, 24));
  for (const int size : {1, 3, 100}) {
    options.batch_size = size;
    EXPECT_LE(distance(output_of(graph, "in"), expected), 1e-5 * norm(expected)) << size;
  }
}

TEST_P(Predicts, AtTheTrainingSizeAndScalesBackAfterResizing) {
  const Graph graph = identity(R"({"shape": [3, 1, 2]})", "mse", R"(, "data": {"fit": "resize"})");
  write_png(folder / "a.png", {4, 2, 1, {0, 0, 224, 224, 0, 0, 224, 224}});
  predict(graph, "a.png", "out");
  const Image result = image("out/a.png");
  ASSERT_EQ(result.bytes.size(), 4 * 2 * 3);
  // The graph sees 32 and 192.
  EXPECT_THAT((std::array{result.value(12), result.value(15), result.value(18), result.value(21)}),
              ElementsAre(32, 72, 152, 192));
}

TEST_P(Predicts, FromOnePatternForEachInput) {
  const Graph graph = load(R"({"inputs": {"a": {"shape": [1, 1, 2]}, "b": {"shape": [1, 1, 2]}},
                               "layers": [{"op": "add", "inputs": ["a", "b"]}]})");
  write_png(folder / "a/1.png", {2, 1, 1, {10, 20}});
  write_png(folder / "b/1_depth.png", {2, 1, 1, {1, 2}});
  Predictor(graph, {folder / "a/*.png", folder / "b/*_depth.png"}, folder / "out", options).step();
  EXPECT_THAT(image("out/1.png").bytes, ElementsAre(11, 22));
  EXPECT_THAT(error_of(graph, "a", "out"), HasSubstr("one pattern in quotes for each"));
}

TEST_P(Predicts, NothingThatWouldLoseAFile) {
  const Graph graph = untrained(small_unet());
  write_png(folder / "in/a.png", noisy_picture(24, 32));
  const std::string original = read_text(folder / "in/a.png");
  EXPECT_THAT(error_of(graph, "in", "in/../in"), HasSubstr("would replace this input"));
  EXPECT_EQ(read_text(folder / "in/a.png"), original);
  write_jpeg(folder / "in/a.jpg", noisy_picture(24, 32));
  EXPECT_THAT(error_of(graph, "in", "out"), HasSubstr("would both be written"));

  write_text(folder / "out.h5", "earlier");
  write_text(folder / "in/b.png", original.substr(0, original.size() / 2));
  EXPECT_THAT(error_of(graph, "in", "out.h5"), HasSubstr("b.png: cannot read"));
  EXPECT_EQ(read_text(folder / "out.h5"), "earlier");
}

TEST_P(Predicts, NothingOverTheTrainingData) {
  const Graph graph = identity(
      R"({"shape": [3, 1, 2]})", "mse",
      R"(, "data": {"train": {"image": "absent/*.jpg", "target": "labels/*.png"}, "validation": "held.h5"})");
  write_png(folder / "a.png", noisy_picture(2, 1));
  for (const char* name : {"labels/a.png", "held.h5"}) write_text(folder / name, "precious");
  for (const char* output : {"labels", "held.h5"}) {
    EXPECT_THAT(error_of(graph, "a.png", output), HasSubstr(R"(file of the graph's "data")"));
  }
  EXPECT_EQ(read_text(folder / "labels/a.png"), "precious");
}

TEST_P(Predicts, WithAMarginWhereTheOutputIsSmallerThanTheImage) {
  const Graph graph = load(R"({"inputs": {"image": {"shape": [3, 10, 10]}}, "layers": [
      {"name": "cropped", "op": "pad", "pad": [-1, -1, -1, -1]}, {"op": "max_pool2d", "kernel_size": 4},
      {"name": "up", "op": "upsample", "scale_factor": 4}, {"op": "add", "inputs": ["cropped", "up"]}]})");
  write_png(folder / "a.png", noisy_picture(15, 21));
  predict(graph, "a.png", "out");
  EXPECT_EQ(read_image_header(folder / "out/a.png").size, (Extent{19, 13}));
}

TEST_P(Predicts, OnlyTheGraphsOwnSizeWhereTheOutputHasAFixedOne) {
  const Graph graph = load(
      R"({"inputs": {"image": {"shape": [3, 4, 4]}}, "layers": [{"op": "upsample", "size": 4}]})");
  write_png(folder / "a.png", noisy_picture(6, 4));
  EXPECT_THAT(error_of(graph, "a.png", "out"), HasSubstr(R"(add "fit": "resize")"));
}

TEST_P(Predicts, OnlyTheGraphsOwnSizeWhereWeightsAreTiedToIt) {
  const Graph graph =
      untrained({{3, 4, 6}, R"({"op": "flatten"}, {"op": "linear", "out_features": 3})"});
  write_png(folder / "a.png", noisy_picture(6, 4));
  write_png(folder / "turned.png", noisy_picture(4, 6));
  EXPECT_EQ(output_of(graph, "a.png").size(), 3);
  EXPECT_THAT(error_of(graph, "a.png", "out"), HasSubstr("neither a mask nor a picture"));
  EXPECT_THAT(error_of(graph, "turned.png", "out.h5"), HasSubstr(R"(add "fit": "resize")"));
}

}  // namespace
}  // namespace ooc::test
