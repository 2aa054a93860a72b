#include "report/report.h"

#include <fmt/format.h>

#include <array>

#include "base/text.h"
#include "data/png_writer.h"
#include "formats/metrics_file.h"
#include "report/chart.h"
#include "report/summary.h"

namespace ooc::report {
namespace {

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --faint: #8883; --first: #2f7fd8; --second: #e0741b; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; margin-bottom: 0; overflow-wrap: anywhere; }
h2 { font-size: 1.1rem; margin-top: 2.2rem; border-bottom: 1px solid var(--faint); }
dl { display: flex; flex-wrap: wrap; gap: 1rem 2.5rem; }
dt, th, small { font-size: .85rem; font-weight: normal; opacity: .75; }
dd { margin: 0; font-size: 1.3rem; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr)); gap: 1rem; }
figure { margin: 0; }
figcaption { font-weight: 600; }
figcaption span { font-weight: normal; margin-left: 1rem; }
svg text { font-size: 12px; fill: currentColor; opacity: .75; }
.grid { stroke: var(--faint); }
.axis { stroke: #888; }
.series0 { color: var(--first); }
.series1 { color: var(--second); }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5; stroke-linejoin: round; }
circle { fill: currentColor; }
table { width: 100%; border-collapse: collapse; table-layout: fixed; }
th, td { text-align: left; padding: .2rem .4rem .2rem 0; }
img { display: block; width: 100%; image-rendering: pixelated; }
.bar { height: .8rem; background: var(--faint); }
.bar div { height: 100%; background: var(--first); }
)";

std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    html += is_markup ? fmt::format("&#{};", int{letter}) : std::string{letter};
  }
  return html;
}

struct History {
  explicit History(const std::filesystem::path& metrics) {
    read_metrics(metrics, [&](const StepResult& row) { add(row); });
  }

  void add(const StepResult& row) {
    const auto step = static_cast<double>(row.step);
    last = row;
    total_seconds += row.seconds;
    losses[0].add(step, row.loss);
    rate.add(step, row.learning_rate);
    seconds.add(step, row.seconds);
    if (!row.validation) return;
    validated = row;
    if (row.validation->loss < (best ? best->validation->loss : INFINITY)) best = row;
    losses[1].add(step, row.validation->loss);
    overlaps[0].add(step, row.validation->accuracy.value_or(NAN));
    overlaps[1].add(step, row.validation->mean_iou.value_or(NAN));
    psnr.add(step, row.validation->psnr.value_or(NAN));
  }

  std::array<Curve, 2> losses{Curve("training"), Curve("validation")};
  std::array<Curve, 2> overlaps{Curve("accuracy"), Curve("mean IoU")};
  Curve psnr{""}, rate{""}, seconds{""};
  std::optional<StepResult> last, validated, best;
  double total_seconds = 0;
};

std::string headline_html(const Report& report, const History& history) {
  std::string html = "<dl>";
  const auto add = [&](std::string_view name, const std::string& value) {
    html += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", name, value);
  };
  add("Steps", with_commas(history.last ? history.last->step : 0) +
                   (report.planned_steps ? " of " + with_commas(*report.planned_steps) : ""));
  if (history.last) {
    add("Time in steps", describe_seconds(history.total_seconds));
    add("Last loss", fmt::format("{:.4g}", history.last->loss));
  }
  if (history.validated) {
    const Validation& scores = *history.validated->validation;
    add("Validation loss", fmt::format("{:.4g}", scores.loss));
    if (scores.accuracy) add("Accuracy", fmt::format("{:.4f}", *scores.accuracy));
    if (scores.mean_iou) add("Mean IoU", fmt::format("{:.4f}", *scores.mean_iou));
    if (scores.psnr) add("PSNR", fmt::format("{:.2f} dB", *scores.psnr));
  }
  html += "</dl>\n";
  if (!history.best) return html;
  return html + fmt::format("<p>Epoch {} is the best: {}.</p>\n", history.best->epoch,
                            describe_validation(*history.best->validation));
}

std::string charts_html(const History& history) {
  if (!history.last) return "";
  return "<h2>Curves</h2>\n<div class=\"charts\">\n" + chart_html("Loss", history.losses, true) +
         chart_html("Validation", history.overlaps, false) +
         chart_html("Validation PSNR, in dB", {&history.psnr, 1}, false) +
         chart_html("Learning rate", {&history.rate, 1}, false) +
         chart_html("Seconds a step, measured", {&history.seconds, 1}, false) + "</div>\n";
}

std::string previews_html(const Report& report) {
  if (report.previews.empty()) return "";
  const auto cell = [](const Image& image, std::string_view name) {
    return fmt::format(R"(<td><img alt="{}" src="{}"></td>)", name, png_data_url(image));
  };
  std::string html = fmt::format(
      "<h2>Predictions for {} samples</h2>\n<table><tr>{}<th>Target</th><th>Prediction</th></tr>\n",
      report.previews_are_unseen ? "validation" : "training",
      report.previews.front().input ? "<th>Input</th>" : "");
  for (const Preview& preview : report.previews) {
    html += fmt::format("<tr>{}{}{}</tr>\n", preview.input ? cell(*preview.input, "Input") : "",
                        cell(preview.target, "Target"), cell(preview.prediction, "Prediction"));
  }
  return html + "</table>\n";
}

std::string memory_html(const PlanSummary& plan) {
  const auto largest = static_cast<double>(
      std::max({plan.in_core_bytes, plan.device_bytes, plan.host_bytes, plan.disk_bytes}));
  const auto row = [&](std::string_view tier, Bytes taken, const std::string& limit) {
    return fmt::format(
        R"(<tr><td>{}</td><td>{}</td><td>{}</td><td colspan="2"><div class="bar"><div style="width: {:.1f}%"></div></div></td></tr>)"
        "\n",
        tier, describe_bytes(taken), limit, 100 * static_cast<double>(taken) / largest);
  };
  const Traffic& moved = plan.traffic;
  return "<h2>Memory</h2>\n<table><tr><th>Tier</th><th>Reserved</th><th>Limit</th><th "
         "colspan=\"2\"></th></tr>\n" +
         row("Device", plan.device_bytes, describe_budget(plan.device_budget_bytes)) +
         row("Host", plan.host_bytes, describe_budget(plan.host_budget_bytes)) +
         row("Disk", plan.disk_bytes, describe_bytes(plan.disk_free_bytes) + " free") +
         row("Device, with no budget", plan.in_core_bytes, "") +
         fmt::format(
             "</table>\n<p>A step moves {} to the device and {} back, and {} to the disk and {} "
             "back.</p>\n",
             describe_bytes(moved.to_device), describe_bytes(moved.to_host),
             describe_bytes(moved.disk_write), describe_bytes(moved.disk_read));
}

}  // namespace

std::string report_html(const Report& report) {
  const History history(report.metrics);
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}</title>
<style>{1}</style>
<h1>{0}</h1>
<p>{2}<br><small>{3} parameters, on the {4} backend: {5}</small></p>
{6}{7}{8}{9}<h2>Timeline of a step</h2>
{10}</html>
)",
                     escaped(report.graph), kStyle, escaped(report.status),
                     with_commas(report.plan.parameters), name_of(report.plan.backend),
                     escaped(report.plan.backend_reason), headline_html(report, history),
                     charts_html(history), previews_html(report), memory_html(report.plan),
                     report.timeline_svg);
}

}  // namespace ooc::report
