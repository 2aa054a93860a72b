#include "base/fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/text.h"
#include "ooc/error.h"

namespace ooc {
namespace {

using Json = nlohmann::ordered_json;

std::string brief(const Json& value) {
  constexpr std::size_t kLongest = 60;
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

std::string describe(Bounds bounds) {
  if (bounds.most < Bounds{}.most) return fmt::format(" from {} to {}", bounds.least, bounds.most);
  if (bounds.least > Bounds{}.least) return fmt::format(" of at least {}", bounds.least);
  return " that fits a 32-bit float";
}

template <class Convert>
auto list_of(const Json& value, Convert convert) {
  std::vector<decltype(convert(value))> result;
  if (!value.is_array()) {
    result.push_back(convert(value));
  } else {
    for (const Json& item : value) result.push_back(convert(item));
  }
  return result;
}

}  // namespace

Fields::Fields(std::shared_ptr<const Json> object, std::string where)
    : object_(std::move(object)), where_(std::move(where)) {
  if (!object_->is_object()) fail("expected an object in { }, not " + brief(*object_) + ".");
}

void Fields::fail(const std::string& message) const { throw InputError(where_ + ": " + message); }

void Fields::reject(const std::string& key, const Json& value, const std::string& expected) const {
  fail(fmt::format("\"{}\" must be {}, not {}.", key, expected, brief(value)));
}

void Fields::allow_only(const std::vector<std::string>& known) const {
  for (const std::string& key : keys()) {
    if (std::ranges::find(known, key) == known.end()) {
      fail(fmt::format("unknown key \"{}\". {}", key, suggest(key, known)));
    }
  }
}

std::vector<std::string> Fields::keys() const {
  std::vector<std::string> result;
  for (const auto& item : object_->items()) result.push_back(item.key());
  return result;
}

Fields::Kind Fields::kind(const std::string& key) const {
  const auto value = object_->find(key);
  if (value == object_->end()) return Kind::absent;
  if (value->is_null()) return Kind::null;
  if (value->is_boolean()) return Kind::flag;
  if (value->is_number()) return Kind::number;
  if (value->is_string()) return Kind::text;
  return value->is_array() ? Kind::list : Kind::object;
}

const Json& Fields::required(const std::string& key) const {
  if (!has(key)) fail(fmt::format("\"{}\" is missing. Add it.", key));
  return object_->at(key);
}

double Fields::to_number(const std::string& key, const Json& value, Bounds bounds) const {
  if (!value.is_number() || value < bounds.least || value > bounds.most) {
    reject(key, value, "a number" + describe(bounds));
  }
  return value.get<double>();
}

int Fields::to_integer(const std::string& key, const Json& value, Bounds bounds) const {
  const double number = value.is_number() ? value.get<double>() : std::nan("");
  if (std::trunc(number) != number || number < bounds.least || number > bounds.most) {
    reject(key, value, "a whole number" + describe(bounds));
  }
  return static_cast<int>(number);
}

bool Fields::flag(const std::string& key, bool fallback) const {
  if (!has(key)) return fallback;
  if (kind(key) != Kind::flag) reject(key, required(key), "true or false");
  return required(key).get<bool>();
}

double Fields::number(const std::string& key, Bounds bounds, std::optional<double> fallback) const {
  return fallback && !has(key) ? *fallback : to_number(key, required(key), bounds);
}

int Fields::integer(const std::string& key, Bounds bounds, std::optional<int> fallback) const {
  return fallback && !has(key) ? *fallback : to_integer(key, required(key), bounds);
}

std::uint64_t Fields::unsigned_integer(const std::string& key, std::uint64_t fallback) const {
  if (!has(key)) return fallback;
  const Json& value = required(key);
  const double number = value.is_number() ? value.get<double>() : -1;
  if (!value.is_number_unsigned() &&
      (number < 0 || number > 0x1p53 || std::trunc(number) != number)) {
    reject(key, value, "a whole number of at least 0");
  }
  return value.get<std::uint64_t>();
}

std::string Fields::text(const std::string& key, std::optional<std::string> fallback) const {
  if (fallback && !has(key)) return *std::move(fallback);
  if (!required(key).is_string()) reject(key, required(key), "text in quotes");
  return required(key).get<std::string>();
}

std::size_t Fields::choice(const std::string& key, const std::vector<std::string>& choices,
                           std::optional<std::string> fallback) const {
  const std::string word = text(key, std::move(fallback));
  const auto found = std::ranges::find(choices, word);
  if (found == choices.end()) {
    fail(fmt::format("unknown {} \"{}\". {}", key, word, suggest(word, choices)));
  }
  return found - choices.begin();
}

std::array<int, 2> Fields::pair(const std::string& key, Bounds bounds,
                                std::optional<std::array<int, 2>> fallback) const {
  if (fallback && !has(key)) return *fallback;
  const std::vector<int> values = integers(key, bounds);
  if (values.empty() || values.size() > 2) reject(key, required(key), "one number or a pair");
  return {values.front(), values.back()};
}

std::vector<double> Fields::numbers(const std::string& key, Bounds bounds) const {
  return list_of(required(key), [&](const Json& item) { return to_number(key, item, bounds); });
}

std::vector<int> Fields::integers(const std::string& key, Bounds bounds) const {
  return list_of(required(key), [&](const Json& item) { return to_integer(key, item, bounds); });
}

std::vector<std::vector<int>> Fields::integer_rows(const std::string& key, Bounds bounds) const {
  return list_of(required(key), [&](const Json& row) {
    return list_of(row, [&](const Json& item) { return to_integer(key, item, bounds); });
  });
}

std::pair<std::vector<std::int64_t>, std::vector<double>> Fields::array(const std::string& key,
                                                                        Bounds bounds) const {
  std::vector<std::int64_t> dims;
  std::vector<const Json*> level{&required(key)};
  while (!level.empty() && level.front()->is_array()) {
    dims.push_back(std::ssize(*level.front()));
    std::vector<const Json*> deeper;
    for (const Json* list : level) {
      if (!list->is_array() || std::ssize(*list) != dims.back()) {
        reject(key, required(key), "lists of equal lengths");
      }
      for (const Json& item : *list) deeper.push_back(&item);
    }
    level = std::move(deeper);
  }
  std::vector<double> values;
  values.reserve(level.size());
  for (const Json* item : level) values.push_back(to_number(key, *item, bounds));
  return {dims, values};
}

std::vector<std::string> Fields::texts(const std::string& key) const {
  return list_of(required(key), [&](const Json& item) {
    if (!item.is_string()) reject(key, item, "a list of names in quotes");
    return item.get<std::string>();
  });
}

std::vector<Fields> Fields::objects(const std::string& key) const {
  if (kind(key) != Kind::list) return {object(key)};
  int position = 0;
  return list_of(required(key), [&](const Json& item) {
    return Fields({object_, &item}, fmt::format("{}: {}[{}]", where_, key, position++));
  });
}

std::string Fields::spelled(const std::string& key) const {
  Json plain = Json::array({object_->at(key)});
  const Json leaves = plain.flatten();
  for (const auto& leaf : leaves.items()) {
    if (!leaf.value().is_number_float()) continue;
    const auto number = leaf.value().get<double>();
    if (std::abs(number) <= 0x1p53 && std::trunc(number) == number) {
      plain[Json::json_pointer(leaf.key())] = static_cast<std::int64_t>(number);
    }
  }
  return plain.front().dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

Fields Fields::object(const std::string& key) const {
  return {{object_, &required(key)}, where_ + ": " + key};
}

}  // namespace ooc
