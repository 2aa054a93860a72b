#include "graph/ops/permutation.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

namespace ooc {

Permutation::Permutation(std::span<const int> view, std::span<const int> dims) {
  for (auto dim = dims.rbegin(); dim != dims.rend(); ++dim) {
    const std::span inner = view.subspan(*dim + 1);
    append({view[*dim],
            std::accumulate(inner.begin(), inner.end(), std::int64_t{1}, std::multiplies<>())});
  }
  if (count_ == 1) count_ = 0;
}

void Permutation::append(Axis axis) {
  if (axis.size == 1) return;
  if (count_ > 0 && axes_[count_ - 1].size * axes_[count_ - 1].stride == axis.stride) {
    axes_[count_ - 1].size *= axis.size;
  } else {
    axes_[count_++] = axis;
  }
}

Permutation Permutation::inverse() const {
  std::vector<int> by_stride(count_);
  std::iota(by_stride.begin(), by_stride.end(), 0);
  std::ranges::sort(by_stride, {}, [&](int k) { return axes_[k].stride; });
  Permutation result;
  for (const int k : by_stride) {
    std::int64_t stride = 1;
    for (int inner = 0; inner < k; ++inner) stride *= axes_[inner].size;
    result.append({axes_[k].size, stride});
  }
  return result;
}

bool Permutation::keeps_runs(std::int64_t length) const {
  return is_identity() || length == 1 || (axes_[0].stride == 1 && axes_[0].size % length == 0);
}

Permutation Permutation::of_runs(std::int64_t length) const {
  if (is_identity() || length == 1) return *this;
  Permutation result;
  result.append({axes_[0].size / length, 1});
  for (int k = 1; k < count_; ++k) result.append({axes_[k].size, axes_[k].stride / length});
  return result;
}

}  // namespace ooc
