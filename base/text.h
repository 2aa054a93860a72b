// Wording shared by messages everywhere.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace ooc {

/// "1.50 GiB".
std::string describe_bytes(Bytes bytes);

/// "[3, 720, 1280]".
std::string describe_dims(std::span<const std::int64_t> dims);

/// 'Did you mean "x"?' if one of `known` is close to `word`, or else a list of them.
std::string suggest(std::string_view word, std::span<const std::string> known);

}  // namespace ooc
