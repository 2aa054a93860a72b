// The commands of ooc-run. Each returns the exit status, or throws an ooc::Error.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ooc/options.h"

namespace ooc {
struct CardProfile;
}  // namespace ooc

namespace ooc::cli {

struct Arguments {
  std::filesystem::path graph;
  Options options;
  bool json = false;

  std::optional<std::filesystem::path> out;
  std::optional<std::filesystem::path> trace;

  // For `plan`.
  const CardProfile* card = nullptr;
  bool predicts = false;
  std::optional<int> processes;

  // For training.
  std::optional<std::int64_t> stop_after;
  bool no_save = false;
  bool resume = false;
  bool overwrite = false;

  std::vector<std::string> inputs;  ///< For `predict` and `evaluate`.

  // For `init`.
  std::string model;
  std::vector<std::string> images, masks;
  std::optional<int> width, depth, ignore_index;

  [[nodiscard]] std::filesystem::path out_folder() const {
    return out.value_or("runs" / graph.stem());
  }
};

inline constexpr int kFailed = 1;
inline constexpr int kBadInput = 2;
inline constexpr int kBudgetTooSmall = 3;
/// A run that a signal stopped exits with this plus the signal's number.
inline constexpr int kSignalStatusBase = 128;

int run_data(const Arguments& arguments);
int run_doctor(const Arguments& arguments);
int run_evaluation(const Arguments& arguments);
int run_export(const Arguments& arguments);
int run_init(const Arguments& arguments);
int run_plan(const Arguments& arguments);
int run_prediction(const Arguments& arguments);
int run_training(const Arguments& arguments);

}  // namespace ooc::cli
