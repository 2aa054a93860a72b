#pragma once

#include <gtest/gtest.h>

#include "platform/system.h"
#include "runtime/backend.h"

namespace ooc::test {

/// A test that runs on each backend, and skips with the reason where there is no GPU.
class OnEachBackend : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override {
    if (GetParam() != Backend::cuda) return;
    if (const auto obstacle = why_no_gpu()) GTEST_SKIP() << "CUDA test skipped: " << *obstacle;
    if (platform::cuda_backend_libraries().empty()) {
      GTEST_SKIP() << "CUDA test skipped: ooc was built without the CUDA backend";
    }
  }
};

inline std::string backend_name(const testing::TestParamInfo<Backend>& info) {
  return info.param == Backend::cuda ? "cuda" : "cpu";
}

}  // namespace ooc::test

#define OOC_BACKEND_SUITE(Suite)                                                     \
  using Suite = ::ooc::test::OnEachBackend; /* NOLINT(bugprone-macro-parentheses) */ \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(Backend::cpu, Backend::cuda),    \
                           ::ooc::test::backend_name)
