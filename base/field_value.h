#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace ooc {

class FieldValue;

/// Keys and values, in their order: `{{"out_channels", 16}, {"kernel_size", {3, 5}}}`.
using FieldValues = std::vector<std::pair<std::string, FieldValue>>;

/// An attribute of a layer, or a setting, from whichever file or importer.
class FieldValue {  // NOLINT(misc-no-recursion): copies follow the nesting, which readers bound.
 public:
  using List = std::vector<FieldValue>;

  // NOLINTBEGIN(google-explicit-constructor): values are written bare.
  FieldValue(std::nullptr_t = nullptr) {}
  template <std::same_as<bool> T>
  FieldValue(T flag) : content(flag) {}
  template <std::signed_integral T>
  FieldValue(T number) : content(std::int64_t{number}) {}
  template <std::unsigned_integral T>
  requires(!std::same_as<T, bool>) FieldValue(T number) : content(std::uint64_t{number}) {}
  template <std::floating_point T>
  FieldValue(T number) : content(double{number}) {}
  FieldValue(const char* text) : content(std::string(text)) {}
  FieldValue(std::string text) : content(std::move(text)) {}
  FieldValue(std::initializer_list<FieldValue> list) : content(List(list)) {}
  template <class T>
  FieldValue(const std::vector<T>& list) : content(List(list.begin(), list.end())) {}
  FieldValue(FieldValues object) : content(std::move(object)) {}
  // NOLINTEND(google-explicit-constructor)

  /// Null unless it holds a T.
  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&content);
  }
  // NOLINTNEXTLINE(misc-no-recursion)
  friend bool operator==(const FieldValue& a, const FieldValue& b) {
    return a.content == b.content;
  }

  std::variant<std::nullptr_t, bool, std::int64_t, std::uint64_t, double, std::string, List,
               FieldValues>
      content;
};

}  // namespace ooc
