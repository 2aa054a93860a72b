// What exporters do to a model that matters for training it.
#pragma once

#include <functional>
#include <optional>

#include "formats/onnx/document.h"

namespace ooc::onnx_import {

/// Exporters merge initializers of equal values, such as all the zero biases of a new model. This
/// gives each layer its own again, except for those that `is_meant_as_one` vouches for. A layer
/// that is applied twice still shares.
void separate_merged_weights(Document& document,
                             const std::function<bool(const std::string&)>& is_meant_as_one);

/// A warning with the remedy, if the exporter has left signs of folding batch norms away.
std::optional<std::string> warn_of_folded_norms(const Document& document);
std::optional<std::string> warn_of_dropped_biases(const Document& document);

/// Throws InputError.
void refuse_constants_as_inputs(const Document& document);

using Producers = std::map<std::string, const Node*>;  ///< By their first outputs.

/// PyTorch ends a softplus with a choice between it and its input. If the node is that choice, this
/// names its threshold.
std::optional<std::string> threshold_of_softplus(const Producers& producers, const Node& choice);

/// Whether the model takes this input with its channels last.
bool is_channels_last(const Document& document, const Port& input);

}  // namespace ooc::onnx_import
