// The processes that train one model together, and what they do on the host.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "graph/ops/exchange.h"
#include "runtime/transport.h"

namespace ooc {

class Watchdog;

/// Floats for a collective, in the memory of a device or of the host.
struct Message {
  Collective collective = Collective::all_reduce;
  float* data = nullptr;
  int rows = 1;
  int row_elements = 1;

  [[nodiscard]] int elements() const { return rows * row_elements; }
  [[nodiscard]] Range elements_of(int rank, int processes) const {
    return collective == Collective::all_reduce
               ? even_part(elements(), processes, rank)
               : even_part(rows, processes, rank).refined(row_elements);
  }
};

/// All processes call the functions that are not const in the same order, from one thread at a
/// time. For a process on its own, they cost nothing.
class ProcessGroup {
 public:
  ProcessGroup();
  /// With no `timeout_seconds`, nothing watches for a process that hangs.
  explicit ProcessGroup(std::unique_ptr<Transport> transport,
                        std::optional<double> timeout_seconds = {});
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  ~ProcessGroup();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int count() const { return static_cast<int>(machines_.size()); }
  /// The one that prints and writes the results.
  [[nodiscard]] bool is_leader() const { return rank_ == 0; }
  [[nodiscard]] const char* transport_name() const;

  /// Among the processes of this machine.
  [[nodiscard]] int local_rank() const;
  [[nodiscard]] int local_count() const;
  /// How many of those give the same text, this one included.
  int count_local_with(const std::string& text);

  /// Sums are taken in the order of the ranks, and are the same in every process.
  void exchange(const Message& message);
  void sum(std::span<float> values);
  void sum(std::span<double> values);
  /// Only the leader's values change.
  void send_to_leader(std::span<float> values, int from);
  void broadcast(std::span<float> values, int from);

  // `place` is the caller's line. Processes that come from different places have fallen out of
  // step, and all of them throw RunError.
  /// By rank.
  std::vector<std::string> gather(const std::string& text, int place = __builtin_LINE());
  template <class T>
  std::vector<T> gather_values(const T& own, int place = __builtin_LINE()) {
    const std::vector<std::string> texts =
        gather({reinterpret_cast<const char*>(&own), sizeof(T)}, place);
    std::vector<T> all(texts.size());
    for (std::size_t rank = 0; rank < all.size(); ++rank)
      texts[rank].copy(reinterpret_cast<char*>(&all[rank]), sizeof(T));
    return all;
  }

  /// Runs `work`, which has no collective. If it throws in any process, this throws in all.
  void together(const std::function<void()>& work, int place = __builtin_LINE());
  /// The same, in the leader alone.
  void in_leader(const std::function<void()>& work, int place = __builtin_LINE());
  /// Throws InputError unless all give the same `text`. `subject` completes "differ in".
  void require_same(const std::string& text, std::string_view subject, std::string_view advice,
                    int place = __builtin_LINE());
  /// Whether this process is the first to name the path, and so the one to write it.
  bool is_writer_of(const std::string& path, int place = __builtin_LINE());

  /// For a collective that another library carries out, so that a wait for ever is noticed.
  void watched(const std::function<void()>& collective, bool is_patient = false);
  /// Waits until the others have come to their ends too.
  void finish();

 private:
  struct Header;
  std::vector<Header> gather_headers(const Header& own, bool is_patient = false);
  void all_gather(std::byte* data, std::span<const int> sizes);

  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Watchdog> watchdog_;
  int rank_ = 0;
  std::vector<std::string> machines_{""};  // By rank.
  std::vector<float> received_;
};

}  // namespace ooc
