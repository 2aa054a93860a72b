// The CUDA launcher on plain host memory, with each launch run at once.
#pragma once

#include <vector>

#include "tests/stand_in/threads/threads.h"

#include "kernels/cuda/launcher.h"

namespace ooc::test {

struct Playground {
  struct Queue {
    Playground* playground;

    template <auto kKernel, class... Arguments>
    void launch(const kernels::cuda::LaunchShape& shape, const Arguments&... arguments) const {
      playground->run(shape, [&] { kKernel(arguments...); });
    }
    static void drain() {}
  };

  /// Lets kernels touch it.
  template <class T>
  T* allow(std::vector<T>& values, bool is_writable = true) {
    regions.push_back({reinterpret_cast<std::uintptr_t>(values.data()), values.size() * sizeof(T),
                       is_writable, reinterpret_cast<std::byte*>(values.data())});
    return values.data();
  }

  void run(const kernels::cuda::LaunchShape& shape, const std::function<void()>& kernel) {
    launches.push_back(shape);
    stand_in::run_threads(
        {shape.blocks, shape.threads, shape.shared_bytes, regions, seed, ignores_barriers}, kernel);
  }

  std::uint64_t seed = 0;
  bool ignores_barriers = false;
  std::vector<stand_in::Region> regions;
  std::vector<kernels::cuda::LaunchShape> launches;
  kernels::cuda::Launcher<Queue> launcher{Queue{this}};
};

}  // namespace ooc::test
