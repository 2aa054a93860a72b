// Threads and vector instructions for the CPU kernels. Sums are always divided by their size and
// never by the number of threads, so the bits do not depend on that number.
#pragma once

#include <cstdint>
#include <functional>

namespace ooc::kernels::cpu {

int thread_count();
/// Takes only its share of cores that so many processes have in common. Call it once, at the start.
void share_cores(int processes);

/// Covers [0, count) with calls of body(begin, end), each of at least about `grain` items.
void parallel_ranges(std::int64_t count, std::int64_t grain,
                     const std::function<void(std::int64_t, std::int64_t)>& body);

#ifdef __x86_64__
template <class Body>
[[gnu::target("avx2,fma"), gnu::flatten]] void run_with_avx2(const Body& body) {
  body();
}

template <class Body>
[[gnu::target("avx512f,avx512dq,avx512bw,avx512vl,fma"), gnu::flatten]] void run_with_avx512(
    const Body& body) {
  body();
}

inline bool has_avx512() {
  return __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512vl");
}

inline bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
#endif

/// Runs `body`, and all that can be inlined into it, with AVX2 if this CPU has it.
template <class Body>
void vectorized(const Body& body) {
#ifdef __x86_64__
  if (has_avx2()) return run_with_avx2(body);
#endif
  body();
}

/// The same with AVX-512 where there is that, for loops that arithmetic and not memory bounds.
template <class Body>
void widely_vectorized(const Body& body) {
#ifdef __x86_64__
  if (has_avx512()) return run_with_avx512(body);
#endif
  vectorized(body);
}

/// Calls body(item) for each item in [0, count), in parallel and vectorised.
template <class Body>
void parallel_for(std::int64_t count, std::int64_t grain, const Body& body) {
  parallel_ranges(count, grain, [&](std::int64_t begin, std::int64_t end) {
    vectorized([&] {
      for (std::int64_t item = begin; item < end; ++item) body(item);
    });
  });
}

}  // namespace ooc::kernels::cpu
