// The one order in which all processes exchange a program's messages. It follows from the program
// for the whole batch alone, so processes with other shares, budgets and cards agree on it.
#pragma once

#include <span>

#include "graph/ops/exchange.h"
#include "graph/program.h"

namespace ooc {

/// An exchange, and what bounds its turns.
struct Errand {
  enum class Kind {
    urgent,    ///< The next node waits for it, as for a batch norm's sums.
    gradient,  ///< Only an update does.
    weights,   ///< It hands out what an update has written.
  };

  std::shared_ptr<Exchange> op;
  Kind kind = Kind::urgent;
  int node = 0;    ///< Of the whole program: the last that it waits for.
  int after = -1;  ///< The last gradient that it depends on, among the errands.
};

/// Fills in `Exchange::turns`. Gradients and weights are spread over the arithmetic between the
/// urgent exchanges, which have to wait for whatever has an earlier turn.
void assign_turns(const Program& whole, std::span<const Errand> errands);

}  // namespace ooc
