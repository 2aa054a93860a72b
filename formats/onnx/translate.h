#pragma once

#include "formats/onnx/translation.h"
#include "ooc/onnx.h"

namespace ooc::onnx_import {

struct Translated {
  std::vector<Layer> layers;
  std::vector<OnnxPort> outputs;
  std::set<std::string> guesses;  ///< As in Translation.
  RandomInputs random_inputs;
};

/// Those that the outputs need, in their order.
std::vector<const Node*> needed_nodes(const Document& document);

/// What computes the operator on constants, if anything does.
const std::function<void(Translation&)>* fold_of(const std::string& op);

/// `missing` has the names of the nodes, by operator.
[[noreturn]] void refuse_operators(const Document& document,
                                   const std::map<std::string, std::vector<std::string>>& missing);

/// Fails with a list of all the operators that the outputs need and that ooc lacks.
void check_operators(const Document& document);

/// The model's input as ooc would hold it, with -1 for an open size. Throws InputError.
OnnxPort port_of(const Document& document, const Port& input);

/// `inputs` has the graph's input for each of the document's. Throws InputError.
Translated translate(const Document& document, const WeightChoices& choices,
                     const std::vector<InputSpec>& inputs,
                     const std::set<std::string>& taken_names);

}  // namespace ooc::onnx_import
