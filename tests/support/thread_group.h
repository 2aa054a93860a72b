// Processes as threads, so that tests of several start at once and need no launcher.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace ooc::test {

/// Runs `work(rank)` in each of `count` threads, for which `current_processes` are these. Returns
/// the message of what each has thrown, or an empty one.
std::vector<std::string> failures_as_processes(int count,
                                               const std::function<void(int rank)>& work);

/// The same, where a failure fails the test.
void run_as_processes(int count, const std::function<void(int rank)>& work);

}  // namespace ooc::test
