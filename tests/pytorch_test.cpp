// Every op and attribute against the values that fixtures/make_pytorch_values.py got from PyTorch.
#include <gtest/gtest.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "model/layers/registry.h"
#include "ooc/ooc.h"
#include "storage/safetensors.h"
#include "tests/support/backends.h"
#include "tests/support/rig.h"

namespace ooc::test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

Json read_cases() {
  const fs::path programs = fs::read_symlink("/proc/self/exe").parent_path();
  return Json::parse(read_text(programs / "../share/pytorch_values.json"))["cases"];
}

/// The script's formula for samples and weights.
Values noise(const Dims& dims, const std::string& name) {
  std::size_t count = 1;
  for (const std::int64_t size : dims) count *= size;
  Values values;
  for (std::size_t index = 37 * name.size(); values.size() < count; ++index) {
    values.push_back(static_cast<float>((index * index * 31 + index * 7) % 1021) / 1024);
  }
  return values;
}

Values starting_weights(const Dims& dims, const std::string& name) {
  Values values = noise(dims, name);
  for (float& value : values) value += name.ends_with("var") ? 0.5F : -0.5F;
  return values;
}

void write_case(const Json& test, const TemporaryFolder& folder) {
  write_text(folder / "graph.json", test["graph"].dump());
  std::vector<Array> arrays;
  for (const auto& input : test["graph"]["inputs"].items()) {
    Dims dims = input.value()["shape"];
    dims.insert(dims.begin(), test["samples"].get<std::int64_t>());
    const int classes = input.value().value("classes", 0);
    Array& array = arrays.emplace_back(Array{input.key(), {dims.begin(), dims.end()}});
    for (const double value : noise(dims, input.key())) {
      array.values.push_back(classes > 0 ? std::floor(value * classes) : value);
    }
  }
  write_hdf5(folder / "samples.h5", arrays);

  StoredTensors tensors;
  for (const auto& tensor : test["weights"].items()) {
    tensors[tensor.key()] = {kFloat32, tensor.value()["shape"]};
  }
  SafetensorsWriter file(folder / "start", tensors);
  for (const auto& [name, tensor] : tensors) {
    const Values values = starting_weights(tensor.dims, name);
    file.write(name, 0, std::span(values));
  }
  file.commit();
}

void expect_same_training(const Json& test, const TemporaryFolder& folder, const Options& options) {
  Trainer trainer(Graph::load(folder / "graph.json"), options);
  for (const double loss : test["losses"]) EXPECT_NEAR(trainer.step().loss, loss, 1e-5 * loss);
  trainer.save_weights(folder / "trained");
  const TensorFile file = open_safetensors(folder / "trained");
  for (const auto& tensor : test["weights"].items()) {
    const Values expected = tensor.value()["trained"];
    Values trained(expected.size());
    file.read(tensor.key(), 0, std::span(trained));
    const double change =
        distance(expected, starting_weights(tensor.value()["shape"], tensor.key()));
    EXPECT_LE(distance(trained, expected), 1e-4 * change + 1e-6 * norm(expected)) << tensor.key();
  }
}

void expect_same_prediction(const Json& test, const TemporaryFolder& folder,
                            const Options& options) {
  Predictor predictor(Graph::load(folder / "graph.json"), {folder / "samples.h5"},
                      folder / "output.h5", options);
  while (predictor.samples_done() < predictor.samples()) predictor.step();
  const Values expected = test["second_prediction"];
  const Array output = read_hdf5(folder / "output.h5", "output");
  ASSERT_EQ(Json(Dims(output.dims.begin() + 1, output.dims.end())),
            test["graph"]["inputs"]["target"]["shape"]);
  const std::span second = std::span(output.values).subspan(expected.size(), expected.size());
  EXPECT_LE(distance({second.begin(), second.end()}, expected), 1e-6 * norm(expected));
}

OOC_BACKEND_SUITE(LikePyTorch);

TEST_P(LikePyTorch, EachOpTrainsAndPredicts) {
  for (const Json& test : read_cases()) {
    SCOPED_TRACE(test["graph"].dump());
    const TemporaryFolder folder;
    write_case(test, folder);
    const Options options{.backend = GetParam(), .weights = folder / "start"};
    expect_same_training(test, folder, options);
    expect_same_prediction(test, folder, options);
  }
}

TEST(PyTorchValues, CoverEveryOpAndAttribute) {
  std::set<std::pair<std::string, std::string>> covered;
  for (const Json& test : read_cases()) {
    for (const char* part : {"layers", "loss", "optimizer"}) {
      const Json& specs = test["graph"][part];
      for (const Json& spec : specs.is_array() ? specs : Json::array({specs})) {
        for (const auto& item : spec.items()) covered.emplace(spec["op"], item.key());
      }
    }
  }
  const auto check = [&](const auto& definitions) {
    for (const auto& definition : definitions) {
      EXPECT_TRUE(covered.contains({definition.op, "op"})) << definition.op;
      for (const std::string& key : definition.attributes) {
        EXPECT_TRUE(key == "inplace" || covered.contains({definition.op, key}))
            << definition.op << " " << key;
      }
    }
  };
  check(layer_definitions());
  check(loss_definitions());
  check(optimizer_definitions());
}

}  // namespace
}  // namespace ooc::test
