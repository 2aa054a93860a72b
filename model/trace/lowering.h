#pragma once

// Turns a trace into the operators of a network.

#include <map>
#include <string>

#include "model/builder.h"
#include "model/trace/trace.h"

namespace ooc {

/// The dims of an input's value, as a trace sees it.
Dims traced_dims(const Value& input);

/// How a sample of some rank is stored.
using Arranger = Arrangement (*)(std::size_t rank);

/// Adds what the outputs depend on, and returns those. A scalar is one sample of one value.
std::map<std::string, Value> lower_trace(Draft& draft, const Trace& trace,
                                         const std::map<std::string, Value>& inputs,
                                         Arranger arrange = standard_arrangement);

/// `operands` are the dims of the layer's input and parameters. Throws InputError.
Dims result_dims(const traced::Layer& layer, const std::vector<Dims>& operands);

}  // namespace ooc
