#include "scheduler/launches.h"

#include <span>

#include "graph/ops/arithmetic.h"
#include "ooc/error.h"

namespace ooc {
namespace {

/// Along such an axis, an input is broadcast and an output is a sum.
bool is_never_cut(const Shape& shape, int axis) {
  return shape[axis] <= (axis == Axis::w ? kNarrowColumns : 1);
}

// The recursion follows chains of virtual tensors, whose length `fuse` bounds.
// NOLINTBEGIN(misc-no-recursion)
class Expansion {
 public:
  Expansion(const Tiling& tiling, const Target& target,
            const std::function<void(const Launch&)>& visit)
      : tiling_(tiling), program_(*tiling.program), target_(target), visit_(visit) {}

  void run_task(const Task& task) {
    const Node& node = program_.nodes[task.node];
    std::array<Place, kMostOperands> outputs;
    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      const Box box = node.op->region(node.shapes, node.inputs.size() + index, task.work);
      const auto tile = find_in_one_tile(node.outputs[index], box);
      if (!tile || !tile->is_dense(program_.layouts[node.outputs[index]])) {
        throw InternalError("a task does not write a whole tile");
      }
      outputs[index] = *tile;
    }
    launch_.filled = task.filled;
    run(node, task.work, {outputs.data(), node.outputs.size()}, task.filled != 0);
  }

 private:
  /// Lends the expansion to an operator that runs in parts.
  struct Piece final : Parts {
    Piece(Expansion& expansion, std::span<const Place> places, std::size_t inputs)
        : expansion(expansion), places(places), inputs(inputs) {}

    [[nodiscard]] const Place& operand(std::size_t index) const override { return places[index]; }
    [[nodiscard]] bool is_filled(std::size_t index) const override {
      return (expansion.launch_.filled >> (index - inputs) & 1U) != 0;
    }
    [[nodiscard]] Bytes room() const override { return expansion.tiling_.tile_bytes; }
    Place take_scratch(const Shape& shape) override {
      return expansion.take_scratch(Box::of(shape), Layout::channels_last);
    }
    [[nodiscard]] Layout dense_layout() const override { return expansion.program_.dense_layout; }
    void launch(const Op& op, std::span<const Place> operands, std::size_t outputs,
                bool accumulates) override {
      expansion.launch(op, operands, outputs, accumulates);
    }

    Expansion& expansion;
    std::span<const Place> places;
    std::size_t inputs;
  };

  [[nodiscard]] const Node& producer(TensorId tensor) const {
    return program_.nodes[program_.producer[tensor]];
  }
  static bool routes(const Node& node) {
    return !node.inputs.empty() && node.op->origin_of(0).has_value();
  }

  [[nodiscard]] Place place_of_tile(TensorId tensor, Point position) const {
    const Grid& grid = tiling_.grids[tensor];
    const Box box = grid.box(position);
    return {box, {grid.id(position), 0, Strides::dense(box.shape(), program_.layouts[tensor])}};
  }

  /// The region where it already lies, if no launch is needed to get it.
  [[nodiscard]] std::optional<Place> find_in_one_tile(TensorId tensor, const Box& box) const {
    if (program_.stored[tensor]) {
      const Grid& grid = tiling_.grids[tensor];
      const Box positions = grid.overlapping(box);
      if (positions.shape().elements() != 1) return {};
      return place_of_tile(tensor, positions.corner()).part(box);
    }
    const Node& node = producer(tensor);
    for (std::size_t input = 0; routes(node) && input < node.inputs.size(); ++input) {
      const Point origin = *node.op->origin_of(input);
      const Box inner = box.shifted(-origin);
      if (inner.within(Box::of(node.shapes[input])) != inner) continue;
      if (const auto place = find_in_one_tile(node.inputs[input], inner)) {
        return place->shifted(origin);
      }
    }
    return {};
  }

  Place take_scratch(const Box& box, Layout layout) {
    const Place place{box, {kScratch, scratch_top_, Strides::dense(box.shape(), layout)}};
    scratch_top_ += align_up(box.bytes(), kDeviceAlignment);
    return place;
  }

  Place fetch(TensorId tensor, const Box& box, bool adjacent_channels) {
    const auto found = find_in_one_tile(tensor, box);
    if (found && (!adjacent_channels || found->location.strides.c == 1)) return *found;
    const Place gathered =
        take_scratch(box, adjacent_channels ? Layout::channels_last : program_.layouts[tensor]);
    produce(tensor, gathered);
    return gathered;
  }

  /// An input in one aligned block, with the padding that the target wants spelled out.
  Place fetch_dense(const Node& node, Regions regions, std::size_t input) {
    const Box& box = regions[input];
    const Box padded =
        target_.padded_region ? target_.padded_region(*node.op, regions, input) : box;
    const auto found = padded == box ? find_in_one_tile(node.inputs[input], box) : std::nullopt;
    if (found && found->is_aligned_block(program_.dense_layout)) return *found;
    const Place gathered = take_scratch(padded, program_.dense_layout);
    const Box inner = box.within(padded);
    clear_around(inner, gathered);
    if (!inner.empty()) produce(node.inputs[input], gathered.part(inner));
    return gathered;
  }

  /// Writes zeros to the rows and columns of `place` that lie outside `inner`.
  void clear_around(const Box& inner, const Place& place) {
    static const Fill zero(0);
    const auto clear = [&](const Box& box) {
      if (box.empty()) return;
      launch(zero, std::array{Place{Box::of(box.shape()), place.part(box).location}}, 1, false);
    };
    Box rest = place.box;
    if (inner.empty()) return clear(rest);
    for (Range Box::*axis : {&Box::h, &Box::w}) {
      const Range all = rest.*axis;
      const Range kept = inner.*axis;
      for (const Range side : {Range{all.begin, kept.begin}, Range{kept.end, all.end}}) {
        rest.*axis = side;
        clear(rest);
      }
      rest.*axis = kept;
    }
  }

  /// Fills `destination` with its region of `tensor`.
  void produce(TensorId tensor, const Place& destination) {
    if (!program_.stored[tensor]) {
      run(producer(tensor), Work::of(destination.box), {&destination, 1}, false);
      return;
    }
    static const Copy copy;
    const Grid& grid = tiling_.grids[tensor];
    for_each_position(grid.overlapping(destination.box), [&](Point position) {
      const Place tile = place_of_tile(tensor, position);
      const Box shared = tile.box.within(destination.box);
      launch(copy, std::array{tile.part(shared), destination.part(shared)}, 1, false);
    });
  }

  void run(const Node& node, const Work& work, std::span<const Place> outputs, bool accumulates) {
    if (routes(node)) {
      route(node, outputs.front());
    } else if (const Traits traits = node.op->traits(); traits.pointwise || traits.recomputable) {
      run_tile_by_tile(node, work, outputs, accumulates);
    } else {
      run_piece(node, work, outputs, accumulates);
    }
  }

  void route(const Node& node, const Place& output) {
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const Place shifted = output.shifted(-*node.op->origin_of(input));
      const Box box = shifted.box.within(Box::of(node.shapes[input]));
      if (!box.empty()) produce(node.inputs[input], shifted.part(box));
    }
  }

  /// The start of `range`, up to the first tile boundary along `axis` of a stored input that is
  /// read at the work's own coordinates.
  [[nodiscard]] Range up_to_boundary(const Node& node, int axis, Range range) const {
    const bool pointwise = node.op->traits().pointwise;
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      TensorId input = node.inputs[index];
      if (is_never_cut(program_.shape(input), axis)) continue;
      if (!pointwise && !node.op->works_in_place(index)) continue;
      // A part that is whole along this axis has the boundaries of what it is a part of.
      while (!program_.stored[input] && routes(producer(input)) &&
             producer(input).inputs.size() == 1 &&
             producer(input).shapes.front()[axis] == program_.shape(input)[axis]) {
        input = producer(input).inputs.front();
      }
      if (!program_.stored[input]) continue;
      const int step = tiling_.grids[input].tile[axis];
      range.end = std::min(range.end, (range.begin / step + 1) * step);
    }
    return range;
  }

  /// Cuts the work along each axis from `axis` on.
  void run_tile_by_tile(const Node& node, Work work, std::span<const Place> outputs,
                        bool accumulates, int axis = 0) {
    while (axis < kAxes && work[axis].size() == 1) ++axis;
    if (axis == kAxes) return run_piece(node, work, outputs, accumulates);
    const bool summed = is_never_cut(node.shapes.back(), axis);
    for (Range rest = work[axis]; rest.size() > 0; rest.begin = work[axis].end) {
      work[axis] = up_to_boundary(node, axis, rest);
      run_tile_by_tile(node, work, outputs, accumulates, axis + 1);
      accumulates = accumulates || summed;
    }
  }

  void run_piece(const Node& node, const Work& work, std::span<const Place> outputs,
                 bool accumulates) {
    const Traits traits = node.op->traits();
    const std::size_t inputs = node.inputs.size();
    std::array<Box, kMostOperands> boxes;
    std::array<Place, kMostOperands> places;
    for (std::size_t index = 0; index < node.shapes.size(); ++index) {
      boxes[index] = node.op->region(node.shapes, index, work);
      if (index >= inputs) places[index] = outputs[index - inputs].part(boxes[index]);
    }
    const Bytes scratch_mark = scratch_top_;
    bool output_is_free = true;  // One input may be recomputed right in the output.
    for (std::size_t index = 0; index < inputs; ++index) {
      const TensorId input = node.inputs[index];
      if (output_is_free && node.op->works_in_place(index) &&
          node.shapes[index] == node.shapes.back() && !program_.stored[input] &&
          !routes(producer(input))) {
        output_is_free = false;
        places[index] = places[inputs];
        produce(input, places[index]);
      } else if (traits.dense_inputs) {
        places[index] = fetch_dense(node, {boxes.data(), node.shapes.size()}, index);
      } else {
        places[index] = fetch(input, boxes[index], traits.adjacent_channels);
      }
    }
    const std::span operands(places.data(), node.shapes.size());
    if (traits.has_parts &&
        !(target_.runs_whole &&
          target_.runs_whole(*node.op, {boxes.data(), operands.size()}, workspace_bytes()))) {
      Piece piece(*this, operands, inputs);
      node.op->run_parts(piece);
    } else {
      launch(*node.op, operands, outputs.size(), accumulates);
    }
    scratch_top_ = scratch_mark;
  }

  [[nodiscard]] Bytes workspace_bytes() const {
    return std::min(tiling_.tile_bytes, target_.largest_workspace_bytes);
  }

  void launch(const Op& op, std::span<const Place> places, std::size_t outputs, bool accumulates) {
    launch_.op = &op;
    launch_.output_count = outputs;
    launch_.operand_count = places.size();
    for (std::size_t index = 0; index < places.size(); ++index) {
      launch_.boxes[index] = places[index].box;
      launch_.locations[index] = places[index].location;
    }
    launch_.accumulates = accumulates;
    launch_.scratch_offset = scratch_top_;
    Bytes scratch = op.scratch_bytes(launch_.regions());
    if (target_.extra_scratch) {
      const Bytes extra = target_.extra_scratch(op, launch_.regions(), workspace_bytes());
      scratch += extra;
      if (extra > 0 && tiling_.shared_scratch_bytes > scratch_top_ + scratch) {
        scratch = tiling_.shared_scratch_bytes - scratch_top_;
      }
    }
    launch_.scratch_bytes = align_up(scratch, kDeviceAlignment);
    visit_(launch_);
  }

  const Tiling& tiling_;
  const FusedProgram& program_;
  const Target& target_;
  const std::function<void(const Launch&)>& visit_;
  Bytes scratch_top_ = 0;
  Launch launch_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

void for_each_launch(const Tiling& tiling, const Target& target, const Task& task,
                     const std::function<void(const Launch&)>& visit) {
  if (task.stream() == Stream::compute) Expansion(tiling, target, visit).run_task(task);
}

}  // namespace ooc
