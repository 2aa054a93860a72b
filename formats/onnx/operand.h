// What a name in an ONNX graph stands for while it is imported.
#pragma once

#include <set>
#include <variant>

#include "formats/onnx/tensor.h"
#include "formats/onnx/view.h"

namespace ooc::onnx_import {

/// Depends on the model's inputs. Its first axis is the batch, which the view leaves out.
struct Data {
  enum class Stage {
    prepared,  ///< No weight has touched it yet.
    product,   ///< Straight from a filter that has no bias.
    learned,
  };

  std::string layer;
  View view;
  Stage stage = Stage::prepared;

  [[nodiscard]] const Dims& dims() const { return view.dims; }
  [[nodiscard]] int rank() const { return static_cast<int>(view.dims.size()); }
  [[nodiscard]] Data seen_as(View other) const { return {layer, std::move(other), stage}; }
};

/// Elements in row-major order. A single one stands for all, so large fills take no memory.
class Elements {
 public:
  Elements() = default;
  explicit Elements(std::vector<double> values);

  [[nodiscard]] double operator[](std::int64_t index) const {
    return (*values_)[is_uniform() ? 0 : index];
  }
  [[nodiscard]] bool is_uniform() const { return values_->size() == 1; }

 private:
  std::shared_ptr<const std::vector<double>> values_;
};

/// Known before any input is.
struct Constant {
  Type type = Type::float32;
  Dims dims;
  Elements elements;  ///< Unless it is `stored`.
  /// The initializer that it is, in whatever shape, or whose transpose it is.
  std::shared_ptr<const Tensor> stored;
  bool is_transposed = false;
  std::set<std::string> sources;  ///< The float initializers that `elements` come from.

  [[nodiscard]] std::int64_t count() const { return product_of(dims); }
};

/// A random mask on its way to becoming a dropout layer.
struct Noise {
  Dims dims;
  std::optional<double> kept_share;  ///< Empty while it is still a uniform draw from [0, 1).
  double factor = 1;
  double offset = 0;  ///< Added to that draw.
};

/// The pixels under the windows of an adaptive pool, on their way to becoming its averages.
struct Windows {
  enum class Stage { opened, resized, gathered, whole, one_row, sum };

  Data source;
  Stage stage = Stage::opened;
  Dims dims;  ///< Windows and their taps along the rows, and then along the columns.
  std::array<bool, 2> has_spare_taps{};  ///< Past a window's end, and not yet masked.
  std::int64_t first_tap = 0;            ///< Of those that are picked or added, row by row.
  std::int64_t end_tap = 0;
};

/// Data whose batch and leading axes have been merged, to multiply each row by a matrix.
struct Rows {
  Data samples;
  bool is_flat = false;  ///< All axes have, as PyTorch does to change a tensor's strides.
};

/// Data whose batch has been moved to a later axis, as PyTorch does to assign to a slice.
struct Moved {
  Data samples;  ///< With the other axes, in their order.
  int batch_axis = 1;
};

/// Tensors along a new axis before the batch, on their way to being summed.
struct Stack {
  std::vector<Data> parts;
};

/// A node of the trace, in a model that is traced. See tracing.h.
struct Traced {
  int id = 0;
  Dims dims;
  Type type = Type::float32;
};

using Sequence = std::vector<Data>;
using Operand = std::variant<Data, Constant, Moved, Noise, Rows, Sequence, Stack, Traced,
                             std::vector<Traced>, Windows>;

}  // namespace ooc::onnx_import
