#include "scheduler/residency.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "scheduler/placement.h"

namespace ooc {
namespace {

/// By tile: the address that it keeps from the prologue to the epilogue, if it has one.
using Residents = std::vector<std::optional<Bytes>>;

/// Puts a placement's transfers around the turns of `schedule`.
Schedule with_moves(const Schedule& schedule, const Placement& placement, Bytes base, Stream load,
                    Stream store) {
  Schedule result;
  result.reserve(schedule.size() + placement.loads.size() + placement.stores.size());
  auto next_load = placement.loads.begin();
  auto next_store = placement.stores.begin();
  for (int turn = 0; turn < std::ssize(schedule); ++turn) {
    for (; next_load != placement.loads.end() && next_load->turn == turn; ++next_load) {
      result.push_back({load, false, next_load->tile, base + next_load->address});
    }
    result.push_back(schedule[turn]);
    for (; next_store != placement.stores.end() && next_store->turn == turn; ++next_store) {
      result.push_back({store, false, next_store->tile, base + next_store->address});
    }
  }
  return result;
}

class Residency {
 public:
  Residency(Plan& plan, const ResidencyChoice& choice)
      : plan_(plan), graph_(*plan.graph), choice_(choice), home_of_(graph_.tiles.size()) {
    for (const TensorId id : graph_.tiling.tiled_tensors) {
      const Tensor& tensor = graph_.tiling.program->tensors[id];
      if (tensor.role == Role::temporary) continue;
      const Grid& grid = graph_.tiling.grids[id];
      std::fill_n(home_of_.begin() + grid.first_tile, grid.counts.elements(),
                  &plan.homes->of(tensor));
    }
  }

  void place_on_device(std::span<const int> order) {
    Bytes base = graph_.scratch_bytes;
    const auto spare = static_cast<double>(choice_.device_bytes - graph_.least_device_bytes());
    on_device_ = choose_residents(base, static_cast<Bytes>(spare * choice_.resident_share),
                                  kDeviceAlignment, [](TileId) { return true; });
    PlacementProblem problem = empty_problem(kDeviceAlignment, choice_.device_bytes - base);
    problem.lookahead = std::min(problem.capacity, lookahead());

    plan_.use_addresses.resize(graph_.uses.size());
    std::vector<int> visited_uses;
    for (const int task : order) {
      const int turn = static_cast<int>(plan_.body.size());
      plan_.body.push_back({graph_.tasks[task].stream(), false, task});
      for (int index = graph_.first_use[task]; index < graph_.first_use[task + 1]; ++index) {
        const Use& use = graph_.uses[index];
        if (on_device_[use.tile]) {
          plan_.use_addresses[index] = *on_device_[use.tile];
        } else {
          problem.visits.push_back({turn, use.tile, use.reads, use.writes});
          visited_uses.push_back(index);
        }
      }
    }
    const Placement placement = place(problem);
    for (std::size_t visit = 0; visit < visited_uses.size(); ++visit) {
      plan_.use_addresses[visited_uses[visit]] = base + placement.addresses[visit];
    }
    plan_.body = with_moves(plan_.body, placement, base, Stream::upload, Stream::download);
    plan_.device_bytes = base + placement.used_bytes;
    add_resident_moves(on_device_, Stream::upload, Stream::download);
  }

  void place_on_host() {
    Bytes base = plan_.homes->host_bytes;
    const auto spare = static_cast<double>(choice_.host_bytes - base - graph_.least_host_bytes());
    const auto room = static_cast<Bytes>(spare * choice_.host_resident_share);
    const Residents on_host = choose_residents(base, room, kPageBytes, [&](TileId tile) {
      return home_of_[tile]->tier == Tier::disk && !on_device_[tile];
    });
    plan_.host_bytes = base;
    for (Schedule* schedule : {&plan_.prologue, &plan_.body, &plan_.epilogue}) {
      PlacementProblem problem = empty_problem(kPageBytes, choice_.host_bytes - base);
      problem.lookahead = std::min(problem.capacity / 3, lookahead());
      const Placement placement = place_far_ends(*schedule, Tier::host, on_host, base, problem);
      *schedule = with_moves(*schedule, placement, base, Stream::disk_read, Stream::disk_write);
      plan_.host_bytes = std::max(plan_.host_bytes, base + placement.used_bytes);
    }
    add_resident_moves(on_host, Stream::disk_read, Stream::disk_write);
  }

  void place_on_disk() {
    const Bytes base = plan_.homes->disk_bytes;
    const Residents none(graph_.tiles.size());
    plan_.disk_bytes = base;
    for (Schedule* schedule : {&plan_.prologue, &plan_.body, &plan_.epilogue}) {
      PlacementProblem problem = empty_problem(kPageBytes, kUnlimited);
      const Placement placement = place_far_ends(*schedule, Tier::disk, none, base, problem);
      plan_.disk_bytes = std::max(plan_.disk_bytes, base + placement.used_bytes);
    }
  }

 private:
  [[nodiscard]] Bytes lookahead() const {
    return static_cast<Bytes>(choice_.prefetch_tiles *
                              static_cast<double>(graph_.largest_tile_bytes));
  }

  [[nodiscard]] PlacementProblem empty_problem(Bytes alignment, Bytes capacity) const {
    PlacementProblem problem;
    problem.capacity = capacity / alignment * alignment;
    for (TileId tile = 0; tile < std::ssize(graph_.tiles); ++tile) {
      problem.sizes.push_back(align_up(graph_.bytes_of(tile), alignment));
      problem.outlives_sequence.push_back(home_of_[tile] != nullptr);
    }
    return problem;
  }

  /// Gives state tiles addresses from `top` on, within `room`. The smallest go first, since they
  /// save the most transfers per byte.
  template <class Eligible>
  Residents choose_residents(Bytes& top, Bytes room, Bytes alignment, Eligible eligible) const {
    std::vector<TileId> tiles;
    for (TileId tile = 0; tile < std::ssize(graph_.tiles); ++tile) {
      if (graph_.tensor_of(tile).role == Role::state && eligible(tile)) tiles.push_back(tile);
    }
    std::ranges::stable_sort(tiles, {}, [&](TileId tile) { return graph_.bytes_of(tile); });
    Residents residents(graph_.tiles.size());
    const Bytes end = top + room;
    for (const TileId tile : tiles) {
      const Bytes size = align_up(graph_.bytes_of(tile), alignment);
      if (top + size > end) break;
      residents[tile] = std::exchange(top, top + size);
    }
    return residents;
  }

  void add_resident_moves(const Residents& residents, Stream load, Stream store) {
    for (TileId tile = 0; tile < std::ssize(residents); ++tile) {
      if (!residents[tile]) continue;
      plan_.prologue.push_back({load, false, tile, *residents[tile]});
      if (graph_.tiles[tile].writes > 0) {
        plan_.epilogue.push_back({store, false, tile, *residents[tile]});
      }
    }
  }

  /// Finds the address in `tier` of each transfer that has its far end there.
  Placement place_far_ends(Schedule& schedule, Tier tier, const Residents& residents, Bytes base,
                           PlacementProblem& problem) const {
    for (int turn = 0; turn < std::ssize(schedule); ++turn) {
      Command& command = schedule[turn];
      if (runs_tasks(command.stream) || far_tier(command.stream) != tier) continue;
      const TileId tile = command.subject;
      if (const Home* home = home_of_[tile]; home != nullptr && home->tier == tier) {
        const Shape shape = graph_.tensor_of(tile).shape;
        const auto start = Strides::dense(shape).distance(Box::of(shape), graph_.tiles[tile].box);
        command.far_is_home = true;
        command.far = home->address + start * element_bytes(shape.type);
      } else if (residents[tile]) {
        command.far = *residents[tile];
      } else {
        problem.visits.push_back({turn, tile, is_load(command.stream), !is_load(command.stream)});
      }
    }
    Placement placement = place(problem);
    for (std::size_t visit = 0; visit < problem.visits.size(); ++visit) {
      schedule[problem.visits[visit].turn].far = base + placement.addresses[visit];
    }
    return placement;
  }

  Plan& plan_;
  const TaskGraph& graph_;
  const ResidencyChoice& choice_;
  std::vector<const Home*> home_of_;  // By tile; null for a temporary.
  Residents on_device_;
};

}  // namespace

Plan assign_residency(std::shared_ptr<const TaskGraph> graph, std::span<const int> order,
                      std::shared_ptr<const Homes> homes, const ResidencyChoice& choice) {
  Plan plan{std::move(graph), std::move(homes)};
  Residency residency(plan, choice);
  residency.place_on_device(order);
  residency.place_on_host();
  residency.place_on_disk();
  return plan;
}

}  // namespace ooc
