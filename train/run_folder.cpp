#include "train/run_folder.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/hints.h"
#include "formats/metrics_file.h"
#include "ooc/error.h"
#include "runtime/launch.h"

namespace ooc {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_unwritable(const std::string& cause) {
  throw InputError(fmt::format("cannot write to the output folder: {} Choose another with {}.",
                               cause, hint("out")));
}

}  // namespace

RunFolder::RunFolder(const Options& options)
    : earlier_run_(options.earlier_run),
      starting_weights_(options.weights ? options.weights : options.resume),
      notify_(notifier_of(options)),
      folder_(options.out.value()) {
  current_processes().in_leader([&] { take_over(); });
}

void RunFolder::take_over() {
  lock_.emplace(claim());
  std::error_code ignored;
  for (const fs::path& path : results()) {
    if (fs::is_directory(path, ignored)) refuse_unwritable(path.string() + " is a folder.");
    fs::remove(platform::ReplacementFile::temporary_of(path), ignored);  // A killed run's.
  }
  try {
    const platform::ReplacementFile never_committed(metrics());
  } catch (const RunError& failure) {
    refuse_unwritable(with_hints(failure));
  }
  if (earlier_run_ != EarlierRun::refuse) return;
  for (const fs::path& path : {checkpoint(), weights(), best()}) {
    if (!fs::exists(path)) continue;
    throw InputError(fmt::format(
        "{} is from an earlier run. Give {}{} with another folder, or {} "
        "to delete that run's results.",
        path.string(),
        path == checkpoint() ? hint("earlier_run", "resume") + " to go on with it, " : "",
        hint("out"), hint("earlier_run", "overwrite")));
  }
}

platform::File RunFolder::claim() const {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) refuse_unwritable(fmt::format("{}: {}.", folder_.string(), error.message()));
  std::optional<platform::File> lock = platform::File::lock_folder(folder_);
  if (!lock) {
    throw InputError(folder_.string() +
                     ": another run is using this output folder. Wait for it to end, or choose "
                     "another with " +
                     hint("out") + ".");
  }
  return *std::move(lock);
}

std::vector<fs::path> RunFolder::results() const {
  // The checkpoint goes first, so that none is ever left without its run's other files.
  return {checkpoint(), weights(), best(), metrics(), report()};
}

std::optional<fs::path> RunFolder::resumed() const {
  return earlier_run_ == EarlierRun::resume && fs::exists(checkpoint())
             ? std::optional(checkpoint())
             : std::nullopt;
}

void RunFolder::set_aside(const std::vector<fs::path>& files, bool keeps_originals) const {
  fs::path aside;
  for (int number = 1; aside.empty() || fs::exists(aside); ++number)
    aside = folder_ / "earlier" / std::to_string(number);
  try {
    fs::create_directories(aside);
    for (const fs::path& path : files) {
      keeps_originals ? platform::copy_whole(path, aside / path.filename())
                      : fs::rename(path, aside / path.filename());
    }
  } catch (const std::runtime_error& failure) {
    std::error_code is_not_empty;
    fs::remove(aside, is_not_empty);
    throw RunError(fmt::format(
        "an earlier run's results could not be set aside, so this run has not started: {}",
        with_hints(failure)));
  }
  notify_(fmt::format("What an earlier run left, and this one may replace, is kept in {}.",
                      aside.string()));
}

std::vector<fs::path> RunFolder::beyond_checkpoint() const {
  const auto is_later = [](const fs::path& path, const fs::path& other) {
    return fs::exists(path) && fs::last_write_time(path) > fs::last_write_time(other);
  };
  std::vector<fs::path> files;
  if (is_later(best(), checkpoint())) files.push_back(best());
  const bool ended_later =
      is_later(metrics(), checkpoint()) && fs::exists(weights()) && !is_later(metrics(), weights());
  if (ended_later) files.push_back(weights());
  if (ended_later || !read_metrics(metrics(), [](const StepResult&) {})) files.push_back(metrics());
  return files;
}

void RunFolder::make_room(const std::vector<fs::path>& worth_keeping) const {
  if (resumed()) {
    std::vector<fs::path> files = beyond_checkpoint();
    for (const fs::path& path : worth_keeping) {
      if (fs::exists(path) && std::ranges::count(files, path) == 0) files.push_back(path);
    }
    if (!files.empty()) set_aside(files, true);
    return;
  }
  if (earlier_run_ == EarlierRun::resume)
    notify_(fmt::format("There is no checkpoint in {} yet, so the run starts afresh.",
                        folder_.string()));
  std::vector<fs::path> earlier = results();
  std::erase_if(earlier, [](const fs::path& path) { return !fs::exists(path); });
  if (earlier_run_ == EarlierRun::overwrite) {
    // The weights that the run starts from may be the only copy.
    std::erase_if(earlier, [&](const fs::path& path) {
      return !(starting_weights_ && fs::equivalent(*starting_weights_, path)) && fs::remove(path);
    });
  }
  if (!earlier.empty()) set_aside(earlier, false);
}

}  // namespace ooc
