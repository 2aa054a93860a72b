#include "train/plan_cache.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "ooc/error.h"
#include "platform/file.h"
#include "platform/system.h"

namespace ooc {

// NOLINTBEGIN: the macros' own code.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Deferral, result, stage)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CutStyle, stage_tile_bytes, alternates)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Variant, tile_bytes, segments, style, parts,
                                   flops_per_recomputed_byte, repeated_in_each_stage, deferrals)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ResidencyChoice, device_bytes, host_bytes, resident_share,
                                   prefetch_tiles, host_resident_share)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, variant, residency, phase_share, scratch_bytes)
// NOLINTEND

namespace {

/// A new entry replaces whichever has its file, which bounds the cache.
constexpr std::size_t kCacheFiles = 4096;

std::size_t fingerprint_of(std::span<const Program> programs, std::string text) {
  for (const Program& program : programs) {
    for (const Node& node : program.nodes) {
      text += fmt::format("\n{} {} {}", node.op->name(), node.inputs, node.outputs);
      for (const Shape& shape : node.shapes) {
        text += fmt::format(" {}", std::array{shape.n, shape.v, shape.d, shape.h, shape.w, shape.c,
                                              static_cast<int>(shape.type)});
      }
    }
  }
  return std::hash<std::string>()(text);
}

/// It ties an entry to its programs, and shows any damage.
std::size_t seal_of(std::size_t key, const nlohmann::json& findings) {
  return std::hash<std::string>()(std::to_string(key) + findings.dump());
}

}  // namespace

PlanCache::PlanCache(std::span<const Program> programs, const std::string& conditions)
    : key_(fingerprint_of(programs, OOC_VERSION + conditions)) {
  if (const auto folder = platform::cache_folder())
    path_ = *folder / "ooc" / "plans" / fmt::format("{}.json", key_ % kCacheFiles);
}

Findings PlanCache::load() const {
  try {
    const auto entry = nlohmann::json::parse(std::ifstream(path_));
    if (entry.at("seal") != seal_of(key_, entry.at("findings"))) return {};
    Findings findings;
    for (const nlohmann::json& one : entry.at("findings"))
      findings.push_back(one.is_null() ? std::nullopt : std::optional(one.get<Finding>()));
    return findings;
  } catch (const std::exception&) {
    return {};
  }
}

void PlanCache::save(const Findings& findings) const {
  nlohmann::json list = nlohmann::json::array();
  for (const std::optional<Finding>& one : findings)
    list.push_back(one ? nlohmann::json(*one) : nlohmann::json());
  std::error_code error;
  std::filesystem::create_directories(path_.parent_path(), error);
  try {
    const nlohmann::json entry{{"seal", seal_of(key_, list)}, {"findings", list}};
    if (!error) platform::replace_shared_file(path_, entry.dump());
  } catch (const Error&) {
    return;  // The next process searches again.
  }
}

}  // namespace ooc
