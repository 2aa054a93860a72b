#include <fmt/format.h>

#include <chrono>
#include <cstdlib>
#include <thread>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/progress.h"
#include "ooc/ooc.h"
#include "platform/file.h"
#include "platform/system.h"
#include "report/summary.h"

namespace ooc::cli {
namespace {

/// One batch can take minutes, and there is nothing to save. So after a signal it gets a moment to
/// finish, and then the process ends without the files that are not whole.
void end_soon_after_signal(const std::stop_token& finished) {
  constexpr auto kPoll = std::chrono::milliseconds(20);
  constexpr int kPollsOfGrace = 100;
  for (int polls = 0; polls < kPollsOfGrace;
       polls += static_cast<int>(platform::stop_signal() != 0)) {
    if (finished.stop_requested()) return;
    std::this_thread::sleep_for(kPoll);
  }
  platform::ReplacementFile::abandon_all();
  say("\nStopped by a signal. Finished images are kept; an HDF5 file is written only whole.\n");
  std::_Exit(kSignalStatusBase + platform::stop_signal());
}

void predict(Predictor& predictor) {
  ProgressBar progress(predictor.samples(), "sample");
  while (predictor.samples_done() < predictor.samples() && platform::stop_signal() == 0) {
    const auto start = std::chrono::steady_clock::now();
    predictor.step();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    progress.update(predictor.samples_done(), elapsed.count(), "");
  }
}

}  // namespace

int run_prediction(const Arguments& arguments) {
  platform::catch_stop_signals();
  const std::jthread watcher(end_soon_after_signal);
  Predictor predictor(Graph::load(arguments.graph), arguments.inputs, *arguments.out,
                      arguments.options);
  say("{}\n", report::summary_text(predictor.summary()));

  predict(predictor);
  const bool stopped = predictor.samples_done() < predictor.samples();
  if (stopped) {
    say("Stopped by a signal after {} of {} samples. Finished images are kept; an HDF5 file is "
        "written only whole.\n",
        predictor.samples_done(), predictor.samples());
  } else {
    say("Results  {}\n", arguments.out->string());
  }
  if (arguments.json) {
    fmt::print("{}\n",
               report::summary_json(predictor.summary(), {{"samples", predictor.samples_done()}}));
  }
  return stopped ? kSignalStatusBase + platform::stop_signal() : 0;
}

}  // namespace ooc::cli
