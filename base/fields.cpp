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

using List = FieldValue::List;

// NOLINTBEGIN(misc-no-recursion): `value_of` bounds the nesting.
FieldValue value_of(const Json& json, const std::string& where, int depth = 0) {
  constexpr int kDeepest = 64;
  if (depth > kDeepest) throw InputError(where + ": it is nested too deeply.");
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned()) return json.get<std::uint64_t>();
  if (json.is_number_integer()) return json.get<std::int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  FieldValue value;
  if (json.is_array()) {
    List& list = value.content.emplace<List>();
    for (const Json& item : json) list.push_back(value_of(item, where, depth + 1));
  } else if (json.is_object()) {
    FieldValues& object = value.content.emplace<FieldValues>();
    for (const auto& item : json.items())
      object.emplace_back(item.key(), value_of(item.value(), where, depth + 1));
  }
  return value;
}

/// A whole number is written as one.
Json json_of(const FieldValue& value) {
  return std::visit(
      []<class T>(const T& content) {
        Json json;
        if constexpr (std::is_same_v<T, List>) {
          json = Json::array();
          for (const FieldValue& item : content) json.push_back(json_of(item));
        } else if constexpr (std::is_same_v<T, FieldValues>) {
          json = Json::object();
          for (const auto& [key, item] : content) json[key] = json_of(item);
        } else if constexpr (std::is_same_v<T, double>) {
          const bool is_whole = std::abs(content) <= 0x1p53 && std::trunc(content) == content;
          json = is_whole ? Json(static_cast<std::int64_t>(content)) : Json(content);
        } else {
          json = content;
        }
        return json;
      },
      value.content);
}
// NOLINTEND(misc-no-recursion)

/// NaN unless it is a number.
double number_in(const FieldValue& value) {
  if (const auto* number = value.as<std::int64_t>()) return static_cast<double>(*number);
  if (const auto* number = value.as<std::uint64_t>()) return static_cast<double>(*number);
  return value.as<double>() != nullptr ? *value.as<double>() : std::nan("");
}

std::string brief(const FieldValue& value) {
  constexpr std::size_t kLongest = 60;
  const std::string text =
      json_of(value).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

std::string describe(Bounds bounds) {
  if (bounds.most < Bounds{}.most) return fmt::format(" from {} to {}", bounds.least, bounds.most);
  if (bounds.least > Bounds{}.least) return fmt::format(" of at least {}", bounds.least);
  return " that fits a 32-bit float";
}

template <class Convert>
auto list_of(const FieldValue& value, Convert convert) {
  std::vector<decltype(convert(value))> result;
  if (value.as<List>() == nullptr) {
    result.push_back(convert(value));
  } else {
    for (const FieldValue& item : *value.as<List>()) result.push_back(convert(item));
  }
  return result;
}

}  // namespace

Fields::Fields(std::shared_ptr<const FieldValue> object, std::string where)
    : object_(std::move(object)), where_(std::move(where)) {
  if (object_->as<FieldValues>() == nullptr)
    fail("expected an object in { }, not " + brief(*object_) + ".");
}

Fields::Fields(FieldValues object, std::string where)
    : Fields(std::make_shared<const FieldValue>(std::move(object)), std::move(where)) {}

Fields Fields::of_json(const Json& object, const std::string& where) {
  return {std::make_shared<const FieldValue>(value_of(object, where)), where};
}

Fields Fields::overlaid(const Fields& other, const std::string& left_out) const {
  FieldValues merged = *other.object_->as<FieldValues>();
  for (const auto& entry : *object_->as<FieldValues>()) {
    if (entry.first != left_out && other.find(entry.first) == nullptr) merged.push_back(entry);
  }
  return {std::move(merged), other.where_};
}

void Fields::fail(const std::string& message) const { throw InputError(where_ + ": " + message); }

void Fields::reject(const std::string& key, const FieldValue& value,
                    const std::string& expected) const {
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
  for (const auto& entry : *object_->as<FieldValues>()) result.push_back(entry.first);
  return result;
}

const FieldValue* Fields::find(const std::string& key) const {
  const FieldValues& object = *object_->as<FieldValues>();
  const auto entry = std::ranges::find(object, key, &FieldValues::value_type::first);
  return entry == object.end() ? nullptr : &entry->second;
}

Fields::Kind Fields::kind(const std::string& key) const {
  constexpr std::array kByIndex{Kind::null,   Kind::flag, Kind::number, Kind::number,
                                Kind::number, Kind::text, Kind::list,   Kind::object};
  const FieldValue* const value = find(key);
  return value == nullptr ? Kind::absent : kByIndex.at(value->content.index());
}

const FieldValue& Fields::required(const std::string& key) const {
  if (!has(key)) fail(fmt::format("\"{}\" is missing. Add it.", key));
  return *find(key);
}

double Fields::to_number(const std::string& key, const FieldValue& value, Bounds bounds) const {
  const double number = number_in(value);
  if (std::isnan(number) || number < bounds.least || number > bounds.most)
    reject(key, value, "a number" + describe(bounds));
  return number;
}

int Fields::to_integer(const std::string& key, const FieldValue& value, Bounds bounds) const {
  const double number = number_in(value);
  if (std::trunc(number) != number || number < bounds.least || number > bounds.most) {
    reject(key, value, "a whole number" + describe(bounds));
  }
  return static_cast<int>(number);
}

bool Fields::flag(const std::string& key, bool fallback) const {
  if (!has(key)) return fallback;
  if (kind(key) != Kind::flag) reject(key, required(key), "true or false");
  return *required(key).as<bool>();
}

double Fields::number(const std::string& key, Bounds bounds, std::optional<double> fallback) const {
  return fallback && !has(key) ? *fallback : to_number(key, required(key), bounds);
}

int Fields::integer(const std::string& key, Bounds bounds, std::optional<int> fallback) const {
  return fallback && !has(key) ? *fallback : to_integer(key, required(key), bounds);
}

std::uint64_t Fields::unsigned_integer(const std::string& key, std::uint64_t fallback) const {
  if (!has(key)) return fallback;
  const FieldValue& value = required(key);
  if (const auto* exact = value.as<std::uint64_t>()) return *exact;
  const double number = number_in(value);
  if (number < 0 || number > 0x1p53 || std::trunc(number) != number)
    reject(key, value, "a whole number of at least 0");
  return static_cast<std::uint64_t>(number);
}

std::string Fields::text(const std::string& key, std::optional<std::string> fallback) const {
  if (fallback && !has(key)) return *std::move(fallback);
  if (kind(key) != Kind::text) reject(key, required(key), "text in quotes");
  return *required(key).as<std::string>();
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

std::vector<int> Fields::sizes(const std::string& key, std::size_t count, Bounds bounds,
                               std::optional<int> fallback) const {
  std::vector<int> values = fallback && !has(key) ? std::vector{*fallback} : integers(key, bounds);
  if (values.size() != 1 && values.size() != count) {
    reject(key, required(key),
           std::array{"one number", "one number or a pair", "one number or three"}.at(count - 1));
  }
  values.resize(count, values.front());
  return values;
}

std::vector<double> Fields::numbers(const std::string& key, Bounds bounds) const {
  return list_of(required(key),
                 [&](const FieldValue& item) { return to_number(key, item, bounds); });
}

std::vector<int> Fields::integers(const std::string& key, Bounds bounds) const {
  return list_of(required(key),
                 [&](const FieldValue& item) { return to_integer(key, item, bounds); });
}

std::vector<std::vector<int>> Fields::integer_rows(const std::string& key, Bounds bounds) const {
  return list_of(required(key), [&](const FieldValue& row) {
    return list_of(row, [&](const FieldValue& item) { return to_integer(key, item, bounds); });
  });
}

std::pair<std::vector<std::int64_t>, std::vector<double>> Fields::array(const std::string& key,
                                                                        Bounds bounds) const {
  std::vector<std::int64_t> dims;
  std::vector<const FieldValue*> level{&required(key)};
  while (!level.empty() && level.front()->as<List>() != nullptr) {
    dims.push_back(std::ssize(*level.front()->as<List>()));
    std::vector<const FieldValue*> deeper;
    for (const FieldValue* value : level) {
      const List* const list = value->as<List>();
      if (list == nullptr || std::ssize(*list) != dims.back()) {
        reject(key, required(key), "lists of equal lengths");
      }
      for (const FieldValue& item : *list) deeper.push_back(&item);
    }
    level = std::move(deeper);
  }
  std::vector<double> values;
  values.reserve(level.size());
  for (const FieldValue* item : level) values.push_back(to_number(key, *item, bounds));
  return {dims, values};
}

std::vector<std::string> Fields::texts(const std::string& key) const {
  return list_of(required(key), [&](const FieldValue& item) {
    if (item.as<std::string>() == nullptr) reject(key, item, "a list of names in quotes");
    return *item.as<std::string>();
  });
}

std::vector<Fields> Fields::objects(const std::string& key) const {
  if (kind(key) != Kind::list) return {object(key)};
  int position = 0;
  return list_of(required(key), [&](const FieldValue& item) {
    return Fields(std::shared_ptr<const FieldValue>(object_, &item),
                  fmt::format("{}: {}[{}]", where_, key, position++));
  });
}

std::string Fields::spelled(const std::string& key) const {
  return json_of(*find(key)).dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

Fields Fields::object(const std::string& key) const {
  return {std::shared_ptr<const FieldValue>(object_, &required(key)), where_ + ": " + key};
}

}  // namespace ooc
