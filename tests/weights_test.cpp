// Pretrained weights, and the weights of imported models.
#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "formats/json/graph_file.h"
#include "storage/checkpoint.h"
#include "tests/support/command_line.h"
#include "tests/support/training.h"

namespace ooc::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

struct RawTensor {
  std::string name;
  std::string type;
  Dims dims;
  std::string bytes;
};

template <class T>
std::string raw_bytes(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

void write_raw_tensors(const std::filesystem::path& path, const std::vector<RawTensor>& tensors) {
  nlohmann::json header;
  std::string data;
  for (const RawTensor& tensor : tensors) {
    header[tensor.name] = {{"dtype", tensor.type},
                           {"shape", tensor.dims},
                           {"data_offsets", {data.size(), data.size() + tensor.bytes.size()}}};
    data += tensor.bytes;
  }
  const std::string text = header.dump();
  write_text(path, raw_bytes<std::uint64_t>({text.size()}) + text + data);
}

/// The definition of a 16-bit format with so many bits of fraction.
float value_of_bits(int bits, int fraction_bits) {
  const int top = (1 << (15 - fraction_bits)) - 1;
  const int exponent = (bits >> fraction_bits) & top;
  const int fraction = bits % (1 << fraction_bits);
  const float sign = bits < 0x8000 ? 1 : -1;
  if (exponent == top) return fraction == 0 ? sign * INFINITY : NAN;
  const int whole = exponent == 0 ? fraction : fraction + (1 << fraction_bits);
  return sign *
         std::ldexp(static_cast<float>(whole), std::max(exponent, 1) - top / 2 - fraction_bits);
}

TEST(WeightTypes, EveryHalfPrecisionValueIsReadExactly) {
  const TemporaryFolder folder;
  std::vector<std::uint16_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  for (const auto& [type, fraction_bits] : {std::pair("F16", 10), std::pair("BF16", 7)}) {
    write_raw_tensors(folder / "w", {{"all", type, {256, 256}, raw_bytes(patterns)}});
    const TensorFile file = open_weights(folder / "w");
    std::vector<float> found(patterns.size());
    file.read("all", 0, std::span(found).first(3));
    file.read("all", 3, std::span(found).subspan(3));
    for (const int bits : patterns)
      ASSERT_THAT(found[bits],
                  testing::NanSensitiveFloatNear(value_of_bits(bits, fraction_bits), 0))
          << type << bits;
  }
}

/// Notes what it is asked to save.
class FakeModelFile : public ModelFile {
 public:
  explicit FakeModelFile(std::vector<LayerSpec> layers) : layers_(std::move(layers)) {}

  [[nodiscard]] std::vector<LayerSpec> layers_for(
      const std::vector<InputSpec>& /*inputs*/) const override {
    return layers_;
  }

  void save_with(const std::filesystem::path& path, const Weights& weights) const override {
    nlohmann::json saved;
    for (const std::string name : {"net/conv/ReadVariableOp:0", "constant", "unused"}) {
      const bool is_weight = weights(name, [&](std::int64_t, std::span<float> values) {
        for (const float value : values) saved[name].push_back(value);
      });
      if (!is_weight) saved[name] = nullptr;
    }
    write_text(path, saved.dump());
  }

 private:
  std::vector<LayerSpec> layers_;
};

class Pretrained : public ApiTest {
 protected:
  Pretrained() { options.batch_size = 2; }

  static Graph classifier(int outputs, const std::string& prefix = "",
                          const std::string& extra = "extra") {
    GraphBuilder graph;
    std::string x = graph.input("x", {{"shape", {2}}});
    x = graph.layer("linear", x, {{"name", prefix + "body"}, {"out_features", 2}});
    x = graph.layer("batch_norm", x, {{"name", prefix + extra}});
    graph.layer("linear", x, {{"name", prefix + "head"}, {"out_features", outputs}});
    graph.loss({"mse", {{"target", 1}}});
    graph.optimizer({"sgd"});
    return graph.build();
  }

  /// Two 1 x 2 convolutions, whose weights have the names and ranks that an import can give.
  Graph imported(float scalar = 0.5F) {
    write_hdf5(folder / "data.h5", {{"x", {2, 2, 1, 2}, {1, 2, 3, 4, 0, 0, 0, 1}}});
    GraphFile file = *contents_of(Graph::parse(R"({"inputs": {"x": {"shape": [2, 1, 2]}},
        "layers": [{"op": "conv2d", "out_channels": 1, "kernel_size": [1, 2]},
                   {"op": "conv2d", "out_channels": 1, "kernel_size": 1}],
        "loss": {"op": "mse", "target": 0}, "optimizer": {"op": "adam"},
        "data": {"train": ")" + (folder / "data.h5").string() +
                                               "\"}}"));
    const auto given = [](const char* name, const Dims& dims, const std::vector<float>& values,
                          GivenWeight::Use use = GivenWeight::Use::trained) {
      return GivenWeight{name, dims, use, [values](std::int64_t first, std::span<float> part) {
                           std::copy_n(&values[first], part.size(), part.begin());
                         }};
    };
    file.model.layers[0].given = {
        {"weight", given("net/conv/ReadVariableOp:0", {1, 2, 2}, {1, 2, 3, 4})},
        {"bias", given("scalar", {}, {scalar})}};
    file.model.layers[1].given = {
        {"weight", given(".", {1, 1, 1, 1, 1}, {1})},
        {"bias", given("constant", {1}, {100}, GivenWeight::Use::constant)}};
    file.model.file = std::make_shared<FakeModelFile>(file.model.layers);
    file.model.remarks = {"A remark."};
    return graph_of(std::move(file));
  }

  static double step_imported(Session& session) {
    session.feed("x", std::vector<float>{1, 2, 3, 4, 0, 0, 0, 1});
    return session.step();
  }

  std::filesystem::path path = folder / "w.safetensors";
};
INSTANTIATE_TEST_SUITE_P(, Pretrained, testing::Values(Backend::cpu, Backend::cuda), backend_name);

TEST_P(Pretrained, WeightsOfEachRealTypeLoad) {
  std::vector<RawTensor> tensors{
      {"body.weight", "F16", {2, 2}, raw_bytes<std::uint16_t>({0x3C00, 0xC000, 0x3800, 0})},
      {"body.bias", "BF16", {2}, raw_bytes<std::uint16_t>({0x3F80, 0xC040})},
      {"head.bias", "F64", {1}, raw_bytes<double>({0.1})},
      {"extra.num_batches_tracked", "F16", {}, raw_bytes<std::uint16_t>({0x7C00})}};
  write_raw_tensors(path, tensors);
  Session session(classifier(1), options);
  session.load_matching_weights(path);
  EXPECT_THAT(session.parameter("body.weight").values, ElementsAre(1, -2, 0.5, 0));
  EXPECT_THAT(session.parameter("body.bias").values, ElementsAre(1, -3));
  EXPECT_THAT(session.parameter("head.bias").values, ElementsAre(0.1F));

  const std::string before = weights_of(session);
  const auto error_with = [&](const RawTensor& last) {
    write_raw_tensors(path, {{"body.bias", "F32", {2}, raw_bytes<float>({7, 7})}, last});
    return input_error_of([&] { session.load_matching_weights(path); });
  };
  EXPECT_THAT(error_with({"head.bias", "F16", {1}, raw_bytes<std::uint16_t>({0x7C00})}),
              HasSubstr("infinity"));
  EXPECT_THAT(error_with({"head.bias", "F64", {1}, raw_bytes<double>({1e300})}),
              HasSubstr("infinity"));
  EXPECT_THAT(error_with({"head.bias", "I8", {1}, "a"}), HasSubstr("has the type I8"));
  EXPECT_THAT(error_with({"head.bias", "F16", {1}, "four"}), HasSubstr("damaged"));
  EXPECT_EQ(weights_of(session), before);
}

TEST_P(Pretrained, ANewHeadKeepsItsInitialValues) {
  options.seed = 1;
  Session old(classifier(3, "", "norm"), options);
  old.save_weights(path);
  options.seed = 2;
  Session fresh(classifier(1), options);
  const std::string differences =
      R"(Missing from the file (4): "extra.bias", "extra.running_mean", "extra.running_var", "extra.weight". )"
      R"(Unexpected in the file (4): "norm.bias", "norm.running_mean", "norm.running_var", "norm.weight". )"
      R"(Of another shape (2): "head.bias" ([3] in the file, [1] in the graph), "head.weight")";
  options.weights = path;
  EXPECT_THAT(input_error_of([&] { Session(classifier(1), options); }),
              AllOf(HasSubstr(differences), HasSubstr("Options::partial_weights")));
  EXPECT_THAT(input_error_of([&] { fresh.load_weights(path); }),
              AllOf(HasSubstr(differences), HasSubstr("load_matching_weights")));

  options.partial_weights = true;
  Session tuned(classifier(1), options);
  EXPECT_THAT(notices, AllOf(HasSubstr("gave 2 of the graph's 8 weights"), HasSubstr(differences)));
  EXPECT_NE(tuned.parameter("body.weight").values, fresh.parameter("body.weight").values);
  for (const std::string& name : tuned.parameter_names())
    EXPECT_EQ(tuned.parameter(name).values,
              (name.starts_with("body") ? old : fresh).parameter(name).values);

  const WeightsReport report = fresh.load_matching_weights(path);
  EXPECT_EQ(weights_of(fresh), weights_of(tuned));
  EXPECT_THAT(report.missing,
              ElementsAre("extra.bias", "extra.running_mean", "extra.running_var", "extra.weight"));
  EXPECT_THAT(report.unexpected,
              ElementsAre("norm.bias", "norm.running_mean", "norm.running_var", "norm.weight"));
  EXPECT_THAT(report.mismatched, ElementsAre("head.bias", "head.weight"));
}

TEST_P(Pretrained, NothingFittingNamesThePrefix) {
  const auto error_with = [&](const std::string& saved, const std::string& wanted) {
    Session(classifier(1, saved), options).save_weights(path);
    return input_error_of(
        [&] { Session(classifier(1, wanted), options).load_matching_weights(path); });
  };
  EXPECT_THAT(error_with("module.", ""),
              AllOf(HasSubstr("none of these"), HasSubstr("and 3 more."),
                    HasSubstr(R"(The file's names start with "module.")")));
  EXPECT_THAT(error_with("", "net.encoder."),
              HasSubstr(R"(The graph's names start with "net.encoder.")"));
  EXPECT_THAT(error_with("a", "b"), AllOf(HasSubstr("none of these"), Not(HasSubstr("prefix"))));
}

TEST_P(Pretrained, ASpareCounterIsNoError) {
  write_raw_tensors(
      path, {{"net/conv/ReadVariableOp:0", "F32", {1, 2, 2}, raw_bytes<float>({4, 3, 2, 1})},
             {"scalar", "F32", {}, raw_bytes<float>({9})},
             {".", "F32", {1, 1, 1, 1, 1}, raw_bytes<float>({8})},
             {"bn.num_batches_tracked", "I64", {}, raw_bytes<std::int64_t>({5})}});
  options.weights = path;
  EXPECT_THAT(Session(imported(), options).parameter("scalar").values, ElementsAre(9));
}

TEST_P(Pretrained, MisuseIsRefused) {
  EXPECT_THAT(
      input_error_of([&] { Session(classifier(1), options).save_weights(folder / "a.onnx"); }),
      HasSubstr("imported from ONNX"));
  EXPECT_THAT(input_error_of([&] { Session(imported(), options).load_weights(folder / "a.onnx"); }),
              HasSubstr(R"(the graph's "model")"));
  EXPECT_THAT(input_error_of([&] { Session(imported(NAN), options); }),
              HasSubstr(R"("scalar" of the imported model holds NaN)"));
  options.partial_weights = true;
  EXPECT_THAT(input_error_of([&] { Session(classifier(1), options); }), HasSubstr("needs a file"));
  EXPECT_THAT(input_error_of(
                  [&] { Predictor(imported(), {folder / "data.h5"}, folder / "out.h5", options); }),
              HasSubstr("partial_weights"));
}

TEST_P(Pretrained, AnImportedModelIsSavedThroughItsFile) {
  Trainer(imported(), options).save_weights(folder / "a.onnx");
  EXPECT_EQ(read_text(folder / "a.onnx"),
            R"({"constant":null,"net/conv/ReadVariableOp:0":[1.0,2.0,3.0,4.0],"unused":null})");
  Session session(imported(), options);
  session.set_parameter("net/conv/ReadVariableOp:0", std::vector<float>{5, 6, 7, 8});
  session.save_weights(folder / "a.ONNX");
  EXPECT_THAT(read_text(folder / "a.ONNX"), HasSubstr("[5.0,6.0,7.0,8.0]"));
}

TEST_P(Pretrained, RemarksOnAnImportAreMadeOnce) {
  int remarks = 0;
  options.on_notice = [&](std::string_view text) {
    remarks += static_cast<int>(text == "A remark.");
  };
  const Graph graph = imported();
  const Trainer trainer(graph, options);
  EXPECT_EQ(remarks, 1);
  const Session session(graph, options, {{.name = "a"}, {.name = "b"}});
  EXPECT_EQ(remarks, 2);
}

TEST_P(Pretrained, AnImportedModelPredictsWithItsOwnWeights) {
  Predictor(imported(), {folder / "data.h5"}, folder / "out.h5", options).step();
  EXPECT_THAT(read_hdf5(folder / "out.h5", "output").values, ElementsAre(130.5, 104.5));
}

TEST_P(Pretrained, ImportedNamesAndRanksSurviveEveryFile) {
  const std::vector<StepSpec> steps{
      {.trains = {"net/conv/ReadVariableOp:0", "scalar", "."}, .keeps_gradients = true}};
  Session session(imported(), options, steps);
  EXPECT_THAT(session.parameter_names(),
              testing::UnorderedElementsAre("net/conv/ReadVariableOp:0", "scalar", "."));
  step_imported(session);
  EXPECT_THAT(session.gradient("scalar").values, ElementsAre(130.5 + 104.5));
  EXPECT_THAT(session.gradient("net/conv/ReadVariableOp:0").values,
              ElementsAre(130.5, 261, 391.5, 522 + 104.5));
  session.save_checkpoint(folder / "checkpoint.h5");
  session.save_weights(path);
  const Checkpoint checkpoint = open_checkpoint(folder / "checkpoint.h5");
  for (const auto& [name, dims] : std::map<std::string, Dims>{
           {"net/conv/ReadVariableOp:0", {1, 2, 2}}, {"scalar", {}}, {".", {1, 1, 1, 1, 1}}}) {
    EXPECT_EQ(session.parameter(name).shape, dims);
    EXPECT_EQ(session.gradient(name).shape, dims);
    EXPECT_EQ(open_weights(path).tensors.at(name).dims, dims);
    EXPECT_EQ(checkpoint.contents.tensors.at(name + ":exp_avg").dims, dims);
  }
  options.resume = folder / "checkpoint.h5";
  Session resumed(imported(), options, steps);
  EXPECT_EQ(step_imported(resumed), step_imported(session));
  EXPECT_EQ(weights_of(resumed), weights_of(session));
}

TEST_F(CommandLine, TakesPartialWeights) {
  ASSERT_EQ(run("net.json --steps 0"), 0) << err;
  GraphText other = small_unet();
  other.layers.replace(other.layers.find("head"), 4, "tail");
  write_text(folder / "other.json", other.json());
  const std::string command = "other.json --steps 1 --weights runs/net/weights.safetensors";
  EXPECT_EQ(run(command), 2);
  EXPECT_EQ(run(command + " --partial-weights"), 0) << err;
  EXPECT_THAT(err, HasSubstr(R"(Missing from the file (2): "tail.bias", "tail.weight".)"));
  EXPECT_EQ(run("other.json --partial-weights"), 2);
  EXPECT_THAT(err, HasSubstr("requires --weights"));
}

}  // namespace
}  // namespace ooc::test
