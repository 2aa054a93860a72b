// ooc-run data: the samples as training will see them.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/console.h"
#include "data/file_pairs.h"
#include "data/png_writer.h"
#include "data/sample_check.h"
#include "data/thumbnail.h"
#include "ooc/error.h"
#include "report/summary.h"
#include "train/data_split.h"

namespace ooc::cli {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> unpaired_files(const DataSettings& data) {
  std::vector<std::string> files;
  for (const DataSource& source : {data.train, data.validation.value_or(SyntheticSource{})}) {
    const auto* patterns = std::get_if<PatternSource>(&source);
    if (patterns == nullptr || without_whole_arrays(*patterns).patterns.empty()) continue;
    std::ranges::move(match_files(without_whole_arrays(*patterns)).unpaired,
                      std::back_inserter(files));
  }
  return files;
}

std::string histogram_text(const InputSpec& input, std::map<int, std::int64_t> counts) {
  constexpr int kMostListed = 256;
  constexpr double kLongestBar = 30;
  for (int label = 0; label < std::min(input.classes, kMostListed); ++label)
    counts.try_emplace(label);
  double total = 0;
  for (const auto& entry : counts) total += static_cast<double>(entry.second);
  std::string text = fmt::format("  {:<14}{:>18}{:>9}{}\n", input.name,
                                 input.is_spatial()  ? "pixels"
                                 : input.rank() == 1 ? "samples"
                                                     : "labels",
                                 "share", input.is_spatial() ? "  tint" : "");
  for (const auto& [label, count] : counts) {
    const double share = static_cast<double>(count) / total;
    text += fmt::format(
        "  {:<14}{:>18}{:>8.2f}%  {:<9}{}\n",
        fmt::format("{} {}", label >= 0 && label < input.classes ? "class" : "ignored", label),
        report::with_commas(count), 100 * share,
        input.is_spatial() ? tint_of(label, input.classes).name : "",
        std::string(static_cast<std::size_t>(std::ceil(share * kLongestBar)), '#'));
  }
  return text;
}

/// Adds each image input of a few samples, with labels laid over the first picture.
void add_pictures(Dataset& dataset, const std::vector<InputSpec>& inputs, std::int64_t most,
                  std::vector<Image>& pictures) {
  const std::int64_t count = std::min(most, dataset.size());
  for (std::int64_t index = 0; index < count; ++index) {
    std::optional<Image> first;
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      if (!inputs[input].is_spatial()) continue;
      Thumbnail thumbnail(inputs[input].shape(1), {inputs[input]});
      dataset.read(
          index * dataset.size() / count, input, {},
          [&](std::int64_t start, std::span<const float> values) { thumbnail.add(start, values); });
      pictures.push_back(first ? thumbnail.over(*first) : thumbnail.image());
      if (!first && !inputs[input].is_labels()) first = pictures.back();
    }
  }
}

fs::path write_sheet(const Image& sheet, const Arguments& arguments, const DataSettings& data) {
  fs::path path = arguments.out_folder();
  if (!has_extension(path, {".png"})) path /= "data.png";
  std::error_code ignored;  // Writing names the trouble.
  for (const DataSource& source : {data.train, data.validation.value_or(SyntheticSource{})}) {
    for (const fs::path& file : files_of(source)) {
      if (fs::equivalent(file, path, ignored))
        throw InputError(path.string() + ": this is one of the samples. Choose another --out.");
    }
  }
  fs::create_directories(path.parent_path(), ignored);
  write_png_rows(path, sheet, [&](int row, std::span<std::uint8_t> bytes) {
    std::copy_n(&sheet.bytes[row * bytes.size()], bytes.size(), bytes.begin());
  });
  return path;
}

}  // namespace

int run_data(const Arguments& arguments) {
  constexpr int kAnyValidBatch = 2;
  const std::shared_ptr<const GraphFile> file = contents_of(Graph::load(arguments.graph));
  const std::vector<InputSpec>& inputs = file->model.inputs;
  const Notify& notify = arguments.options.on_notice;
  const DataSplit data = open_data(*file, build_scoring(file->model, kAnyValidBatch).ignored_labels,
                                   file->train.batch_size, notify);
  prepare_data(data, notify);

  std::string text;
  nlohmann::ordered_json json;
  std::vector<Image> pictures;
  for (const auto& [name, dataset] :
       {std::pair("train", data.train.get()), std::pair("validation", data.validation.get())}) {
    if (dataset == nullptr) continue;
    SampleCheck sample_check(*dataset, inputs);
    for (std::int64_t sample = 0; sample < dataset->size(); ++sample) sample_check.add(sample);
    for (const std::string& warning : sample_check.warnings()) notify(warning);
    text += fmt::format("{}: {} {}\n", name, report::with_commas(dataset->size()),
                        dataset->size() == 1 ? "sample" : "samples");
    json[name]["samples"] = dataset->size();
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      if (inputs[input].is_labels())
        text += histogram_text(inputs[input], sample_check.labels_of(input));
      for (const auto& [label, count] : sample_check.labels_of(input))
        json[name]["labels"][inputs[input].name][std::to_string(label)] = count;
    }
    add_pictures(*dataset, inputs, dataset == data.train.get() ? 8 : 4, pictures);
  }
  const std::vector<std::string> unpaired = unpaired_files(file->data);
  json["unpaired"] = unpaired;
  for (const std::string& path : unpaired) text += fmt::format("No partner: {}\n", path);
  if (!pictures.empty()) {
    const auto per_sample = static_cast<int>(std::ranges::count_if(inputs, &InputSpec::is_spatial));
    const fs::path path = write_sheet(
        contact_sheet(pictures, std::max(4 / per_sample, 1) * per_sample), arguments, file->data);
    text += fmt::format("Picture: {}\n", path.string());
    json["picture"] = path.string();
  }
  fmt::print(arguments.json ? stderr : stdout, "{}", text);
  if (arguments.json)
    fmt::print("{}\n", json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
  return 0;
}

}  // namespace ooc::cli
