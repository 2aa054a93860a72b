#include "doctor/repacking.h"

#include <vector>

#include "kernels/cpu/kernels.h"

namespace ooc::doctor {
namespace {

void copy_elements(const View& from, const View& to) {
  for_each_position(from.box(), [&](const Point& position) {
    std::copy_n(from.address(position), element_bytes(from.box().type), to.address(position));
  });
}

}  // namespace

void execute_repacked(const Call& call) {
  Call repacked = call;
  std::array<std::vector<float>, kMostOperands> copies;
  for (std::size_t i = 0; i < call.operand_count; ++i) {
    const View& view = call.operands[i];
    if (view.is_dense(Layout::channels_last)) continue;
    copies[i].resize(view.shape().elements());
    repacked.operands[i] = View::dense(copies[i].data(), view.box());
    copy_elements(view, repacked.operands[i]);  // Outputs too, since a kernel may add to them.
  }
  kernels::cpu::execute(repacked);
  for (std::size_t i = call.operand_count - call.output_count; i < call.operand_count; ++i) {
    if (!copies[i].empty()) copy_elements(repacked.operands[i], call.operands[i]);
  }
}

}  // namespace ooc::doctor
