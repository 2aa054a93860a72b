#include "train/weights_match.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "ooc/error.h"

namespace ooc {
namespace {

using TensorNames = std::vector<std::string>;

bool names_counter(const std::string& name) {
  return name == "num_batches_tracked" || name.ends_with(".num_batches_tracked");
}

/// Adds 'Title (7): a, b, c, d, e, ....' unless there are no names.
template <class Describe>
void add_listing(std::vector<std::string>& sentences, std::string_view title,
                 const TensorNames& names, const Describe& describe) {
  constexpr std::size_t kMostListed = 5;
  if (names.empty()) return;
  std::vector<std::string> listed(std::min(names.size(), kMostListed));
  std::transform(names.begin(), names.begin() + std::ssize(listed), listed.begin(), describe);
  const std::size_t more = names.size() - listed.size();
  sentences.push_back(fmt::format("{} ({}): {}{}.", title, names.size(), fmt::join(listed, ", "),
                                  more > 0 ? fmt::format(" and {} more", more) : ""));
}

/// What most of `shorter` would have to start with to be among `longer`, or else nothing. Both are
/// sorted.
std::string prefix_between(const TensorNames& longer, const TensorNames& shorter) {
  std::map<std::string, std::size_t> counts;
  for (const std::string_view name : longer) {
    for (std::size_t end = name.find_first_of("./"); end != std::string::npos;
         end = name.find_first_of("./", end + 1)) {
      if (std::binary_search(shorter.begin(), shorter.end(), name.substr(end + 1)))
        ++counts[std::string(name.substr(0, end + 1))];
    }
  }
  const auto best =
      std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  const bool is_most =
      best != counts.end() && 2 * best->second > std::min(longer.size(), shorter.size());
  return is_most ? best->first : "";
}

std::string describe_differences(const WeightsReport& report, const StoredTensors& found,
                                 const StoredTensors& needed) {
  const auto in_quotes = [](const std::string& name) { return fmt::format("\"{}\"", name); };
  std::vector<std::string> sentences;
  add_listing(sentences, "Missing from the file", report.missing, in_quotes);
  add_listing(sentences, "Unexpected in the file", report.unexpected, in_quotes);
  add_listing(sentences, "Of another shape", report.mismatched, [&](const std::string& name) {
    return fmt::format("\"{}\" ({} in the file, {} in the graph)", name,
                       describe_dims(found.at(name).dims), describe_dims(needed.at(name).dims));
  });
  if (const auto extra = prefix_between(report.unexpected, report.missing); !extra.empty()) {
    sentences.push_back(fmt::format(
        R"(The file's names start with "{}", and the graph's do not. Save it without that prefix.)",
        extra));
  } else if (const auto lacking = prefix_between(report.missing, report.unexpected);
             !lacking.empty()) {
    sentences.push_back(fmt::format(
        R"(The graph's names start with "{}", and the file's do not. Save it with that prefix.)",
        lacking));
  }
  return fmt::format("{}", fmt::join(sentences, " "));
}

}  // namespace

WeightsMatch::WeightsMatch(const std::filesystem::path& path, const StoredTensors& found,
                           const StoredTensors& needed) {
  for (const auto& [name, tensor] : needed) {
    const auto stored = found.find(name);
    if (tensor.type == kInt64) {
      if (stored != found.end() && stored->second.type == kInt64 && stored->second.dims.empty())
        fitting.insert(*stored);
    } else if (stored == found.end()) {
      report.missing.push_back(name);
    } else if (stored->second.dims != tensor.dims) {
      report.mismatched.push_back(name);
    } else if (stored->second.is_real()) {
      fitting.insert(*stored);
      ++weights;
    } else {
      throw InputError(fmt::format("{}: \"{}\" has the type {}. Convert it to F32, F16 or BF16.",
                                   path.string(), name, stored->second.type));
    }
  }
  for (const auto& entry : found) {
    if (!needed.contains(entry.first) && !names_counter(entry.first))
      report.unexpected.push_back(entry.first);
  }
  differences = describe_differences(report, found, needed);
}

}  // namespace ooc
