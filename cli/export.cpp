// ooc-run export: trained weights back into the ONNX model that they came from.
#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "data/file_pairs.h"
#include "formats/json/graph_file.h"
#include "ooc/error.h"
#include "train/model_state.h"

namespace ooc::cli {

int run_export(const Arguments& arguments) {
  const std::filesystem::path& out = *arguments.out;
  if (!names_onnx(out)) throw InputError("--out: the name must end in .onnx.");
  const auto graph = contents_of(Graph::load(arguments.graph));
  if (!graph->model.file) {
    throw InputError(fmt::format(
        R"({}: it has no "model" to write the weights into. PyTorch loads weights.safetensors as it is.)",
        arguments.graph.string()));
  }
  for (const std::filesystem::path& path : {out, std::filesystem::path(out) += ".data"}) {
    if (arguments.overwrite || !std::filesystem::exists(path)) continue;
    throw InputError(path.string() + " exists already. Name another --out, or give --overwrite.");
  }
  if (out.has_parent_path()) std::filesystem::create_directories(out.parent_path());
  save_with_stored_weights(graph->model, *arguments.options.weights, out);
  say("Wrote {}\n", out.string());
  return 0;
}

}  // namespace ooc::cli
