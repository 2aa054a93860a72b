#include "scheduler/batch_axes.h"

#include "graph/ops/matmul.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshape.h"
#include "model/network.h"

namespace ooc {
namespace {

/// Columns and channels have rules of their own, such as `kNarrowColumns`, so they stay whole.
constexpr int kLastBatchAxis = Axis::h;

/// The axis of an operand that follows the samples, if those lie along a loop. Empty if a sample
/// touches anything but its own part or the whole.
std::optional<int> axis_following(const Node& node, std::size_t operand, int loop, int batch_size) {
  const Work whole = node.loops().whole;
  const auto follows = [&](int axis) {
    return std::ranges::all_of(std::array{0, 1, batch_size - 1}, [&](int sample) {
      const Range own{sample, sample + 1};
      Work work = whole;
      work[loop] = own.refined(whole[loop].size() / batch_size);
      Box expected = node.region(operand, whole);
      if (axis != kNoAxis) expected[axis] = own.refined(node.shapes[operand][axis] / batch_size);
      return node.region(operand, work) == expected;
    });
  };
  for (int axis = kNoAxis; axis <= kLastBatchAxis; ++axis) {
    if ((axis == kNoAxis || node.shapes[operand][axis] % batch_size == 0) && follows(axis))
      return axis;
  }
  return {};
}

/// The samples must be the outermost factor on both sides.
std::vector<BatchAxes> ways_to_divide(const Node& node, const Reshape& reshape, int batch_size) {
  std::vector<BatchAxes> ways;
  for (const Factor& factor : reshape.factors) {
    const auto is_outermost = [&](Factor::Place place, const Shape& shape) {
      return place.axis <= kLastBatchAxis && place.step * factor.size == shape[place.axis];
    };
    if (factor.size % batch_size == 0 && is_outermost(factor.x, node.shapes[0]) &&
        is_outermost(factor.y, node.shapes[1]))
      ways.push_back({factor.x.axis, factor.y.axis});
  }
  return ways;
}

std::vector<BatchAxes> ways_to_divide(const Node& node, int batch_size) {
  if (const auto* reshape = op_cast<Reshape>(*node.op))
    return ways_to_divide(node, *reshape, batch_size);
  // Other operators may look at a position along any loop but the first.
  const bool takes_any_loop = node.op->traits().pointwise || op_cast<MatMul>(*node.op) != nullptr ||
                              node.op->origin_of(0).has_value();
  std::vector<BatchAxes> ways;
  for (int loop = 0; loop < (takes_any_loop ? kMostLoops : 1); ++loop) {
    if (node.loops().whole[loop].size() % batch_size != 0) continue;
    BatchAxes axes;
    for (std::size_t operand = 0; operand < node.shapes.size(); ++operand) {
      if (const auto axis = axis_following(node, operand, loop, batch_size)) axes.push_back(*axis);
    }
    if (axes.size() < node.shapes.size()) continue;
    if (axes.back() != kNoAxis || op_cast<AxisMaximum>(*node.op) == nullptr) ways.push_back(axes);
  }
  return ways;
}

/// Spreads what is known of the inputs and the outputs through the nodes, in both directions.
class BatchSearch {
 public:
  BatchSearch(const Program& program, int batch_size)
      : program_(program), batch_size_(batch_size), found_(program.nodes.size()) {
    for (const Tensor& tensor : program.tensors)
      axis_of_.push_back(is_by_sample(tensor) ? Axis::n : kNoAxis);
  }

  std::vector<std::optional<BatchAxes>> run() && {
    const auto nodes = static_cast<int>(program_.nodes.size());
    for (bool has_changed = true; has_changed;) {
      has_changed = false;
      for (int index = 0; index < nodes; ++index) has_changed = decide(index) || has_changed;
      for (int index = nodes; index-- > 0;) has_changed = decide(index) || has_changed;
    }
    return std::move(found_);
  }

 private:
  bool decide(int index) {
    const Node& node = program_.nodes[index];
    if (found_[index] || program_.updates_state(node)) return false;
    found_[index] = batch_size_ == 1 ? for_one_sample(node) : best_way(node);
    if (!found_[index]) return false;
    for (std::size_t operand = 0; operand < node.shapes.size(); ++operand) {
      const TensorId tensor = node.operand(operand);
      if (axis_of_[tensor] == kNoAxis && program_.tensors[tensor].role != Role::state)
        axis_of_[tensor] = (*found_[index])[operand];
    }
    return true;
  }

  /// No axis shows the batch, and all that depends on the sample belongs to it.
  [[nodiscard]] std::optional<BatchAxes> for_one_sample(const Node& node) const {
    BatchAxes axes;
    for (const TensorId input : node.inputs) axes.push_back(axis_of_[input]);
    if (std::ranges::count(axes, Axis::n) == 0) return {};
    axes.resize(node.shapes.size(), Axis::n);
    return axes;
  }

  /// The one that finds the most bytes divided as it needs them.
  [[nodiscard]] std::optional<BatchAxes> best_way(const Node& node) const {
    std::optional<BatchAxes> best;
    Bytes most = 0;
    for (const BatchAxes& axes : ways_to_divide(node, batch_size_)) {
      Bytes bytes = 0;
      for (std::size_t operand = 0; operand < axes.size(); ++operand) {
        if (axes[operand] != kNoAxis && axes[operand] == axis_of_[node.operand(operand)])
          bytes += node.shapes[operand].bytes();
      }
      if (bytes > most) best = axes;
      most = std::max(most, bytes);
    }
    return best;
  }

  const Program& program_;
  int batch_size_;
  std::vector<int> axis_of_;  // By tensor.
  std::vector<std::optional<BatchAxes>> found_;
};

}  // namespace

bool is_by_sample(const Tensor& tensor) {
  return tensor.role == Role::input ||
         (tensor.role == Role::output && tensor.name != kLossOutput && tensor.name != kGateOutput);
}

std::vector<std::optional<BatchAxes>> find_batch_axes(const Program& program, int batch_size) {
  return BatchSearch(program, batch_size).run();
}

}  // namespace ooc
