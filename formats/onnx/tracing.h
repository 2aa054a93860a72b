#pragma once

// A model with attention, products of computed tensors, or integer inputs is more than layers on
// images. It becomes a trace, with the batch as an axis like any other.

#include <map>
#include <set>
#include <string>

#include "formats/onnx/translation.h"
#include "model/trace/trace.h"

namespace ooc::onnx_import {

bool needs_trace(const Document& document);

/// Fails with a list of all the operators that the outputs need and that no trace can have.
void check_traced_operators(const Document& document);

struct TracedDocument {
  std::shared_ptr<const Trace> trace;
  RandomInputs random_inputs;
  std::set<std::string> held_constant;  ///< Float tensors that might be weights, but do not learn.
};

/// `inputs` has the graph's name and dims, with the batch, for each of the document's. An output of
/// three axes gets its last before its second. Throws InputError.
TracedDocument trace_document(const Document& document, const WeightChoices& choices,
                              const std::vector<std::pair<std::string, Dims>>& inputs);

/// What an operator's rule sees: the node whose turn it is, and the trace.
class TracedNode {
 public:
  TracedNode(Translation& node, Trace& trace, std::set<std::string>& held_constant)
      : node(node), trace(trace), held_constant_(held_constant) {}

  TraceId id(std::size_t index);
  /// The same for a place where only a weight makes sense, so that an initializer there learns.
  TraceId weight(std::size_t index);
  TraceId id_or(std::size_t index, double fallback) {
    return node.has_input(index) ? id(index) : trace.scalar(fallback);
  }
  [[nodiscard]] Type type(std::size_t index) const;
  [[nodiscard]] int rank(std::size_t index) const {
    return static_cast<int>(node.dims_of(index).size());
  }
  /// The attribute as an axis of the first input.
  int axis(const std::string& name, std::int64_t fallback) {
    return node.axis(node.integer(name, fallback), rank(0));
  }
  void give(TraceId result, Type type, std::size_t index = 0) {
    node.give(Traced{result, trace.dims(result), type}, index);
  }
  void give(TraceId result) { give(result, type(0)); }

  Translation& node;
  Trace& trace;

 private:
  std::set<std::string>& held_constant_;
};

using TraceRules = std::map<std::string, std::function<void(TracedNode&)>>;
TraceRules traced_arithmetic();
TraceRules traced_layers();
TraceRules traced_shapes();

}  // namespace ooc::onnx_import
