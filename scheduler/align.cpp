#include "scheduler/align.h"

#include <optional>

namespace ooc {
namespace {

/// The stored tensor in which a region lies, if only routing of channels comes between.
std::optional<TensorId> source_of(const FusedProgram& program, TensorId tensor, Box region) {
  while (!program.stored[tensor]) {
    const Node& node = program.nodes[program.producer[tensor]];
    const auto origin = node.inputs.size() == 1 ? node.op->origin_of(0) : std::nullopt;
    if (!origin || origin->n != 0 || origin->h != 0) return {};
    tensor = node.inputs.front();
    region = region.shifted(-*origin);
    if (region.within(Box::of(program.shape(tensor))) != region) return {};
  }
  return tensor;
}

/// Whether the regions of consecutive bands adjoin, which they do not if they have a halo.
bool has_no_halo(const Node& node, std::size_t input, const Split& split, Work piece) {
  const Range first = node.region(input, piece).h;
  if (piece[Axis::h] == split.nest.whole[Axis::h]) return first.size() == node.shapes[input].h;
  piece[Axis::h] = piece[Axis::h].shifted(piece[Axis::h].size()).within(split.nest.whole[Axis::h]);
  return first.begin == 0 && node.region(input, piece).h.begin == first.end;
}

bool lies_in_place(Shape region, Shape tile, Shape tensor, Layout layout) {
  const auto nests = [&](int Shape::*axis) {
    return tile.*axis == tensor.*axis || tile.*axis % region.*axis == 0;
  };
  return nests(&Shape::n) && nests(&Shape::h) && nests(&Shape::c) &&
         Strides::dense(tile, layout).is_dense(region, layout);
}

/// Returns whether it has changed a cut.
bool align_input(const FusedProgram& program, std::span<Split> splits, std::size_t index,
                 std::size_t input) {
  // Thinner products would cost more than the gather. Other operators lose only their launches.
  constexpr int kMostHalvings = 2;
  const Node& reader = program.nodes[index];
  Work reading = splits[index].first;
  const auto source = source_of(program, reader.inputs[input], reader.region(input, reading));
  if (!source || program.tensors[*source].role != Role::temporary || program.rereader[*source] ||
      program.layouts[*source] != program.dense_layout) {
    return false;
  }
  const Node& writer = program.nodes[program.producer[*source]];
  if (writer.outputs.size() != 1 || splits[index].cuts(Axis::w) ||
      splits[program.producer[*source]].cuts(Axis::w)) {
    return false;
  }
  Work writing = splits[program.producer[*source]].first;
  bool changed = false;
  for (int halvings = 0;
       halvings <= kMostHalvings && has_no_halo(reader, input, splits[index], reading);
       changed = true) {
    const Shape region = reader.region(input, reading).shape();
    const Shape tile = writer.region(writer.inputs.size(), writing).shape();
    if (lies_in_place(region, tile, program.shape(*source), program.dense_layout)) {
      splits[index].first = reading;
      splits[program.producer[*source]].first = writing;
      return changed;
    }
    const bool cuts_reader = region.pixels() > tile.pixels();
    Work& thicker = cuts_reader ? reading : writing;
    Range& step = thicker[Axis::n].size() > 1 ? thicker[Axis::n] : thicker[Axis::h];
    if (step.size() == 1) break;
    const Work& whole = splits[cuts_reader ? index : program.producer[*source]].nest.whole;
    const bool is_cut = step != (thicker[Axis::n].size() > 1 ? whole[Axis::n] : whole[Axis::h]);
    step = is_cut && step.size() % 2 == 0 ? Range{0, step.size() / 2} : halved(step);
    if (cuts_reader || writer.op->traits().dense_inputs) ++halvings;
  }
  return false;
}

}  // namespace

void align_cuts(const FusedProgram& program, std::span<Split> splits) {
  // One cut may call for another. They only get thinner, so this ends.
  for (bool changed = true; changed;) {
    changed = false;
    for (std::size_t index = 0; index < splits.size(); ++index) {
      const Node& node = program.nodes[index];
      // Whole planes of a volume are contiguous already.
      if (!node.op->traits().dense_inputs || node.op->traits().has_parts) continue;
      for (std::size_t input = 0; input < node.inputs.size(); ++input) {
        changed = align_input(program, splits, index, input) || changed;
      }
    }
  }
}

}  // namespace ooc
