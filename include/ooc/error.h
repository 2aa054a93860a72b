#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>

namespace ooc {

/// A part of a message that depends on the front end, such as the setting that fixes the problem.
struct Hint {
  std::string name;   ///< A member of `Options`, such as "device_memory", or see docs/cpp-api.md.
  std::string value;  ///< The value to give it, such as "20MiB". It may be empty.
  std::string text;   ///< What a C++ caller is told.
};

/// Says a hint in a front end's own terms, such as `--device-memory 20MiB`.
using Wording = std::function<std::string(const Hint&)>;

/// Base of everything that ooc throws on purpose. `what()` is written for the end user.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message);

  /// The message, with each of its hints as `wording` says it.
  [[nodiscard]] std::string worded(const Wording& wording) const;

 private:
  std::shared_ptr<const std::string> message_;
};

/// A graph, a file or an option is wrong. The message names it and the fix.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A memory budget is below the minimum, which the message states.
class BudgetError : public Error {
 public:
  using Error::Error;
};

/// The machine or the arithmetic failed: a full disk, a device fault, a loss that is not finite.
class RunError : public Error {
 public:
  using Error::Error;
};

/// A bug in ooc, such as a plan that the verifier rejects.
class InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace ooc
