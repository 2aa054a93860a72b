#include "cli/trace.h"

#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/console.h"
#include "data/file_pairs.h"
#include "ooc/error.h"
#include "platform/file.h"
#include "report/listing.h"

namespace ooc::cli {
namespace {

constexpr std::string_view kTraceStart = R"({"traceEvents":[)";

/// Writes as it goes, since a large plan has some hundred thousand events.
class TraceWriter {
 public:
  explicit TraceWriter(const std::filesystem::path& path) : file_(path), text_(kTraceStart) {}

  void add(const Plan& plan, const report::Trace& trace) {
    ++process_;
    add({{"ph", "M"}, {"name", "process_name"}, {"args", {{"name", trace.title}}}});
    for (const Stream stream : plan.streams()) {
      add({{"ph", "M"},
           {"name", "thread_name"},
           {"tid", thread_of(stream)},
           {"args", {{"name", report::kStreamNames[stream]}}}});
    }
    for (std::size_t index = 0; index < trace.timeline.size(); ++index) {
      add_command(*plan.graph, plan.body[index], trace.timeline[index]);
    }
    for (const auto& [tier, name] : report::kTierNames) {
      for (const MemoryLevel& level : memory_levels(plan, trace.timeline, tier)) {
        add({{"ph", "C"},
             {"name", name},
             {"ts", microseconds(level.time)},
             {"args", {{"bytes", level.bytes}}}});
      }
    }
  }

  void commit() {
    text_ += "\n]}\n";
    flush();
    file_.commit();
  }

 private:
  /// Whole, so that rounding cannot make neighbours overlap.
  static std::int64_t microseconds(double seconds) { return std::llround(seconds * 1e6); }
  [[nodiscard]] int thread_of(Stream stream) const {
    return 10 * process_ + static_cast<int>(stream);
  }

  void add_command(const TaskGraph& graph, const Command& command, Interval time) {
    nlohmann::ordered_json event{{"ph", "X"},
                                 {"tid", thread_of(command.stream)},
                                 {"ts", microseconds(time.begin)},
                                 {"dur", microseconds(time.end) - microseconds(time.begin)}};
    if (runs_tasks(command.stream)) {
      const Node& node = graph.tiling.program->nodes[graph.tasks[command.subject].node];
      event["name"] = node.layer;
      event["args"] = {{"operator", node.op->name()}};
    } else {
      event["name"] = graph.tensor_of(command.subject).name;
      event["args"] = {{"bytes", graph.bytes_of(command.subject)}};
    }
    add(std::move(event));
  }

  void add(nlohmann::ordered_json event) {
    event["pid"] = process_;
    text_ += std::exchange(separator_, ",\n") + event.dump();
    if (text_.size() > kMiB) flush();
  }

  void flush() {
    file_.file().write(written_, std::as_bytes(std::span(text_)));
    written_ += std::exchange(text_, {}).size();
  }

  platform::ReplacementFile file_;
  std::string text_;
  const char* separator_ = "\n";
  Bytes written_ = 0;
  int process_ = 0;
};

}  // namespace

void check_trace_path(const std::filesystem::path& path) {
  if (!has_extension(path, {".json", ".svg", ".txt"})) {
    throw InputError(
        fmt::format("--trace: {} must end in .json, for Perfetto, in .svg, for a picture, or in "
                    ".txt, for a listing.",
                    path.string()));
  }
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored)) {
    std::string start(kTraceStart.size(), ' ');
    if (std::filesystem::is_regular_file(path))
      std::ifstream(path).read(start.data(), std::ssize(start));
    if (start != kTraceStart && !start.starts_with(R"(<svg class="ooc")") &&
        !start.starts_with(report::kListingStart) &&
        !(std::filesystem::is_regular_file(path) && std::filesystem::is_empty(path))) {
      throw InputError(
          fmt::format("--trace: {} exists, and is no trace. Name another file.", path.string()));
    }
  }
  std::filesystem::create_directories(path.parent_path(), ignored);
  try {
    const platform::ReplacementFile never_committed(path);
  } catch (const RunError& error) {
    throw InputError(fmt::format("--trace: {}", error.what()));
  }
}

void write_traces(const std::filesystem::path& path, const Plan& plan,
                  std::span<const report::Trace> traces) {
  if (has_extension(path, {".svg"})) {
    platform::replace_file(path, report::timeline_svg(plan, traces));
  } else if (has_extension(path, {".txt"})) {
    std::ostringstream listing;
    report::write_listing(listing, plan);
    platform::replace_file(path, listing.view());
  } else {
    TraceWriter writer(path);
    for (const report::Trace& trace : traces) writer.add(plan, trace);
    writer.commit();
  }
  say("Trace       {}\n", path.string());
}

}  // namespace ooc::cli
