#include "base/hints.h"

#include <fmt/format.h>

namespace ooc {
namespace {

/// A message is runs of four fields: plain text, and the three of a hint. No UTF-8 has this in it.
constexpr std::string_view kFieldEnd = "\xFF\x1E\xFE";

std::string encoded(const Hint& hint) {
  return fmt::format("{0}{1}{0}{2}{0}{3}{0}", kFieldEnd, hint.name, hint.value, hint.text);
}

std::string with_wording(std::string_view message, const Wording& wording) {
  const auto take_field = [&] {
    const std::string_view field = message.substr(0, message.find(kFieldEnd));
    message.remove_prefix(std::min(message.size(), field.size() + kFieldEnd.size()));
    return std::string(field);
  };
  std::string text = take_field();
  while (!message.empty()) {
    const Hint hint{take_field(), take_field(), take_field()};
    text += wording ? wording(hint) : hint.text;
    text += take_field();
  }
  return text;
}

}  // namespace

Error::Error(const std::string& message)
    : std::runtime_error(with_wording(message, {})),
      message_(std::make_shared<std::string>(message)) {}

std::string Error::worded(const Wording& wording) const { return with_wording(*message_, wording); }

std::string hint(std::string_view name, std::string_view value) {
  return encoded({std::string(name), std::string(value),
                  fmt::format("Options::{}{}{}", name, value.empty() ? "" : " = ", value)});
}

std::string hint_in_words(std::string_view name, std::string_view text) {
  return encoded({std::string(name), {}, std::string(text)});
}

std::string with_hints(const std::exception& error) {
  const auto* const ours = dynamic_cast<const Error*>(&error);
  return ours == nullptr ? error.what() : ours->worded(encoded);
}

Notify notifier_of(const Options& options) {
  return [receive = options.on_notice, wording = options.wording](std::string_view message) {
    if (receive) receive(with_wording(message, wording));
  };
}

}  // namespace ooc
