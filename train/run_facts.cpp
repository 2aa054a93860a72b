#include "train/run_facts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <zlib.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "model/trace/trace.h"
#include "platform/file.h"

namespace ooc {
namespace {

/// Raise it when the same run comes to be described in other words. Older facts then count as
/// unknown, and not as changed.
constexpr int kWording = 1;
constexpr std::string_view kChecksumMark = "checksum ";
constexpr Bytes kPieceBytes = 16 * kKiB;

using ValuesByKey = Facts::mapped_type;

class Checksum {
 public:
  void add(std::span<const std::byte> bytes) {
    sum_ = crc32_z(sum_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  }
  void add_text(const std::string& text) {
    add(std::as_bytes(std::span(text.c_str(), text.size() + 1)));
  }

  /// Its size, and about `most` of its bytes.
  void add_file(const std::string& path, Bytes most) {
    const auto file = platform::File::open_to_read(path);
    const Bytes size = file.size();
    add_text(std::to_string(size));
    const Bytes piece_bytes = std::clamp<Bytes>(most, 1, kPieceBytes);
    const Bytes stride =
        piece_bytes * std::max<Bytes>(ceil_div(size, std::max(most, piece_bytes)), 1);
    std::array<std::byte, kPieceBytes> buffer{};
    for (Bytes offset = 0; offset < size; offset += stride) {
      const auto piece = std::span(buffer).first(std::min(piece_bytes, size - offset));
      file.read(offset, piece);
      add(piece);
    }
  }

  [[nodiscard]] std::string text() const { return fmt::format("{}{:08x}", kChecksumMark, sum_); }

 private:
  uLong sum_ = 0;
};

std::string checksum_of(const GivenWeight& constant) {
  std::int64_t elements = 1;
  for (const std::int64_t size : constant.dims) elements *= size;
  Checksum checksum;
  std::array<float, kPieceBytes / sizeof(float)> buffer{};
  for (std::int64_t first = 0; first < elements; first += std::ssize(buffer)) {
    const auto piece = std::span(buffer).first(std::min(std::ssize(buffer), elements - first));
    constant.read(first, piece);
    checksum.add(std::as_bytes(piece));
  }
  return checksum.text();
}

/// Reading a large model whole would take minutes, so this takes a few parts.
std::string checksum_of(const WeightSource& source, Bytes size) {
  constexpr Bytes kParts = 4;
  Checksum checksum;
  std::array<std::byte, kPieceBytes> buffer{};
  const auto piece = std::span(buffer).first(std::min(kPieceBytes, size));
  for (Bytes part = 0; part < kParts; ++part) {
    source.read((size - piece.size()) * part / (kParts - 1), piece);
    checksum.add(piece);
  }
  return fmt::format("{} of {} bytes", checksum.text(), size);
}

/// Only what stays the same for inputs of any size.
void add_trace_facts(const Trace& trace, Facts& facts) {
  Checksum operations;
  for (const TraceNode& node : trace.nodes()) {
    if (const auto* weight = node.as<traced::Weight>(); weight != nullptr && weight->given.source) {
      const WeightSource& source = *weight->given.source;
      facts["the frozen weights"][fmt::format("\"{}\"", weight->given.name)] =
          checksum_of(source, count_elements(node.dims) * element_bytes(source.type));
    }
    const auto* map = node.as<traced::Map>();
    if (node.has_weights && map != nullptr && map->curve.kind != Curve::Kind::line)
      operations.add_text(
          fmt::format("{} {} {}", node.module, static_cast<int>(map->curve.kind), map->curve.a));
    if (const auto* dropout = node.as<traced::Dropout>())
      operations.add_text(fmt::format("{} {}", node.module, dropout->share));
  }
  facts["the model"]["an activation or a dropout rate"] = operations.text();
}

std::string checksum_of_files(const Dataset& data, std::size_t input) {
  // The samples of one array share its file.
  const bool is_one_file = data.file_of(0, input) == data.file_of(data.size() - 1, input);
  const std::int64_t files = is_one_file ? 1 : data.size();
  Checksum checksum;
  for (std::int64_t sample = 0; sample < files; ++sample) {
    checksum.add_file(data.file_of(sample, input), 256 * kMiB / files);
  }
  return checksum.text();
}

/// Nested objects are taken apart, so that the order of their keys does not count.
// NOLINTNEXTLINE(misc-no-recursion): the reader bounds the nesting.
void add_fields(const Fields& fields, ValuesByKey& settings, const std::string& prefix = "") {
  for (const std::string& key : fields.keys()) {
    if (fields.kind(key) == Fields::Kind::object) {
      add_fields(fields.object(key), settings, prefix + key + ".");
    } else {
      settings[fmt::format("\"{}{}\"", prefix, key)] = fields.spelled(key);
    }
  }
}

Facts read_facts(const Fields& fields) {
  Facts facts;
  for (const std::string& subject : fields.keys()) {
    const Fields settings = fields.object(subject);
    ValuesByKey& read = facts[subject];
    for (const std::string& key : settings.keys()) read[key] = settings.text(key);
  }
  return facts;
}

template <class Map>
std::set<std::string> keys_of_either(const Map& a, const Map& b) {
  std::set<std::string> keys;
  for (const Map* map : {&a, &b}) {
    for (const auto& entry : *map) keys.insert(entry.first);
  }
  return keys;
}

std::string shortened(const ValuesByKey& settings, const std::string& key) {
  const auto found = settings.find(key);
  if (found == settings.end()) return "not given";
  const std::string cut = fmt::format("{:.60}", found->second);
  return cut == found->second ? cut : cut + "...";
}

void compare(const std::string& subject, const ValuesByKey& before, const ValuesByKey& now,
             std::vector<std::string>& sentences) {
  std::vector<std::string> values;
  std::vector<std::string> checksums;
  for (const std::string& key : keys_of_either(before, now)) {
    if (before.contains(key) && now.contains(key) && before.at(key) == now.at(key)) continue;
    const std::string was = shortened(before, key);
    const std::string is = shortened(now, key);
    if (was.starts_with(kChecksumMark) || is.starts_with(kChecksumMark)) {
      checksums.push_back(key);
    } else {
      values.push_back(fmt::format("{} was {} and is now {}", key, was, is));
    }
  }
  // A checksum says less, and changes with the rest.
  if (!values.empty()) {
    sentences.push_back(fmt::format("In {}, {}.", subject, fmt::join(values, "; ")));
  } else if (!checksums.empty()) {
    constexpr std::size_t kMostNamed = 3;
    if (checksums.size() > kMostNamed + 1) {
      checksums[kMostNamed] = fmt::format("{} more", checksums.size() - kMostNamed);
      checksums.resize(kMostNamed + 1);
    }
    sentences.push_back(fmt::format("In {}, {} changed.", subject, fmt::join(checksums, " and ")));
  }
}

void compare(const Facts& before, const Facts& now, std::vector<std::string>& sentences) {
  for (const std::string& subject : keys_of_either(before, now)) {
    if (!before.contains(subject)) {
      sentences.push_back(fmt::format("Added: {}.", subject));
    } else if (!now.contains(subject)) {
      sentences.push_back(fmt::format("Removed: {}.", subject));
    } else {
      compare(subject, before.at(subject), now.at(subject), sentences);
    }
  }
}

}  // namespace

void add_network_facts(const Model& model, Facts& facts) {
  if (model.traced) {
    add_trace_facts(*model.traced->first, facts);
    if (model.traced->batch_size) return;  // A module's inputs change with each batch.
  }
  for (const InputSpec& input : model.inputs) {
    facts[fmt::format("input \"{}\"", input.name)] = {
        {"\"shape\"", fmt::format("{}", input.dims)},
        {"\"classes\"", std::to_string(input.classes)},
        {"\"mean\"", fmt::format("{}", input.mean)},
        {"\"std\"", fmt::format("{}", input.deviation)},
        {"the list of class colours", fmt::format("{}", input.class_colors)}};
    ValuesByKey& settings = facts[fmt::format("input \"{}\"", input.name)];
    if (input.clip) settings["\"clip\""] = fmt::format("{}", *input.clip);
    if (input.standardizes) settings["\"standardize\""] = "true";
    if (input.level > 0) settings["\"level\""] = std::to_string(input.level);
  }
  for (const LayerSpec& layer : model.layers) {
    ValuesByKey& settings = facts[fmt::format("layer \"{}\"", layer.name)];
    add_fields(layer.fields, settings);
    settings.erase("\"name\"");
    settings["\"inputs\""] = fmt::format("{}", layer.inputs);
    for (const auto& [suffix, given] : layer.given) {
      if (given.use != GivenWeight::Use::constant || !given.read) continue;
      settings[fmt::format("the constant \"{}\"", suffix)] = checksum_of(given);
    }
  }
}

void add_step_facts(const Model& model, const std::string& step, RunFacts& facts) {
  const std::string of_step = step.empty() ? "" : fmt::format(" of step \"{}\"", step);
  for (std::size_t index = 0; index < model.losses.size(); ++index) {
    const std::string loss = index == 0 ? "the loss" : fmt::format("loss {}", index + 1);
    add_fields(model.losses[index], facts.measure[loss + of_step]);
  }
  if (model.optimizer) add_fields(*model.optimizer, facts.training["the optimizer" + of_step]);
  ValuesByKey& settings = facts.training["the training settings" + of_step];
  settings["\"accumulate\""] = std::to_string(model.batches_per_step);
  if (model.largest_gradient_norm) {
    settings["\"clip_grad_norm\""] = fmt::format("{}", *model.largest_gradient_norm);
  }
}

void add_augmentation_facts(const Augmentation& settings, Facts& facts) {
  if (!settings.is_any()) return;
  const auto text = [](const auto& value) { return fmt::format("{}", value); };
  facts["the augmentation"] = {{"\"rotation\"", text(settings.degrees)},
                               {"\"scale\"", text(settings.scale)},
                               {"\"quarter_turns\"", text(settings.quarter_turns)},
                               {"\"brightness\"", text(settings.brightness)},
                               {"\"contrast\"", text(settings.contrast)},
                               {"\"gamma\"", text(settings.gamma)},
                               {"\"noise\"", text(settings.noise)}};
}

void add_data_facts(const std::string& subject, const Dataset& data,
                    const std::vector<InputSpec>& inputs, Facts& facts) {
  ValuesByKey& settings = facts[subject];
  settings["the number of samples"] = std::to_string(data.size());
  Checksum names;
  for (std::int64_t sample = 0; sample < data.size(); ++sample)
    names.add_text(data.name_of(sample));
  settings["the samples' names"] = names.text();
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (data.file_of(0, input).empty()) continue;
    settings[fmt::format("the content of the \"{}\" files", inputs[input].name)] =
        checksum_of_files(data, input);
  }
}

nlohmann::ordered_json facts_json(const RunFacts& facts) {
  using Json = nlohmann::ordered_json;
  const Json json{{"wording", kWording},
                  {"has_data", facts.has_data},
                  {"measure", facts.measure},
                  {"training", facts.training}};
  // An imported model's names need not be UTF-8.
  return Json::parse(json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace));
}

std::string Changes::describe() const {
  constexpr std::size_t kMostShown = 8;
  const std::size_t shown = std::min(sentences.size(), kMostShown);
  return fmt::format(
      "Warning: this run differs from the checkpoint's. {}{}",
      fmt::join(std::span(sentences).first(shown), " "),
      shown < sentences.size() ? fmt::format(" And {} more.", sentences.size() - shown) : "");
}

Changes changes_since(const Fields& saved_run, const RunFacts& now) {
  if (!saved_run.has("facts")) return {};
  const Fields saved = saved_run.object("facts");
  if (saved.unsigned_integer("wording", 0) != kWording) return {};
  const nlohmann::ordered_json spelled = facts_json(now);
  Changes changes{.are_known = saved.flag("has_data", false) == now.has_data};
  if (!changes.are_known) {
    // Each front end has its own names for the targets, and its own settings.
    std::array layers{read_facts(saved.object("measure")), spelled["measure"].get<Facts>()};
    for (Facts& facts : layers) {
      std::erase_if(facts, [](const auto& entry) { return !entry.first.starts_with("layer "); });
    }
    compare(layers[0], layers[1], changes.sentences);
    changes.in_measure = !changes.sentences.empty();
    return changes;
  }
  compare(read_facts(saved.object("measure")), spelled["measure"].get<Facts>(), changes.sentences);
  changes.in_measure = !changes.sentences.empty();
  compare(read_facts(saved.object("training")), spelled["training"].get<Facts>(),
          changes.sentences);
  return changes;
}

}  // namespace ooc
