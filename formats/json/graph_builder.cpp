#include "ooc/graph_builder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "formats/json/graph_file.h"
#include "formats/json/json_file.h"
#include "ooc/error.h"

namespace ooc {
namespace {

std::vector<std::string> members_of(const Settings& settings) {
  std::vector<std::string> members;
  for (const auto& [key, value] : settings)
    members.push_back(Setting(key).json() + ": " + value.json());
  return members;
}

/// One application of a module.
struct ModuleScope {
  std::string prefix;
  int layers = 0;
  std::set<std::string> names;
};

}  // namespace

Setting::Setting(const std::string& text) {
  try {
    json_ = nlohmann::json(text).dump();
  } catch (const nlohmann::json::exception&) {
    throw InputError(text + ": names and paths in a graph must be UTF-8. Rename it.");
  }
}

Setting::Setting(const Settings& object)
    : json_(fmt::format("{{{}}}", fmt::join(members_of(object), ", "))) {}

void Setting::set_real(double value) {
  if (!std::isfinite(value))
    throw InputError(fmt::format("a setting must be a finite number, not {}.", value));
  json_ = fmt::format("{}", value);
}

void Setting::set_list(const std::vector<Setting>& list) {
  for (const Setting& item : list) json_ += (json_.empty() ? "" : ", ") + item.json();
  json_ = "[" + json_ + "]";
}

Setting setting_of(const OpSpec& spec) {
  Settings settings{{"op", spec.op}};
  settings.insert(settings.end(), spec.settings.begin(), spec.settings.end());
  return settings;
}

struct GraphBuilder::Parts {
  Settings inputs;
  std::vector<std::string> layers;
  std::vector<Setting> losses;
  Settings sections;
  ModuleScope scope;
  std::map<std::string, int> uses;  // By layer name.
  std::string last;
};

GraphBuilder::GraphBuilder() : parts_(std::make_unique<Parts>()) {}
GraphBuilder::GraphBuilder(GraphBuilder&& other) noexcept = default;
GraphBuilder& GraphBuilder::operator=(GraphBuilder&& other) noexcept = default;
GraphBuilder::~GraphBuilder() = default;

std::string GraphBuilder::input(const std::string& name, const Settings& settings) {
  if (parts_->last.empty()) parts_->last = name;
  parts_->inputs.emplace_back(name, settings);
  return name;
}

std::string GraphBuilder::layer(const std::string& op, const Setting& inputs,
                                const Settings& settings) {
  ModuleScope& scope = parts_->scope;
  const Fields fields = parse_json(Setting(settings).json(), "a " + op + " layer");
  std::string name = scope.prefix + fields.text("name", std::to_string(scope.layers));
  if (!scope.names.insert(name).second) {
    throw InputError(
        fmt::format(R"(two layers are named "{}". To apply one twice, add it in a module.)", name));
  }
  ++scope.layers;
  Settings entry{{"op", op}};
  if (const int use = ++parts_->uses[name]; use > 1) {
    entry.emplace_back("shares", name);
    name += fmt::format("#{}", use);
  }
  if (name != std::to_string(parts_->layers.size())) entry.emplace(entry.begin(), "name", name);
  if (inputs.json() != Setting(parts_->last).json()) entry.emplace_back("inputs", inputs);
  std::ranges::copy_if(settings, std::back_inserter(entry),
                       [](const auto& setting) { return setting.first != "name"; });
  parts_->layers.push_back(Setting(entry).json());
  return parts_->last = name;
}

std::string GraphBuilder::module(const std::string& name,
                                 const std::function<std::string()>& body) {
  ModuleScope outer = std::exchange(parts_->scope, {parts_->scope.prefix + name + "."});
  try {
    std::string result = body();
    parts_->scope = std::move(outer);
    return result;
  } catch (...) {
    parts_->scope = std::move(outer);
    throw;
  }
}

void GraphBuilder::loss(const OpSpec& term) { parts_->losses.push_back(setting_of(term)); }

void GraphBuilder::optimizer(const OpSpec& optimizer) {
  parts_->sections.emplace_back("optimizer", setting_of(optimizer));
}

void GraphBuilder::section(const std::string& name, const Settings& settings) {
  parts_->sections.emplace_back(name, settings);
}

std::string GraphBuilder::json() const {
  Settings rest = parts_->sections;
  if (const std::vector<Setting>& losses = parts_->losses; !losses.empty()) {
    rest.emplace(rest.begin(), "loss", losses.size() == 1 ? losses.front() : Setting(losses));
  }
  const auto is_model = [](const auto& section) { return section.first == "model"; };
  std::stable_partition(rest.begin(), rest.end(), is_model);
  std::vector<std::string> members = members_of(rest);
  if (!parts_->layers.empty() || std::ranges::none_of(rest, is_model)) {
    members.insert(members.begin(),
                   fmt::format("\"layers\": [\n    {}\n  ]", fmt::join(parts_->layers, ",\n    ")));
  }
  members.insert(members.begin(),
                 {"\"format\": 1", fmt::format("\"inputs\": {{\n    {}\n  }}",
                                               fmt::join(members_of(parts_->inputs), ",\n    "))});
  return fmt::format("{{\n  {}\n}}\n", fmt::join(members, ",\n  "));
}

Graph GraphBuilder::build() const { return Graph::parse(json()); }

}  // namespace ooc
