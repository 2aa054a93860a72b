// Every ONNX operator that ooc imports. docs/onnx.md lists them.
#pragma once

#include <functional>

#include "formats/onnx/translation.h"

namespace ooc::onnx_import {

using Import = std::function<void(Translation&)>;

/// One operator may be in several groups, each with one of these.
struct Operator {
  std::string name;
  Import on_data;       ///< Where an input depends on the model's inputs.
  Import on_constants;  ///< Where none does.
};

std::vector<Operator> arithmetic_operators();
std::vector<Operator> constant_operators();
std::vector<Operator> curve_operators();
std::vector<Operator> filter_operators();
std::vector<Operator> norm_operators();
std::vector<Operator> part_operators();
std::vector<Operator> resizing_operators();
std::vector<Operator> scatter_operators();
std::vector<Operator> shape_operators();

/// For a node that draws random numbers, or reads them.
void import_noise(Translation& node);
bool draws_noise(const std::string& op);
inline constexpr std::string_view kNormalDraw =
    "RandomNormalLike";  ///< The one whose result is data.

/// For the nodes of an adaptive pool or a nearest-exact resize, from the one that opens it to the
/// one that closes it.
void import_windows(Translation& node);
bool opens_windows(const Node& node);
bool closes_windows(const Node& node);

// What the groups share.

/// Of the layer that a convolution or a pool becomes, with its "op".
FieldValues settings_of_window(Translation& node);
/// The positions that are taken along one axis.
struct Steps {
  std::int64_t first = 0;
  std::int64_t count = 1;
  std::int64_t step = 1;
  friend bool operator==(Steps, Steps) = default;
};
// What a node that only moves elements does to its first input.
std::vector<Steps> steps_of_slice(Translation& node);
/// Along the node's "axis".
Dims sizes_of_split(Translation& node);
Dims dims_after_reshape(Translation& node);
Axes order_of_transpose(Translation& node);

/// Applies a layer that treats each element alike, and so needs no particular order.
Data mapped(Translation& node, const std::string& op, const Data& x, FieldValues settings = {});
Data scaled(Translation& node, const Data& x, double factor, double offset = 0);
/// "add" or "mul" with a constant that broadcasts as in ONNX.
Data combined_with_weight(Translation& node, const std::string& op, const Data& x,
                          const Constant& weight);

/// The resize of [C, H, W] that takes these rows and columns, if there is one.
std::optional<Data> resized_by_picking(Translation& node, const Data& x, const Dims& rows,
                                       const Dims& columns);

Data summed(Translation& node, const std::vector<Data>& terms, bool averages);
/// A fixed layer that gives every sample the constant, with the axes of `neighbour`.
Data as_data(Translation& node, const Data& neighbour, const Constant& constant);

/// The shape that both broadcast to.
Dims broadcast(Translation& node, Dims a, Dims b);
Dims strides_of(const Dims& dims);
/// The elements at `offset` plus each position's product with `strides`.
Constant strided(Translation& node, const Constant& source, const Dims& dims, const Dims& strides,
                 std::int64_t offset = 0);
Constant expanded(Translation& node, const Constant& source, const Dims& dims);
Constant transposed(Translation& node, const Constant& source, const Axes& order);
Constant reshaped(Translation& node, const Constant& source, const Dims& dims);

}  // namespace ooc::onnx_import
