#include "scheduler/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>

#include "ooc/error.h"

namespace ooc {
namespace {

/// A vector clock: how many commands of each stream are known to have finished.
using Clock = PerStream<std::int64_t>;

struct Content {
  TileId tile = -1;
  std::int64_t version = -1;

  friend bool operator==(Content, Content) = default;
};

/// Bytes that one command wrote, and every access to them since.
struct Cell {
  Bytes end = 0;
  Content content;
  Clock written;
  Clock accessed;
};

class Replay {
 public:
  explicit Replay(const Plan& plan)
      : plan_(plan), graph_(*plan.graph), homes_(graph_.tiles.size()) {
    set_homes(Role::state);
  }

  void run() {
    replay(plan_.prologue, "prologue", 0);
    for (; step_ < 2; ++step_) {
      set_homes(Role::input);
      replay(plan_.body, "body", 1);
      check_homes(Role::output, step_);
    }
    replay(plan_.epilogue, "epilogue", 0);
    check_homes(Role::state, step_ - 1);
  }

 private:
  void require(bool holds, std::string_view problem, TileId tile = -1) const {
    if (holds) return;
    const std::string subject =
        tile < 0 ? "" : fmt::format(" (tile {} of \"{}\")", tile, graph_.tensor_of(tile).name);
    throw InternalError(fmt::format("the plan is unsafe at command {} of its {}: {}{}", command_,
                                    part_, problem, subject));
  }

  /// State carries its last version into the next step. Anything else starts afresh.
  [[nodiscard]] Content expected(TileId tile, int step, int writes) const {
    const bool carried = graph_.tensor_of(tile).role == Role::state;
    return {tile, std::int64_t{step} * (graph_.tiles[tile].writes + (carried ? 0 : 1)) + writes};
  }

  void set_homes(Role role) {
    for (TileId tile = 0; tile < std::ssize(homes_); ++tile) {
      if (graph_.tensor_of(tile).role == role) homes_[tile].content = expected(tile, step_, 0);
    }
  }

  void check_homes(Role role, int step) const {
    for (TileId tile = 0; tile < std::ssize(homes_); ++tile) {
      if (graph_.tensor_of(tile).role != role) continue;
      require(homes_[tile].content == expected(tile, step, graph_.tiles[tile].writes),
              "the last version never reaches its home", tile);
    }
  }

  /// Runs each stream as far as its waits allow, until all are done or stuck.
  void replay(const Schedule& schedule, std::string_view part, int runs_per_task) {
    part_ = part;
    turns_taken_ = 0;
    PerStream<std::deque<int>> queues;
    for (int index = 0; index < std::ssize(schedule); ++index) {
      queues[schedule[index].stream].push_back(index);
    }
    std::vector<std::optional<Clock>> finished(schedule.size());
    PerStream<Clock> clocks = PerStream<Clock>::all(all_idle_);
    task_runs_.assign(graph_.tasks.size(), 0);
    for (std::size_t left = schedule.size(); left > 0;) {
      const std::size_t left_before = left;
      for (const Stream stream : kStreams) {
        for (auto& queue = queues[stream]; !queue.empty(); queue.pop_front(), --left) {
          command_ = queue.front();
          now_ = clocks[stream];
          if (!pass_waits(schedule[command_], finished)) break;
          all_idle_[stream] = ++now_[stream];
          execute(schedule[command_]);
          finished[command_] = clocks[stream] = now_;
        }
      }
      require(left < left_before, "the streams deadlock");
    }
    require(std::ranges::count(task_runs_, runs_per_task) == std::ssize(task_runs_),
            "a task is missing or repeated");
  }

  bool pass_waits(const Command& command, const std::vector<std::optional<Clock>>& finished) {
    for (const int other : command.waits.values) {
      if (other == kNoCommand) continue;
      require(other >= 0 && other < std::ssize(finished), "it waits for no such command");
      if (!finished[other]) return false;
      for (const Stream stream : kStreams) {
        now_[stream] = std::max(now_[stream], (*finished[other])[stream]);
      }
    }
    stream_ = command.stream;
    return true;
  }

  void execute(const Command& command) {
    if (runs_tasks(command.stream)) {
      const int turn = graph_.tasks.at(command.subject).turn;
      require(turn == (command.stream == Stream::network ? turns_taken_++ : -1),
              "a message is exchanged out of its turn");
      run_task(command.subject);
      return;
    }
    const TileId tile = command.subject;
    const Tier near = near_tier(command.stream);
    if (command.far_is_home) check_home_address(command);
    if (is_load(command.stream)) {
      Cell& source =
          command.far_is_home ? homes_[tile] : find(far_tier(command.stream), command.far, tile);
      write(claim(near, command.near, tile), read(source, tile));
    } else {
      const Content content = read(find(near, command.near, tile), tile);
      write(command.far_is_home ? homes_[tile] : claim(far_tier(command.stream), command.far, tile),
            content);
    }
  }

  void run_task(int task) {
    ++task_runs_.at(task);
    const Range uses{graph_.first_use[task], graph_.first_use[task + 1]};
    // Outputs go first, so that one lying over an input destroys it before it is read.
    for (const bool outputs : {true, false}) {
      for (int index = uses.begin; index < uses.end; ++index) {
        const Use& use = graph_.uses[index];
        if (use.writes != outputs) continue;
        const Bytes address = plan_.use_addresses.at(index);
        if (use.reads) {
          require(read(find(Tier::device, address, use.tile), use.tile) ==
                      expected(use.tile, step_, use.version),
                  "a task reads the wrong version", use.tile);
        }
        if (use.writes) {
          write(claim(Tier::device, address, use.tile), expected(use.tile, step_, use.version + 1));
        }
      }
    }
    for (int index = uses.begin; index < uses.end; ++index) {
      const TileId tile = graph_.uses[index].tile;
      require(find(Tier::device, plan_.use_addresses[index], tile).content.tile == tile,
              "two outputs of a task overlap", tile);
    }
  }

  void check_home_address(const Command& command) const {
    const Tensor& tensor = graph_.tensor_of(command.subject);
    require(tensor.role != Role::temporary, "a temporary has no home", command.subject);
    const Home& home = plan_.homes->of(tensor);
    const Box& box = graph_.tiles[command.subject].box;
    Bytes first = 0;
    for (int axis = 0; axis < kAxes; ++axis) first = first * tensor.shape[axis] + box[axis].begin;
    const Bytes end = home.address + home.slot_bytes * (kBatchSlots - 1) + tensor.shape.bytes();
    require(home.tier == far_tier(command.stream) &&
                command.far == home.address + first * element_bytes(tensor.shape.type) &&
                (home.source ? is_load(command.stream) || home.source->write != nullptr
                             : end <= usable(home.tier).first),
            "a transfer misses the tile's home", command.subject);
  }

  /// The addresses of a tier that are for tiles, and not for scratch or homes.
  [[nodiscard]] std::pair<Bytes, Bytes> usable(Tier tier) const {
    if (tier == Tier::device) return {graph_.scratch_bytes, plan_.device_bytes};
    if (tier == Tier::host) return {plan_.homes->host_bytes, plan_.host_bytes};
    return {plan_.homes->disk_bytes, plan_.disk_bytes};
  }

  [[nodiscard]] bool has_seen(const Clock& clock) const {
    return std::ranges::all_of(kStreams,
                               [&](Stream stream) { return clock[stream] <= now_[stream]; });
  }

  Cell& find(Tier tier, Bytes address, TileId tile) {
    const auto cell = cells_[tier].find(address);
    require(cell != cells_[tier].end(), "it reads an address that holds nothing", tile);
    return cell->second;
  }

  Content read(Cell& cell, TileId tile) {
    require(cell.content.tile == tile, "it reads an address that holds something else", tile);
    require(has_seen(cell.written), "a read may overtake the write that it needs", tile);
    cell.accessed[stream_] = now_[stream_];
    return cell.content;
  }

  void write(Cell& cell, Content content) {
    require(has_seen(cell.accessed), "a write may overtake an earlier access", content.tile);
    cell = {cell.end, content};
    cell.written[stream_] = cell.accessed[stream_] = now_[stream_];
  }

  /// A cell for a tile at this address, with the history of all that it covers. What remains of a
  /// cell partly covered keeps its history and loses its content.
  Cell& claim(Tier tier, Bytes address, TileId tile) {
    const Bytes alignment = tier == Tier::device ? kDeviceAlignment : kPageBytes;
    Cell fresh{address + align_up(graph_.bytes_of(tile), alignment)};
    require(address % alignment == 0, "an address is not aligned", tile);
    require(address >= usable(tier).first && fresh.end <= usable(tier).second,
            "an address is out of range", tile);
    auto& cells = cells_[tier];
    auto cell = cells.lower_bound(address);
    if (cell != cells.begin() && std::prev(cell)->second.end > address) --cell;
    while (cell != cells.end() && cell->first < fresh.end) {
      Cell& old = cell->second;
      for (const Stream stream : kStreams) {
        fresh.accessed[stream] = std::max(fresh.accessed[stream], old.accessed[stream]);
      }
      old.content = {};
      if (old.end > fresh.end) cells.emplace(fresh.end, old);
      old.end = address;
      cell = cell->first < address ? std::next(cell) : cells.erase(cell);
    }
    return cells[address] = fresh;
  }

  const Plan& plan_;
  const TaskGraph& graph_;
  std::map<Tier, std::map<Bytes, Cell>> cells_;
  std::vector<Cell> homes_;  // By tile.
  std::vector<int> task_runs_;
  Clock all_idle_;
  int step_ = 0;
  int turns_taken_ = 0;

  // The command being replayed.
  std::string_view part_;
  int command_ = 0;
  Stream stream_ = Stream::compute;
  Clock now_;
};

}  // namespace

void verify(const Plan& plan, Bytes device_budget, Bytes host_budget) {
  if (plan.device_bytes > device_budget || plan.host_bytes > host_budget) {
    throw InternalError("the plan is unsafe: it exceeds its budget");
  }
  Replay(plan).run();
}

}  // namespace ooc
