#include "runtime/cuda/tuning.h"
#include "base/hints.h"

#include <fmt/format.h>

#include <utility>

namespace ooc {

Tuning::Tuning(const std::string& setup, std::function<void(std::string_view)> notify)
    : file_(setup), notify_(std::move(notify)), rankings_{file_.load()} {
  rankings_.on_timing = [this] {
    if (!std::exchange(has_timed_, true)) notify_("Timing convolutions that are new to this card.");
  };
  rankings_.on_worth_keeping = [this](const std::string& kind) { keep(kind); };
  rankings_.on_wrong = [this](const std::string& kind, const std::string& method) {
    notify_(fmt::format(
        "Warning: cuDNN's algorithm \"{}\" gives wrong numbers, and is not used, for the {}. "
        "Please report this with what \"ooc-run doctor\" prints.",
        method, kind));
  };
}

/// One by one, so that an interrupted first run is not wasted.
void Tuning::keep(const std::string& kind) {
  try {
    if (can_keep_) file_.save({{kind, rankings_.by_kind.at(kind)}});
  } catch (const Error& error) {
    can_keep_ = false;
    notify_(fmt::format("The timings cannot be kept for later runs: {}", with_hints(error)));
  }
}

}  // namespace ooc
