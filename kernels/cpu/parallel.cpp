#include "kernels/cpu/parallel.h"

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>

namespace ooc::kernels::cpu {

namespace {

int& threads() {
  static int count = tbb::info::default_concurrency();
  return count;
}

}  // namespace

int thread_count() { return threads(); }

void share_cores(int processes) {
  threads() = std::max(tbb::info::default_concurrency() / processes, 1);
  static const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads());
}

void parallel_ranges(std::int64_t count, std::int64_t grain,
                     const std::function<void(std::int64_t, std::int64_t)>& body) {
  if (count <= grain) return body(0, count);
  using Items = tbb::blocked_range<std::int64_t>;
  tbb::parallel_for(Items(0, count, grain),
                    [&](const Items& items) { body(items.begin(), items.end()); });
}

}  // namespace ooc::kernels::cpu
