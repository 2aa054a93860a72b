#include "graph/ops/routing.h"

#include "graph/autodiff.h"
#include "graph/ops/slicing.h"

namespace ooc {

void Concat::differentiate(Backward& backward) const {
  for (std::size_t input = 0; input < backward.input_count(); ++input) {
    backward.give(input, Slice(*origin_of(input)), {backward.output_gradient()});
  }
}

void Slice::differentiate(Backward& backward) const {
  backward.give(0, StridedSlice({{start.h}, {start.w}, {start.c}}, true),
                {backward.output_gradient()});
}

}  // namespace ooc
