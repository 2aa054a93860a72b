// The operators of a forward pass by their definitions, on whole tensors. They share no arithmetic
// with the kernels, and the tape takes the place of ooc's gradient operators.
#pragma once

#include <span>

#include "graph/program.h"
#include "tests/reference/tape.h"

namespace ooc::test {

struct Numbers {
  explicit Numbers(const Shape& shape = {}) : shape(shape), all(shape.elements()) {}

  /// An axis of size 1 broadcasts.
  [[nodiscard]] std::size_t index_of(const Point& p) const {
    std::size_t index = 0;
    for (int axis = 0; axis < kAxes; ++axis) {
      if (shape[axis] > 1) index = index * shape[axis] + p[axis];
    }
    return index;
  }
  const Number& operator[](const Point& p) const { return all[index_of(p)]; }
  Number& operator[](const Point& p) { return all[index_of(p)]; }

  Shape shape;
  std::vector<Number> all;
};

struct Evaluation {
  Tape& tape;
  std::uint64_t random_key = 0;
  /// Two values that differ by less than this share of their tensor's size compare the wrong way,
  /// as they may in single precision.
  double blur = 0;
};

/// The inputs must outlive the tape's `differentiate`.
Numbers evaluate(const Node& node, std::span<const Numbers* const> inputs,
                 const Evaluation& evaluation, std::size_t output);

}  // namespace ooc::test
