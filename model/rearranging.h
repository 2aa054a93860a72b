// Reshaping and permuting a value. Each is a view where it can be, and else one Reshape node, or
// two if the old and the new sizes have no common factors to go by.
#pragma once

#include <span>

#include "model/builder.h"

namespace ooc {

struct TensorView;

/// A view whose first axis is the batch, stored as `axes` say.
Value value_of(Builder& builder, const TensorView& view, const Arrangement& axes);

/// A view whose axis i is axis `order[i]` of x.
Value permuted(Value x, std::span<const int> order);

/// The same tensor, stored as `axes` say.
Value arranged(Builder& builder, const Value& x, const Arrangement& axes);
/// The same tensor, with one of its axes stored as the channels.
Value with_channels_along(Builder& builder, const Value& x, std::size_t axis);

/// `dims` has as many elements as a sample of x.
Value reshaped(Builder& builder, const Value& x, const Dims& dims);
/// Each sample becomes `x.reshape(view).permute(order).reshape(dims)`. The view may have six axes.
Value reshaped(Builder& builder, const Value& x, const Dims& view, std::span<const int> order,
               const Dims& dims);

}  // namespace ooc
