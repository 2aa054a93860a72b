#pragma once

#include <vector>

#include "ooc/ooc.h"
#include "tests/support/backends.h"
#include "tests/support/files.h"
#include "tests/support/graphs.h"

namespace ooc::test {

/// For tests of the public API, with a folder for their files.
class ApiTest : public OnEachBackend {
 protected:
  ApiTest() {
    options.backend = GetParam();
    options.spill_dir = folder.path();
    options.on_notice = [this](std::string_view text) { notices += text; };
  }

  Graph load(const GraphText& text) {
    write_text(folder / "graph.json", text.json());
    return Graph::load(folder / "graph.json");
  }

  void use_minimum_budgets(const Graph& graph) {
    const PlanSummary summary = plan(graph, options);
    options.device_memory = Budget(summary.minimum_device_bytes);
    options.host_memory = Budget(summary.minimum_host_bytes);
  }

  static std::vector<double> losses(Trainer& trainer, int steps) {
    std::vector<double> result(steps);
    for (double& loss : result) loss = trainer.step().loss;
    return result;
  }

  template <class Saver>
  std::string weights_of(Saver& saver) {
    saver.save_weights(folder / "compared.safetensors");
    return read_text(folder / "compared.safetensors");
  }

  TemporaryFolder folder;
  Options options;
  std::string notices;
};

}  // namespace ooc::test
