#include "runtime/cuda/ranking_file.h"

#include <algorithm>
#include <cctype>
#include <fstream>
#include <nlohmann/json.hpp>

#include "ooc/error.h"
#include "platform/file.h"
#include "platform/system.h"

namespace ooc {

RankingFile::RankingFile(const std::string& setup) {
  std::string name;
  for (const unsigned char letter : setup) {
    if (std::isalnum(letter) != 0 || letter == '.') {
      name += static_cast<char>(letter);
    } else if (!name.ends_with('-')) {
      name += '-';
    }
  }
  if (const auto folder = platform::cache_folder()) path_ = *folder / "ooc" / (name + ".json");
}

RankingFile::Entries RankingFile::load() const {
  try {
    return nlohmann::json::parse(std::ifstream(path_)).get<Entries>();
  } catch (const std::exception&) {
    return {};
  }
}

void RankingFile::save(const Entries& entries) const {
  if (path_.empty()) throw RunError("neither XDG_CACHE_HOME nor HOME is set.");
  Entries all = load();
  all.insert(entries.begin(), entries.end());
  const std::string text = nlohmann::json(all).dump(1);
  std::error_code reported_by_the_next_step;
  std::filesystem::create_directories(path_.parent_path(), reported_by_the_next_step);
  platform::replace_shared_file(path_, text);
}

}  // namespace ooc
