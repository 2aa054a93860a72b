#include <fmt/format.h>

#include <chrono>
#include <utility>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/progress.h"
#include "ooc/error.h"
#include "report/summary.h"
#include "storage/checkpoint.h"
#include "train/evaluation.h"

namespace ooc::cli {
namespace {

/// The checkpoint of the run that wrote the weights, which knows what that run held out.
std::optional<std::filesystem::path> checkpoint_beside(const std::filesystem::path& weights) {
  const std::filesystem::path folder = std::filesystem::absolute(weights).parent_path();
  std::vector candidates{weights, folder / "checkpoint.h5"};
  if (folder.parent_path().filename() == "earlier") {
    candidates.push_back(folder.parent_path().parent_path() / "checkpoint.h5");
  }
  for (const std::filesystem::path& path : candidates) {
    try {
      if (read_checkpoint_progress(path).has("trainer")) return path;
    } catch (const InputError&) {
      continue;  // It is no checkpoint.
    }
  }
  return {};
}

ScoreSheet score(Evaluation& evaluation) {
  ProgressBar progress(evaluation.samples(), "sample");
  auto last = std::chrono::steady_clock::now();
  return evaluation.score([&](std::int64_t done) {
    const auto now = std::chrono::steady_clock::now();
    progress.update(done, std::chrono::duration<double>(now - std::exchange(last, now)).count(),
                    "");
  });
}

std::string table_of(const ScoreSheet& sheet, std::int64_t samples) {
  std::string text =
      fmt::format("{} sample{}: {}\n", report::with_commas(samples), samples == 1 ? "" : "s",
                  report::describe_validation(sheet.overall));
  if (sheet.classes.empty()) return text;
  text += fmt::format("\n{:>7}{:>16}{:>9}{:>9}\n", "class", "targets", "IoU", "Dice");
  double dice = 0;
  for (const ClassScore& score : sheet.classes) {
    text += fmt::format("{:>7}{:>16}{:>9.4f}{:>9.4f}\n", score.label,
                        report::with_commas(score.targets), score.iou, score.dice);
    dice += score.dice;
  }
  return text + fmt::format("{:>7}{:>25.4f}{:>9.4f}\n", "mean", *sheet.overall.mean_iou,
                            dice / static_cast<double>(sheet.classes.size()));
}

}  // namespace

int run_evaluation(const Arguments& arguments) {
  const std::shared_ptr<const GraphFile> file = contents_of(Graph::load(arguments.graph));
  Options options = arguments.options;
  if (options.weights && arguments.inputs.empty() && file->data.held_out > 0) {
    options.resume = checkpoint_beside(*options.weights);
    if (!options.resume && std::filesystem::exists(*options.weights)) {
      say("Warning: no checkpoint.h5 lies beside the weights, so the samples are those that a new "
          "run would hold out. The weights may have been trained on them.\n");
    }
  }
  Evaluation evaluation(*file, arguments.inputs, options);
  say("{}\n", report::summary_text(evaluation.summary()));
  const ScoreSheet sheet = score(evaluation);
  print_result(table_of(sheet, evaluation.samples()), arguments.json);
  if (arguments.json) {
    fmt::print("{}\n",
               report::summary_json(evaluation.summary(), {{"samples", evaluation.samples()},
                                                           {"validation", sheet.overall},
                                                           {"classes", sheet.classes}}));
  }
  return 0;
}

}  // namespace ooc::cli
