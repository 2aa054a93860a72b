#include "graph/ops/exchange.h"

#include "graph/parts.h"

namespace ooc {

Box OnOwnRows::region(Shapes shapes, std::size_t operand, const Work& work) const {
  Box box = Op::region(shapes, operand, work);
  if (operand == whole_operand) box.n = rows.in_message(work[Axis::n].begin / rows.tile().n);
  return box;
}

void OnOwnRows::run_parts(Parts& parts) const {
  std::array<Place, kMostOperands> places;
  for (std::size_t index = 0; index < inputs + outputs; ++index)
    places[index] = parts.operand(index);
  Place& whole = places[whole_operand];
  whole = whole.shifted({.n = places[inputs + outputs - 1].box.n.begin - whole.box.n.begin});
  parts.launch(*op, std::span(places).first(inputs + outputs), outputs, false);
}

}  // namespace ooc
