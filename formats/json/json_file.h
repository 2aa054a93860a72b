#pragma once

#include <filesystem>
#include <string>

#include "base/fields.h"

namespace ooc {

/// Parses one JSON object, with comments and a byte order mark allowed and repeated keys refused.
/// `source` names it in messages. Throws InputError.
Fields parse_json(const std::string& text, const std::string& source);

Fields read_json_file(const std::filesystem::path& path);

}  // namespace ooc
