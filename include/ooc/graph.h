#pragma once

#include <filesystem>
#include <memory>
#include <string>

namespace ooc {

struct GraphFile;

/// A model with its loss, optimizer, data and settings. Immutable, and cheap to copy.
class Graph {
 public:
  /// Reads and checks a `graph.json`, without opening its data. Throws InputError.
  static Graph load(const std::filesystem::path& path);
  /// The same from the file's text. Paths start from the current folder.
  static Graph parse(const std::string& json);

 private:
  friend std::shared_ptr<const GraphFile> contents_of(const Graph& graph);
  friend Graph graph_of(GraphFile file);
  explicit Graph(std::shared_ptr<const GraphFile> file);

  std::shared_ptr<const GraphFile> file_;
};

}  // namespace ooc
