#include <algorithm>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/parallel.h"

namespace ooc::kernels::cpu {
namespace {

using Pass = Convolution::Pass;

/// Jobs are blocks of at most this many pixels and channels.
constexpr int kBlock = 256;

/// The pixels of one row of y at one tap, and the pixels of x under them.
struct Line {
  std::int64_t pixels = 0;
  Matrix x, y;  ///< Pixels by channels, from the first channel of the launch.
};

/// Channels of x and of y within one group, counted from the first of the launch.
struct Block {
  Range x, y;
  int group = 0;
};

Matrix from_column(Matrix matrix, int column) { return {matrix.data + column, matrix.pitch}; }

class TapConvolution : ConvolutionCall {
 public:
  explicit TapConvolution(const ConvolutionCall& call) : ConvolutionCall(call) {
    // Otherwise a small filter's gradient, or a thin slice of a dense layer, would be one job.
    const bool has_many_lines = pass != Pass::weight_gradient && y.shape().pixels() > kBlock;
    if (is_matrix_product() && !has_many_lines &&
        (pass == Pass::forward || x_group_size() <= kBlock)) {
      y_block_ = std::clamp(ceil_div(y_group_size(), 64) * 16, 32, kBlock);
    }
  }

  void run() const {
    if (pass == Pass::weight_gradient) return sum_over_pixels();
    const bool forward = pass == Pass::forward;
    const View& output = forward ? y : x;
    const std::int64_t lines = is_matrix_product()
                                   ? ceil_div<std::int64_t>(output.shape().pixels(), kBlock)
                                   : output.shape().pixels() / output.shape().w;
    const int per_group =
        forward ? ceil_div(y_group_size(), y_block_) : ceil_div(x_group_size(), kBlock);
    const int blocks = groups() * per_group;
    parallel_for(lines * blocks, 1, [&](std::int64_t job) {
      const auto index = static_cast<int>(job % blocks);
      const Block block = forward ? block_at(index / per_group, -1, index % per_group)
                                  : block_at(index / per_group, index % per_group, -1);
      if (is_matrix_product()) {
        multiply(flat_line(job / blocks * kBlock, kBlock), block, 0, accumulates);
      } else {
        fill_row(output, pixel_at(output.box(), job / blocks * output.shape().w), block);
      }
    });
  }

 private:
  /// An index of -1 takes the whole group.
  [[nodiscard]] Block block_at(int group, int x_index, int y_index) const {
    const auto part = [&](int size, int step, int index) {
      const Range all{0, size};
      return (index < 0 ? all : Range{0, step}.shifted(index * step).within(all))
          .shifted(group * size);
    };
    return {part(x_group_size(), kBlock, x_index), part(y_group_size(), y_block_, y_index), group};
  }

  [[nodiscard]] Line flat_line(std::int64_t first, std::int64_t most) const {
    const auto rows_of = [&](const View& view) {
      return Matrix{view.data() + first * view.shape().c, view.shape().c};
    };
    return {std::min(most, y.shape().pixels() - first), rows_of(x), rows_of(y)};
  }

  /// Empty if the tap misses x in this row.
  [[nodiscard]] Line line_at(int n, int y_row, int i, int j) const {
    const Range reach = columns.y_with_tap_in(x.box().w, j).within(y.box().w);
    if (reach.size() == 0 || !x.box().h.contains(rows.x_at(y_row, i))) return {};
    const Pixel source{n, rows.x_at(y_row, i), columns.x_at(reach.begin, j)};
    return {reach.size(),
            {x.at(source) + x.box().c.begin, std::int64_t{columns.stride} * x.shape().c},
            {y.at({n, y_row, reach.begin}) + y.box().c.begin, y.shape().c}};
  }

  /// Outputs by inputs.
  [[nodiscard]] Matrix filter_at(const Block& block, int tap) const {
    const std::int64_t pitch = std::int64_t{taps()} * x_group_size();
    const int column = (tap - block.group) * x_group_size() + block.x.begin;
    return {w.data() + block.y.begin * pitch + column, pitch};
  }

  void multiply(const Line& line, const Block& block, int tap, bool add) const {
    if (line.pixels == 0) return;
    const Matrix xs = from_column(line.x, block.x.begin);
    const Matrix ys = from_column(line.y, block.y.begin);
    const Matrix filter = filter_at(block, tap);
    switch (pass) {
      case Pass::forward:
        return gemm({line.pixels, block.y.size(), block.x.size(), xs, filter.transpose(), ys, add});
      case Pass::input_gradient:
        return gemm({line.pixels, block.x.size(), block.y.size(), ys, filter, xs, add});
      case Pass::weight_gradient:
        return gemm({block.y.size(), block.x.size(), line.pixels, ys.transpose(), xs, filter, add});
    }
  }

  void fill_row(const View& output, Pixel row, const Block& block) const {
    const bool forward = pass == Pass::forward;
    const Range channels = (forward ? block.y : block.x).shifted(output.box().c.begin);
    for (int column = row.w; !accumulates && column < output.box().w.end; ++column) {
      std::fill_n(output.at({row.n, row.h, column}) + channels.begin, channels.size(), 0.0F);
    }
    for (int i = 0; i < rows.size; ++i) {
      const Range y_rows = forward ? Range{row.h, row.h + 1}
                                   : rows.y_with_tap_in({row.h, row.h + 1}, i).within(y.box().h);
      for (int j = 0; y_rows.size() > 0 && j < columns.size; ++j) {
        multiply(line_at(row.n, y_rows.begin, i, j), block, i * columns.size + j, true);
      }
    }
  }

  void sum_over_pixels() const {
    const int x_blocks = ceil_div(x_group_size(), kBlock);
    const int y_blocks = ceil_div(y_group_size(), y_block_);
    const std::int64_t blocks = std::int64_t{groups()} * y_blocks * x_blocks;
    parallel_for(blocks * taps(), 1, [&](std::int64_t job) {
      const auto tap = static_cast<int>(job % taps());
      const auto index = static_cast<int>(job / taps());
      const Block block =
          block_at(index / x_blocks / y_blocks, index % x_blocks, index / x_blocks % y_blocks);
      if (is_matrix_product()) {
        return multiply(flat_line(0, y.shape().pixels()), block, 0, accumulates);
      }
      const Matrix filter = filter_at(block, tap);
      for (int row = 0; !accumulates && row < block.y.size(); ++row) {
        std::fill_n(filter.data + row * filter.pitch, block.x.size(), 0.0F);
      }
      for (int n = y.box().n.begin; n < y.box().n.end; ++n) {
        for (int h = y.box().h.begin; h < y.box().h.end; ++h) {
          multiply(line_at(n, h, tap / columns.size, tap % columns.size), block, tap, true);
        }
      }
    });
  }

  int y_block_ = kBlock;
};

}  // namespace

void convolve_by_taps(const ConvolutionCall& call) {
  const bool is_sequence =
      call.columns.is_identity() && call.x.shape().w == 1 && call.y.shape().w == 1;
  if (!is_sequence) return TapConvolution(call).run();
  // A line is a row, so a single column is read as one.
  ConvolutionCall turned = call;
  std::swap(turned.rows, turned.columns);
  for (View* view : {&turned.x, &turned.w, &turned.y}) {
    Box box = view->box();
    std::swap(box.h, box.w);
    *view = View::dense(view->data(), box);
  }
  TapConvolution(turned).run();
}

}  // namespace ooc::kernels::cpu
