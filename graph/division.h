// How several processes divide a batch and the optimizer's state among them.
#pragma once

#include <optional>
#include <vector>

#include "graph/shape.h"

namespace ooc {

/// One of `parts` nearly equal ranges that cover [0, size). The first ones are the larger.
constexpr Range even_part(int size, int parts, int index) {
  const auto start = [&](int part) { return part * (size / parts) + std::min(part, size % parts); };
  return {start(index), start(index + 1)};
}

/// The rows of a parameter that one process updates: its even part of each message's rows. It keeps
/// the optimizer's state for those alone, side by side.
struct OwnRows {
  Shape whole;
  Shape message;
  int processes = 1;
  int rank = 0;

  [[nodiscard]] constexpr int message_count() const { return ceil_div(whole.n, message.n); }
  /// Among the parameter's rows. Only that of the last message may be empty.
  [[nodiscard]] constexpr Range in_message(int index) const {
    const int first = index * message.n;
    return even_part(std::min(message.n, whole.n - first), processes, rank).shifted(first);
  }
  /// What the process keeps of a full message, and of all.
  [[nodiscard]] constexpr Shape tile() const { return message.with(Axis::n, in_message(0).size()); }
  [[nodiscard]] constexpr Shape shape() const {
    const int last = message_count() - 1;
    return whole.with(Axis::n, last * tile().n + in_message(last).size());
  }
};

struct Division {
  int rank = 0;
  std::vector<double> speeds{1};  ///< By process. Only their ratios count.
  /// A message has about this much for each process, unless its tensor is smaller.
  Bytes least_part_bytes = 16 * kKiB;

  [[nodiscard]] int processes() const { return static_cast<int>(speeds.size()); }
  [[nodiscard]] bool is_alone() const { return processes() == 1; }

  /// How many samples each process takes, so that the slowest ends as early as it can.
  [[nodiscard]] std::vector<int> shares_of(int batch_size) const;
  /// The samples of a process. There may be none.
  [[nodiscard]] Range share_of(int batch_size, int process) const;
  [[nodiscard]] Range own_share(int batch_size) const { return share_of(batch_size, rank); }

  // These depend on no budget, so that all processes come to the same messages.
  /// The pieces in which a tensor is sent. With `by_rows`, each has a row for every process.
  [[nodiscard]] Shape message_of(const Shape& tensor, bool by_rows) const;
  /// Empty for a parameter so small that every process updates all of it.
  [[nodiscard]] std::optional<OwnRows> own_rows(const Shape& parameter) const;
};

}  // namespace ooc
