// Puts hints into a message. An Error, and the function from `notifier_of`, take such messages.
#pragma once

#include <string_view>

#include "ooc/error.h"
#include "ooc/options.h"

namespace ooc {

/// For a member of `Options`.
std::string hint(std::string_view name, std::string_view value = {});
/// For anything else, with the words that a C++ caller gets.
std::string hint_in_words(std::string_view name, std::string_view text);

/// The message with its hints intact, to be a part of another.
std::string with_hints(const std::exception& error);

using Notify = std::function<void(std::string_view)>;

/// Words a notice, and gives it to `Options::on_notice` if there is one.
Notify notifier_of(const Options& options);

}  // namespace ooc
