#include "model/layers/padding.h"

#include "base/limits.h"

namespace ooc {
namespace {

std::vector<int> padding_sizes(const Fields& fields) {
  return fields.has("padding") ? fields.integers("padding", {0, limits::kWindow}) : std::vector{0};
}

}  // namespace

std::vector<Padding> read_padding(const Fields& fields, std::size_t count) {
  const std::vector<int> sizes = padding_sizes(fields);
  const bool has_sides = pads_each_side(fields, count);
  if (!has_sides && sizes.size() != 1 && sizes.size() != count) {
    fields.fail(std::string(R"("padding" must be one number)") +
                std::array{" or [left, right].", ", [rows, columns] or [left, right, top, bottom].",
                           ", [planes, rows, columns] or [left, right, top, bottom, front, back]."}
                    .at(count - 1));
  }
  std::vector<Padding> padding(count);
  for (std::size_t axis = 0; axis < count; ++axis) {
    const std::size_t first = has_sides ? 2 * (count - 1 - axis) : axis % sizes.size();
    padding[axis] = {sizes[first], sizes[has_sides ? first + 1 : first]};
  }
  return padding;
}

bool pads_each_side(const Fields& fields, std::size_t count) {
  return padding_sizes(fields).size() == 2 * count;
}

std::vector<Window> read_windows(const Fields& fields, std::size_t count, bool is_pool) {
  constexpr Bounds kBounds{1, limits::kWindow};
  const std::vector<int> sizes = fields.sizes("kernel_size", count, kBounds);
  const std::vector<int> strides =
      is_pool && !fields.has("stride") ? sizes : fields.sizes("stride", count, kBounds, 1);
  const std::vector<int> dilations = fields.sizes("dilation", count, kBounds, 1);
  std::vector<Window> windows(count);
  for (std::size_t axis = 0; axis < count; ++axis)
    windows[axis] = {sizes[axis], strides[axis], dilations[axis]};
  return windows;
}

}  // namespace ooc
