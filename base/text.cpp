#include "base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cctype>
#include <numeric>
#include <utility>
#include <vector>

namespace ooc {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < to.size(); ++j) {
      const bool same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(to[j]));
      const std::size_t best = std::min({row[j] + 1, row[j + 1] + 1, diagonal + (same ? 0 : 1)});
      diagonal = std::exchange(row[j + 1], best);
    }
  }
  return row.back();
}

}  // namespace

std::string describe_bytes(Bytes bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  std::size_t unit = 0;
  double value = static_cast<double>(bytes) / kKiB;
  for (; value >= kKiB - 0.5 && unit + 1 < kUnits.size(); ++unit) value /= kKiB;
  const int decimals = value < 10 ? 2 : static_cast<int>(value < 100);
  return fmt::format("{:.{}f} {}", value, decimals, kUnits[unit]);
}

std::string describe_dims(std::span<const std::int64_t> dims) {
  return fmt::format("[{}]", fmt::join(dims, ", "));
}

std::string suggest(std::string_view word, std::span<const std::string> known) {
  constexpr std::size_t kLongestCompared = 64;
  constexpr std::size_t kMostListed = 40;
  word = word.substr(0, kLongestCompared);
  const std::string* nearest = nullptr;
  std::size_t least = word.size() / 2 + 1;
  for (const std::string& candidate : known) {
    const std::size_t distance = edit_distance(word, candidate.substr(0, kLongestCompared));
    if (distance < least) {
      least = distance;
      nearest = &candidate;
    }
  }
  if (nearest != nullptr) return fmt::format("Did you mean \"{}\"?", *nearest);
  if (known.empty()) return "There are none to choose from.";
  return fmt::format("Choose from: {}{}.",
                     fmt::join(known.first(std::min(known.size(), kMostListed)), ", "),
                     known.size() > kMostListed ? ", ..." : "");
}

}  // namespace ooc
