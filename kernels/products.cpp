#include "kernels/products.h"

#include <algorithm>
#include <utility>

namespace ooc::kernels {
namespace {

constexpr std::size_t kResult = 2;

/// By the operand that does not move along them, these are the loops of a single product.
using MatrixLoops = std::array<Repeat, 3>;

/// Of an operand whose rows and columns run along these loops.
std::optional<Matrix> matrix_of(const Call& call, std::size_t operand, const Repeat& rows,
                                const Repeat& columns) {
  float* const data = call.operands[operand].data();
  const std::int64_t down = rows.strides[operand];
  const std::int64_t across = columns.strides[operand];
  if (columns.count == 1 || across == 1)
    return Matrix{data, rows.count == 1 ? columns.count : down};
  if (rows.count == 1 || down == 1) return Matrix{data, across, true};
  return {};
}

/// Empty unless each operand has its neighbours side by side along one of its two loops.
std::optional<MatrixProduct> product_of(const Call& call, const MatrixLoops& loops) {
  const auto& [columns, rows, depth] = loops;
  const auto a = matrix_of(call, 0, rows, depth);
  const auto b = matrix_of(call, 1, depth, columns);
  const auto c = matrix_of(call, kResult, rows, columns);
  if (!a || !b || !c) return {};
  return MatrixProduct{rows.count, columns.count, depth.count, *a, *b, *c, call.accumulates};
}

std::array<Repeat, kMostLoops> loops_of(const MatMul& op, const Call& call) {
  std::array<Repeat, kMostLoops> loops;
  for (std::size_t operand = 0; operand <= kResult; ++operand) {
    const View& view = call.operands[operand];
    for (int axis = 0; axis < kAxes; ++axis) {
      if (view.box()[axis].size() == 1) continue;
      Repeat& loop = loops[op.loop_of(operand, axis)];
      loop.count = view.box()[axis].size();
      loop.strides[operand] = view.strides()[axis];
    }
  }
  return loops;
}

/// One loop in place of the two, if all operands cross them evenly.
std::optional<Repeat> joined(const Repeat& inner, const Repeat& outer) {
  if (inner.count == 1) return outer;
  for (std::size_t operand = 0; operand <= kResult; ++operand) {
    if (inner.strides[operand] * inner.count != outer.strides[operand]) return {};
  }
  return Repeat{inner.count * outer.count, inner.strides};
}

/// Returns whether `loop` could become a part of the matrices.
bool absorb(const Call& call, MatrixLoops& matrices, const Repeat& loop) {
  const auto still = std::ranges::find(loop.strides, 0) - loop.strides.begin();
  if (still > static_cast<int>(kResult)) return false;
  std::optional<Repeat> longer = joined(matrices[still], loop);
  if (!longer) longer = joined(loop, matrices[still]);
  if (!longer) return false;
  MatrixLoops tried = matrices;
  tried[still] = *longer;
  if (!product_of(call, tried)) return false;
  matrices = tried;
  return true;
}

void move_by(MatrixProduct& product, std::span<const Repeat> repeats, std::int64_t index) {
  for (const Repeat& repeat : repeats) {
    const std::int64_t position = index % repeat.count;
    product.a.data += position * repeat.strides[0];
    product.b.data += position * repeat.strides[1];
    product.c.data += position * repeat.strides[kResult];
    index /= repeat.count;
  }
}

}  // namespace

Products Products::of(const MatMul& op, const Call& call) {
  std::array<Repeat, kMostLoops> loops = loops_of(op, call);
  MatrixLoops matrices;
  matrices[op.a()] = std::exchange(loops[Axis::c], {});
  matrices[op.b()] = std::exchange(loops[op.geometry.rows], {});
  matrices[op.y()] = std::exchange(loops[kDepthLoop], {});

  Products products{.has_bf16_factors = call.operands[0].box().type == ElementType::bf16};
  for (int axis = Axis::w; axis >= 0; --axis) {
    const Repeat& loop = loops[axis];
    if (loop.count == 1 || absorb(call, matrices, loop)) continue;
    std::vector<Repeat>& repeats = loop.strides[kResult] == 0 ? products.terms : products.batches;
    const auto longer = repeats.empty() ? std::nullopt : joined(repeats.back(), loop);
    (longer ? repeats.back() : repeats.emplace_back()) = longer.value_or(loop);
  }
  products.first = product_of(call, matrices).value();
  if (products.first.c.transposed) {
    products.first = upright(products.first);
    for (std::vector<Repeat>* repeats : {&products.batches, &products.terms}) {
      for (Repeat& repeat : *repeats) std::swap(repeat.strides[0], repeat.strides[1]);
    }
  }
  std::ranges::sort(products.batches, std::greater(), &Repeat::count);
  return products;
}

std::int64_t Products::count(std::span<const Repeat> repeats) {
  std::int64_t total = 1;
  for (const Repeat& repeat : repeats) total *= repeat.count;
  return total;
}

MatrixProduct Products::at(std::int64_t batch, std::int64_t term) const {
  MatrixProduct product = first;
  move_by(product, batches, batch);
  move_by(product, terms, term);
  product.accumulates = first.accumulates || term > 0;
  return product;
}

}  // namespace ooc::kernels
