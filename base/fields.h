#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/field_value.h"

namespace ooc {

/// The closed interval that a number must lie in.
struct Bounds {
  double least = std::numeric_limits<float>::lowest();
  double most = std::numeric_limits<float>::max();
};

inline constexpr Bounds kNonNegative{.least = 0};
inline constexpr Bounds kFraction{.least = 0, .most = 1};

/// Checked access to the keys of one object. Each failure is an InputError that says where the
/// object is. A key with no fallback is required, and null counts as absent, like Python's None.
class Fields {
 public:
  enum class Kind { absent, null, flag, number, text, list, object };

  /// `where` starts every message, as in `net.json: layer "stem"`.
  Fields(FieldValues object, std::string where);
  static Fields of_json(const nlohmann::ordered_json& object, const std::string& where);

  [[nodiscard]] Fields renamed(std::string where) const { return {object_, std::move(where)}; }
  /// These keys without `left_out`, and those of `other` in place of the same. It has the other's
  /// `where`.
  [[nodiscard]] Fields overlaid(const Fields& other, const std::string& left_out) const;
  [[nodiscard]] const std::string& where() const { return where_; }
  [[noreturn]] void fail(const std::string& message) const;

  /// Fails on any other key, and suggests the nearest of these.
  void allow_only(const std::vector<std::string>& known) const;

  [[nodiscard]] std::vector<std::string> keys() const;
  [[nodiscard]] Kind kind(const std::string& key) const;
  [[nodiscard]] bool has(const std::string& key) const { return kind(key) > Kind::null; }

  [[nodiscard]] bool flag(const std::string& key, bool fallback) const;
  [[nodiscard]] double number(const std::string& key, Bounds bounds,
                              std::optional<double> fallback = {}) const;
  [[nodiscard]] float real(const std::string& key, Bounds bounds, double fallback) const {
    return static_cast<float>(number(key, bounds, fallback));
  }
  /// `bounds` must lie within the range of int.
  [[nodiscard]] int integer(const std::string& key, Bounds bounds,
                            std::optional<int> fallback = {}) const;
  [[nodiscard]] std::uint64_t unsigned_integer(const std::string& key,
                                               std::uint64_t fallback) const;
  [[nodiscard]] std::string text(const std::string& key,
                                 std::optional<std::string> fallback = {}) const;
  /// One of `choices`, by position.
  [[nodiscard]] std::size_t choice(const std::string& key, const std::vector<std::string>& choices,
                                   std::optional<std::string> fallback = {}) const;
  /// A number for each of `count` axes, or one for all.
  [[nodiscard]] std::vector<int> sizes(const std::string& key, std::size_t count, Bounds bounds,
                                       std::optional<int> fallback = {}) const;

  // A single value counts as a list of one.
  [[nodiscard]] std::vector<double> numbers(const std::string& key, Bounds bounds) const;
  [[nodiscard]] std::vector<int> integers(const std::string& key, Bounds bounds) const;
  [[nodiscard]] std::vector<std::vector<int>> integer_rows(const std::string& key,
                                                           Bounds bounds) const;
  /// Nested lists of numbers: their length at each level, and all the numbers.
  [[nodiscard]] std::pair<std::vector<std::int64_t>, std::vector<double>> array(
      const std::string& key, Bounds bounds) const;
  [[nodiscard]] std::vector<std::string> texts(const std::string& key) const;
  [[nodiscard]] std::vector<Fields> objects(const std::string& key) const;

  /// The value as compact JSON, in which 1.0 is 1.
  [[nodiscard]] std::string spelled(const std::string& key) const;

  [[nodiscard]] Fields object(const std::string& key) const;

 private:
  Fields(std::shared_ptr<const FieldValue> object, std::string where);

  [[nodiscard]] const FieldValue* find(const std::string& key) const;
  [[nodiscard]] const FieldValue& required(const std::string& key) const;
  [[nodiscard]] double to_number(const std::string& key, const FieldValue& value,
                                 Bounds bounds) const;
  [[nodiscard]] int to_integer(const std::string& key, const FieldValue& value,
                               Bounds bounds) const;
  [[noreturn]] void reject(const std::string& key, const FieldValue& value,
                           const std::string& expected) const;

  std::shared_ptr<const FieldValue> object_;
  std::string where_;
};

}  // namespace ooc
