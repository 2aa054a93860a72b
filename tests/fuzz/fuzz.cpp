// libFuzzer's entry to each of ooc's own parsers, chosen by OOC_PARSER. Any outcome but a result or
// an InputError is a finding.
#include <zlib.h>

#include <cstdlib>
#include <fstream>
#include <map>

#include "data/file_pairs.h"
#include "data/survey.h"
#include "formats/json/graph_file.h"
#include "formats/json/json_file.h"
#include "formats/metrics_file.h"
#include "ooc/error.h"
#include "ooc/onnx.h"
#include "storage/checkpoint.h"
#include "storage/hdf5.h"
#include "storage/safetensors.h"
#include "train/progress.h"

namespace ooc {
namespace {

std::string as_file(const std::string& name, const std::string& bytes) {
  std::ofstream(name, std::ios::binary) << bytes;
  return name;
}

void read_sample(const std::string& pattern, const InputSpec& input, Fit fit) {
  const Notify ignore = [](std::string_view) {};
  try {
    const auto dataset = open_dataset(PatternSource{{}, {pattern}}, {{input}, {}, fit}, 1, ignore);
    if (dataset->working_bytes() > 4 * kMiB) return;  // As a budget would refuse it.
    MaskReadings readings;
    dataset->prepare(readings, ignore);
    dataset->read(0, 0, {}, [](std::int64_t, std::span<float>) {});
    if (fit == Fit::resize && !input.is_labels()) survey_samples({{pattern, pattern}});
  } catch (const InputError&) {
    return;
  }
}

void read_as_each_input(const std::string& pattern, Fit fit) {
  for (const InputSpec& input :
       {InputSpec{"image", {3, 5, 7}}, InputSpec{"mask", {5, 7}, 2}, InputSpec{"mask", {5, 7}, 3}})
    read_sample(pattern, input, fit);
}

void read_as_raster(const std::string& file) {
  for (const InputSpec& input : {InputSpec{"image", {1, 3, 5, 7}}, InputSpec{"image", {3, 3, 5, 7}},
                                 InputSpec{"mask", {3, 5, 7}, 3}})
    read_sample(file, input, Fit::crop);
}

/// Checksums would stop every change at the door, so the bytes become a sound file's manifest.
void parse_checkpoint(const std::string& manifest) {
  {
    const Hdf5Handle file(H5Fcreate("checkpoint.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    const auto add = [&](const char* name, hid_t type, std::int64_t count, const void* values) {
      H5Dwrite(create_dataset(file.get(), name, type, {count}).get(), type, H5S_ALL, H5S_ALL,
               H5P_DEFAULT, values);
    };
    const auto sum = [](const std::string& text) {
      return static_cast<std::uint32_t>(
          crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size()));
    };
    const Hdf5Handle group(
        H5Gcreate2(file.get(), "weights", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    add("weights/a", H5T_IEEE_F32LE, 1, "1234");
    add("manifest", H5T_STD_U8LE, std::ssize(manifest), manifest.data());
    add("checksums", H5T_STD_U32LE, 2, std::array{sum(manifest), sum("1234")}.data());
  }
  read_progress(open_checkpoint("checkpoint.h5").progress);
}

void parse_pattern(const std::string& pattern) {
  if (pattern.starts_with('/') || pattern.find("..") != std::string::npos)
    return;  // It stays in this folder.
  std::filesystem::create_directories("tree/a b");
  for (const char* name : {"tree/a b/1_m.PNG", "tree/a b/1.jpg", "tree/.x", "tree/aa.a"})
    as_file(name, "");
  match_files({"tree", {pattern, "*/*.jpg"}});
}

const std::map<std::string, void (*)(const std::string&)> kParsers{
    {"checkpoint", parse_checkpoint},
    {"graph", [](const std::string& text) { read_graph(parse_json(text, "graph.json"), {}); }},
    {"image",
     [](const std::string& bytes) {
       read_as_each_input(as_file("sample.image", bytes), Fit::resize);
     }},
    {"metrics",
     [](const std::string& text) {
       read_metrics(as_file("metrics.csv", text), [](const StepResult&) {});
     }},
    {"nifti", [](const std::string& bytes) { read_as_raster(as_file("sample.nii", bytes)); }},
    {"npy",
     [](const std::string& bytes) {
       as_file("sample.npy", bytes);
       read_as_each_input("*.npy", Fit::crop);
     }},
    {"onnx", [](const std::string& bytes) { inspect_onnx(as_file("net.onnx", bytes)); }},
    {"pattern", parse_pattern},
    {"raster", [](const std::string& bytes) { read_as_raster(as_file("sample.tif", bytes)); }},
    {"safetensors", [](const std::string& bytes) { open_safetensors(as_file("weights", bytes)); }}};

}  // namespace
}  // namespace ooc

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  static const auto parse =
      ooc::kParsers.at(std::getenv("OOC_PARSER"));  // NOLINT(concurrency-mt-unsafe)
  try {
    parse({bytes, bytes + size});
  } catch (const ooc::InputError&) {
    return 0;
  }
  return 0;
}
