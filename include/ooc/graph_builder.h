#pragma once

#include <concepts>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "ooc/graph.h"

namespace ooc {

class Setting;

/// Keys and values as in `graph.json`: `{{"out_channels", 16}, {"kernel_size", {3, 5}}}`.
using Settings = std::vector<std::pair<std::string, Setting>>;

/// A number, a flag, a text, `nullptr`, a list of settings in braces, or nested `Settings`.
class Setting {
 public:
  // NOLINTBEGIN(google-explicit-constructor): values are written bare, as in JSON.
  template <class T>
  requires std::is_arithmetic_v<T> Setting(T value) {
    if constexpr (std::same_as<T, bool>) {
      json_ = value ? "true" : "false";
    } else if constexpr (std::integral<T>) {
      json_ = std::to_string(value);
    } else {
      set_real(value);
    }
  }
  Setting(std::nullptr_t) : json_("null") {}
  Setting(const char* text) : Setting(std::string(text)) {}
  Setting(const std::string& text);
  Setting(std::initializer_list<Setting> list) { set_list(list); }
  template <class T>
  Setting(const std::vector<T>& list) {
    set_list({list.begin(), list.end()});
  }
  Setting(const Settings& object);
  // NOLINTEND(google-explicit-constructor)

  [[nodiscard]] const std::string& json() const { return json_; }

 private:
  void set_real(double value);
  void set_list(const std::vector<Setting>& list);

  std::string json_;
};

/// A loss or an optimizer: `{"adam", {{"lr", 1e-3}}}`.
struct OpSpec {
  std::string op;
  Settings settings = {};
};

/// Writes in code what a `graph.json` holds. Inputs and layers are referred to by their names.
class GraphBuilder {
 public:
  GraphBuilder();
  GraphBuilder(GraphBuilder&& other) noexcept;
  GraphBuilder& operator=(GraphBuilder&& other) noexcept;
  ~GraphBuilder();

  /// Returns `name`.
  std::string input(const std::string& name, const Settings& settings);

  /// Adds a layer that reads one name or a list of them, and returns its own. That is its "name"
  /// among the settings or else its position, after the names of the modules around it.
  std::string layer(const std::string& op, const Setting& inputs, const Settings& settings = {});

  /// Calls `body` and returns its result. The layers that it adds are named `name.0`, `name.1` and
  /// so on, as in PyTorch. A second module of the same name applies the same weights again.
  std::string module(const std::string& name, const std::function<std::string()>& body);

  /// Adds a term to the loss.
  void loss(const OpSpec& term);
  void optimizer(const OpSpec& optimizer);
  /// Sets "model", "data", "train" or "memory". Paths start from the current folder.
  void section(const std::string& name, const Settings& settings);

  /// The text of the `graph.json`, with a line for each layer.
  [[nodiscard]] std::string json() const;

  /// Checks it all, as `Graph::load` does. Throws InputError.
  [[nodiscard]] Graph build() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace ooc
