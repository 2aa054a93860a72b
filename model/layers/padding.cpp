#include "model/layers/padding.h"

#include "base/limits.h"

namespace ooc {
namespace {

std::vector<int> padding_sizes(const Fields& fields) {
  return fields.has("padding") ? fields.integers("padding", {0, limits::kWindow}) : std::vector{0};
}

}  // namespace

std::array<Padding, 2> read_padding(const Fields& fields) {
  const std::vector<int> sizes = padding_sizes(fields);
  if (sizes.size() == 4) return {{{sizes[2], sizes[3]}, {sizes[0], sizes[1]}}};
  if (sizes.empty() || sizes.size() > 2) {
    fields.fail(R"("padding" must be one number, [rows, columns] or [left, right, top, bottom].)");
  }
  return {{{sizes.front(), sizes.front()}, {sizes.back(), sizes.back()}}};
}

bool pads_each_side(const Fields& fields) { return padding_sizes(fields).size() == 4; }

}  // namespace ooc
