#include "scheduler/placement.h"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "ooc/error.h"

namespace ooc {
namespace {

constexpr int kNone = -1;
constexpr int kOverwritten = -2;
constexpr double kBlocked = std::numeric_limits<double>::infinity();

/// A range of addresses: a tile, or a hole. Together the blocks cover all that has been used.
struct Block {
  Bytes size = 0;
  int tile = kNone;
  int touched = kNone;   ///< The last turn to use the range. A hole with none has *rested*.
  int unsaved = kNone;   ///< The turn of the last write that is not, or was not at once, stored.
  int next_use = kNone;  ///< Of a tile. None while the current turn uses it.

  [[nodiscard]] bool is_hole() const { return tile == kNone; }
  [[nodiscard]] bool is_rested_hole() const { return is_hole() && touched == kNone; }
};

using Blocks = std::map<Bytes, Block>;
using Position = Blocks::iterator;

struct Request {
  Bytes size = 0;
  bool by_load = false;  ///< Otherwise the turn itself fills it, and needs no head start.
};

/// Neighbouring blocks that could make room for a request.
struct Span {
  Position first;
  double cost = kBlocked;
};

class Placer {
 public:
  explicit Placer(const PlacementProblem& problem)
      : problem_(problem), next_read_(problem.visits.size()), address_of_(problem.sizes.size()) {
    const std::vector<Visit>& visits = problem.visits;
    result_.addresses.resize(visits.size());
    clock_.assign(visits.empty() ? 1 : visits.back().turn + 2, 0);
    std::vector<int> upcoming(problem.sizes.size(), kNone);
    for (auto index = std::ssize(visits) - 1; index >= 0; --index) {
      const Visit& visit = visits[index];
      next_read_[index] =
          std::exchange(upcoming[visit.tile], visit.reads ? visit.turn : kOverwritten);
      clock_[visit.turn + 1] += problem.sizes[visit.tile];
    }
    for (std::size_t turn = 1; turn < clock_.size(); ++turn) clock_[turn] += clock_[turn - 1];
  }

  Placement run() && {
    const std::vector<Visit>& visits = problem_.visits;
    for (std::size_t begin = 0, end = 0; begin < visits.size(); begin = end) {
      turn_ = visits[begin].turn;
      while (end < visits.size() && visits[end].turn == turn_) ++end;
      admit(std::span(visits).subspan(begin, end - begin));
      for (std::size_t index = begin; index < end; ++index) finish_visit(index);
    }
    std::ranges::stable_sort(result_.stores, {}, &Move::turn);
    return std::move(result_);
  }

 private:
  /// Makes all the tiles of a turn resident.
  void admit(std::span<const Visit> visits) {
    for (const Visit& visit : visits) {
      if (!address_of_[visit.tile]) continue;
      Block& block = blocks_.at(*address_of_[visit.tile]);
      by_next_use_.erase({std::exchange(block.next_use, kNone), *address_of_[visit.tile]});
    }
    const std::size_t loads_before = result_.loads.size();
    if (admit_missing(visits)) return;
    // The turn's own tiles fragment the tier. Empty, it has room for them side by side.
    result_.loads.resize(loads_before);
    for (auto position = blocks_.begin(); position != blocks_.end(); ++position) {
      if (!position->second.is_hole()) evict(position);
    }
    blocks_.clear();
    rested_by_size_.clear();
    warm_by_size_.clear();
    warm_by_age_.clear();
    if (!admit_missing(visits)) throw InternalError("a turn does not fit its tier");
  }

  bool admit_missing(std::span<const Visit> visits) {
    for (const Visit& visit : visits) {  // NOLINT(readability-use-anyofallof): it changes state.
      if (address_of_[visit.tile]) continue;
      const Request request{problem_.sizes[visit.tile], visit.reads};
      const std::optional<Bytes> address = allocate(request);
      if (!address) return false;
      blocks_[*address] = {request.size, visit.tile, turn_};
      address_of_[visit.tile] = address;
      result_.used_bytes = std::max(result_.used_bytes, *address + request.size);
      if (visit.reads) result_.loads.push_back({turn_, visit.tile, *address});
    }
    return true;
  }

  void finish_visit(std::size_t index) {
    const Visit& visit = problem_.visits[index];
    const auto position = blocks_.find(*address_of_[visit.tile]);
    Block& block = position->second;
    result_.addresses[index] = position->first;
    block.touched = turn_;
    if (visit.writes) block.unsaved = turn_;
    if (next_read_[index] >= 0) {
      block.next_use = next_read_[index];
      by_next_use_.emplace(block.next_use, position->first);
      return;
    }
    if (next_read_[index] == kOverwritten || !problem_.outlives_sequence[visit.tile]) {
      block.unsaved = kNone;
    }
    evict(position);
  }

  /// Turns a tile into a hole, and stores it if it has changed.
  void evict(Position position) {
    Block& block = position->second;
    if (block.unsaved != kNone) {
      result_.stores.push_back({block.unsaved, block.tile, position->first});
    }
    by_next_use_.erase({block.next_use, position->first});
    address_of_[std::exchange(block.tile, kNone)].reset();
    index_hole(position);
  }

  void index_hole(Position position) {
    const auto& [address, hole] = *position;
    (hole.is_rested_hole() ? rested_by_size_ : warm_by_size_).emplace(hole.size, address);
    if (!hole.is_rested_hole()) warm_by_age_.emplace(hole.touched, address);
  }

  Position erase_hole(Position position) {
    const auto& [address, hole] = *position;
    (hole.is_rested_hole() ? rested_by_size_ : warm_by_size_).erase({hole.size, address});
    warm_by_age_.erase({hole.touched, address});
    return blocks_.erase(position);
  }

  /// Adds a rested hole, merged with any beside it.
  void add_rested_hole(Bytes address, Bytes size) {
    auto after = blocks_.lower_bound(address);
    if (after != blocks_.end() && after->second.is_rested_hole()) {
      size += after->second.size;
      after = erase_hole(after);
    }
    if (after != blocks_.begin() && std::prev(after)->second.is_rested_hole()) {
      address = std::prev(after)->first;
      size += std::prev(after)->second.size;
      erase_hole(std::prev(after));
    }
    index_hole(blocks_.emplace(address, Block{size}).first);
  }

  /// From 1 for something that happened in this turn, to 0 once the lookahead has passed.
  [[nodiscard]] double heat(int turn) const {
    if (turn == kNone || problem_.lookahead == 0) return 0;
    const auto age = static_cast<double>(clock_[turn_] - clock_[std::min(turn + 1, turn_)]);
    return std::max(0.0, 1 - age / static_cast<double>(problem_.lookahead));
  }
  /// A load must wait for the range's last use, but a turn only for its last store.
  [[nodiscard]] double heat(const Block& block, Request request) const {
    return heat(request.by_load ? block.touched : block.unsaved);
  }

  std::optional<Bytes> allocate(Request request) {
    if (const auto hole = find_hole(request)) return take(blocks_.find(*hole), request.size);
    if (grow(request.size)) {
      return take(blocks_.find(rested_by_size_.lower_bound({request.size, 0})->second),
                  request.size);
    }
    const Span span = cheapest_span(request);
    if (span.cost == kBlocked) return {};
    return take(span.first, request.size);
  }

  std::optional<Bytes> find_hole(Request request) {
    constexpr int kHolesTried = 8;
    // A turn takes a warm hole if it can, which leaves the old ones for loads.
    auto warm = warm_by_size_.lower_bound({request.size, 0});
    for (int tried = 0; !request.by_load && warm != warm_by_size_.end() && tried < kHolesTried;
         ++tried, ++warm) {
      if (heat(blocks_.at(warm->second), request) == 0) return warm->second;
    }
    // Holes are declared rested oldest first and only on demand, so a load gets the oldest.
    while (true) {
      const auto rested = rested_by_size_.lower_bound({request.size, 0});
      if (rested != rested_by_size_.end()) return rested->second;
      if (warm_by_age_.empty() || heat(warm_by_age_.begin()->first) > 0) return {};
      const auto oldest = blocks_.find(warm_by_age_.begin()->second);
      const auto [address, size] = std::pair(oldest->first, oldest->second.size);
      erase_hole(oldest);
      add_rested_hole(address, size);
    }
  }

  /// Extends the used range towards a hole of `size`. False if the capacity ends first.
  bool grow(Bytes size) {
    Bytes top = 0;
    if (!blocks_.empty()) {
      const auto& [address, last] = *blocks_.rbegin();
      top = address + last.size;
      if (last.is_rested_hole()) size -= last.size;
    }
    const Bytes added_size = std::min(size, problem_.capacity - top);
    if (added_size > 0) add_rested_hole(top, added_size);
    return added_size == size;
  }

  /// Claims `size` bytes from the start of a block onwards, evicting what is there.
  Bytes take(Position position, Bytes size) {
    const Bytes address = position->first;
    for (Bytes end = address; end < address + size;) {
      if (!position->second.is_hole()) evict(position);
      Block rest = position->second;
      end += rest.size;
      position = erase_hole(position);
      if (end > address + size) {
        rest.size = end - (address + size);
        index_hole(blocks_.emplace(address + size, rest).first);
      }
    }
    return address;
  }

  /// Per byte: 0 for a hole, about 1 for a tile that is not needed for a long time.
  [[nodiscard]] double eviction_cost(const Block& block) const {
    constexpr double kSoonPenalty = 8;
    constexpr double kCleanDiscount = 0.75;
    if (block.is_hole()) return 0;
    if (block.next_use == kNone) return kBlocked;
    const auto distance = static_cast<double>(clock_[block.next_use] - clock_[turn_]);
    const auto lookahead = static_cast<double>(problem_.lookahead);
    const double cost = 1.5 - 0.5 * distance / static_cast<double>(clock_.back()) +
                        kSoonPenalty * lookahead / (lookahead + 4 * distance);
    return block.unsaved == kNone ? kCleanDiscount * cost : cost;
  }

  /// Widens a span around `seed`, always on its cheaper side, until it holds the request.
  Span span_around(Position seed, Request request) {
    constexpr double kHeatPenalty = 4;
    const auto price = [&](const Block& block) {
      return eviction_cost(block) + kHeatPenalty * heat(block, request);
    };
    auto first = seed;
    auto end = seed;
    Bytes size = 0;
    double evictions = 0;
    double hottest = 0;
    while (size < request.size) {
      const double left =
          first == blocks_.begin() || size == 0 ? kBlocked : price(std::prev(first)->second);
      const double right = end == blocks_.end() ? kBlocked : price(end->second);
      if (left == kBlocked && right == kBlocked) return {};
      const Block& block = (left < right ? --first : end++)->second;
      size += block.size;
      evictions += eviction_cost(block) * static_cast<double>(block.size);
      hottest = std::max(hottest, heat(block, request));
    }
    // What is evicted beyond the request serves later ones, so it is only half charged.
    return {first,
            2 * evictions / static_cast<double>(size + request.size) + kHeatPenalty * hottest};
  }

  Span cheapest_span(Request request) {
    constexpr int kSeeds = 6;
    constexpr int kMostExamined = 48;
    Span best;
    const auto consider = [&](Position seed) {
      const Span span = span_around(seed, request);
      if (span.cost < best.cost) best = span;
    };
    auto tile = by_next_use_.rbegin();
    for (int examined = 0, seeds = 0;
         tile != by_next_use_.rend() && seeds < kSeeds && examined < kMostExamined;
         ++tile, ++examined) {
      const auto seed = blocks_.find(tile->second);
      if (examined >= 2 && heat(seed->second, request) > 0) continue;
      consider(seed);
      ++seeds;
    }
    auto hole = warm_by_age_.begin();
    for (int seeds = 0; hole != warm_by_age_.end() && seeds < kSeeds; ++hole, ++seeds) {
      consider(blocks_.find(hole->second));
    }
    for (const auto* holes : {&rested_by_size_, &warm_by_size_}) {
      if (!holes->empty()) consider(blocks_.find(holes->rbegin()->second));
    }
    for (auto seed = blocks_.begin(); best.cost == kBlocked && seed != blocks_.end(); ++seed) {
      consider(seed);
    }
    return best;
  }

  const PlacementProblem& problem_;
  std::vector<int> next_read_;  // By visit: a turn, kOverwritten or kNone.
  std::vector<Bytes> clock_;    // By turn: the bytes visited before it.
  int turn_ = 0;

  Blocks blocks_;
  std::vector<std::optional<Bytes>> address_of_;  // By tile.
  // Indexes into `blocks_`. The second of each pair is an address.
  std::set<std::pair<int, Bytes>> by_next_use_;
  std::set<std::pair<int, Bytes>> warm_by_age_;
  std::set<std::pair<Bytes, Bytes>> warm_by_size_;
  std::set<std::pair<Bytes, Bytes>> rested_by_size_;
  Placement result_;
};

}  // namespace

Placement place(const PlacementProblem& problem) { return Placer(problem).run(); }

}  // namespace ooc
