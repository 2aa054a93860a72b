#include "formats/metrics_file.h"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <fstream>

namespace ooc {
namespace {

constexpr std::string_view kStepColumns = "step,epoch,loss,seconds,lr";
constexpr std::string_view kValidationColumns = ",val_loss,val_accuracy,val_mean_iou,val_psnr";

std::optional<StepResult> parse_row(std::string_view line) {
  std::array<std::optional<double>, 9> cells;
  for (std::optional<double>& cell : cells) {
    const std::string_view text = line.substr(0, line.find(','));
    line.remove_prefix(std::min(line.size(), text.size() + 1));
    if (text.empty()) continue;
    const auto [end, error] =
        std::from_chars(text.data(), text.data() + text.size(), cell.emplace());
    if (error != std::errc() || end != text.data() + text.size()) return {};
  }
  const auto is_count = [](std::optional<double> cell) { return cell >= 1 && cell <= 0x1p53; };
  if (!line.empty() || !is_count(cells[0]) || !is_count(cells[1]) || !cells[2] || !cells[3])
    return {};
  StepResult row{static_cast<std::int64_t>(*cells[0]), static_cast<std::int64_t>(*cells[1]),
                 *cells[2], *cells[3], cells[4].value_or(0)};
  if (cells[5]) row.validation = {*cells[5], cells[6], cells[7], cells[8]};
  return row;
}

}  // namespace

bool read_metrics(const std::filesystem::path& path,
                  const std::function<void(const StepResult&)>& visit) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  bool is_sound = true;
  while (std::getline(file, line) && !file.eof()) {
    if (line.ends_with('\r')) line.pop_back();
    const std::optional<StepResult> row = parse_row(line);
    if (row) visit(*row);
    is_sound = is_sound && (row || line.empty());
  }
  return is_sound && !file.bad();
}

MetricsLog::MetricsLog(const std::filesystem::path& path, std::int64_t steps_done, bool validates)
    : validates_(validates), file_(restart(path, steps_done)) {}

platform::File MetricsLog::restart(const std::filesystem::path& path, std::int64_t steps_done) {
  read_metrics(path, [&](const StepResult& row) { validates_ = validates_ || row.validation; });
  platform::ReplacementFile fresh(path);
  append(fresh.file(), fmt::format("{}{}\n", kStepColumns, validates_ ? kValidationColumns : ""));
  read_metrics(path, [&](const StepResult& row) {
    if (row.step <= steps_done) append(fresh.file(), row_of(row));
  });
  fresh.commit();
  return platform::File::open_to_write(path);
}

std::string MetricsLog::row_of(const StepResult& result) const {
  std::string row = fmt::format("{},{},{:.9g},{:.6f},{:.9g}", result.step, result.epoch,
                                result.loss, result.seconds, result.learning_rate);
  if (const auto& scores = result.validation) {
    for (const std::optional<double> score :
         {std::optional(scores->loss), scores->accuracy, scores->mean_iou, scores->psnr}) {
      row += score ? fmt::format(",{:.9g}", *score) : ",";
    }
  } else if (validates_) {
    row += ",,,,";
  }
  return row + '\n';
}

void MetricsLog::append(const platform::File& file, const std::string& text) {
  file.write(size_, std::as_bytes(std::span(text)));
  size_ += text.size();
}

void MetricsLog::add(const StepResult& result) {
  last_row_ = size_;
  append(file_, row_of(result));
}

// The row only grows, so nothing is left of the old one.
void MetricsLog::amend(const StepResult& result) {
  size_ = last_row_;
  add(result);
}

}  // namespace ooc
