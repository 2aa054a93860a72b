#include "report/summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace ooc::report {
namespace {

nlohmann::ordered_json json_of(const auto& figure) { return figure; }

nlohmann::ordered_json json_of(const Validation& validation) {
  nlohmann::ordered_json json{{"loss", validation.loss}};
  if (validation.accuracy) json["accuracy"] = *validation.accuracy;
  if (validation.mean_iou) json["mean_iou"] = *validation.mean_iou;
  if (validation.psnr) json["psnr"] = *validation.psnr;
  return json;
}

nlohmann::ordered_json json_of(const std::vector<ClassScore>& scores) {
  auto json = nlohmann::ordered_json::array();
  for (const ClassScore& score : scores) {
    json.push_back({{"class", score.label},
                    {"targets", score.targets},
                    {"iou", score.iou},
                    {"dice", score.dice}});
  }
  return json;
}

const char* name_of(Bottleneck bottleneck) {
  return std::array{"compute", "link", "disk", "network"}.at(static_cast<std::size_t>(bottleneck));
}

double written_per_hour(const PlanSummary& plan) {
  return static_cast<double>(plan.traffic.disk_write) * 3600 / plan.predicted_step_seconds;
}

}  // namespace

std::string describe_budget(std::uint64_t bytes) {
  return bytes == Budget::unlimited().bytes() ? "unlimited" : describe_bytes(bytes);
}

std::string with_commas(std::uint64_t number) {
  std::string text = std::to_string(number);
  for (auto position = std::ssize(text) - 3; position > 0; position -= 3)
    text.insert(position, ",");
  return text;
}

std::string describe_validation(const Validation& validation) {
  std::string text = fmt::format("loss {:.4f}", validation.loss);
  if (validation.accuracy) text += fmt::format(", accuracy {:.4f}", *validation.accuracy);
  if (validation.mean_iou) text += fmt::format(", mean IoU {:.4f}", *validation.mean_iou);
  if (validation.psnr) text += fmt::format(", PSNR {:.2f} dB", *validation.psnr);
  return text;
}

const char* name_of(Backend backend) { return backend == Backend::cuda ? "cuda" : "cpu"; }

std::string describe_seconds(double seconds) {
  if (seconds < 0.9995) return fmt::format("{:.3g} ms", seconds * 1000);
  if (seconds < 59.95) return fmt::format("{:.1f} s", seconds);
  const std::int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

std::string summary_text(const PlanSummary& plan, double loading_seconds) {
  constexpr double kWorthMentioningSeconds = 0.02;
  const auto row = [](std::string_view tier, std::string_view needs, std::string_view has,
                      std::string_view remark) {
    return fmt::format("{:<9}{:>9}{:>11}{}{}\n", tier, needs, has, remark.empty() ? "" : "   ",
                       remark);
  };
  const Traffic& traffic = plan.traffic;
  std::string text = fmt::format("Backend  {}: {}\n", name_of(plan.backend), plan.backend_reason);
  text += fmt::format("Model    {} parameters; with no budget, a step takes {}\n\n",
                      with_commas(plan.parameters), describe_bytes(plan.in_core_bytes));
  text += row("", "needs", "has", "");
  text +=
      row("device", describe_bytes(plan.device_bytes), describe_budget(plan.device_budget_bytes),
          "minimum " + describe_bytes(plan.minimum_device_bytes));
  text += row("host", describe_bytes(plan.host_bytes), describe_budget(plan.host_budget_bytes),
              "minimum " + describe_bytes(plan.minimum_host_bytes));
  text += row("disk", describe_bytes(plan.disk_bytes), describe_bytes(plan.disk_free_bytes),
              "in " + std::filesystem::absolute(plan.spill_dir).lexically_normal().string());
  text += fmt::format("\nA step   {} tasks; simulated {}, against {} with no budget\n",
                      with_commas(plan.tasks), describe_seconds(plan.predicted_step_seconds),
                      describe_seconds(plan.predicted_in_core_seconds));
  const bool waits_for_data =
      loading_seconds > std::max(plan.predicted_step_seconds, kWorthMentioningSeconds);
  text += fmt::format(
      "bound    at least {}; {}the bottleneck is {}{}, at {} rates\n",
      describe_seconds(plan.lower_bound_seconds), waits_for_data ? "but for the data, " : "",
      plan.bottleneck == Bottleneck::compute ? "" : "the ", name_of(plan.bottleneck),
      plan.rates_are_measured ? "this machine's measured" : "assumed");
  if (waits_for_data) {
    text += fmt::format(
        "data     the bottleneck is loading: a step's samples take {} to read, as measured\n",
        describe_seconds(loading_seconds));
  }
  if (plan.plan_bytes > 0) {
    text += fmt::format("plan     it is large, and takes {} of the host's needs itself\n",
                        describe_bytes(plan.plan_bytes));
  }
  text += fmt::format("moves    {} to the device, {} back; {} to the disk, {} back\n",
                      describe_bytes(traffic.to_device), describe_bytes(traffic.to_host),
                      describe_bytes(traffic.disk_write), describe_bytes(traffic.disk_read));
  if (plan.processes == 1) return text;
  text += fmt::format("\nJob      {} processes{}, which divide a batch as {}\n", plan.processes,
                      plan.transport.empty() ? "" : " joined by " + plan.transport,
                      fmt::join(plan.shares, " + "));
  text += fmt::format("each     sends {} a step, and keeps {} of the optimizer's state\n",
                      describe_bytes(traffic.network), describe_bytes(plan.optimizer_bytes));
  if (const auto idle = std::ranges::count(plan.shares, 0); idle > 0)
    text += fmt::format(
        "idle     {} of the {} would get no sample. Raise the batch size, or even out the "
        "shares.\n",
        idle, plan.processes);
  return text;
}

std::string wear_text(const PlanSummary& plan, std::int64_t steps) {
  constexpr double kRatedBytes = 600e12;  // A usual warranty for a consumer SSD of 1 TB.
  constexpr double kShareOfConcern = 0.01;
  if (plan.traffic.disk_write == 0) return "";
  const double total = static_cast<double>(plan.traffic.disk_write) * static_cast<double>(steps);
  std::string text =
      fmt::format("writes   {} to the disk in this run, and {} an hour at that speed\n",
                  describe_bytes(static_cast<Bytes>(std::min(total, 0x1p63))),
                  describe_bytes(static_cast<Bytes>(written_per_hour(plan))));
  if (total >= kShareOfConcern * kRatedBytes) {
    text += fmt::format(
        "\nWarning: that wears out {:.0f}% of a consumer SSD rated for {:.0f} TB of writes.\n"
        "A larger --host-memory lowers it.\n",
        100 * total / kRatedBytes, kRatedBytes / 1e12);
  }
  return text;
}

std::string summary_json(const PlanSummary& plan, const Figures& run) {
  nlohmann::ordered_json json{
      {"backend", name_of(plan.backend)},
      {"parameters", plan.parameters},
      {"tasks", plan.tasks},
      {"in_core_bytes", plan.in_core_bytes},
      {"minimum_device_bytes", plan.minimum_device_bytes},
      {"minimum_host_bytes", plan.minimum_host_bytes},
      {"device_bytes", plan.device_bytes},
      {"host_bytes", plan.host_bytes},
      {"disk_bytes", plan.disk_bytes},
      {"traffic",
       {{"to_device", plan.traffic.to_device},
        {"to_host", plan.traffic.to_host},
        {"disk_read", plan.traffic.disk_read},
        {"disk_write", plan.traffic.disk_write},
        {"network", plan.traffic.network}}},
      {"disk_write_bytes_per_hour", std::llround(written_per_hour(plan))},
      {"predicted_step_seconds", plan.predicted_step_seconds},
      {"predicted_in_core_seconds", plan.predicted_in_core_seconds},
      {"lower_bound_seconds", plan.lower_bound_seconds},
      {"bottleneck", name_of(plan.bottleneck)},
      {"processes", plan.processes},
      {"shares", plan.shares},
      {"optimizer_bytes", plan.optimizer_bytes},
      {"rates", plan.rates_are_measured ? "measured" : "assumed"},
  };
  for (const auto& figure : run) {
    std::visit([&](const auto& value) { json[figure.first] = json_of(value); }, figure.second);
  }
  return json.dump(2);
}

}  // namespace ooc::report
