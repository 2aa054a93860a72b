#include "graph/ops/token_loss.h"

#include "graph/autodiff.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/matmul.h"
#include "graph/ops/reduction.h"
#include "graph/ops/softmax.h"

namespace ooc {
namespace {

constexpr std::size_t kRowOperands = 3;  // Those that follow the factors, in either pass.

const MatMul& projection(MatMul::Pass pass) {
  constexpr MatMulGeometry kGeometry{.b = {Axis::c, 0, 0, 0, 0, kDepthLoop}};
  static const std::array passes{MatMul(MatMul::Pass::forward, kGeometry),
                                 MatMul(MatMul::Pass::a_gradient, kGeometry),
                                 MatMul(MatMul::Pass::b_gradient, kGeometry)};
  return passes.at(static_cast<std::size_t>(pass));
}

Place rows_in(const Place& place, const Box& block) {
  return place.following(block, {Axis::n, Axis::v, Axis::d, Axis::h, Axis::w});
}

/// What a block of logits touches of a factor, or of its gradient.
Place factor_in(std::size_t factor, const Place& place, Box block) {
  if (factor == LogitSums::kX) return rows_in(place, block);
  block.n = block.c;
  return place.following(block, {factor == LogitSums::kWeight ? Axis::n : Axis::c});
}

/// Visits the logits of a piece of work, a block at a time.
void for_each_logits(const LogitSums& op, Parts& parts,
                     const std::function<void(const Place&)>& visit) {
  static const Add add;
  if (!op.projects()) return visit(parts.operand(LogitSums::kX));
  constexpr int kAmple = 256;  // Rows or classes with which a product runs at full speed.
  Box all = parts.operand(LogitSums::kX).box;
  all.c = parts.operand(LogitSums::kWeight).box.n;
  const Shape largest =
      shrunk_to_fit(all.shape(), parts.room(),
                    {{Axis::c, kAmple}, {Axis::n}, {Axis::v}, {Axis::d}, {Axis::h}, {Axis::w}});
  const Place scratch = parts.take_scratch(largest);
  for_each_block(all, largest, [&](const Box& block) {
    const auto factor = [&](std::size_t index) {
      return factor_in(index, parts.operand(index), block);
    };
    const Place logits = scratch.holding(block);
    parts.overwrite(projection(MatMul::Pass::forward),
                    {factor(LogitSums::kX), factor(LogitSums::kWeight), logits});
    if (op.factors == LogitSums::kBias)
      parts.overwrite(add, {logits, factor(LogitSums::kBias), logits});
    visit(logits);
  });
}

void sum_logits(const LogitSums& op, Parts& parts) {
  static const PickLabel pick;
  const Place& largest = parts.operand(op.factors + 1);
  const Place& sum = parts.operand(op.factors + 2);
  const Place& picked = parts.operand(op.factors + 3);
  if (!parts.is_filled(op.factors + 1)) {
    RunningSoftmax{largest, sum}.start(parts);
    parts.fill_with_zeros(picked);
  }
  const Place spare = parts.take_scratch(sum.box.shape());
  for_each_logits(op, parts, [&](const Place& logits) {
    const auto rows = [&](const Place& place) { return rows_in(place, logits.box); };
    RunningSoftmax{rows(largest), rows(sum)}.add(parts, logits, spare.holding(rows(sum).box));
    parts.accumulate(pick, {logits, rows(parts.operand(0)), rows(picked)});
  });
}

void pass_gradients(const LogitSums& op, Parts& parts) {
  static const LogitGradient slope;
  static const AxisSum sum;
  const std::size_t first_output = op.factors + 1 + kRowOperands;
  for (std::size_t index = first_output; index < first_output + op.receivers.size(); ++index) {
    if (!parts.is_filled(index)) parts.fill_with_zeros(parts.operand(index));
  }
  for_each_logits(op, parts, [&](const Place& logits) {
    const auto rows = [&](std::size_t index) { return rows_in(parts.operand(index), logits.box); };
    parts.overwrite(slope, {logits, rows(0), rows(op.factors + 1), rows(op.factors + 2),
                            rows(op.factors + 3), logits});
    std::size_t output = first_output;
    for (const std::size_t factor : op.receivers) {
      const Place result = factor_in(factor, parts.operand(output++), logits.box);
      if (factor == LogitSums::kX) {
        const Place weight = parts.operand(LogitSums::kWeight);
        parts.accumulate(projection(MatMul::Pass::a_gradient),
                         {logits, factor_in(LogitSums::kWeight, weight, logits.box), result});
      } else if (factor == LogitSums::kWeight) {
        parts.accumulate(projection(MatMul::Pass::b_gradient),
                         {rows(LogitSums::kX), logits, result});
      } else {
        parts.accumulate(sum, {logits, result});
      }
    }
  });
}

}  // namespace

LoopNest LogitSums::loops(Shapes shapes) const {
  return LoopNest::over(projects() ? shapes[kX].with_channels(shapes[kWeight].n) : shapes[kX]);
}

Box LogitSums::region(Shapes shapes, std::size_t operand, const Work& work) const {
  const std::size_t first_output = factors + 1 + kRowOperands;
  const std::size_t factor = operand >= first_output ? receivers[operand - first_output] : operand;
  Box box = Op::region(shapes, operand, work);
  if (!projects() || factor > factors) return box;
  if (factor == kWeight) box.n = work[Axis::c];
  if (factor == kWeight || factor == kX) box.c = {0, shapes[operand].c};
  return box;
}

void LogitSums::run_parts(Parts& parts) const {
  receivers.empty() ? sum_logits(*this, parts) : pass_gradients(*this, parts);
}

void LogitSums::differentiate(Backward& backward) const {
  const std::array rows{backward.output(0), backward.output_gradient(1),
                        backward.output_gradient(2)};
  if (!projects()) {
    return backward.give(kX, LogitGradient(),
                         {backward.input(kX), backward.input(0), rows[0], rows[1], rows[2]});
  }
  std::vector<TensorId> inputs;
  std::vector<std::size_t> wanted;
  for (std::size_t index = 0; index <= factors; ++index) {
    inputs.push_back(backward.input(index));
    if (index >= kX && backward.wants(index)) wanted.push_back(index);
  }
  inputs.insert(inputs.end(), rows.begin(), rows.end());
  if (!wanted.empty())
    backward.give_each(std::make_shared<LogitSums>(factors, wanted), std::move(inputs), wanted);
}

}  // namespace ooc
