#include "report/listing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "report/timeline.h"

namespace ooc::report {
namespace {

/// As in "[n4 c256]". Axes of size 1 are left out.
std::string sizes_of(const Shape& shape) {
  std::vector<std::string> sizes;
  for (int axis = 0; axis < kAxes; ++axis) {
    if (shape[axis] > 1) sizes.push_back(fmt::format("{}{}", "nvdhwc"[axis], shape[axis]));
  }
  return fmt::format("[{}]", fmt::join(sizes, " "));
}

class Listing {
 public:
  explicit Listing(const Plan& plan)
      : plan_(plan), graph_(*plan.graph), program_(*graph_.tiling.program) {}

  [[nodiscard]] std::string line_of(const Node& node) const {
    const auto names = [&](const std::vector<TensorId>& tensors) {
      std::vector<std::string> all;
      all.reserve(tensors.size());
      for (const TensorId tensor : tensors) all.push_back(name_of(tensor));
      return fmt::format("{}", fmt::join(all, ", "));
    };
    const TensorId result = node.outputs.front();
    const Grid& grid = graph_.tiling.grids[result];
    std::string storage = "virtual";
    if (program_.stored[result]) {
      const std::int64_t tiles = grid.counts.elements();
      storage = tiles == 1 ? "stored" : fmt::format("{} tiles of {}", tiles, sizes_of(grid.tile));
    }
    return fmt::format(
        "  {:<46} {:<14} {}\n",
        fmt::format("{} = {}({})", names(node.outputs), node.op->name(), names(node.inputs)),
        sizes_of(program_.shape(result)), storage);
  }

  [[nodiscard]] std::string line_of(const Command& command, std::size_t index) const {
    std::string line = fmt::format("  {:>3}  {:<11}", index, kStreamNames[command.stream]);
    if (runs_tasks(command.stream)) {
      line += program_.nodes[graph_.tasks[command.subject].node].op->name();
      for (const Use& use : graph_.uses_of(command.subject))
        line += (use.writes ? " >" : " ") + tile_name(use.tile);
    } else {
      line += fmt::format("{}, {} at {}", tile_name(command.subject),
                          describe_bytes(graph_.bytes_of(command.subject)), command.near);
    }
    for (const int other : command.waits.values) {
      if (other != kNoCommand) line += fmt::format(", after {}", other);
    }
    return line + '\n';
  }

  void write(std::ostream& out) const {
    out << kListingStart << '\n';
    for (const Node& node : program_.nodes) out << line_of(node);
    for (const auto& [title, schedule] :
         {std::pair("Prologue", &plan_.prologue), std::pair("Body", &plan_.body),
          std::pair("Epilogue", &plan_.epilogue)}) {
      if (!schedule->empty()) out << title << '\n';
      for (std::size_t index = 0; index < schedule->size(); ++index)
        out << line_of((*schedule)[index], index);
    }
  }

 private:
  [[nodiscard]] std::string name_of(TensorId id) const {
    const Tensor& tensor = program_.tensors[id];
    return tensor.role == Role::temporary ? fmt::format("t{}", id) : tensor.name;
  }
  [[nodiscard]] std::string tile_name(TileId tile) const {
    const TensorId tensor = graph_.tiles[tile].tensor;
    const Grid& grid = graph_.tiling.grids[tensor];
    return name_of(tensor) +
           (grid.counts.elements() == 1 ? "" : fmt::format("#{}", tile - grid.first_tile));
  }

  const Plan& plan_;
  const TaskGraph& graph_;
  const FusedProgram& program_;
};

}  // namespace

void write_listing(std::ostream& out, const Plan& plan) { Listing(plan).write(out); }

}  // namespace ooc::report
