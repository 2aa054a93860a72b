#pragma once

#include <gtest/gtest.h>

#include <string>

#include "tests/support/files.h"

namespace ooc::test {

/// A file beside the running test program, such as "ooc-run" or "../share/a.json".
std::filesystem::path beside_tests(const std::string& name);

/// Runs programs in a folder of their own, where net.json is a small U-Net.
class CommandLine : public testing::Test {
 protected:
  CommandLine();

  /// Returns the exit status. Hides any GPU, since the budgets here are for the CPU. `then` is
  /// shell text that follows the command.
  int run(const std::string& arguments, const std::string& then = "");

  TemporaryFolder folder;
  std::string program = "ooc-run";
  std::string first;     ///< Shell text that precedes each command.
  std::string launcher;  ///< A command that starts the program.
  std::string out, err;
};

}  // namespace ooc::test
