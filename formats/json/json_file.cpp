#include "formats/json/json_file.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "base/limits.h"
#include "base/text.h"
#include "ooc/error.h"
#include "platform/file.h"

namespace ooc {
namespace {

using Json = nlohmann::ordered_json;

/// Enforces, while the text is parsed, what the parser does not.
class Guard {
 public:
  explicit Guard(const std::string& source) : source_(source) {}

  bool operator()(int depth, Json::parse_event_t event, const Json& value) {
    constexpr std::size_t kMostKeys = 1024;
    constexpr int kMostObjects = 4 * limits::kLayers;
    if (depth > limits::kJsonDepth) {
      fail(fmt::format("it is nested deeper than the limit of {} levels.", limits::kJsonDepth));
    }
    if (event == Json::parse_event_t::object_start) {
      keys_.emplace_back();
      if (++objects_ > kMostObjects) {
        fail(fmt::format("it has too many objects. The limit is {} layers.", limits::kLayers));
      }
    } else if (event == Json::parse_event_t::object_end) {
      keys_.pop_back();
    } else if (event == Json::parse_event_t::key) {
      if (!keys_.back().insert(value.get<std::string>()).second) {
        fail(fmt::format("the key {} appears twice in one object. Remove one.", value.dump()));
      }
      if (keys_.back().size() > kMostKeys) {
        fail(fmt::format("an object has more than the limit of {} keys.", kMostKeys));
      }
    }
    return true;
  }

 private:
  [[noreturn]] void fail(const std::string& message) const {
    throw InputError(source_ + ": " + message);
  }

  const std::string& source_;
  std::vector<std::set<std::string>> keys_;  // Of each open object.
  int objects_ = 0;
};

/// The parser's message, less its error code and its echo of the input, which may not be text.
std::string describe(const Json::exception& error) {
  std::string_view text = error.what();
  text.remove_prefix(text.find("] ") + 2);
  return std::string(text.substr(0, text.find("; last read")));
}

}  // namespace

Fields parse_json(const std::string& text, const std::string& source) {
  try {
    return Fields::of_json(
        Json::parse(text, Guard(source), /*allow_exceptions=*/true, /*ignore_comments=*/true),
        source);
  } catch (const Json::exception& error) {
    throw InputError(
        fmt::format("{}: this is not valid JSON in UTF-8: {}. Correct it there; a file from "
                    "Windows may need to be saved as UTF-8, with / for each \\ in a path.",
                    source, describe(error)));
  }
}

Fields read_json_file(const std::filesystem::path& path) {
  const platform::InputStream stream = platform::open_stream(path);
  std::string text(limits::kJsonBytes + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), stream.get()));
  if (text.size() > limits::kJsonBytes) {
    throw InputError(fmt::format("{}: it is larger than the limit of {} for a graph file.",
                                 path.string(), describe_bytes(limits::kJsonBytes)));
  }
  return parse_json(text, path.string());
}

}  // namespace ooc
