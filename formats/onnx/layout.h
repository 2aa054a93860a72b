// Turns views into the layers that realise them, in the cheapest way that fits.
#pragma once

#include "formats/onnx/translation.h"

namespace ooc::onnx_import {

// Orders are of a sample's axes. These two add a layer only where no view can express the result.
Data transposed(Translation& node, const Data& x, const Axes& order);
Data tiled(Translation& node, const Data& x, const Dims& repeats);

/// The same elements as the very result of a layer, in the held form of `x.dims()`.
Data held(Translation& node, const Data& x);
/// The same with its axes in this order first.
Data held(Translation& node, const Data& x, const Axes& order);
/// Undoes that order, for a result.
Data restored(Translation& node, const Data& y, const Axes& order);

/// How much work `held` has with this order: 0 for none.
int cost_of(const Data& x, const Axes& order);
/// The order of least cost, among all or among those that start with the axis of the channels.
Axes cheapest_order(const Data& x, std::optional<int> channels = {});

}  // namespace ooc::onnx_import
