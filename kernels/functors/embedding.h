#pragma once

#include "graph/ops/embedding.h"
#include "kernels/functors/arithmetic.h"

namespace ooc::kernels {

struct LookUpRow {
  View table;  ///< The rows that this piece of work has.
  Range allowed;

  OOC_HOST_DEVICE void operator()(int id, int channel, float& y) const {
    if (table.box().n.contains(id)) y = get(table, {id}, channel);
    if (!allowed.contains(id)) y = NAN;
  }
};

/// The table's rows are dealt out among a few owners, each of which reads all ids and adds only to
/// its own rows. So no two threads add to one element, and the order is fixed.
struct AddToRows {
  static constexpr int kOwners = 16;
  View ids, dy, table;
  int fixed_row;

  OOC_HOST_DEVICE void operator()(Pixel owner, Range channels) const {
    const Box& box = ids.box();
    for (Pixel p{box.n.begin, box.h.begin, box.w.begin}; p.n < box.n.end; advance(p, box)) {
      const int id = get_label(ids, p);
      if (id % kOwners != owner.n || id == fixed_row || !table.box().n.contains(id)) continue;
      each(channels, [&](int c) { put(table, {id}, c, get(table, {id}, c) + get(dy, p, c)); });
    }
  }
};

template <class Launcher>
void run(Launcher& launcher, const Embedding& op, const Call& call) {
  const View& y = call.output();
  if (!call.accumulates) map_to(launcher, call, Constant{0});
  launcher.map(axes_of(y.shape()), LookUpRow{call.operands[1], op.allowed},
               ReadLabels(call.operands[0]), positions_along(Axis::c, y.box()), Update(y));
}

template <class Launcher>
void run(Launcher& launcher, const EmbeddingGradient& op, const Call& call) {
  const View& table = call.output();
  if (!call.accumulates) map_to(launcher, call, Constant{0});
  const View owners =
      View::dense(table.data(), {{0, AddToRows::kOwners}, {0, 1}, {0, 1}, table.box().c});
  Call inputs = call;
  inputs.operand_count = 2;
  for_each_plane(inputs, [&](const Call& plane) {
    const View& ids = plane.operands[0];
    launcher.for_each(owners, AddToRows{ids, plane.operands[1], table, op.fixed_row},
                      static_cast<int>(ids.shape().elements()));
  });
}

using EmbeddingKernels = OpList<Embedding, EmbeddingGradient>;

}  // namespace ooc::kernels
