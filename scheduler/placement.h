// Residency and addresses for one tier, decided together so that fragmentation can never fail a
// plan. The same function serves the device (backed by the host), the host (backed by the disk)
// and the disk (unbounded).
#pragma once

#include <span>
#include <vector>

#include "graph/shape.h"

namespace ooc {

/// A tile must be in the tier during one turn of a fixed sequence.
struct Visit {
  int turn = 0;
  int tile = 0;
  bool reads = false;  ///< If not, the turn overwrites the whole tile.
  bool writes = false;
};

struct PlacementProblem {
  std::vector<Visit> visits;  ///< Sorted by turn, with no tile twice in a turn.
  std::vector<Bytes> sizes;   ///< By tile, already aligned.
  /// By tile: whether its last value must end up in the backing tier.
  std::vector<bool> outlives_sequence;
  /// At least the tiles of any one turn.
  Bytes capacity = 0;
  /// How long an address should rest before a transfer depends on it, which is how far ahead
  /// transfers can run. Time is counted in bytes visited.
  Bytes lookahead = 0;
};

/// A transfer between the tier and the one that backs it.
struct Move {
  int turn = 0;
  int tile = 0;
  Bytes address = 0;
};

struct Placement {
  std::vector<Bytes> addresses;  ///< By visit.
  std::vector<Move> loads;       ///< Each comes before its turn. Sorted.
  std::vector<Move> stores;      ///< Each comes right after the last write that it saves. Sorted.
  Bytes used_bytes = 0;
};

/// Evicts the tiles whose next use is furthest, and drops clean ones for free.
Placement place(const PlacementProblem& problem);

}  // namespace ooc
