#pragma once

#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "graph/program.h"

namespace ooc {

/// A node whose tasks read the same part of an input again and again: one that it `Op::rereads`, or
/// state that it needs in another layout.
struct Rereader {
  int node = 0;
  std::size_t input = 0;
};

/// A program in which each tensor is either *stored*, as tiles, or *virtual*: computed again inside
/// every task that reads it, for just the region needed. A virtual tensor costs no memory between
/// tasks and no transfer.
struct FusedProgram : Program {
  std::vector<bool> stored;                       ///< By tensor.
  std::vector<int> producer;                      ///< By tensor: the node that writes it, or -1.
  std::vector<std::optional<Rereader>> rereader;  ///< By tensor: the first, if it has any.
  Layout dense_layout = Layout::channels_last;    ///< See `Target::layout`.
  std::vector<Layout> layouts;                    ///< By tensor: of its tiles.

  [[nodiscard]] bool has_tasks(const Node& node) const { return stored[node.outputs.front()]; }
  /// What its tasks read, through virtual tensors too.
  [[nodiscard]] std::set<TensorId> stored_inputs(const Node& node) const;
  /// Whether the node only makes state ready for a rereader.
  [[nodiscard]] bool prepares_state(const Node& node) const {
    return rereader[node.outputs.front()] && node.inputs.size() == 1 &&
           tensors[node.inputs.front()].role == Role::state;
  }
};

/// With channels first, a part of a tensor's channels can be read where it lies. That saves a copy,
/// but keeps the whole tensor alive. This says which parts are read so.
enum class PartsInPlace { all, short_lived };

std::shared_ptr<const FusedProgram> fuse(Program program, Layout layout = Layout::channels_last,
                                         PartsInPlace parts = PartsInPlace::all);

}  // namespace ooc
