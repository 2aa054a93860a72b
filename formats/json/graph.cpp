#include "ooc/graph.h"

#include <utility>

#include "formats/json/graph_file.h"
#include "formats/json/json_file.h"

namespace ooc {

Graph::Graph(std::shared_ptr<const GraphFile> file) : file_(std::move(file)) {}

Graph Graph::load(const std::filesystem::path& path) {
  return graph_of(read_graph(read_json_file(path), path.parent_path()));
}

Graph Graph::parse(const std::string& json) {
  return graph_of(read_graph(parse_json(json, "the graph"), {}));
}

Graph graph_of(GraphFile file) { return Graph(std::make_shared<GraphFile>(std::move(file))); }

std::shared_ptr<const GraphFile> contents_of(const Graph& graph) { return graph.file_; }

}  // namespace ooc
