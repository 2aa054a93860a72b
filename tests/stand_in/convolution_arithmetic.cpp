// The numbers of cuDNN's convolutions, whatever the algorithm.
#include "kernels/cpu/gemm.h"
#include "tests/stand_in/convolution.h"

namespace ooc::stand_in {
namespace {

using Floats = std::vector<float>;

/// Calls visit(index in the tensor, index in a channels-last copy) for each element.
template <class Visit>
void for_each_element(const TensorLayout& tensor, const Visit& visit) {
  const auto [samples, channels, rows, columns] = tensor.sizes;
  const auto [sample_step, channel_step, row_step, column_step] = tensor.strides;
  std::int64_t next = 0;
  for (std::int64_t n = 0; n < samples; ++n) {
    for (std::int64_t pixel = 0; pixel < std::int64_t{rows} * columns; ++pixel) {
      const std::int64_t first =
          n * sample_step + pixel / columns * row_step + pixel % columns * column_step;
      for (std::int64_t c = 0; c < channels; ++c) visit(first + c * channel_step, next++);
    }
  }
}

/// Calls visit(x's pixel, y's pixel), each counted in rows, for all that meet under one tap.
template <class Visit>
void for_each_meeting(const Problem& problem, int tap, const Visit& visit) {
  const auto& x = problem.tensors[0].sizes;
  const auto& w = problem.tensors[1].sizes;
  const auto& y = problem.tensors[2].sizes;
  for (std::int64_t pixel = 0; pixel < std::int64_t{y[0]} * y[2] * y[3]; ++pixel) {
    const std::int64_t row = pixel / y[3] % y[2] * problem.stride[0] - problem.padding[0] +
                             tap / w[3] * problem.dilation[0];
    const std::int64_t column =
        pixel % y[3] * problem.stride[1] - problem.padding[1] + tap % w[3] * problem.dilation[1];
    if (row < 0 || row >= x[2] || column < 0 || column >= x[3]) continue;
    visit((pixel / y[3] / y[2] * x[2] + row) * x[3] + column, pixel);
  }
}

/// `under` holds, for each pixel of y, the pixel of x under the tap.
void multiply_tap(const Problem& problem, int tap, Floats& under, Floats& filter, Floats& image) {
  const auto [outputs, depth, rows, columns] = problem.tensors[1].sizes;
  const std::int64_t pixels = std::ssize(image) / outputs;
  const std::int64_t pitch = std::int64_t{rows} * columns * depth;
  const int width = outputs / problem.groups;
  for (int group = 0; group < problem.groups; ++group) {
    const kernels::Matrix x{&under[group * depth], problem.groups * depth};
    const kernels::Matrix w{&filter[group * width * pitch + tap * depth], pitch};
    const kernels::Matrix y{&image[group * width], outputs};
    if (problem.product == Product::forward) {
      kernels::cpu::gemm({pixels, width, depth, x, w.transpose(), y, true});
    } else if (problem.product == Product::data_gradient) {
      kernels::cpu::gemm({pixels, depth, width, y, w, x});
    } else {
      kernels::cpu::gemm({width, depth, pixels, y.transpose(), x, w});
    }
  }
}

/// On channels-last copies of x, w and y, of which the result starts as zeros.
void multiply_out(const Problem& problem, Floats& x, Floats& w, Floats& y) {
  const auto& filter = problem.tensors[1].sizes;
  const int channels = problem.tensors[0].sizes[1];
  Floats under;
  for (int tap = 0; tap < filter[2] * filter[3]; ++tap) {
    under.assign(y.size() / filter[0] * channels, 0);
    if (problem.product != Product::data_gradient) {
      for_each_meeting(problem, tap, [&](std::int64_t x_pixel, std::int64_t y_pixel) {
        std::copy_n(&x[x_pixel * channels], channels, &under[y_pixel * channels]);
      });
    }
    multiply_tap(problem, tap, under, w, y);
    if (problem.product != Product::data_gradient) continue;
    for_each_meeting(problem, tap, [&](std::int64_t x_pixel, std::int64_t y_pixel) {
      for (int c = 0; c < channels; ++c) x[x_pixel * channels + c] += under[y_pixel * channels + c];
    });
  }
}

}  // namespace

void Problem::compute(const std::array<float*, 3>& data, float alpha, float beta, bool tf32) const {
  const std::span out(data[result()], tensors[result()].elements());
  for (float& value : out) value = beta == 0 ? 0 : beta * value;
  const auto is_zero = [&](std::size_t i) {
    return std::all_of(data[i], data[i] + tensors[i].elements(), [](float v) { return v == 0; });
  };
  // Most convolutions of a first run are timings, on zeros.
  if (is_zero((result() + 1) % 3) && is_zero((result() + 2) % 3)) return;

  std::array<Floats, 3> values;
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i].resize(tensors[i].elements());
    if (i == result()) continue;
    for_each_element(tensors[i],
                     [&](std::int64_t from, std::int64_t to) { values[i][to] = data[i][from]; });
    if (tf32) std::ranges::transform(values[i], values[i].begin(), as_tf32);
  }
  multiply_out(*this, values[0], values[1], values[2]);
  for_each_element(tensors[result()], [&](std::int64_t to, std::int64_t from) {
    out[to] += alpha * values[result()][from];
  });
}

}  // namespace ooc::stand_in
