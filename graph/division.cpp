#include "graph/division.h"

#include <bit>
#include <numeric>

namespace ooc {

std::vector<int> Division::shares_of(int batch_size) const {
  if (is_alone()) return {batch_size};
  std::vector<int> shares(speeds.size());
  const auto end_with_one_more = [&](int process) {
    return (shares[process] + 1) / speeds[process];
  };
  for (int sample = 0; sample < batch_size; ++sample) {
    int soonest = 0;
    for (int process = 1; process < processes(); ++process) {
      if (end_with_one_more(process) < end_with_one_more(soonest)) soonest = process;
    }
    ++shares[soonest];
  }
  return shares;
}

Range Division::share_of(int batch_size, int process) const {
  const std::vector<int> shares = shares_of(batch_size);
  const int first = std::accumulate(shares.begin(), shares.begin() + process, 0);
  return {first, first + shares[process]};
}

// Rows and channels are cut in the order in which the tiler cuts state, so that the grids nest.
Shape Division::message_of(const Shape& tensor, bool by_rows) const {
  constexpr Bytes kLargestBytes = 8 * kMiB;
  constexpr int kManyRows = 32;
  constexpr int kLongRun = 1024;
  constexpr int kShortRun = 16;
  const Bytes limit = std::max(std::min(std::bit_floor(tensor.bytes() / 8), kLargestBytes),
                               least_part_bytes * processes());
  Shape message = tensor;
  const auto shrink = [&](int axis, int least) {
    while (message.bytes() > limit) {
      const auto half = static_cast<int>(std::bit_floor(static_cast<unsigned>(message[axis] - 1)));
      if (half < least) return;
      message[axis] = half;
    }
  };
  const int least_rows = by_rows ? processes() : 1;
  shrink(Axis::n, std::max(kManyRows, least_rows));
  shrink(Axis::c, kLongRun);
  shrink(Axis::n, least_rows);
  if (!by_rows) {
    for (const int axis : {Axis::v, Axis::d, Axis::h}) shrink(axis, 1);
    shrink(Axis::w, kShortRun);
  }
  shrink(Axis::c, kShortRun);
  return message;
}

std::optional<OwnRows> Division::own_rows(const Shape& parameter) const {
  constexpr std::int64_t kFewElements = 64;
  if (is_alone() || parameter.n < processes() || parameter.elements() < kFewElements * processes())
    return {};
  return OwnRows{parameter, message_of(parameter, true), processes(), rank};
}

}  // namespace ooc
