#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <charconv>
#include <thread>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/progress.h"
#include "cli/wording.h"
#include "data/file_pairs.h"
#include "ooc/error.h"
#include "platform/system.h"
#include "runtime/cards.h"
#include "storage/hdf5_exit.h"

namespace ooc::cli {
namespace {

template <class Parse>
CLI::Option* add_value(CLI::App& app, const std::string& flag, const std::string& placeholder,
                       const std::string& help, Parse parse) {
  const auto named_parse = [flag, parse](const std::string& text) {
    try {
      parse(text);
    } catch (const InputError& error) {
      throw InputError(flag + ": " + error.what());
    }
  };
  return app.add_option_function<std::string>(flag, named_parse, help)
      ->type_name(placeholder)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

/// Always decimal: CLI11 itself would read 010 as eight.
template <class T>
void add_count(CLI::App& app, const std::string& flag, const std::string& help,
               std::optional<T>& count) {
  add_value(app, flag, "N", help, [&count](const std::string& text) {
    const auto [end, error] =
        std::from_chars(text.data(), text.data() + text.size(), count.emplace());
    if (error != std::errc() || end != text.data() + text.size() || text.starts_with('-')) {
      throw InputError(fmt::format("\"{}\" is not a whole number from 0 to {}.", text,
                                   std::numeric_limits<T>::max()));
    }
  });
}

CLI::Option* add_path(CLI::App& app, const std::string& flag, const std::string& placeholder,
                      const std::string& help, std::optional<std::filesystem::path>& path) {
  return add_value(app, flag, placeholder, help, [&path](const std::string& text) {
    if (text.empty()) throw InputError("the path is empty.");
    path = text;
  });
}

Backend parse_backend(const std::string& name) {
  if (name == "auto") return Backend::automatic;
  if (name == "cuda") return Backend::cuda;
  if (name == "cpu") return Backend::cpu;
  throw InputError(fmt::format("\"{}\" is not auto, cuda or cpu.", name));
}

/// Such as "1Gbit" or "6GB/s", in bytes a second.
double parse_rate(std::string text) {
  if (text.ends_with("/s")) text.resize(text.size() - 2);
  const bool is_in_bits = text.ends_with("bit");
  if (is_in_bits) text.replace(text.size() - 3, 3, "B");
  const std::optional<std::uint64_t> bytes =
      text.ends_with('B') ? Budget::parse(text).bytes() : std::nullopt;
  if (bytes.value_or(0) == 0)
    throw InputError("give a rate with its unit, such as 1Gbit or 6GB/s.");
  return static_cast<double>(*bytes) / (is_in_bits ? 8 : 1);
}

void add_machine_options(CLI::App& app, Arguments& arguments) {
  Options& options = arguments.options;
  add_value(app, "--backend", "NAME", "auto (the default), cuda or cpu",
            [&](const std::string& text) { options.backend = parse_backend(text); });
  add_count(app, "--device", "Which GPU, from 0 (the default)", options.device);
  app.add_option_function<std::string>(
         "--precision",
         [&options](const std::string& name) {
           options.precision = name == "bf16" ? Precision::bf16 : Precision::fp32;
         },
         "How activations are kept: fp32, or bf16 in half the memory")
      ->check(CLI::IsMember({"fp32", "bf16"}));
  app.add_flag("--tf32", options.allow_tf32, "Let newer GPUs multiply faster, with 3 digits for 7");
  add_path(app, "--spill-dir", "DIR", "For what does not fit in memory (default: this folder)",
           options.spill_dir);
}

void add_graph_path(CLI::App& app, Arguments& arguments) {
  add_value(app, "graph", "FILE", "The model, its data and its settings",
            [&](const std::string& text) {
              if (names_onnx(text)) {
                throw InputError(fmt::format(
                    R"({0} is a model. Write a graph.json for it with "ooc-run init {0}".)", text));
              }
              arguments.graph = text;
            })
      ->required()
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
}

void add_graph_file(CLI::App& app, Arguments& arguments) {
  add_graph_path(app, arguments);
  app.add_flag("--json", arguments.json, "Print a summary as JSON to standard output");
}

void add_graph_options(CLI::App& app, Arguments& arguments) {
  Options& options = arguments.options;
  add_graph_file(app, arguments);
  add_value(app, "--device-memory", "SIZE", "Such as 512MiB or 1.5GB, unlimited, or auto",
            [&](const std::string& text) { options.device_memory = Budget::parse(text); });
  add_value(app, "--host-memory", "SIZE", "The same for host memory",
            [&](const std::string& text) { options.host_memory = Budget::parse(text); });
  add_value(app, "--disk-space", "SIZE", "The same for the spill file, which recomputation shrinks",
            [&](const std::string& text) { options.disk_space = Budget::parse(text); });
  add_count(app, "--batch-size", "In place of the graph's", options.batch_size);
  app.add_option("--shares", options.shares,
                 "How several processes divide a batch, such as 2,1,1 (default: by their speeds)")
      ->type_name("LIST")
      ->delimiter(',')
      ->allow_extra_args(false);
  add_value(app, "--network-rate", "RATE",
            "Between processes, such as 10Gbit (default: 1Gbit, or 6GB/s in one machine)",
            [&](const std::string& text) { options.network_rate = parse_rate(text); });
  add_machine_options(app, arguments);
}

void add_trace_option(CLI::App& app, Arguments& arguments) {
  add_path(app, "--trace", "FILE",
           "Write a step's timeline: .json for Perfetto, a .svg picture or a .txt listing",
           arguments.trace);
}

void add_plan_options(CLI::App& app, Arguments& arguments) {
  add_graph_options(app, arguments);
  add_value(app, "--card", "NAME", "Plan for a card such as gtx950, and not for this machine",
            [&](const std::string& text) { arguments.card = &find_card(text); });
  add_count(app, "--processes", "Plan for this many, each with a card of its own",
            arguments.processes);
  app.add_flag("--predict", arguments.predicts, "Plan prediction, as for a graph with no loss");
  app.get_option("--card")->excludes("--backend", "--device", "--tf32");
  add_trace_option(app, arguments);
}

void add_training_options(CLI::App& app, Arguments& arguments) {
  Options& options = arguments.options;
  add_graph_options(app, arguments);
  add_count(app, "--steps", "The run's length, in place of the graph's epochs", options.steps);
  add_count(app, "--stop-after", "Stop at this step, and leave the schedule alone",
            arguments.stop_after);
  add_count(app, "--seed", "For the initial weights and the order of samples", options.seed);
  CLI::Option* weights =
      add_path(app, "--weights", "FILE",
               "Start from this safetensors file, or this checkpoint's weights", options.weights);
  app.add_flag("--partial-weights", options.partial_weights,
               "Take only the weights that fit by name and shape, as for a new head")
      ->needs(weights);
  add_path(app, "--out", "DIR", "For the results (default: runs/<graph name>)", arguments.out);
  add_trace_option(app, arguments);
  app.add_flag("--no-save", arguments.no_save, "Write no weights and no checkpoint");
  CLI::Option* resume = app.add_flag("--resume", arguments.resume,
                                     "Go on from the checkpoint in --out, if there is one");
  app.add_flag("--overwrite", arguments.overwrite, "Delete an earlier run's results in --out")
      ->excludes(resume);
  app.footer(
      "Other commands, each with its own --help:\n"
      "  ooc-run init unet            writes a graph.json that fits your images and masks\n"
      "  ooc-run init net.onnx        writes a graph.json for a model of your own\n"
      "  ooc-run data graph.json      shows how the samples and their labels are read\n"
      "  ooc-run plan graph.json      shows what training or prediction would need\n"
      "  ooc-run evaluate graph.json  scores trained weights, class by class\n"
      "  ooc-run predict graph.json   runs trained weights on images or an HDF5 file\n"
      "  ooc-run export graph.json    writes trained weights back into the ONNX model\n"
      "  ooc-run doctor               checks this machine, and reports on it");
}

void add_trained_weights(CLI::App& app, Arguments& arguments) {
  add_path(
      app, "--weights", "FILE",
      "The safetensors file or the checkpoint that training wrote (default: an ONNX model's own)",
      arguments.options.weights);
}

void add_evaluation_options(CLI::App& app, Arguments& arguments) {
  add_graph_options(app, arguments);
  add_trained_weights(app, arguments);
  app.add_option("--input", arguments.inputs,
                 "A pattern for each input, such as 'test/*.jpg' 'test/*.png', or one .h5 file "
                 "(default: the graph's validation data)")
      ->type_name("PATTERN");
}

void add_prediction_options(CLI::App& app, Arguments& arguments) {
  add_graph_options(app, arguments);
  add_trained_weights(app, arguments);
  app.add_option("--input", arguments.inputs,
                 "Images, volumes, folders or patterns such as 'photos/*.jpg', or one .h5 file")
      ->type_name("PATH")
      ->required();
  add_path(app, "--out", "PATH", "A folder for masks or pictures, or a .h5 file", arguments.out)
      ->required();
  add_value(app, "--format", "NAME", "png, tiff or nifti (default: by each input file)",
            [&](const std::string& text) {
              const std::array<std::string_view, 4> names{"auto", "png", "tiff", "nifti"};
              const auto* found = std::ranges::find(names, text);
              if (found == names.end())
                throw InputError(fmt::format("\"{}\" is not auto, png, tiff or nifti.", text));
              arguments.options.image_format = static_cast<ImageFormat>(found - names.begin());
            });
}

void add_data_options(CLI::App& app, Arguments& arguments) {
  add_graph_file(app, arguments);
  add_path(app, "--out", "PATH",
           "For the picture: a .png file or a folder (default: runs/<graph name>)", arguments.out);
}

void add_export_options(CLI::App& app, Arguments& arguments) {
  add_graph_path(app, arguments);
  add_path(app, "--weights", "FILE", "The safetensors file or the checkpoint that training wrote",
           arguments.options.weights)
      ->required();
  add_path(app, "--out", "FILE", "The .onnx file to write", arguments.out)->required();
  app.add_flag("--overwrite", arguments.overwrite, "Replace that file, even the graph's own model");
}

void add_init_options(CLI::App& app, Arguments& arguments) {
  app.add_option("model", arguments.model, "unet, or an .onnx file")->required();
  app.add_option("--images", arguments.images, "In quotes, such as 'images/*.jpg'")
      ->type_name("PATTERN");
  app.add_option("--masks", arguments.masks,
                 "Where * matches the same text, such as 'masks/*_mask.png'")
      ->type_name("PATTERN");
  add_count(app, "--ignore-index", "The label of pixels that are not to be learned, such as 255",
            arguments.ignore_index);
  add_count(app, "--width", "Channels of a U-Net's first level (default: 32, or 16 for volumes)",
            arguments.width);
  add_count(app, "--depth", "How often the image is halved (default: 4, or less for small ones)",
            arguments.depth);
  add_path(app, "--out", "FILE", "The file to write (default: graph.json)", arguments.out);
}

struct Subcommand {
  std::string_view word;
  const char* description;
  void (*add_options)(CLI::App&, Arguments&);
  int (*run)(const Arguments&);
};

constexpr Subcommand kTrain{"", "Trains a model inside a memory budget.", add_training_options,
                            run_training};
constexpr std::array kNamedCommands{
    Subcommand{"plan", "Shows what training or prediction would need of each memory tier.",
               add_plan_options, run_plan},
    Subcommand{"doctor",
               "Checks the GPU, the libraries and the disk. Paste its output into bug reports.",
               add_machine_options, run_doctor},
    Subcommand{"data", "Counts the samples and their classes, and draws masks over their images.",
               add_data_options, run_data},
    Subcommand{"evaluate", "Scores trained weights on labelled samples, inside a memory budget.",
               add_evaluation_options, run_evaluation},
    Subcommand{"export", "Writes trained weights back into the graph's ONNX model.",
               add_export_options, run_export},
    Subcommand{"init", "Writes a graph.json that fits your data or your model.", add_init_options,
               run_init},
    Subcommand{"predict", "Runs a trained model on any number of samples, inside a memory budget.",
               add_prediction_options, run_prediction}};

int run(int argc, char** argv) {
  // The command is optional and so is not one of CLI11's subcommands, which would inherit flags.
  const auto* named = std::ranges::find(kNamedCommands, argc > 1 ? argv[1] : "", &Subcommand::word);
  const bool is_named = named != kNamedCommands.end();
  const Subcommand& command = is_named ? *named : kTrain;
  CLI::App app(command.description, is_named ? fmt::format("ooc-run {}", command.word) : "ooc-run");
  Arguments arguments;
  arguments.options.wording = as_flag;
  arguments.options.on_notice = [](std::string_view text) { say("{}\n", text); };
  arguments.options.on_progress = BatchProgress();
  command.add_options(app, arguments);
  app.set_version_flag("--version", "ooc-run " OOC_VERSION);
  try {
    app.parse(is_named ? argc - 1 : argc, is_named ? argv + 1 : argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::error_code ignored;
    if (!is_named && !app.remaining().empty() && !app.remaining().front().starts_with('-') &&
        !arguments.graph.empty() && !std::filesystem::exists(arguments.graph, ignored)) {
      throw InputError(fmt::format(
          R"("{}" is not a file. A command, if any, comes first, and training needs none. See "ooc-run --help".)",
          arguments.graph.string()));
    }
    throw InputError(fmt::format("{}. See \"{} --help\".", error.what(), app.get_name()));
  }
  if (current_processes().is_leader()) return command.run(arguments);
  platform::discard_standard_output();
  arguments.trace.reset();
  constexpr std::array kDivided{run_training, run_plan, run_evaluation, run_prediction};
  return std::ranges::count(kDivided, command.run) > 0 ? command.run(arguments) : 0;
}

int fail(const char* kind, const std::exception& error, int status) {
  std::string where;
  if (!leads_processes()) {
    // If the leader has the same error, it says so, and the launcher ends this process meanwhile.
    std::this_thread::sleep_for(std::chrono::seconds(3));
    where = fmt::format(" in process {}", current_processes().rank());
  }
  static_cast<void>(
      std::fprintf(stderr, "%s%s: %s\n", kind, where.c_str(), message_of(error).c_str()));
  return status;
}

}  // namespace
}  // namespace ooc::cli

int main(int argc, char** argv) {
  namespace cli = ooc::cli;
  ooc::platform::survive_failed_writes();
  ooc::skip_hdf5_exit_handler();
  try {
    return cli::run(argc, argv);
  } catch (const ooc::InputError& error) {
    return cli::fail("error", error, cli::kBadInput);
  } catch (const ooc::BudgetError& error) {
    return cli::fail("error", error, cli::kBudgetTooSmall);
  } catch (const ooc::InternalError& error) {
    return cli::fail("internal error, a bug in ooc", error, cli::kFailed);
  } catch (const std::exception& error) {
    return cli::fail("error", error, cli::kFailed);
  }
}
